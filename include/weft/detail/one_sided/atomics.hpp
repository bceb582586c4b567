// Atomic updates of window memory. Every path ends in these, so all are atomic against one another.
#pragma once

#include <weft/detail/api/window_calls.hpp>
#include <weft/detail/base/wire.hpp>

namespace weft::detail {

// Orders all earlier loads and stores before all later ones, plain ones too.
[[gnu::always_inline]] inline void full_fence() noexcept {
#if defined(__x86_64__)
    asm volatile("lock orq $0, (%%rsp)" : : : "memory", "cc");  // Clang's fence is the slower mfence
#else
    std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

// Makes an atomic update such a fence. Where it is a pair of instructions, a later access can pass its store.
[[gnu::always_inline]] inline void fence_after_update() noexcept {
#if !defined(__x86_64__) && !defined(__ARM_FEATURE_ATOMICS)
    full_fence();
#endif
}

// Returns the old value.
template <class T>
[[gnu::always_inline]] inline T apply(update what, T& word, T operand, T expected = {}) noexcept {
    const std::atomic_ref<T> atom(word);
    if constexpr (std::integral<T>) {
        if (what == update::bit_and) return atom.fetch_and(operand);
        if (what == update::bit_or) return atom.fetch_or(operand);
        if (what == update::bit_xor) return atom.fetch_xor(operand);
    }
    if (what == update::add) return atom.fetch_add(operand);
    if (what == update::exchange) return atom.exchange(operand);
    if (what == update::compare_exchange) return atom.compare_exchange_strong(expected, operand), expected;
    T old = atom.load();
    if (what == update::load) return old;
    // Bytes are compared, since a NaN is not equal to itself and -0.0 is equal to +0.0.
    for (;;) {
        const T next = what == update::min ? weft::min(old, operand) : weft::max(old, operand);
        if (as_text(raw(next)) == as_text(raw(old)) || atom.compare_exchange_weak(old, next)) break;
    }
    return old;
}

constexpr std::size_t size_of_scalar(std::uint8_t code) noexcept { return code & 15; }

// Calls visit(T{}) for a type with this code.
void visit_scalar(std::uint8_t code, auto visit) {
    const auto among = [&](auto... zeros) {
        return ((scalar_code<decltype(zeros)> == code && (visit(zeros), true)) || ...);
    };
    expect(among(std::int8_t{}, std::int16_t{}, std::int32_t{}, std::int64_t{}, std::uint8_t{},
                 std::uint16_t{}, std::uint32_t{}, std::uint64_t{}, float{}, double{}),
           "it names no known type");
}

// The operands need not be aligned.
inline void accumulate_into(std::uint8_t scalar, update what, std::byte* target, byte_view operands) {
    visit_scalar(scalar, [&]<class T>(T operand) {
        for (std::size_t at = 0; at < operands.size(); at += sizeof(T)) {
            std::memcpy(&operand, &operands[at], sizeof operand);
            apply(what, *reinterpret_cast<T*>(target + at), operand);
        }
    });
}

}  // namespace weft::detail
