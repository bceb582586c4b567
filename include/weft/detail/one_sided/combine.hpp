// The arithmetic of an accumulate, on elements that nobody else touches meanwhile.
#pragma once

#include <weft/accumulation.hpp>
#include <weft/collectives/reducer.hpp>

#include <cstring>

namespace weft::detail {

template <class T>
struct complex_number {
    T real;
    T imaginary;
};

// In each of these, the operation is one that is defined for the type, other than no_op and replace.

template <std::integral T>
T combined(accumulate_op op, T a, T b) noexcept {
    const auto x = static_cast<std::uint64_t>(a);  // NOLINT(bugprone-signed-char-misuse): it is a number
    const auto y = static_cast<std::uint64_t>(b);  // NOLINT(bugprone-signed-char-misuse)
    switch (op) {
        case accumulate_op::sum: return static_cast<T>(x + y);
        case accumulate_op::product: return static_cast<T>(x * y);
        case accumulate_op::min: return std::min(a, b);
        case accumulate_op::max: return std::max(a, b);
        case accumulate_op::logical_and: return x != 0 && y != 0;
        case accumulate_op::logical_or: return x != 0 || y != 0;
        case accumulate_op::logical_xor: return (x != 0) != (y != 0);
        case accumulate_op::bit_and: return static_cast<T>(x & y);
        case accumulate_op::bit_or: return static_cast<T>(x | y);
        default: return static_cast<T>(x ^ y);
    }
}

template <std::floating_point T>
[[gnu::always_inline]] inline T combined(accumulate_op op, T a, T b) noexcept {
    if (op == accumulate_op::sum) return a + b;
    if (op == accumulate_op::product) return a * b;
    return op == accumulate_op::min ? weft::min(a, b) : weft::max(a, b);
}

template <class T>
complex_number<T> combined(accumulate_op op, complex_number<T> a, complex_number<T> b) noexcept {
    if (op == accumulate_op::sum) return {a.real + b.real, a.imaginary + b.imaginary};
    return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

template <class T>
value_index<T> combined(accumulate_op op, value_index<T> a, value_index<T> b) noexcept {
    if (a.value == b.value) return {a.value, std::min(a.index, b.index)};
    return (op == accumulate_op::min_location ? b.value < a.value : a.value < b.value) ? b : a;
}

// Neither address need be aligned.
template <class T>
[[gnu::always_inline]] inline void combine(accumulate_op op, std::byte* element,
                                           const std::byte* operand) noexcept {
    T own;
    T next;
    std::memcpy(&own, element, sizeof(T));
    std::memcpy(&next, operand, sizeof(T));
    if (op != accumulate_op::replace) next = combined(op, own, next);
    if constexpr (requires { next.index; }) {
        std::memcpy(element, &next.value, sizeof next.value);
        std::memcpy(element + offsetof(T, index), &next.index, sizeof next.index);
    } else {
        std::memcpy(element, &next, sizeof(T));
    }
}

// An array of entry<T>() for the type T of each scalar.
constexpr auto for_each_scalar(auto entry) {
    const auto table = [&]<class... T>() {
        static_assert(sizeof...(T) == static_cast<std::size_t>(scalar::none));
        return std::array{entry.template operator()<T>()...};
    };
    return table.template
    operator()<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, std::int8_t, std::int16_t,
               std::int32_t, std::int64_t, std::uint8_t, float, double, long double, complex_number<float>,
               complex_number<double>, complex_number<long double>, value_index<float>, value_index<double>,
               value_index<long double>, value_index<short>, value_index<int>, value_index<long>>();
}

inline constexpr auto combiners = for_each_scalar([]<class T>() { return &combine<T>; });

}  // namespace weft::detail
