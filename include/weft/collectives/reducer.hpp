// Reduction operations, and the one loop that applies them.
#pragma once

#include <weft/datatype.hpp>
#include <weft/error.hpp>

#include <algorithm>
#include <array>
#include <compare>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <new>
#include <type_traits>
#include <utility>

namespace weft {

namespace detail {

// Unlike std::signbit, this is constexpr and vectorises.
constexpr float sign_of(float value) noexcept { return __builtin_copysignf(1, value); }
constexpr double sign_of(double value) noexcept { return __builtin_copysign(1, value); }
constexpr long double sign_of(long double value) noexcept { return __builtin_copysignl(1, value); }

// NOLINTBEGIN(misc-redundant-expression): comparing a value with itself is the constexpr test for a NaN
// The greater or the lesser, or else the first that is a NaN. That keeps it associative, bit for bit.
template <bool Greater, class A, class B>
[[gnu::always_inline]] constexpr auto extreme(A a, B b) {
    using T = std::common_type_t<A, B>;
    const auto beats = [](auto& second, auto& first) -> bool {
        return Greater ? first < second : second < first;
    };
    if constexpr (std::floating_point<T> && requires(T x) { sign_of(x); }) {
        // Without branches, so that it vectorises.
        const auto x = static_cast<T>(a);
        const auto y = static_cast<T>(b);
        const T x_sign = sign_of(x);
        const T y_sign = sign_of(y);
        const T ordered = beats(y, x) ? y : x;
        const int takes_y = (int{x == y} & int{beats(y_sign, x_sign)}) | (int{x == x} & int{y != y});
        return takes_y != 0 ? y : ordered;
    } else {
        // A pair or a duration, say, that holds a NaN.
        if constexpr (std::same_as<A, B> && requires {
                          { a <=> b } -> std::same_as<std::partial_ordering>;
                      }) {
            if (a <=> a == std::partial_ordering::unordered) return a;
            if (b <=> b == std::partial_ordering::unordered) return b;
        }
        return beats(b, a) ? b : a;
    }
}
// NOLINTEND(misc-redundant-expression)

// The operations that ranks can tell apart. Those from bit_and on do not depend on the size of an element.
enum class standard_op : std::uint8_t {
    none,
    plus,
    multiplies,
    min,
    max,
    logical_and,
    logical_or,
    bit_and,
    bit_or,
    bit_xor,
    numbered = 16  // plus the number that the user has given
};

[[gnu::cold]] inline std::string name_of(standard_op op) {
    if (op >= standard_op::numbered)
        return join({"user-defined op ", static_cast<int>(op) - static_cast<int>(standard_op::numbered)});
    constexpr std::array names{"user-defined op", "plus",       "multiplies", "min",    "max",
                               "logical_and",     "logical_or", "bit_and",    "bit_or", "bit_xor"};
    return static_cast<std::size_t>(op) < names.size() ? names[static_cast<std::size_t>(op)] : names[0];
}

// What ranks compare of an operation. It travels as one byte.
struct op_traits {
    static constexpr std::uint8_t reproducible_bit = 0x80;

    constexpr explicit op_traits(std::uint8_t code) noexcept
        : standard(static_cast<standard_op>(code & ~reproducible_bit)),
          reproducible(code >= reproducible_bit) {}

    standard_op standard;
    bool reproducible;
};

}  // namespace detail

// A NaN wins, and -0.0 is less than +0.0, as in IEEE 754's minimum and maximum.
inline constexpr auto min = [](auto a, auto b) { return detail::extreme<false>(std::move(a), std::move(b)); };
inline constexpr auto max = [](auto a, auto b) { return detail::extreme<true>(std::move(a), std::move(b)); };

// A reduction whose element type is known only at run time. It refers to its context.
class any_reduction {
public:
    // out[i] = op(left[i], right[i]), for the whole elements that take this many bytes. `out` may be either
    // of the others, and overlaps them in no other way.
    using function = void (*)(void* context, void* out, const void* left, const void* right,
                              std::size_t bytes);

    any_reduction() = default;

    any_reduction(datatype type, function apply, void* context = nullptr)
        : any_reduction(type, apply, context, 0) {
        if (apply == nullptr) detail::raise(errc::invalid_argument, "any_reduction: the function is null");
    }

    // `op` on elements of type T. It refers to `op`, unless that has no state.
    template <class T, class Op>
    static any_reduction of(Op& op) noexcept;

    // The same for another type of that size whose bits combine alike, as a signed sum's do with an
    // unsigned's.
    template <class T>
    any_reduction as() const {
        if (sizeof(T) != type_.size())
            detail::raise(errc::invalid_argument, "any_reduction: the type has another size");
        return {datatype::of<T>(), apply_, context_, traits()};
    }

    // The same with a number from 0 to 99, by which ranks compare it as they do the standard operations.
    any_reduction numbered(int number) const {
        if (number < 0 || number > 99)
            detail::raise(errc::invalid_argument, "any_reduction: the number ", number,
                          " is not from 0 to 99");
        const int code = static_cast<int>(detail::standard_op::numbered) + number;
        return {type_, apply_, context_,
                static_cast<std::uint8_t>(code | (traits() & detail::op_traits::reproducible_bit))};
    }

    explicit operator bool() const noexcept { return apply_ != nullptr; }
    datatype type() const noexcept { return type_; }
    bool is_reproducible() const noexcept { return detail::op_traits(traits()).reproducible; }

    // For the library: see op_traits.
    std::uint8_t traits() const noexcept { return static_cast<std::uint8_t>(traits_); }

    void operator()(void* out, const void* left, const void* right, std::size_t bytes) const {
        apply_(context_, out, left, right, bytes);
    }

private:
    friend any_reduction reproducible(any_reduction op) noexcept;

    constexpr any_reduction(datatype type, function apply, void* context, std::uint8_t traits) noexcept
        : apply_(apply), context_(context), type_(type), traits_(traits) {}

    function apply_ = nullptr;
    void* context_ = nullptr;
    datatype type_;
    std::uint64_t traits_ = 0;  // a word: padding would keep copies out of the registers
};

// Associative, and safe to call on several threads at once. It need not commute.
template <class Op, class T>
concept reduction = std::same_as<Op, any_reduction> ||
    (std::move_constructible<Op>&& requires(Op& op, const T& value) { static_cast<T>(op(value, value)); });

template <class Op>
struct reproducible_op {
    Op op;

    constexpr auto operator()(const auto& a, const auto& b) -> decltype(op(a, b)) { return op(a, b); }
    constexpr auto operator()(
        const auto& a, const auto& b) const requires std::invocable<const Op&, decltype(a), decltype(b)> {
        return op(a, b);
    }
};

// With this, the bits of a result also do not depend on how the ranks are spread over processes.
template <class Op>
constexpr reproducible_op<Op> reproducible(Op op) {
    return {std::move(op)};
}

inline any_reduction reproducible(any_reduction op) noexcept {
    op.traits_ |= detail::op_traits::reproducible_bit;
    return op;
}

namespace detail {

template <class Op>
inline constexpr bool is_reproducible = false;
template <class Op>
inline constexpr bool is_reproducible<reproducible_op<Op>> = true;

template <class Op, class T, template <class> class Standard>
concept form_of = std::same_as<Op, Standard<void>> || std::same_as<Op, Standard<T>>;

template <class Op, class T>
inline constexpr standard_op standard_op_of = [] {
    if (std::same_as<const Op, decltype(weft::min)>) return standard_op::min;
    if (std::same_as<const Op, decltype(weft::max)>) return standard_op::max;
    if (form_of<Op, T, std::plus>) return standard_op::plus;
    if (form_of<Op, T, std::multiplies>) return standard_op::multiplies;
    if (form_of<Op, T, std::logical_and>) return standard_op::logical_and;
    if (form_of<Op, T, std::logical_or>) return standard_op::logical_or;
    if (form_of<Op, T, std::bit_and>) return standard_op::bit_and;
    if (form_of<Op, T, std::bit_or>) return standard_op::bit_or;
    return form_of<Op, T, std::bit_xor> ? standard_op::bit_xor : standard_op::none;
}();
template <class Op, class T>
inline constexpr standard_op standard_op_of<reproducible_op<Op>, T> = standard_op_of<Op, T>;

template <class Op>
concept stateless = std::is_empty_v<Op> && std::is_trivial_v<Op>;

// Blocks of a fixed length, free of dependences, vectorise at -O2 and alike in place or not.
template <class T, class Op>
void reduce_elements(void* callable, void* to, const void* a, const void* b, std::size_t bytes) {
    auto* out = static_cast<T*>(to);
    const auto* left = static_cast<const T*>(a);
    const auto* right = static_cast<const T*>(b);
    const auto combined = [&](std::size_t i) {
        if constexpr (stateless<Op>) {
            Op op{};
            return static_cast<T>(op(left[i], right[i]));
        } else {
            return static_cast<T>((*static_cast<Op*>(callable))(left[i], right[i]));
        }
    };
    const auto apply = [&](std::size_t i) {
        const T value = combined(i);
        ::new (static_cast<void*>(out + i)) T(value);
    };
    constexpr std::size_t block = std::max<std::size_t>(1, 256 / sizeof(T));
    std::size_t count = bytes / sizeof(T);
    for (; count >= block; count -= block, out += block, left += block, right += block) {
#if !defined(__clang__)
#pragma GCC ivdep
#endif
        for (std::size_t i = 0; i < block; ++i) apply(i);
    }
    for (std::size_t i = 0; i < count; ++i) apply(i);
}

}  // namespace detail

template <class T, class Op>
any_reduction any_reduction::of(Op& op) noexcept {
    if constexpr (std::same_as<std::remove_const_t<Op>, any_reduction>) {
        return op;
    } else {
        void* const context = const_cast<std::remove_const_t<Op>*>(&op);
        using plain = std::remove_const_t<Op>;
        constexpr std::uint8_t traits =
            static_cast<std::uint8_t>(detail::standard_op_of<plain, T>) |
            (detail::is_reproducible<plain> ? detail::op_traits::reproducible_bit : 0);
        return {datatype::of<T>(), &detail::reduce_elements<T, Op>, context, traits};
    }
}

}  // namespace weft
