// One-sided access.
#pragma once

#include <weft/accumulation.hpp>
#include <weft/core.hpp>
#include <weft/detail/api/owned.hpp>
#include <weft/detail/api/window_calls.hpp>
#include <weft/layout.hpp>

#ifndef WEFT_SEPARATE_COMPILATION
#include <weft/detail/one_sided/window_calls.hpp>
#endif

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace weft {

// clang-format off
template <class B, class T>
concept window_buffer =
    buffer<B> && detail::demand(std::same_as<T, std::byte> || std::same_as<detail::value_of<B>, T> || std::same_as<detail::value_of<B>, any_element>,
                                "a buffer needs the window's element type, unless that is std::byte");

template <class W>
concept atomic_word = detail::demand(std::integral<W> && !std::same_as<W, bool> && sizeof(W) <= 8,
                                     "atomics are for 8-, 16-, 32- and 64-bit integers");

template <class Op, class B>
concept accumulates =
    detail::demand(std::same_as<Op, accumulation> ||
                   (std::same_as<Op, accumulate_op> && scalar_of<detail::value_of<B>> != scalar::none) ||
                   detail::accumulation_for<Op, detail::value_of<B>>.defined(),
                   "accumulate takes weft::min, weft::max, an accumulate_op, or the standard function object for one, on scalars that have it; on other buffers, an accumulation");
// clang-format on

// Chooses the constructor of a window to which memory is attached later.
inline constexpr struct dynamic_memory_t { explicit dynamic_memory_t() = default; } dynamic_memory;

// Lets compare_exchange() take any offset. A word that is misaligned is then updated under a lock.
inline constexpr struct unaligned_t { explicit unaligned_t() = default; } unaligned;

// Memory that every rank of a communicator can read and write. Construction is collective: all ranks use the
// same constructor, and their sizes may differ. Destruction is local. Move-only.
//
// Offsets are in elements, and buffers have the window's element type. A window<std::byte> is a raw heap that
// takes any type, for atomics too, at an aligned byte offset. An any_buffer's type is checked at run time.
//
// put() returns when its source may be reused. Puts and accumulates are unordered until flush(), which
// returns when they are visible. Atomics are atomic among all ranks however they reach the target, and are
// complete on return. Atomics, wait_until() and sync() acquire and release, for plain accesses to local() and
// direct() too. Blocking calls make progress, so ranks that spin on one another's words serve one another.
// Access that direct() does not offer needs progress at the target. A put, a get or an accumulate
// with no_rank does nothing.
template <class T, profile Profile>
class window {
    static_assert(element<T>);
    static_assert(Profile::one_sided, "windows are left out: the profile's `one_sided` is false");

    // The type of an atomic whose operand is a V.
    template <class V>
    using word = std::conditional_t<std::same_as<T, std::byte>, V, T>;

public:
    // It allocates, and starts zeroed. The memory stays until all ranks have let go.
    window(basic_comm<Profile>& comm, std::size_t count) : window(comm, kind::allocated, count, nullptr) {}

    // Over the caller's memory, of any size and alignment, which outlives it. sync() before destroying it:
    // accesses that come later throw errc::out_of_bounds. Other processes need progress here to reach it.
    window(basic_comm<Profile>& comm, std::span<T> own)
        : window(comm, kind::lent, own.size(), detail::bytes_of(own).data()) {}

    window(basic_comm<Profile>& comm, std::same_as<any_buffer> auto own)
        : window(comm, kind::lent, region_of("window", own).size / sizeof(T), detail::bytes_of(own).data()) {}

    // The same, over whatever memory each rank attaches. Offsets are addresses, and size() is 0. An access to
    // other memory throws errc::out_of_bounds; a put or an accumulate to another process, from the next
    // flush.
    window(basic_comm<Profile>& comm, dynamic_memory_t /*tag*/) requires std::same_as<T, std::byte>
        : window(comm, kind::dynamic, 0, nullptr) {}

    // Local, on any thread. Returns the offset at which the ranks find it. It must overlap nothing attached.
    template <contiguous_buffer B>
    std::size_t attach(B&& memory) requires writable<B> && lasting<B> {
        const std::span<std::byte> bytes = detail::bytes_of(memory);
        window_attach(core(), bytes);
        return reinterpret_cast<std::uintptr_t>(bytes.data());
    }

    // Likewise. On return, no rank touches the memory that was attached from `start` on.
    void detach(const void* start) { window_detach(core(), start); }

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
    [[gnu::always_inline]] void put(const B& buffer, int rank, std::size_t offset, const Shape&... there) {
        access(detail::window_transfer, "put", direction::put, buffer, rank, offset, there...);
    }

    template <window_buffer<T> B, std::same_as<shape>... Shape>
    [[gnu::always_inline]] void get(B&& buffer, int rank, std::size_t offset,
                                    const Shape&... there) requires writable<B> {
        access(detail::window_transfer, "get", direction::get, buffer, rank, offset, there...);
    }

    template <window_buffer<T> B, std::same_as<shape>... Shape>
    [[gnu::always_inline]] request iput(B&& buffer, int rank, std::size_t offset,
                                        const Shape&... there) requires lasting<B> {
        return access(detail::window_start_transfer, "iput", direction::put, buffer, rank, offset, there...);
    }

    template <window_buffer<T> B, std::same_as<shape>... Shape>
    [[gnu::always_inline]] request iget(B&& buffer, int rank, std::size_t offset,
                                        const Shape&... there) requires writable<B> && lasting<B> {
        return access(detail::window_start_transfer, "iget", direction::get, buffer, rank, offset, there...);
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

    template <atomic_word W>
    W compare_exchange(W expected, std::type_identity_t<W> desired, int rank, std::size_t offset,
                       unaligned_t /*tag*/) requires std::same_as<T, std::byte> {
        return atomic<W>("compare_exchange", update::compare_exchange, desired, rank, offset, expected, true);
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

    // Atomic per element, against the atomics above too, at any alignment, and with no round trip.
    // Accumulates and atomics from one thread to one element take effect in order. `op` is a function object
    // such as std::plus, or an accumulate_op; or an accumulation, which takes the buffer's bytes for scalars
    // of its type.
    template <window_buffer<T> B, accumulates<B> Op = accumulation, std::same_as<shape>... Shape>
    void accumulate(const B& buffer, int rank, std::size_t offset, Op op, const Shape&... there) {
        if (rank == no_rank) return;
        if (const detail::region own = region_of("accumulate", buffer);
            sizeof...(there) == 0 && own.contiguous() &&
            window_try_accumulate(core(), accumulation_of<B>(op), own.data, own.size, rank, in_bytes(offset)))
            [[likely]]
            return;
        const detail::window_place at{"accumulate", rank, offset};
        window_accumulate(core(), accumulation_of<B>(op), region_of(at.name, buffer), at,
                          address_of(layout_of(at.name, buffer, there)...));
    }

    // The same, and `old` gets what each element was. It may be `buffer` itself, which no_op ignores.
    template <window_buffer<T> B, window_buffer<T> Old, accumulates<B> Op = accumulation,
              std::same_as<shape>... Shape>
    void fetch_accumulate(const B& buffer, Old&& old, int rank, std::size_t offset, Op op,
                          const Shape&... there) requires writable<Old> && same_elements<B, Old> {
        fetch(accumulation_of<B>(op), buffer, old, {"fetch_accumulate", rank, offset}, true, there...).wait();
    }

    // It has read `buffer` on return.
    template <window_buffer<T> B, window_buffer<T> Old, accumulates<B> Op = accumulation,
              std::same_as<shape>... Shape>
    request ifetch_accumulate(const B& buffer, Old&& old, int rank, std::size_t offset, Op op,
                              const Shape&... there) requires writable<Old> &&
        same_elements<B, Old> && lasting<Old> {
        return fetch(accumulation_of<B>(op), buffer, old, {"ifetch_accumulate", rank, offset}, false,
                     there...);
    }

    // Puts, then adds 1 to signals[signal] at that rank, which sees the data before the signal. It needs no
    // flush, and those from one rank to another arrive in order.
    template <window_buffer<T> B>
    void put_signal(const B& buffer, int rank, std::size_t offset, window<std::uint64_t, Profile>& signals,
                    std::size_t signal) {
        if (rank == no_rank) return;
        window_put_signal(core(), region_of("put_signal", buffer), {"put_signal", rank, offset},
                          signals.core(), signal);
    }

    // On a local element that atomics change. Returns the value that `predicate` accepted.
    template <atomic_word W = T, std::predicate<W> Predicate>
    W wait_until(std::size_t offset, Predicate predicate) requires std::same_as<W, word<W>> {
        std::optional<W> accepted;
        window_wait_until(core(), offset, sizeof(W), [&](std::uint64_t bits) {
            if (const auto seen = static_cast<W>(bits); !accepted && predicate(seen)) accepted = seen;
            return accepted.has_value();
        });
        return *accepted;
    }

private:
    template <class, profile>
    friend class window;

    using direction = detail::direction;
    using kind = detail::window_kind;
    using update = detail::update;

    window(basic_comm<Profile>& comm, kind whose, std::size_t count, std::byte* lent)
        : core_(detail::open_window(comm.core(), {whose, datatype::of<T>(), count, lent})) {}

    detail::window_core& core() const {
        if (!core_) [[unlikely]]
            detail::raise(errc::invalid_argument, "this window was moved from");
        return *core_;
    }

    template <class B>
    [[gnu::always_inline]] static detail::region region_of([[maybe_unused]] const char* name, B& buffer) {
        if constexpr (std::same_as<detail::value_of<B>, any_element> && !std::same_as<T, std::byte>) {
            if (buffer.type() != datatype::of<T>())
                detail::raise(errc::invalid_argument, name,
                              ": the buffer does not have the window's element type");
        }
        return detail::region_of(buffer);
    }

    static detail::remote_layout layout_of(const char* name, auto& buffer, const shape& there) {
        const std::size_t element = detail::datatype_of(buffer).size();
        if (const std::size_t count = detail::region_of(buffer).size / element; there.size() != count) {
            detail::raise(errc::invalid_argument, name, ": the buffer has ", count,
                          " elements, and the shape ", there.size());
        }
        if (there.extent() > SIZE_MAX / element)
            detail::raise(errc::out_of_bounds, name, ": no window holds a shape of extent ", there.extent());
        return {there.in_bytes(element), there.extent() * element};
    }

    static const detail::remote_layout* address_of() noexcept { return nullptr; }
    static const detail::remote_layout* address_of(const detail::remote_layout& given) noexcept {
        return &given;
    }

    template <class B, class Op>
    static accumulation accumulation_of([[maybe_unused]] Op op) noexcept {
        if constexpr (std::same_as<Op, accumulation>)
            return op;
        else if constexpr (std::same_as<Op, accumulate_op>)
            return {op, scalar_of<detail::value_of<B>>};
        else
            return detail::accumulation_for<Op, detail::value_of<B>>;
    }

    // One that overflows lies beyond every window.
    static std::size_t in_bytes(std::size_t offset) noexcept {
        return offset <= SIZE_MAX / sizeof(T) ? offset * sizeof(T) : SIZE_MAX;
    }

    template <class Result, class... Parameters>
    [[gnu::always_inline]] Result access(Result (&call)(Parameters...), const char* name, direction way,
                                         auto& buffer, int rank, std::size_t offset, const auto&... there) {
        if (rank == no_rank) return Result();
        if (const detail::region own = region_of(name, buffer);
            sizeof...(there) == 0 && own.contiguous() &&
            window_try_transfer(core(), way, own.data, own.size, rank, in_bytes(offset))) [[likely]]
            return static_cast<Result>(status{.bytes = own.size});
        return access_in_full(call, name, way, buffer, rank, offset, there...);
    }

    // Out of line, so that a call site holds no more than the short cut.
    [[gnu::noinline]] auto access_in_full(auto& call, const char* name, direction way, auto& buffer, int rank,
                                          std::size_t offset, const auto&... there) {
        return call(core(), way, region_of(name, buffer), {name, rank, offset},
                    address_of(layout_of(name, buffer, there)...));
    }

    request fetch(accumulation how, auto& buffer, auto& old, detail::window_place at, bool blocks,
                  const auto&... there) {
        if (at.rank == no_rank) return {};
        return window_fetch_accumulate(core(), how, region_of(at.name, buffer), region_of(at.name, old), at,
                                       address_of(layout_of(at.name, old, there)...), blocks);
    }

    template <class W>
    [[gnu::always_inline]] W atomic(const char* name, update what, auto operand, int rank, std::size_t offset,
                                    W expected = {}, bool any_offset = false) {
        const auto bits = [](W value) -> std::uint64_t {
            return static_cast<std::make_unsigned_t<W>>(value);
        };
        std::uint64_t value = bits(static_cast<W>(operand));
        if (!window_try_atomic(core(), rank, in_bytes(offset), sizeof(W), what, value, bits(expected)))
            [[unlikely]]
            value = window_atomic(core(), {name, rank, offset, any_offset}, sizeof(W), what, value,
                                  bits(expected));
        return static_cast<W>(value);
    }

    detail::owned<detail::window_core*, detail::close_window> core_;
};

}  // namespace weft
