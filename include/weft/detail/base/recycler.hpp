// A per-thread cache of small blocks, which keeps the allocator out of the steady state.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <new>
#include <span>
#include <utility>

namespace weft::detail {

// A block may be returned on any thread. A thread caches nothing before open() or after close().
class recycler {
public:
    static void* allocate(std::size_t bytes) {
        if (bytes > largest) return ::operator new(bytes);
        shelf& own = shelves[shelf_for(bytes)];
        if (own.top == nullptr) [[unlikely]]
            return ::operator new(smallest << shelf_for(bytes));
        ++own.room;
        return std::exchange(own.top, own.top->below);
    }

    static void release(void* memory, std::size_t bytes) noexcept {
        if (bytes > largest || shelves[shelf_for(bytes)].room == 0) [[unlikely]]
            return ::operator delete(memory);
        shelf& own = shelves[shelf_for(bytes)];
        --own.room;
        own.top = new (memory) block{own.top};
    }

    static void open() noexcept {
        for (std::size_t i = 0; i < shelves.size(); ++i) shelves[i].room = shelf_bytes / (smallest << i);
    }

    static void close() noexcept {
        for (shelf& own : shelves) {
            while (own.top != nullptr) ::operator delete(std::exchange(own.top, own.top->below));
            own.room = 0;
        }
    }

private:
    struct block {
        block* below;
    };
    struct shelf {
        block* top;
        std::size_t room;
    };

    static constexpr std::size_t sizes = 7;
    static constexpr std::size_t smallest = 256;  // holds a send or a receive
    static constexpr std::size_t largest = smallest << (sizes - 1);
    static constexpr std::size_t shelf_bytes = std::size_t{2} << 20;  // 8,192 pending operations

    static constexpr std::size_t shelf_for(std::size_t bytes) noexcept {
        return static_cast<std::size_t>(std::bit_width((bytes - 1) / smallest));
    }

    static inline thread_local constinit std::array<shelf, sizes> shelves{};
};

// Bytes in place if they are few, and else from the recycler. They are aligned for any scalar.
template <std::size_t InPlace>
class small_buffer {
public:
    small_buffer() noexcept {}  // NOLINT(modernize-use-equals-default): it leaves the bytes alone
    small_buffer(small_buffer&&) = delete;
    ~small_buffer() { reset(); }

    // Null until it has been given a size.
    std::byte* data() const noexcept { return data_; }

    std::span<std::byte> allocate(std::size_t size) {
        data_ = size <= InPlace ? small_.data() : static_cast<std::byte*>(recycler::allocate(size));
        return {data_, size_ = size};
    }

    void reset() noexcept {
        if (size_ > InPlace) recycler::release(data_, size_);
        data_ = nullptr, size_ = 0;
    }

private:
    alignas(std::max_align_t) std::array<std::byte, InPlace> small_;
    std::byte* data_ = nullptr;
    std::size_t size_ = 0;
};

// A base class whose objects come from the recycler.
struct recycled {
    // NOLINTNEXTLINE(misc-new-delete-overloads): its partner is the sized form
    static void* operator new(std::size_t bytes) { return recycler::allocate(bytes); }
    static void operator delete(void* memory, std::size_t bytes) noexcept {
        recycler::release(memory, bytes);
    }
    static void* operator new(std::size_t bytes, std::align_val_t to) { return ::operator new(bytes, to); }
    static void operator delete(void* memory, std::align_val_t to) noexcept { ::operator delete(memory, to); }
};

}  // namespace weft::detail
