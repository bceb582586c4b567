// Atomic updates of window memory. Every path ends in these, so all are atomic against one another.
#pragma once

#include <weft/collectives/reducer.hpp>
#include <weft/detail/wire.hpp>

#include <atomic>
#include <concepts>
#include <cstdint>
#include <functional>
#include <type_traits>

namespace weft::detail {

enum class update : std::uint8_t {
    load,
    exchange,
    compare_exchange,
    add,
    bit_and,
    bit_or,
    bit_xor,
    min,
    max
};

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
    while ((what == update::min ? operand < old : old < operand) &&
           !atom.compare_exchange_weak(old, operand)) {
    }
    return old;
}

template <class T>
concept accumulable = (std::integral<T> && !std::same_as<T, bool> && sizeof(T) <= 8) ||
                      std::same_as<T, float> || std::same_as<T, double>;

// A type as it travels: its size, and whether it is signed or floating.
template <accumulable T>
inline constexpr std::uint8_t scalar_code = sizeof(T) | (std::floating_point<T> ? 0x20
                                                         : std::is_signed_v<T>  ? 0x10
                                                                                : 0);

// Calls visit(T{}) for a type with this code.
void visit_scalar(std::uint8_t code, auto visit) {
    const auto among = [&](auto... zeros) {
        return ((scalar_code<decltype(zeros)> == code && (visit(zeros), true)) || ...);
    };
    expect(among(std::int8_t{}, std::int16_t{}, std::int32_t{}, std::int64_t{}, std::uint8_t{},
                 std::uint16_t{}, std::uint32_t{}, std::uint64_t{}, float{}, double{}),
           "it names no known type");
}

template <class Op, template <class> class Standard, class T>
inline constexpr bool is_standard = std::is_same_v<Op, Standard<void>> || std::is_same_v<Op, Standard<T>>;

// update::load where it is none that accumulate takes.
template <class Op, class T>
inline constexpr update update_for = [] {
    if (is_standard<Op, std::plus, T>) return update::add;
    if (std::is_same_v<const Op, decltype(weft::min)>) return update::min;
    if (std::is_same_v<const Op, decltype(weft::max)>) return update::max;
    if (!std::integral<T>) return update::load;
    if (is_standard<Op, std::bit_and, T>) return update::bit_and;
    if (is_standard<Op, std::bit_or, T>) return update::bit_or;
    return is_standard<Op, std::bit_xor, T> ? update::bit_xor : update::load;
}();

// The operands need not be aligned.
template <class T>
void accumulate_into(update what, std::byte* target, byte_view operands) noexcept {
    for (std::size_t at = 0; at < operands.size(); at += sizeof(T)) {
        T operand;
        std::memcpy(&operand, &operands[at], sizeof operand);
        apply(what, *reinterpret_cast<T*>(target + at), operand);
    }
}

}  // namespace weft::detail
