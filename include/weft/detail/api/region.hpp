// The user's memory that a message leaves or enters, contiguous or not.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace weft::detail {

// Every layout comes down to this: rows of `runs` runs, of `run` bytes each, `stride` bytes apart.
struct pattern {
    std::size_t run = 0;
    std::size_t runs = 0;
    std::size_t stride = 0;
    std::shared_ptr<const std::vector<std::size_t>> rows{};  // where each starts; null for one row, at 0
    std::size_t row_unit = 1;                                // the bytes in which `rows` counts

    bool contiguous() const noexcept { return !rows && (runs <= 1 || stride == run); }

    // Where in memory this byte of the message is.
    std::size_t offset_of(std::size_t position) const noexcept {
        const std::size_t index = position / run;
        return (rows ? (*rows)[index / runs] * row_unit : 0) + index % runs * stride + position % run;
    }
};

// Its size and offsets count the bytes of the message, not those of the memory.
struct region {
    std::byte* data = nullptr;
    std::size_t size = 0;
    const pattern* layout = nullptr;

    bool contiguous() const noexcept { return layout == nullptr; }

    // False for layouts, which may interleave.
    bool overlaps(const region& other) const noexcept {
        const auto here = reinterpret_cast<std::uintptr_t>(data);
        const auto there = reinterpret_cast<std::uintptr_t>(other.data);
        return contiguous() && other.contiguous() && here < there + other.size && there < here + size;
    }
};

}  // namespace weft::detail
