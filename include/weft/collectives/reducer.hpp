// Reduction operations, and the one loop that applies them.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <new>
#include <type_traits>
#include <utility>

namespace weft {

inline constexpr auto min = [](auto a, auto b) { return b < a ? b : a; };
inline constexpr auto max = [](auto a, auto b) { return a < b ? b : a; };

// Associative, and safe to call on several threads at once. It need not commute.
template <class Op, class T>
concept reduction = std::move_constructible<Op> && requires(Op& op, const T& value) {
    static_cast<T>(op(value, value));
};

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

namespace detail {

template <class Op>
inline constexpr bool is_reproducible = false;
template <class Op>
inline constexpr bool is_reproducible<reproducible_op<Op>> = true;

// An operation with its types erased. It refers to the callable.
class reducer {
public:
    reducer() = default;

    template <class T, class Op>
    static reducer of(Op& op) noexcept {
        reducer made;
        made.op_ = &op;
        made.loop_ = &loop<T, Op>;
        made.reproducible = is_reproducible<Op>;
        return made;
    }

    explicit operator bool() const noexcept { return loop_ != nullptr; }

    // out[i] = op(left[i], right[i]). `out` may be either of the others, and overlap them in no other way.
    void operator()(std::byte* out, const std::byte* left, const std::byte* right, std::size_t bytes) const {
        loop_(op_, out, left, right, bytes);
    }

    bool reproducible = false;

private:
    // Blocks of a fixed length, free of dependences, vectorise at -O2 and alike in place or not.
    template <class T, class Op>
    static void loop(void* callable, std::byte* to, const std::byte* a, const std::byte* b,
                     std::size_t bytes) {
        Op& op = *static_cast<Op*>(callable);
        auto* out = reinterpret_cast<T*>(to);
        const auto* left = reinterpret_cast<const T*>(a);
        const auto* right = reinterpret_cast<const T*>(b);
        const auto apply = [&](std::size_t i) {
            const T value = static_cast<T>(op(left[i], right[i]));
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

    void* op_ = nullptr;
    void (*loop_)(void*, std::byte*, const std::byte*, const std::byte*, std::size_t) = nullptr;
};

}  // namespace detail

}  // namespace weft
