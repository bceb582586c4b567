// One-sided access.
#pragma once

#include <weft/core.hpp>
#include <weft/detail/api/owned.hpp>
#include <weft/detail/api/window_calls.hpp>
#include <weft/layout.hpp>

#ifndef WEFT_SEPARATE_COMPILATION
#include <weft/detail/one_sided/window_calls.hpp>
#endif

#include <atomic>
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
template <class T, profile Profile>
class window {
    static_assert(element<T>);
    static_assert(Profile::one_sided, "windows are left out: the profile's `one_sided` is false");

    // The type of an atomic whose operand is a V.
    template <class V>
    using word = std::conditional_t<std::same_as<T, std::byte>, V, T>;

public:
    window(basic_comm<Profile>& comm, std::size_t count)
        : core_(detail::open_window(comm.core(), count, datatype::of<T>())) {}

    std::size_t size(int rank) const { return window_bytes(core(), "size", rank) / sizeof(T); }

    std::span<T> local() noexcept {
        if (!core_) return {};
        const std::span<std::byte> own = window_local(*core_);
        return {reinterpret_cast<T*>(own.data()), own.size() / sizeof(T)};
    }

    // For plain loads and stores; empty where they cannot reach. Another process's is good until close().
    std::span<T> direct(int rank) {
        const std::size_t count = size(rank);
        std::byte* const start = window_direct(*core_, rank);
        return {reinterpret_cast<T*>(start), start != nullptr ? count : 0};
    }

    // With a shape, the elements at the target are those that it names, counted from `offset`.

    template <window_buffer<T> B, std::same_as<shape>... Shape>
    void put(const B& buffer, int rank, std::size_t offset, const Shape&... there) {
        access(detail::window_transfer, direction::put, buffer, {"put", rank, offset}, there...);
    }

    template <window_buffer<T> B, std::same_as<shape>... Shape>
    void get(B&& buffer, int rank, std::size_t offset, const Shape&... there) requires writable<B> {
        access(detail::window_transfer, direction::get, buffer, {"get", rank, offset}, there...);
    }

    template <window_buffer<T> B, std::same_as<shape>... Shape>
    request iput(B&& buffer, int rank, std::size_t offset, const Shape&... there) requires lasting<B> {
        return access(detail::window_start_transfer, direction::put, buffer, {"iput", rank, offset},
                      there...);
    }

    template <window_buffer<T> B, std::same_as<shape>... Shape>
    request iget(B&& buffer, int rank, std::size_t offset,
                 const Shape&... there) requires writable<B> && lasting<B> {
        return access(detail::window_start_transfer, direction::get, buffer, {"iget", rank, offset},
                      there...);
    }

    void flush() { window_flush(core(), no_rank); }

    void flush(int rank) {
        if (rank != no_rank) window_flush(core(), rank);
    }

    // Collective: flush, then barrier.
    void sync() {
        flush();
        window_barrier(*core_);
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
        window_accumulate(core(), {"accumulate", rank, offset}, detail::update_for<Op, value>,
                          detail::scalar_code<value>, detail::region_of(buffer));
    }

    // Puts, then adds 1 to signals[signal] at that rank, which sees the data before the signal. It needs no
    // flush, and those from one rank to another arrive in order.
    template <window_buffer<T> B>
    void put_signal(const B& buffer, int rank, std::size_t offset, window<std::uint64_t, Profile>& signals,
                    std::size_t signal) {
        if (rank == no_rank) return;
        window_put_signal(core(), detail::region_of(buffer), {"put_signal", rank, offset}, signals.core(),
                          signal);
    }

    // On a local element that atomics change. Returns the value that `predicate` accepted.
    template <atomic_word W = T, std::predicate<W> Predicate>
    W wait_until(std::size_t offset, Predicate predicate) requires std::same_as<W, word<W>> {
        std::optional<W> accepted;
        window_wait_until(core(), offset, sizeof(W), [&](void* watched) {
            if (const W seen = std::atomic_ref(*static_cast<W*>(watched)); !accepted && predicate(seen))
                accepted = seen;
            return accepted.has_value();
        });
        return *accepted;
    }

private:
    template <class, profile>
    friend class window;

    using direction = detail::direction;
    using update = detail::update;

    detail::window_core& core() const {
        if (!core_) [[unlikely]]
            detail::raise(errc::invalid_argument, "this window was moved from");
        return *core_;
    }

    template <class Result, class... Parameters>
    [[gnu::always_inline]] Result access(Result (&call)(Parameters...), direction way, auto& buffer,
                                         detail::window_place at) {
        return at.rank == no_rank ? Result() : call(core(), way, detail::region_of(buffer), at, nullptr);
    }

    template <class Result, class... Parameters>
    Result access(Result (&call)(Parameters...), direction way, auto& buffer, detail::window_place at,
                  const shape& there) {
        if (at.rank == no_rank) return Result();
        const std::size_t element = detail::datatype_of(buffer).size();
        const detail::region own = detail::region_of(buffer);
        if (there.size() != own.size / element) {
            detail::raise(errc::invalid_argument, at.name, ": the buffer has ", own.size / element,
                          " elements, and the shape ", there.size());
        }
        const detail::remote_layout layout{there.in_bytes(element),
                                           std::min(there.extent(), SIZE_MAX / element) * element};
        return call(core(), way, own, at, &layout);
    }

    template <class W>
    [[gnu::always_inline]] W atomic(const char* name, update what, auto operand, int rank, std::size_t offset,
                                    W expected = {}) {
        using bits = std::conditional_t<sizeof(W) == 4, std::uint32_t, std::uint64_t>;
        return static_cast<W>(window_atomic(core(), {name, rank, offset}, what,
                                            static_cast<bits>(static_cast<W>(operand)),
                                            static_cast<bits>(expected)));
    }

    detail::owned<detail::window_core*, detail::close_window> core_;
};

}  // namespace weft
