// One test body for each way in which a window comes by its memory.
#pragma once

#include "support/harness.hpp"

#include <weft/window.hpp>

namespace test {

enum class heap_kind { allocated, own, own_misaligned, dynamic };

// `size` zeroed bytes on each rank.
class test_heap {
    bytes memory_;
    std::vector<std::size_t> starts_;

    weft::window<std::byte> open(weft::comm& world, std::size_t size) {
        if (kind == heap_kind::allocated) return {world, size};
        if (kind == heap_kind::dynamic) return {world, weft::dynamic_memory};
        return {world, weft::any_buffer(&memory_[kind == heap_kind::own ? 0 : 1], size, {})};
    }

public:
    test_heap(weft::comm& world, heap_kind kind, std::size_t size)
        : memory_(size + 1), starts_(world.size()), kind(kind), window(open(world, size)) {
        if (kind == heap_kind::dynamic)
            world.allgather(window.attach(std::span(memory_).first(size)), starts_);
    }

    std::size_t start(int rank) const { return starts_[rank]; }

    const heap_kind kind;
    weft::window<std::byte> window;
};

inline void on_every_heap(std::size_t size, const std::function<void(weft::comm&, test_heap&)>& body) {
    on_every_rank([&](weft::comm& world) {
        for (const heap_kind kind :
             {heap_kind::allocated, heap_kind::own, heap_kind::own_misaligned, heap_kind::dynamic}) {
            test_heap heap(world, kind, size);
            body(world, heap);
            heap.window.sync();
        }
    });
}

}  // namespace test
