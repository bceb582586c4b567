// Free lists that a thread uses with no lock. Nodes pass between threads in batches, and are never freed.
#pragma once

#include "this_thread.hpp"

#include <cstddef>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

namespace weft_mpi {

// A Node has a member `next_free`, and `static std::span<Node> make_batch()`.
template <class Node>
class pool {
public:
    [[gnu::always_inline]] static Node& take() {
        if (own_.first == nullptr) [[unlikely]]
            refill();
        ++own_.room;
        return *std::exchange(own_.first, own_.first->next_free);
    }

    [[gnu::always_inline]] static void give(Node& node) noexcept {
        if (own_.room == 0) [[unlikely]]
            make_room();
        push(node);
    }

private:
    // Bounds what a thread hoards when it frees what another makes.
    static constexpr std::size_t most_kept() noexcept { return sizeof(Node) > 4096 ? 256 : 8192; }

    struct list {
        Node* first = nullptr;
        std::size_t room = 0;  // none until the thread has a leaver
    };

    struct leaver {
        ~leaver() { spill(); }
    };

    struct spilled_lists {
        std::mutex mutex;
        std::vector<list> lists;
    };

    static void push(Node& node) noexcept {
        node.next_free = std::exchange(own_.first, &node);
        --own_.room;
    }

    [[gnu::noinline]] static void make_room() noexcept {
        per_thread<leaver>();
        spill();
        own_.room = most_kept();
    }

    [[gnu::noinline]] static void refill() {
        make_room();
        const std::scoped_lock lock(spilled().mutex);
        if (spilled().lists.empty()) {
            for (Node& node : Node::make_batch()) push(node);
        } else {
            own_ = spilled().lists.back();
            spilled().lists.pop_back();
        }
    }

    static void spill() noexcept {
        const list all = std::exchange(own_, {});
        if (all.first == nullptr) return;
        const std::scoped_lock lock(spilled().mutex);
        spilled().lists.push_back(all);
    }

    // It outlives static objects, whose destructors may call MPI.
    static spilled_lists& spilled() {
        static auto& all = *new spilled_lists;
        return all;
    }

    static inline thread_local constinit list own_{};
};

}  // namespace weft_mpi
