// Reduction operations, and the one loop that applies them.
#pragma once

#include <weft/datatype.hpp>
#include <weft/error.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <new>
#include <type_traits>
#include <utility>

namespace weft {

inline constexpr auto min = [](auto a, auto b) { return b < a ? b : a; };
inline constexpr auto max = [](auto a, auto b) { return a < b ? b : a; };

// A reduction whose element type is known only at run time. It refers to its context.
class any_reduction {
public:
    // out[i] = op(left[i], right[i]), for the whole elements that take this many bytes. `out` may be either
    // of the others, and overlaps them in no other way.
    using function = void (*)(void* context, void* out, const void* left, const void* right,
                              std::size_t bytes);

    any_reduction() = default;

    any_reduction(datatype type, function apply, void* context = nullptr)
        : apply_(apply), context_(context), type_(type) {
        if (apply == nullptr) detail::raise(errc::invalid_argument, "any_reduction: the function is null");
    }

    // `op` on elements of type T. It refers to `op`, unless that has no state.
    template <class T, class Op>
    static any_reduction of(Op& op) noexcept;

    explicit operator bool() const noexcept { return apply_ != nullptr; }
    datatype type() const noexcept { return type_; }
    bool is_reproducible() const noexcept { return reproducible_; }

    void operator()(void* out, const void* left, const void* right, std::size_t bytes) const {
        apply_(context_, out, left, right, bytes);
    }

private:
    friend any_reduction reproducible(any_reduction op) noexcept;

    function apply_ = nullptr;
    void* context_ = nullptr;
    datatype type_;
    bool reproducible_ = false;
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
    op.reproducible_ = true;
    return op;
}

namespace detail {

template <class Op>
inline constexpr bool is_reproducible = false;
template <class Op>
inline constexpr bool is_reproducible<reproducible_op<Op>> = true;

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
        const any_reduction made(datatype::of<T>(), &detail::reduce_elements<T, Op>, context);
        return detail::is_reproducible<std::remove_const_t<Op>> ? reproducible(made) : made;
    }
}

}  // namespace weft
