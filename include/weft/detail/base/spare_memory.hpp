// Stops short of the limit on memory, at which even reporting an error would fail.
#pragma once

#include <weft/error.hpp>

#include <malloc.h>
#include <sys/mman.h>

namespace weft::detail {

inline constexpr const char* memory_remedy =
    "raise the limit on memory with `ulimit -v`, or use fewer endpoints";

// What cannot be written counts only against `ulimit -v`.
inline bool can_map(std::size_t bytes, int protection) noexcept {
    void* const probe =
        ::mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return probe != MAP_FAILED && ::munmap(probe, bytes) == 0;
}

// Before a step that may take this many bytes.
inline void require_spare_memory(std::size_t bytes, const char* purpose) {
    constexpr std::size_t reserve = 4 << 20;
    if (!can_map(bytes + reserve, PROT_READ | PROT_WRITE))
        raise(errc::limit_exceeded, "too little memory for ", purpose, ": ", memory_remedy);
}

// glibc reserves up to 128 MiB for each thread's heap. A thread that gets none takes a page for each
// allocation, and UCX makes thousands at once. So where those heaps do not fit, the threads share one.
inline void share_heap_if_short([[maybe_unused]] std::size_t threads) noexcept {
#ifdef M_ARENA_MAX
    if (!can_map(threads << 27, PROT_NONE)) ::mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe)
#endif
}

}  // namespace weft::detail
