// Lets a struct gain members at its end while structured bindings go on naming only the earlier ones.
#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

namespace weft {

namespace detail {

// Specialised as a `members` for each such struct.
template <class T>
struct bound_members {};

template <auto... Members>
struct members {
    static constexpr std::size_t count = sizeof...(Members);
    static constexpr auto all() noexcept { return std::tuple{Members...}; }  // compiled only where it is used
};

template <class T>
concept decomposed = requires {
    bound_members<T>::count;
};

}  // namespace detail

template <std::size_t Index, class T>
requires detail::decomposed<std::remove_cvref_t<T>>
constexpr auto&& get(T&& whole) noexcept {
    return std::forward<T>(whole).*std::get<Index>(detail::bound_members<std::remove_cvref_t<T>>::all());
}

}  // namespace weft

template <weft::detail::decomposed T>
struct std::tuple_size<T> : std::integral_constant<std::size_t, weft::detail::bound_members<T>::count> {};

template <std::size_t Index, weft::detail::decomposed T>
struct std::tuple_element<Index, T> : std::remove_reference<decltype(weft::get<Index>(std::declval<T>()))> {};
