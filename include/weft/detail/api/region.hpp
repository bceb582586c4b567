// The user's memory that a message leaves or enters, contiguous or not.
#pragma once

#include <weft/detail/api/pattern.hpp>

#include <cstddef>
#include <cstdint>

namespace weft::detail {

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

// All of `from`, to the start of `to`. Contiguous ones may overlap.
void copy_region(const region& to, const region& from) noexcept;

}  // namespace weft::detail
