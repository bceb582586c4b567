// Free lists that a thread uses with no lock. Nodes pass between threads in batches, and are never freed.
#pragma once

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
    static Node& take() {
        if (own_.first == nullptr) [[unlikely]]
            refill();
        --own_.count;
        return *std::exchange(own_.first, own_.first->next_free);
    }

    static void give(Node& node) noexcept {
        if (own_.count == most_kept) [[unlikely]]
            spill();
        push(node);
    }

private:
    // Bounds what a thread hoards when it frees what another makes.
    static constexpr std::size_t most_kept = 8192;

    struct list {
        Node* first = nullptr;
        std::size_t count = 0;
    };

    struct spilled_lists {
        std::mutex mutex;
        std::vector<list> lists;
    };

    static void push(Node& node) noexcept {
        node.next_free = std::exchange(own_.first, &node);
        ++own_.count;
    }

    [[gnu::noinline]] static void refill() {
        static thread_local const struct leaver {
            ~leaver() { spill(); }
        } at_thread_exit;
        const std::scoped_lock lock(spilled().mutex);
        if (spilled().lists.empty()) {
            for (Node& node : Node::make_batch()) push(node);
        } else {
            own_ = spilled().lists.back();
            spilled().lists.pop_back();
        }
    }

    [[gnu::noinline]] static void spill() noexcept {
        const std::scoped_lock lock(spilled().mutex);
        if (own_.first != nullptr) spilled().lists.push_back(std::exchange(own_, {}));
    }

    // It outlives static objects, whose destructors may call MPI.
    static spilled_lists& spilled() {
        static auto& all = *new spilled_lists;
        return all;
    }

    static inline thread_local constinit list own_{};
};

}  // namespace weft_mpi
