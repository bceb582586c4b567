// Non-contiguous buffers, for point-to-point and one-sided calls.
#pragma once

#include <weft/buffer.hpp>
#include <weft/detail/api/pattern_algebra.hpp>
#include <weft/detail/api/region.hpp>
#include <weft/error.hpp>

#ifndef WEFT_SEPARATE_COMPILATION
#include <weft/detail/base/copy.hpp>
#endif

#include <concepts>
#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace weft {

// Which elements of some array are meant, and in which order. Any two with the same number of elements match.
// Where one names an element twice, a receive leaves either value there.
//
// Repeats are stored as such, and lists are shared, so a copy allocates nothing. Any thread may use one.
class shape {
public:
    using sizes = std::vector<std::size_t>;

    struct run {
        std::size_t offset;
        std::size_t length;

        bool operator==(const run&) const = default;
    };

    // `blocks` runs of `length` elements, `stride` elements apart.
    static shape strided(std::size_t blocks, std::size_t length, std::size_t stride) {
        return shape(detail::patterns::repeated({0, length}, blocks, stride));
    }

    // The box that starts at `origin` and has these `lengths`, in a row-major array with these `extents`.
    static shape subarray(const sizes& extents, const sizes& origin, const sizes& lengths) {
        if (extents.empty() || origin.size() != extents.size() || lengths.size() != extents.size()) {
            detail::raise(errc::invalid_argument,
                          "subarray: extents, origin and lengths need one entry for each dimension");
        }
        shape box = strided(1, 1, 0);
        std::size_t whole = 1;
        for (std::size_t d = extents.size(); d-- > 0;) {
            if (origin[d] > extents[d] || lengths[d] > extents[d] - origin[d]) {
                detail::raise(errc::invalid_argument, "subarray: in dimension ", d, ", ", lengths[d],
                              " elements from ", origin[d], " leave the extent of ", extents[d]);
            }
            const std::size_t stride = std::exchange(whole, detail::patterns::product(whole, extents[d]));
            box = box.repeated(lengths[d], stride).shifted(origin[d] * stride);
        }
        box.extent_ = whole;
        return box;
    }

    // The listed elements.
    static shape indexed(sizes indexes) { return shape(detail::patterns::indexed(std::move(indexes))); }

    // lengths[i] elements from offsets[i] on, for each i in turn.
    static shape runs(sizes offsets, sizes lengths) {
        if (offsets.size() != lengths.size()) {
            detail::raise(errc::invalid_argument, "runs: there are ", offsets.size(), " offsets and ",
                          lengths.size(), " lengths");
        }
        return shape(detail::patterns::runs(std::move(offsets), std::move(lengths)));
    }

    // The elements of each part in turn. Joins of joins may nest 1,000 deep.
    static shape joined(const std::vector<shape>& parts) {
        std::vector<detail::pattern> all;
        all.reserve(parts.size());
        for (const shape& part : parts) all.push_back(part.elements_);
        return shape(detail::patterns::joined(std::move(all)));
    }

    shape() = default;

    // Its elements `times` times, each time `stride` elements further on.
    shape repeated(std::size_t times, std::size_t stride) const {
        return shape(detail::patterns::repeated(elements_, times, stride));
    }

    shape shifted(std::size_t offset) const { return shape(detail::patterns::shifted(elements_, offset)); }

    // Each element becomes `factor` adjacent ones, as from elements to bytes.
    shape scaled(std::size_t factor) const { return shape(detail::patterns::scaled(elements_, factor)); }

    // `count` of its elements, from the `first` on. It costs at most the listed runs that it keeps.
    shape slice(std::size_t first, std::size_t count) const {
        require_elements("slice", first, count);
        return shape(detail::patterns::slice(elements_, first, count));
    }

    // How many elements it names.
    std::size_t size() const noexcept { return elements_.size(); }

    // How long the array must be: up to the highest element, or as long as subarray() was told.
    std::size_t extent() const noexcept { return extent_; }

    // The smallest element that it names; 0 if there is none.
    std::size_t lowest() const noexcept { return elements_.lowest(); }

    // Whether it is one run, or none.
    bool contiguous() const noexcept { return elements_.contiguous(); }

    // Whether every run starts at or after the end of the one before.
    bool ascending() const noexcept { return elements_.ascending(); }

    // Calls visit(run) in order for `count` of its elements, from the `first` on, which it finds in
    // logarithmic time. Adjacent runs are merged. If `visit` returns a bool, false stops it.
    template <std::invocable<run> Visit>
    void for_each_run(std::size_t first, std::size_t count, Visit visit) const {
        require_elements("for_each_run", first, count);
        run open{};
        const auto close = [&] {
            if constexpr (std::is_same_v<std::invoke_result_t<Visit&, run>, bool>)
                return visit(run(open));
            else
                return visit(run(open)), true;
        };
        const auto add = [&](std::size_t offset, std::size_t length) {
            if (offset == open.offset + open.length) return open.length += length, true;
            if (open.length != 0 && !close()) return false;
            return open = {offset, length}, true;
        };
        if (detail::for_each_run(elements_, first, count, add) && open.length != 0) close();
    }

    template <std::invocable<run> Visit>
    void for_each_run(Visit visit) const {
        for_each_run(0, size(), std::move(visit));
    }

    // For the library.
    detail::pattern in_bytes(std::size_t element) const {
        return detail::patterns::scaled(elements_, element);
    }

private:
    template <class>
    friend class layout_view;

    explicit shape(detail::pattern elements) noexcept
        : elements_(std::move(elements)), extent_(elements_.end()) {}

    void require_elements(const char* name, std::size_t first, std::size_t count) const {
        if (first > size() || count > size() - first) {
            detail::raise(errc::invalid_argument, name, ": ", count, " elements from ", first,
                          " leave a shape of ", size());
        }
    }

    detail::pattern elements_;
    std::size_t extent_ = 0;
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

    // The bytes that it names, counted from base().
    const void* base() const noexcept { return start_; }
    shape byte_shape() const {
        return pattern_.contiguous() ? shape::strided(1, region().size, 0) : shape(pattern_);
    }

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
        start_ = detail::bytes_of(elements).data() + (pattern_.contiguous() ? pattern_.start : 0);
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

// Copies all of `from` to the start of `to`, whatever their types, and returns the bytes. With a layout on
// one side, this packs or unpacks. Only contiguous buffers may share bytes.
template <buffer From, buffer To>
std::size_t copy(const From& from, To&& to) requires writable<To> {
    const detail::region source = detail::region_of(from);
    const detail::region target = detail::region_of(to);
    if (target.size < source.size) {
        detail::raise(errc::invalid_argument, "copy: ", source.size, " bytes do not fit into ", target.size);
    }
    detail::copy_region(target, source);
    return source.size;
}

}  // namespace weft
