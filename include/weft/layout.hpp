// Non-contiguous buffers, for point-to-point and one-sided calls.
#pragma once

#include <weft/buffer.hpp>
#include <weft/detail/api/region.hpp>
#include <weft/error.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace weft {

// Which elements of some array are meant, and in which order. Any two with the same number of elements match.
// Where one names an element twice, a receive leaves either value there.
class shape {
public:
    using sizes = std::vector<std::size_t>;

    // `blocks` runs of `length` elements, `stride` elements apart.
    static shape strided(std::size_t blocks, std::size_t length, std::size_t stride) {
        if (blocks == 0 || length == 0) return {};
        return {{length, blocks, stride}, product(blocks, length), sum(product(blocks - 1, stride), length)};
    }

    // The box that starts at `origin` and has these `lengths`, in a row-major array with these `extents`.
    static shape subarray(const sizes& extents, const sizes& origin, const sizes& lengths) {
        if (extents.empty() || origin.size() != extents.size() || lengths.size() != extents.size()) {
            detail::raise(errc::invalid_argument,
                          "subarray: extents, origin and lengths need one entry for each dimension");
        }
        sizes strides(extents.size());
        std::size_t whole = 1;
        std::size_t count = 1;
        std::size_t start = 0;
        for (std::size_t d = extents.size(); d-- > 0;) {
            if (origin[d] > extents[d] || lengths[d] > extents[d] - origin[d]) {
                detail::raise(errc::invalid_argument, "subarray: in dimension ", d, ", ", lengths[d],
                              " elements from ", origin[d], " leave the extent of ", extents[d]);
            }
            strides[d] = std::exchange(whole, product(whole, extents[d]));
            start += origin[d] * strides[d];
            count *= lengths[d];
        }
        if (count == 0) return {{}, 0, whole};

        // Whole inner dimensions merge into the run. The next with a length strides; the rest are listed.
        std::size_t d = extents.size() - 1;
        while (d > 0 && lengths[d] == extents[d]) --d;
        detail::pattern box{lengths[d] * strides[d], 1, 0};
        while (d > 0 && box.runs == 1) --d, box.runs = lengths[d], box.stride = strides[d];
        sizes rows{0};
        while (d-- > 0) {
            const std::size_t inner = rows.size();
            for (std::size_t i = inner; i < inner * lengths[d]; ++i)
                rows.push_back(rows[i - inner] + strides[d]);
        }
        if (rows.size() > 1) box.rows = std::make_shared<const sizes>(std::move(rows));
        return {std::move(box), count, whole, start};
    }

    // The listed elements.
    static shape indexed(sizes indexes) {
        if (indexes.empty()) return {};
        const std::size_t count = indexes.size();
        const std::size_t extent = sum(*std::ranges::max_element(indexes), 1);
        return {{1, 1, 0, std::make_shared<const sizes>(std::move(indexes))}, count, extent};
    }

    shape() = default;

    // How many elements it names, and how long the array must be.
    std::size_t size() const noexcept { return count_; }
    std::size_t extent() const noexcept { return extent_; }

    // For the library, once it has checked the extent: the first element, and the pattern in bytes.
    std::size_t start() const noexcept { return start_; }

    detail::pattern in_bytes(std::size_t element) const {
        product(count_, element);
        return {elements_.run * element, elements_.runs, elements_.stride * element, elements_.rows, element};
    }

private:
    shape(detail::pattern elements, std::size_t count, std::size_t extent, std::size_t start = 0) noexcept
        : elements_(std::move(elements)), count_(count), extent_(extent), start_(start) {}

    static std::size_t product(std::size_t a, std::size_t b) {
        return b == 0 || a <= SIZE_MAX / b ? a * b : overflow();
    }
    static std::size_t sum(std::size_t a, std::size_t b) { return a <= SIZE_MAX - b ? a + b : overflow(); }
    static std::size_t overflow() { detail::raise(errc::invalid_argument, "the size of a layout overflows"); }

    detail::pattern elements_;
    std::size_t count_ = 0;
    std::size_t extent_ = 0;
    std::size_t start_ = 0;
};

// A shape laid over memory, which it does not own. It is a buffer; a nonblocking call copies it.
template <class T>
class layout_view {
public:
    using element_type = T;

    layout_view(std::span<T> elements, const shape& chosen) { place(elements, chosen); }
    layout_view(basic_any_buffer<T> elements, const shape& chosen) { place(elements, chosen); }

    std::size_t size() const noexcept { return size_; }
    datatype type() const noexcept { return type_; }

    // For the library.
    detail::region region() const noexcept {
        return {start_, size_ * type_.size(), pattern_.contiguous() ? nullptr : &pattern_};
    }

private:
    void place(auto elements, const shape& chosen) {
        if (chosen.extent() > elements.size()) {
            detail::raise(errc::invalid_argument, "a layout needs ", chosen.extent(),
                          " elements, and its range has ", elements.size());
        }
        type_ = detail::datatype_of(elements);
        size_ = chosen.size();
        pattern_ = chosen.in_bytes(type_.size());
        start_ = detail::bytes_of(elements).data() + chosen.start() * type_.size();
    }

    std::byte* start_ = nullptr;
    std::size_t size_ = 0;
    datatype type_;
    detail::pattern pattern_;
};

template <class T>
using strided_view = layout_view<T>;

template <class R>
concept layout_range = detail::element_range<R> && buffer<R> && lasting<R>;

template <layout_range R>
layout_view<detail::element_of<R>> lay_out(R&& elements, const shape& chosen) {
    return {std::span<detail::element_of<R>>(std::ranges::data(elements), std::ranges::size(elements)),
            chosen};
}

template <class Element>
layout_view<Element> lay_out(basic_any_buffer<Element> elements, const shape& chosen) {
    return {elements, chosen};
}

// The range may end with the last run.
template <layout_range R>
strided_view<detail::element_of<R>> strided(R&& elements, std::size_t blocks, std::size_t length,
                                            std::size_t stride) {
    return lay_out(elements, shape::strided(blocks, length, stride));
}

template <layout_range R>
layout_view<detail::element_of<R>> subarray(R&& elements, const shape::sizes& extents,
                                            const shape::sizes& origin, const shape::sizes& lengths) {
    return lay_out(elements, shape::subarray(extents, origin, lengths));
}

template <layout_range R>
layout_view<detail::element_of<R>> indexed(R&& elements, shape::sizes indexes) {
    return lay_out(elements, shape::indexed(std::move(indexes)));
}

}  // namespace weft
