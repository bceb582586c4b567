// Stops short of the limit on memory, at which even reporting an error would fail.
#pragma once

#include <weft/error.hpp>

#include <sys/mman.h>

namespace weft::detail {

inline constexpr const char* memory_remedy =
    "raise the limit on memory with `ulimit -v`, or use fewer endpoints";

// Before a step that may take this many bytes of address space.
inline void require_spare_memory(std::size_t bytes, const char* purpose) {
    constexpr std::size_t reserve = 4 << 20;
    void* const probe = ::mmap(nullptr, bytes + reserve, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (probe == MAP_FAILED)
        raise(errc::limit_exceeded, "too little memory for ", purpose, ": ", memory_remedy);
    ::munmap(probe, bytes + reserve);
}

}  // namespace weft::detail
