// Memory that a call needs for a short while. In the long run it takes no allocation and no lock.
#pragma once

#include "pool.hpp"

#include <array>

namespace weft_mpi {

// A base class whose objects come from the thread's pools.
class recycled {
public:
    // NOLINTNEXTLINE(misc-new-delete-overloads): its partner is the sized form
    static void* operator new(std::size_t bytes) {
        if (bytes <= sizeof(small)) return &pool<small>::take();
        return bytes <= sizeof(large) ? &pool<large>::take() : ::operator new(bytes);
    }

    static void operator delete(void* memory, std::size_t bytes) noexcept {
        if (bytes <= sizeof(small)) return pool<small>::give(*::new (memory) small);
        bytes <= sizeof(large) ? pool<large>::give(*::new (memory) large) : ::operator delete(memory);
    }

private:
    template <std::size_t Bytes>
    union block {
        block* next_free;
        alignas(std::max_align_t) std::array<std::byte, Bytes> bytes;

        static std::span<block> make_batch() { return {new block, 1}; }
    };

    // For the blocks of a collective among 32 ranks, and among 1,024. Beyond that, an allocation is not felt.
    using small = block<1 << 10>;
    using large = block<32 << 10>;
};

template <class T>
struct recycling_allocator {
    using value_type = T;

    recycling_allocator() = default;
    template <class Other>
    recycling_allocator(recycling_allocator<Other> /*other*/) noexcept {}

    T* allocate(std::size_t count) { return static_cast<T*>(recycled::operator new(count * sizeof(T))); }
    void deallocate(T* memory, std::size_t count) noexcept {
        recycled::operator delete(memory, count * sizeof(T));
    }
    bool operator==(const recycling_allocator&) const = default;
};

template <class T>
using recycled_vector = std::vector<T, recycling_allocator<T>>;

}  // namespace weft_mpi
