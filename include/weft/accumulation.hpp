// What an accumulate does to each element of a window, as values that can be chosen at run time.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace weft {

// Integers wrap around. The logical ones give 0 or 1. min and max are weft::min and weft::max. Of equal
// values, min_location and max_location keep the lower index.
enum class accumulate_op : std::uint8_t {
    no_op,  // only fetches
    replace,
    sum,
    product,
    min,
    max,
    logical_and,
    logical_or,
    logical_xor,
    bit_and,
    bit_or,
    bit_xor,
    min_location,
    max_location,
};

// The elements of min_location and max_location. Their padding in a window is left as it is.
template <class T>
struct value_index {
    T value;
    int index;

    bool operator==(const value_index&) const = default;
};

enum class scalar : std::uint8_t {
    uint8,
    uint16,
    uint32,
    uint64,
    int8,
    int16,
    int32,
    int64,
    boolean,
    float32,
    float64,
    long_double,
    complex_float,
    complex_double,
    complex_long_double,
    float_index,  // value_index<float>, and so on
    double_index,
    long_double_index,
    short_index,
    int_index,
    long_index,
    none,
};

// The scalar that T is, or scalar::none.
template <class T>
inline constexpr scalar scalar_of = [] {
    const auto among = []<class V, class... Listed>(scalar first, std::type_identity<V>, Listed...) {
        auto code = static_cast<int>(first);
        return ((std::same_as<V, Listed> || (++code, false)) || ...) ? static_cast<scalar>(code)
                                                                     : scalar::none;
    };
    if constexpr (std::same_as<T, bool>)
        return scalar::boolean;
    else if constexpr (std::same_as<T, std::byte>)
        return scalar::uint8;
    else if constexpr (std::integral<T> && sizeof(T) <= 8)
        return static_cast<scalar>(std::countr_zero(sizeof(T)) + (std::is_signed_v<T> ? 4 : 0));
    else if constexpr (requires(T z) { requires sizeof(z) == sizeof(z.real()) + sizeof(z.imag()); })
        return among(scalar::complex_float, std::type_identity<decltype(T().real())>{}, 0.F, 0., 0.L);
    else if constexpr (requires { requires std::same_as<T, value_index<decltype(T::value)>>; })
        return among(scalar::float_index, std::type_identity<decltype(T::value)>{}, 0.F, 0., 0.L, short{}, 0,
                     0L);
    else
        return among(scalar::float32, std::type_identity<T>{}, 0.F, 0., 0.L);
}();

namespace detail {

// Within size_of(), GCC would build it on the stack in each call.
inline constexpr std::array<std::uint8_t, static_cast<std::size_t>(scalar::none)> scalar_sizes{
    1,
    2,
    4,
    8,
    1,
    2,
    4,
    8,
    sizeof(bool),
    4,
    8,
    sizeof(long double),
    8,
    16,
    2 * sizeof(long double),
    sizeof(value_index<float>),
    sizeof(value_index<double>),
    sizeof(value_index<long double>),
    sizeof(value_index<short>),
    sizeof(value_index<int>),
    sizeof(value_index<long>)};

}  // namespace detail

// In bytes, with its padding; 0 for none.
constexpr std::size_t size_of(scalar type) noexcept {
    return type < scalar::none ? detail::scalar_sizes[static_cast<std::size_t>(type)] : 0;
}

struct accumulation {
    accumulate_op op;
    scalar type;

    // Whether the operation takes the type, by MPI's rules.
    constexpr bool defined() const noexcept {
        using enum accumulate_op;
        if (type >= scalar::none) return false;
        if (op <= replace) return true;
        if (type >= scalar::float_index) return op == min_location || op == max_location;
        if (type >= scalar::complex_float) return op <= product;
        if (type >= scalar::float32) return op <= max;
        return type == scalar::boolean ? op >= logical_and && op <= logical_xor : op <= bit_xor;
    }
};

}  // namespace weft
