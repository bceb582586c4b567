// What every layout comes down to, and the walk along it. It counts elements in a shape, and bytes in a
// region.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace weft::detail {

struct pattern_list;

// A body of `length` units, `times` times, `stride` apart, from `start` on. The body is one run, or else a
// list. Whatever is contiguous is a single run, and no size or offset overflows.
struct pattern {
    std::size_t start = 0;
    std::size_t length = 0;
    std::size_t times = 1;
    std::size_t stride = 0;
    std::shared_ptr<const pattern_list> list{};
    std::size_t scale = 1;  // the units in one of the list's

    std::size_t size() const noexcept { return times * length; }
    bool contiguous() const noexcept { return times == 1 && !list; }

    inline std::size_t lowest() const noexcept;
    inline std::size_t end() const noexcept;  // one beyond the highest
    inline bool ascending() const noexcept;
    inline std::size_t runs() const noexcept;  // neighbours in a list may count as two
    inline std::size_t mean_run() const noexcept;
    inline std::uint64_t digest() const noexcept;
};

// Entries that follow one another: runs or patterns. None is empty.
struct pattern_list {
    std::vector<std::size_t> offsets{};  // of runs
    std::vector<pattern> parts{};
    std::size_t each = 0;             // the size of every entry, if they have one
    std::vector<std::size_t> sums{};  // else, that of all before each entry, and last of all

    std::size_t lowest = SIZE_MAX;
    std::size_t end = 0;
    bool ascending = true;
    std::size_t runs = 0;
    std::size_t depth = 1;
    std::uint64_t digest = 0;

    std::size_t position_of(std::size_t entry) const noexcept {
        return each != 0 ? entry * each : sums[entry];
    }
    std::size_t size_of(std::size_t entry) const noexcept {
        return each != 0 ? each : sums[entry + 1] - sums[entry];
    }
    std::size_t entry_at(std::size_t position) const noexcept {
        if (each != 0) return position / each;
        return static_cast<std::size_t>(std::upper_bound(sums.begin(), sums.end(), position) - sums.begin()) -
               1;
    }
};

// A step of FNV-1a, on words.
constexpr std::uint64_t mixed(std::uint64_t digest, std::uint64_t word) noexcept {
    return (digest ^ word) * 1099511628211;
}

std::size_t pattern::lowest() const noexcept { return start + (list ? list->lowest * scale : 0); }

std::size_t pattern::end() const noexcept {
    return start + (times - 1) * stride + (list ? list->end * scale : length);
}

bool pattern::ascending() const noexcept {
    const std::size_t body = list ? (list->end - list->lowest) * scale : length;
    return (!list || list->ascending) && (times == 1 || stride >= body);
}

std::size_t pattern::runs() const noexcept { return times * (list ? list->runs : 1); }
std::size_t pattern::mean_run() const noexcept { return list ? length / list->runs : length; }

std::uint64_t pattern::digest() const noexcept {
    std::uint64_t all = list ? list->digest : 0;
    for (const std::size_t word : {start, length, times, stride}) all = mixed(all, word);
    return all;
}

// `times` runs of one length, `stride` apart: what one tight loop can copy.
struct strip {
    std::size_t offset;
    std::size_t length;
    std::size_t times = 1;
    std::size_t stride = 0;
};

// Calls visit(strip) in order for `count` units of a pattern, from its `first` on, while that returns true.
// `base` and `scale` place a part within the pattern that lists it.
template <class Visit>
bool for_each_strip(const pattern& of, std::size_t first, std::size_t count, const Visit& visit,
                    std::size_t base = 0, std::size_t scale = 1) {
    if (count == 0) return true;
    const std::size_t length = of.length * scale;
    const std::size_t stride = of.stride * scale;
    base += of.start * scale;
    scale *= of.scale;
    if (first >= length) base += first / length * stride, first %= length;

    // The whole of a part that has no list, such as a plane of a box, is one strip.
    const auto visit_part = [&](const pattern& part, std::size_t skipped, std::size_t piece)
        __attribute__((always_inline)) {
        if (part.list || piece != part.size() * scale)
            return for_each_strip(part, skipped, piece, visit, base, scale);
        return visit(strip{base + part.start * scale, part.length * scale, part.times, part.stride * scale});
    };
    const auto visit_entries = [&](const pattern_list& list, std::size_t skipped, std::size_t left)
        __attribute__((always_inline)) {
        std::size_t entry = 0;
        if (skipped != 0) entry = list.entry_at(skipped / scale), skipped -= list.position_of(entry) * scale;
        for (; left > 0; ++entry, skipped = 0) {
            const std::size_t piece = std::min(left, list.size_of(entry) * scale - skipped);
            if (!(list.parts.empty() ? visit(strip{base + list.offsets[entry] * scale + skipped, piece})
                                     : visit_part(list.parts[entry], skipped, piece)))
                return false;
            left -= piece;
        }
        return true;
    };
    for (; count > 0; first = 0) {
        const std::size_t piece = std::min(count, length - first);
        const std::size_t times = !of.list && piece == length ? count / length : 1;
        if (!(of.list ? visit_entries(*of.list, first, piece)
                      : visit(strip{base + first, piece, times, stride})))
            return false;
        count -= times * piece;
        base += times * stride;
    }
    return true;
}

// The same for visit(offset, length) of each run.
template <class Visit>
bool for_each_run(const pattern& of, std::size_t first, std::size_t count, const Visit& visit) {
    return for_each_strip(of, first, count, [&](const strip& runs) {
        for (std::size_t i = 0; i < runs.times; ++i)
            if (!visit(runs.offset + i * runs.stride, runs.length)) return false;
        return true;
    });
}

}  // namespace weft::detail
