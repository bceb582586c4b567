// One-sided access.
#pragma once

#include <weft/core.hpp>
#include <weft/layout.hpp>
#include <weft/window/core.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace weft {

// clang-format off
template <class B, class T>
concept window_buffer =
    buffer<B> && detail::demand(std::same_as<T, std::byte> || std::same_as<detail::value_of<B>, T>,
                                "a buffer needs the window's element type, unless that is std::byte");

template <class W>
concept atomic_word = detail::demand(std::integral<W> && (sizeof(W) == 4 || sizeof(W) == 8),
                                     "atomics are for 32- and 64-bit integers");

template <class Op, class B>
concept accumulates =
    detail::demand(detail::accumulable<detail::value_of<B>> && detail::update_for<Op, detail::value_of<B>> != detail::update::load,
                   "accumulate takes std::plus, weft::min or weft::max on numbers, or std::bit_and, bit_or or bit_xor on integers");
// clang-format on

// Memory that every rank of a communicator can read and write. Construction is collective, counts may differ,
// and it starts zeroed. Destruction is local; the memory stays until all have let go. Move-only.
//
// Offsets are in elements, and buffers have the window's element type. A window<std::byte> is a raw heap that
// takes any type, for atomics too, at an aligned byte offset.
//
// put() returns when its source may be reused. Puts and accumulates are unordered until flush(), which
// returns when they are visible. Atomics are atomic among all ranks however they reach the target, and are
// complete on return. Atomics, wait_until() and sync() acquire and release, for plain accesses to local() and
// direct() too. Blocking calls make progress, so ranks that spin on one another's words serve one another.
// Access that direct() does not offer needs progress at the target. A put to no_rank does nothing, and so
// does a get.
template <element T, profile Profile = default_profile>
class window {
    static_assert(Profile::one_sided, "windows are left out: the profile's `one_sided` is false");

    // The type of an atomic whose operand is a V.
    template <class V>
    using word = std::conditional_t<std::same_as<T, std::byte>, V, T>;

public:
    window(basic_comm<Profile>& comm, std::size_t count) : core_(new core(comm, count, sizeof(T))) {}

    std::size_t size(int rank) const { return get_core().segment("size", rank).bytes / sizeof(T); }

    std::span<T> local() noexcept {
        if (!core_) return {};
        const auto& own = core_->segment("local", core_->comm().rank());
        return {reinterpret_cast<T*>(own.start), own.bytes / sizeof(T)};
    }

    // For plain loads and stores; empty where they cannot reach. Another process's is good until close().
    std::span<T> direct(int rank) {
        const std::size_t count = size(rank);
        std::byte* const start = core_->direct("direct", rank);
        return {reinterpret_cast<T*>(start), start != nullptr ? count : 0};
    }

    // With a shape, the elements at the target are those that it names, counted from `offset`.

    template <window_buffer<T> B, std::same_as<shape>... Shape>
    void put(const B& buffer, int rank, std::size_t offset, const Shape&... there) {
        access("put", buffer, rank, offset, &core::transfer, direction::put, there...);
    }

    template <window_buffer<T> B, std::same_as<shape>... Shape>
    void get(B&& buffer, int rank, std::size_t offset, const Shape&... there) requires writable<B> {
        access("get", buffer, rank, offset, &core::transfer, direction::get, there...);
    }

    template <window_buffer<T> B, std::same_as<shape>... Shape>
    request iput(B&& buffer, int rank, std::size_t offset, const Shape&... there) requires lasting<B> {
        return access("iput", buffer, rank, offset, &core::start_transfer, direction::put, there...);
    }

    template <window_buffer<T> B, std::same_as<shape>... Shape>
    request iget(B&& buffer, int rank, std::size_t offset,
                 const Shape&... there) requires writable<B> && lasting<B> {
        return access("iget", buffer, rank, offset, &core::start_transfer, direction::get, there...);
    }

    void flush() { get_core().flush(no_rank); }

    void flush(int rank) {
        if (rank == no_rank) return;
        get_core().segment("flush", rank);
        core_->flush(rank);
    }

    // Collective: flush, then barrier.
    void sync() {
        flush();
        core_->comm().barrier();
    }

    template <atomic_word W = T>
    W load(int rank, std::size_t offset) requires std::same_as<W, word<W>> {
        return atomic<W>("load", update::load, 0, rank, offset);
    }

    template <class V>
    void store(V value, int rank, std::size_t offset) requires atomic_word<word<V>> {
        atomic<word<V>>("store", update::exchange, value, rank, offset);
    }

    // Each of these returns the old value.

    template <class V>
    word<V> exchange(V value, int rank, std::size_t offset) requires atomic_word<word<V>> {
        return atomic<word<V>>("exchange", update::exchange, value, rank, offset);
    }

    template <class V>
    word<V> compare_exchange(V expected, std::type_identity_t<word<V>> desired, int rank,
                             std::size_t offset) requires atomic_word<word<V>> {
        return atomic<word<V>>("compare_exchange", update::compare_exchange, desired, rank, offset, expected);
    }

    template <class V>
    word<V> fetch_add(V value, int rank, std::size_t offset) requires atomic_word<word<V>> {
        return atomic<word<V>>("fetch_add", update::add, value, rank, offset);
    }

    template <class V>
    word<V> fetch_and(V value, int rank, std::size_t offset) requires atomic_word<word<V>> {
        return atomic<word<V>>("fetch_and", update::bit_and, value, rank, offset);
    }

    template <class V>
    word<V> fetch_or(V value, int rank, std::size_t offset) requires atomic_word<word<V>> {
        return atomic<word<V>>("fetch_or", update::bit_or, value, rank, offset);
    }

    template <class V>
    word<V> fetch_xor(V value, int rank, std::size_t offset) requires atomic_word<word<V>> {
        return atomic<word<V>>("fetch_xor", update::bit_xor, value, rank, offset);
    }

    // Atomic per element, against the atomics above too, with no round trip.
    template <window_buffer<T> B, accumulates<B> Op>
    void accumulate(const B& buffer, int rank, std::size_t offset, Op /*op*/) {
        using value = detail::value_of<const B>;
        if (rank == no_rank) return;
        const detail::region data = detail::region_of(buffer);
        const std::size_t start =
            get_core().locate_words("accumulate", rank, offset, sizeof(T), data.size, sizeof(value));
        core_->template accumulate<value>(detail::update_for<Op, value>, data, rank, start);
    }

    // Puts, then adds 1 to signals[signal] at that rank, which sees the data before the signal. It needs no
    // flush, and those from one rank to another arrive in order.
    template <window_buffer<T> B>
    void put_signal(const B& buffer, int rank, std::size_t offset, window<std::uint64_t, Profile>& signals,
                    std::size_t signal) {
        if (rank == no_rank) return;
        const detail::region data = detail::region_of(buffer);
        const std::size_t start = get_core().locate("put_signal", rank, offset, sizeof(T), data.size);
        const std::size_t counter = signals.get_core().locate("put_signal", rank, signal, 8, 8);
        core_->put_signal(data, rank, start, *signals.core_, counter);
    }

    // On a local element that atomics change. Returns the value that `predicate` accepted.
    template <atomic_word W = T, std::predicate<W> Predicate>
    W wait_until(std::size_t offset, Predicate predicate) requires std::same_as<W, word<W>> {
        const std::size_t start = get_core().locate_words("wait_until", core_->comm().rank(), offset,
                                                          sizeof(T), sizeof(W), sizeof(W));
        const std::atomic_ref<W> watched(
            *reinterpret_cast<W*>(reinterpret_cast<std::byte*>(local().data()) + start));
        std::optional<W> accepted;
        core_->wait_until([&] {
            if (const W seen = watched; !accepted && predicate(seen)) accepted = seen;
            return accepted.has_value();
        });
        return *accepted;
    }

private:
    template <element, profile>
    friend class window;

    using core = detail::window_core<Profile>;
    using direction = detail::remote_access::direction;
    using update = detail::update;

    core& get_core() const {
        if (!core_) [[unlikely]]
            detail::raise(errc::invalid_argument, "this window was moved from");
        return *core_;
    }

    template <class B, class Result, class... Parameters>
    [[gnu::always_inline]] Result access(const char* name, B& buffer, int rank, std::size_t offset,
                                         Result (core::*call)(Parameters...), direction way) {
        if (rank == no_rank) return Result();
        const detail::region own = detail::region_of(buffer);
        const std::size_t start = get_core().locate(name, rank, offset, sizeof(T), own.size);
        return (*core_.*call)(name, way, own, rank, {start, own.size});
    }

    template <class B, class Result, class... Parameters>
    Result access(const char* name, B& buffer, int rank, std::size_t offset,
                  Result (core::*call)(Parameters...), direction way, const shape& there) {
        if (rank == no_rank) return Result();
        constexpr std::size_t element = sizeof(detail::element_of<B>);
        const detail::region own = detail::region_of(buffer);
        if (there.size() != own.size / element) {
            detail::raise(errc::invalid_argument, name, ": the buffer has ", own.size / element,
                          " elements, and the shape ", there.size());
        }
        const std::size_t extent = std::min(there.extent(), SIZE_MAX / element) * element;
        const std::size_t start =
            get_core().locate(name, rank, offset, sizeof(T), extent) + there.start() * element;
        const detail::pattern layout = there.in_bytes(element);
        return (*core_.*call)(name, way, own, rank,
                              {start, own.size, layout.contiguous() ? nullptr : &layout});
    }

    template <class W>
    [[gnu::always_inline]] W atomic(const char* name, update what, auto operand, int rank, std::size_t offset,
                                    W expected = {}) {
        const std::size_t start =
            get_core().locate_words(name, rank, offset, sizeof(T), sizeof(W), sizeof(W));
        return core_->template atomic<W>(name, what, rank, start, static_cast<W>(operand), expected);
    }

    std::unique_ptr<core, typename core::retire> core_;
};

}  // namespace weft
