// doctest's runner, and an allocator that counts.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <atomic>
#include <cstdlib>
#include <new>

namespace {

thread_local std::size_t allocations = 0;
thread_local std::size_t allocated_bytes = 0;
std::atomic<std::size_t> live{0};

// Relaxed, so that ThreadSanitizer does not take allocating for synchronising.
[[maybe_unused]] void* counted(void* memory, std::size_t size) {
    if (memory == nullptr) throw std::bad_alloc();
    ++allocations;
    allocated_bytes += size;
    live.fetch_add(1, std::memory_order_relaxed);
    return memory;
}

[[maybe_unused]] void uncounted(void* memory) noexcept {
    if (memory != nullptr) live.fetch_sub(1, std::memory_order_relaxed);
    std::free(memory);
}

}  // namespace

namespace test {
std::size_t allocations_of_this_thread() { return allocations; }
std::size_t bytes_allocated_by_this_thread() { return allocated_bytes; }
std::size_t live_allocations() { return live; }
}  // namespace test

#ifndef WEFT_SANITIZED  // the sanitizers bring their own, which check more
void* operator new(std::size_t size) { return counted(std::malloc(size), size); }
void* operator new(std::size_t size, std::align_val_t to) {
    return counted(std::aligned_alloc(static_cast<std::size_t>(to), size), size);
}
void operator delete(void* memory) noexcept { uncounted(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { uncounted(memory); }
void operator delete(void* memory, std::align_val_t /*to*/) noexcept { uncounted(memory); }
void operator delete(void* memory, std::size_t /*size*/, std::align_val_t /*to*/) noexcept {
    uncounted(memory);
}
#endif
