// A window's short cuts: the entry points for contiguous accesses to memory that needs no loan.
// Header-only, they are inlined, so that a constant size or operation leaves one instruction.
#pragma once

#include <weft/detail/one_sided/window_core.hpp>

namespace weft::detail {

// It declines where direct() would refuse, since only the full call knows what to name in the error.
[[gnu::noinline]] inline std::byte* direct_for_agent(window_core& window, int rank) {
    const bool admitted = window.at.admits(thread_state::current()) && !window.at.job().halted();
    return admitted ? window.find_direct("window", rank) : nullptr;
}

// What every short cut asks: where these bytes are, if the call is in order and may simply touch them.
[[gnu::always_inline]] inline bool try_reach(window_core& window, int rank, std::size_t start,
                                             std::size_t bytes, std::byte*& there) {
    if (static_cast<unsigned>(rank) >= window.quick_ranks) [[unlikely]]
        return false;
    if (std::size_t end = 0; __builtin_add_overflow(start, bytes, &end) || end > window.segments[rank].bytes)
        [[unlikely]]
        return false;
    there = window.start_for_holder(rank);
    if (there == nullptr && (there = direct_for_agent(window, rank)) == nullptr) [[unlikely]]
        return false;
    return there += start, true;
}

// In an allocated part, which starts on a word. `size` is a power of two.
constexpr bool are_words(std::size_t start, std::size_t bytes, std::size_t size) noexcept {
    return size <= sizeof(std::uint64_t) && ((start | bytes) & (size - 1)) == 0;
}

[[gnu::always_inline]] WEFT_ENTRY_POINT bool window_try_transfer(window_core& window, direction way,
                                                                 std::byte* local, std::size_t bytes,
                                                                 int rank, std::size_t start) {
    std::byte* there = nullptr;
    if (bytes == 0 || bytes > longest_plain_copy || !try_reach(window, rank, start, bytes, there))
        [[unlikely]]
        return false;
    way == direction::put ? std::memmove(there, local, bytes) : std::memmove(local, there, bytes);
    return window_state::serve(window_state::light_call), true;
}

[[gnu::always_inline]] WEFT_ENTRY_POINT bool window_try_accumulate(window_core& window, accumulation how,
                                                                   const std::byte* operands,
                                                                   std::size_t bytes, int rank,
                                                                   std::size_t start) {
    std::byte* there = nullptr;
    if (kind_of_run(how, bytes) != run_kind::plain) return false;
    if (!how.defined() || !are_words(start, bytes, size_of(how.type)) ||
        !try_reach(window, rank, start, bytes, there)) [[unlikely]]
        return false;
    accumulate_words(how, there, bytes, operands, nullptr);
    return window.wake(rank), window_state::serve(window_state::light_call), true;
}

[[gnu::always_inline]] WEFT_ENTRY_POINT bool window_try_atomic(window_core& window, int rank,
                                                               std::size_t start, std::size_t size,
                                                               update what, std::uint64_t& operand_then_old,
                                                               std::uint64_t expected) {
    std::byte* there = nullptr;
    if (!are_words(start, size, size) || !try_reach(window, rank, start, size, there)) [[unlikely]]
        return false;
    operand_then_old = visit_word(
        size, [&]<class T>(T /*zero*/) __attribute__((always_inline)) {
            return std::uint64_t{apply(what, *reinterpret_cast<T*>(there), static_cast<T>(operand_then_old),
                                       static_cast<T>(expected))};
        });
    return window.after_atomic(what, rank), true;
}

}  // namespace weft::detail
