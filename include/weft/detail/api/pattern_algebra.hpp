// Makes patterns, and patterns of patterns, with every size checked. None of these expands a repeat.
#pragma once

#include <weft/detail/api/pattern.hpp>
#include <weft/error.hpp>

#include <utility>

namespace weft::detail::patterns {

// Walking a pattern, and destroying it, recurse this deep. Repeats alone overflow a size at a depth of 64.
inline constexpr std::size_t most_depth = 1000;

[[noreturn]] inline void overflow() { raise(errc::invalid_argument, "the size of a layout overflows"); }

inline std::size_t product(std::size_t a, std::size_t b) {
    if (__builtin_mul_overflow(a, b, &a)) overflow();
    return a;
}

inline std::size_t sum(std::size_t a, std::size_t b) {
    if (__builtin_add_overflow(a, b, &a)) overflow();
    return a;
}

inline pattern shifted(pattern of, std::size_t offset) {
    if (of.length == 0) return {};
    sum(of.end(), offset);
    of.start += offset;
    return of;
}

inline pattern scaled(pattern of, std::size_t factor) {
    if (factor == 0) return {};
    product(std::max(of.size(), of.end()), factor);
    return {of.start * factor,  of.length * factor, of.times,
            of.stride * factor, std::move(of.list), of.scale * factor};
}

// Completes a list that has its offsets or parts. size_of(entry) is positive.
pattern listed(pattern_list list, auto size_of) {
    const std::size_t entries = list.offsets.size() + list.parts.size();
    if (entries == 0) return {};
    std::size_t size = 0;
    list.each = size_of(0);
    for (std::size_t i = 0; i < entries; ++i) {
        const pattern run{list.parts.empty() ? list.offsets[i] : 0, size_of(i)};
        const pattern& entry = list.parts.empty() ? run : list.parts[i];
        sum(run.start, run.length);
        size = sum(size, run.length);
        if (run.length != list.each) list.each = 0;
        list.ascending = list.ascending && entry.ascending() && entry.lowest() >= list.end;
        list.lowest = std::min(list.lowest, entry.lowest());
        list.end = std::max(list.end, entry.end());
        list.runs += entry.runs();
        list.depth = std::max(list.depth, entry.list ? entry.list->depth + 1 : 1);
        list.digest = mixed(list.digest, entry.digest());
    }
    if (list.ascending && list.end - list.lowest == size) return {list.lowest, size};
    if (list.depth > most_depth) {
        raise(errc::limit_exceeded, "a shape is nested more than ", most_depth,
              " deep: join all its parts in one call");
    }
    if (list.each == 0) {
        list.sums.resize(entries + 1);
        for (std::size_t i = 0; i < entries; ++i) list.sums[i + 1] = list.sums[i] + size_of(i);
    }
    return {0, size, 1, 0, std::make_shared<const pattern_list>(std::move(list))};
}

inline pattern indexed(std::vector<std::size_t> indexes) {
    return listed({.offsets = std::move(indexes)}, [](std::size_t /*entry*/) { return std::size_t{1}; });
}

// Empty runs are dropped, and adjacent ones merged.
inline pattern runs(std::vector<std::size_t> offsets, std::vector<std::size_t> lengths) {
    std::size_t kept = 0;
    for (std::size_t i = 0; i < offsets.size(); ++i) {
        if (lengths[i] == 0) continue;
        if (kept > 0 && offsets[i] == sum(offsets[kept - 1], lengths[kept - 1]))
            lengths[kept - 1] = sum(lengths[kept - 1], lengths[i]);
        else
            offsets[kept] = offsets[i], lengths[kept++] = lengths[i];
    }
    offsets.resize(kept);
    return listed({.offsets = std::move(offsets)}, [&](std::size_t entry) { return lengths[entry]; });
}

inline pattern nested(std::vector<pattern> parts) {
    const pattern* const kept = parts.data();  // a vector that moves leaves its elements where they are
    return listed({.parts = std::move(parts)}, [kept](std::size_t entry) { return kept[entry].size(); });
}

inline pattern joined(std::vector<pattern> parts) {
    std::erase_if(parts, [](const pattern& part) { return part.length == 0; });
    if (parts.size() == 1) return std::move(parts.front());
    if (!std::ranges::all_of(parts, &pattern::contiguous)) return nested(std::move(parts));
    std::vector<std::size_t> offsets(parts.size());
    std::vector<std::size_t> lengths(parts.size());
    for (std::size_t i = 0; i < parts.size(); ++i) offsets[i] = parts[i].start, lengths[i] = parts[i].length;
    return runs(std::move(offsets), std::move(lengths));
}

inline pattern repeated(pattern of, std::size_t times, std::size_t stride) {
    if (times == 0 || of.length == 0) return {};
    if (times == 1) return of;
    const std::size_t size = product(of.size(), times);
    sum(of.end(), product(times - 1, stride));
    if (of.contiguous() && stride == of.length) return {of.start, size};
    if (of.times > 1 && stride % of.times == 0 && stride / of.times == of.stride) {
        of.times *= times;
        return of;
    }
    if (of.times > 1) of = nested({std::move(of)});
    of.times = times;
    of.stride = stride;
    return of;
}

inline pattern slice(const pattern& of, std::size_t first, std::size_t count);

// Of the body of one repeat. It copies the entries that it touches, and no others.
inline pattern slice_of_body(const pattern& of, std::size_t repeat, std::size_t first, std::size_t count) {
    const std::size_t start = of.start + repeat * of.stride;
    if (count == 0) return {};
    if (!of.list) return {start + first, count};
    const pattern_list& list = *of.list;
    std::size_t entry = list.entry_at(first / of.scale);
    std::vector<pattern> parts;
    for (first -= list.position_of(entry) * of.scale; count > 0; ++entry, first = 0) {
        const pattern whole =
            scaled(list.parts.empty() ? pattern{list.offsets[entry], list.size_of(entry)} : list.parts[entry],
                   of.scale);
        parts.push_back(slice(whole, first, std::min(count, whole.size() - first)));
        count -= parts.back().size();
    }
    return shifted(joined(std::move(parts)), start);
}

// The end of one repeat, some whole ones, and the start of another.
inline pattern slice(const pattern& of, std::size_t first, std::size_t count) {
    if (count == of.size()) return of;
    const std::size_t repeat = first / of.length;
    const std::size_t skipped = first % of.length;
    if (count < of.length && count <= of.length - skipped) return slice_of_body(of, repeat, skipped, count);

    const std::size_t head = skipped == 0 ? 0 : of.length - skipped;
    const std::size_t next = repeat + (head > 0 ? 1 : 0);
    const std::size_t times = (count - head) / of.length;
    const std::size_t tail = (count - head) % of.length;
    pattern middle =
        repeated({of.start + next * of.stride, of.length, 1, 0, of.list, of.scale}, times, of.stride);
    if (head == 0 && tail == 0) return middle;
    return joined({slice_of_body(of, repeat, skipped, head), std::move(middle),
                   slice_of_body(of, next + times, 0, tail)});
}

}  // namespace weft::detail::patterns
