// What can be sent and received: a layout, an any_buffer, a contiguous sized range of elements, or else one
// element.
#pragma once

#include <weft/datatype.hpp>
#include <weft/detail/api/region.hpp>
#include <weft/error.hpp>

#include <cstddef>
#include <functional>
#include <iterator>
#include <memory>
#include <ranges>
#include <span>
#include <type_traits>

namespace weft {

template <class T>
class layout_view;

// Stands for the element type of a buffer that has it as a datatype.
struct any_element {};

// Contiguous elements of a type that is known only at run time, in memory that it does not own. It goes into
// every call that takes a buffer. The buffers and the reduction of one collective need equal datatypes.
template <class Element>
class basic_any_buffer {
public:
    using element_type = Element;
    using pointer = std::conditional_t<std::is_const_v<Element>, const void*, void*>;

    basic_any_buffer() = default;

    basic_any_buffer(pointer data, std::size_t count, datatype type)
        : data_(data), size_(count), type_(type) {
        if (std::size_t bytes = 0; __builtin_mul_overflow(count, type.size(), &bytes))
            detail::raise(errc::invalid_argument, "any_buffer: the size of ", count, " elements overflows");
        if (data == nullptr && count != 0)
            detail::raise(errc::invalid_argument, "any_buffer: ", count, " elements are at a null pointer");
    }

    pointer data() const noexcept { return data_; }
    std::size_t size() const noexcept { return size_; }
    datatype type() const noexcept { return type_; }

private:
    pointer data_ = nullptr;
    std::size_t size_ = 0;
    datatype type_;
};

using any_buffer = basic_any_buffer<any_element>;
using any_const_buffer = basic_any_buffer<const any_element>;

namespace detail {

template <class B, template <class> class View>
concept view_of_kind =
    std::is_same_v<std::remove_cvref_t<B>, View<typename std::remove_cvref_t<B>::element_type>>;

template <class B>
concept layout = view_of_kind<B, layout_view>;

// One of weft's own kinds of buffer, which refer to their memory.
template <class B>
concept buffer_view = layout<B> || view_of_kind<B, basic_any_buffer>;

// Compilers quote the constraint that failed, so its second argument is the message that users see.
constexpr bool demand(bool condition, const char* /*otherwise*/) { return condition; }

template <class T>
inline constexpr bool is_address = std::input_or_output_iterator<T> || std::is_pointer_v<T> ||
                                   buffer_view<T> || !std::is_same_v<std::unwrap_reference_t<T>, T>;

template <class T>
consteval bool holds_address() {
    if constexpr (std::ranges::range<T>)
        return std::ranges::view<T> || holds_address<std::ranges::range_value_t<T>>();
    else
        return is_address<T>;
}

template <class T>
concept is_plain = std::is_trivially_copy_constructible_v<std::remove_all_extents_t<T>> &&
    std::is_trivially_destructible_v<T>;

template <class B>
concept element_range = std::ranges::contiguous_range<B&> && std::ranges::sized_range<B&>;

template <class B>
struct buffer_traits {
    using element = std::remove_reference_t<B>;
};

template <element_range B>
struct buffer_traits<B> {
    using element = std::remove_reference_t<std::ranges::range_reference_t<B&>>;
};

template <buffer_view B>
struct buffer_traits<B> {
    using element = typename std::remove_cvref_t<B>::element_type;
};

// A buffer's element type, const where the buffer is read-only.
template <class B>
using element_of = typename buffer_traits<B>::element;

template <class B>
using value_of = std::remove_cv_t<element_of<B>>;

}  // namespace detail

// clang-format off
template <class T>
concept element =
    detail::demand(!detail::holds_address<std::remove_cv_t<T>>(),
                   "a pointer, iterator or reference means nothing to another rank: pass a std::span") &&
    detail::demand(detail::is_plain<std::remove_cv_t<T>>,
                   "an element needs trivial copy construction and destruction: serialise it first");

template <class B>
concept buffer =
    detail::demand(!std::ranges::range<B&> || detail::element_range<B>,
                   "vector<bool>, lists and other ranges are not contiguous: copy into a std::vector") &&
    element<detail::element_of<B>>;

template <class B>
concept contiguous_buffer =
    buffer<B> && detail::demand(!detail::layout<B>, "layouts are for point-to-point and one-sided calls");

template <class B>
concept writable = detail::demand(!std::is_const_v<detail::element_of<B>>, "this buffer is written to, so it cannot be const");

// Outlives the call that it is passed to, as the buffers of nonblocking calls must.
template <class B>
concept lasting =
    detail::demand(std::is_lvalue_reference_v<B> || std::ranges::borrowed_range<B> || detail::buffer_view<B>,
                   "this temporary would be gone before the operation ends: give it a name");

template <class In, class Out>
concept same_elements =
    detail::demand(std::is_same_v<detail::value_of<In>, detail::value_of<Out>>,
                   "the buffers of one call need one element type");
// clang-format on

namespace detail {

template <buffer B>
datatype datatype_of([[maybe_unused]] B& buffer) noexcept {
    if constexpr (std::is_same_v<value_of<B>, any_element>)
        return buffer.type();
    else
        return datatype::of<value_of<B>>();
}

// The bytes of a buffer. Those of a read-only one are never written.
template <contiguous_buffer B>
std::span<std::byte> bytes_of(B& buffer) noexcept {
    const auto start = [](const void* address) {
        return static_cast<std::byte*>(const_cast<void*>(address));
    };
    if constexpr (buffer_view<B>)
        return {start(buffer.data()), buffer.size() * buffer.type().size()};
    else if constexpr (element_range<B>)
        return {start(std::ranges::data(buffer)), std::ranges::size(buffer) * sizeof(element_of<B>)};
    else
        return {start(std::addressof(buffer)), sizeof(B)};
}

// It refers to a layout, which must outlive it.
template <buffer B>
region region_of(B& buffer) noexcept {
    if constexpr (layout<B>) {
        return buffer.region();
    } else {
        const std::span<std::byte> bytes = bytes_of(buffer);
        return {bytes.data(), bytes.size()};
    }
}

}  // namespace detail

}  // namespace weft
