// A hash table of first-in, first-out queues, one for each envelope. It allocates only to grow.
#pragma once

#include <weft/detail/base/search.hpp>

#include <cstdint>
#include <utility>
#include <vector>

namespace weft::detail {

struct envelope {
    std::uint64_t context;
    int source;
    int tag;

    bool operator==(const envelope&) const = default;
};

struct queue_node {
    envelope key;
    queue_node* chain;     // of a queue's head: the next queue in its bucket
    queue_node* previous;  // the nodes of one queue form a circle
    queue_node* next;
};

class queue_table {
public:
    bool empty() const noexcept { return queues_ == 0; }

    [[gnu::always_inline]] queue_node* front(const envelope& key) noexcept {
        return empty() ? nullptr : *find(key);
    }

    [[gnu::always_inline]] void push_back(queue_node& node) {
        queue_node** const link = empty() ? &first_ : find(node.key);
        if (queue_node* const head = *link) {
            node.previous = head->previous;
            node.next = head;
            head->previous = head->previous->next = &node;
            return;
        }
        if (link != &first_ && queues_ >= most_queues_) [[unlikely]]
            return grow_and_push(node);
        node.chain = nullptr;
        *link = node.previous = node.next = &node;
        ++queues_;
    }

    void push_front(queue_node& node) {
        push_back(node);
        queue_node** const link = find(node.key);
        node.chain = std::exchange(*link, &node)->chain;
    }

    // `earlier` is queued, and has the same envelope.
    static void insert_after(queue_node& earlier, queue_node& node) noexcept {
        node.previous = &earlier;
        node.next = earlier.next;
        earlier.next = earlier.next->previous = &node;
    }

    [[gnu::always_inline]] queue_node* pop_front(const envelope& key) noexcept {
        if (empty()) return nullptr;
        queue_node** const link = find(key);
        queue_node* const head = *link;
        if (head != nullptr) unlink(link, *head);
        return head;
    }

    void erase(queue_node& node) noexcept { unlink(find(node.key), node); }

    // Whether `accepts` is true of any queue's envelope. It counts the buckets that it visits in `steps`.
    bool any_of(auto accepts, std::size_t& steps) const {
        const auto in_chain = [&](const queue_node* head) {
            while (head != nullptr && !accepts(head->key)) head = head->chain;
            return ++steps, head != nullptr;
        };
        return !empty() && (in_chain(first_) || detail::any_of(buckets_, in_chain));
    }

    // Empties the table. `take` may destroy the node.
    void drain(auto take) {
        const auto drain_chain = [&](queue_node*& chain) {
            while (queue_node* const head = chain) {
                unlink(&chain, *head);
                take(*head);
            }
        };
        drain_chain(first_);
        for (queue_node*& chain : buckets_) drain_chain(chain);
    }

private:
    queue_node*& bucket(const envelope& key) noexcept {
        const auto word = [](int value) { return std::uint64_t{static_cast<std::uint32_t>(value)}; };
        return buckets_[(key.context * 0xd6e8'feb8'6659'fd93 + word(key.source) * 0xa076'1d64'78bd'642f +
                         word(key.tag) * 0x9e37'79b9'7f4a'7c15) >>
                        shift_];
    }

    // The link that points to the key's queue, or the null link at the end of its bucket.
    [[gnu::always_inline]] queue_node** find(const envelope& key) noexcept {
        if (first_ != nullptr && first_->key == key) return &first_;
        queue_node** link = &bucket(key);
        while (*link != nullptr && (*link)->key != key) link = &(*link)->chain;
        return link;
    }

    [[gnu::always_inline]] void unlink(queue_node** link, queue_node& node) noexcept {
        if (node.next == &node) {
            *link = node.chain;
            --queues_;
            return;
        }
        node.previous->next = node.next;
        node.next->previous = node.previous;
        if (*link != &node) return;
        node.next->chain = node.chain;
        *link = node.next;
    }

    [[gnu::noinline]] void grow_and_push(queue_node& node) {
        const unsigned bits = 65 - shift_;
        const auto old = std::exchange(buckets_, std::vector<queue_node*>(std::size_t{1} << bits));
        shift_ = 64 - bits;
        most_queues_ = buckets_.size() / 4;
        for (queue_node* head : old) {
            while (head != nullptr) {
                queue_node* const moved = std::exchange(head, head->chain);
                moved->chain = std::exchange(bucket(moved->key), moved);
            }
        }
        node.chain = std::exchange(bucket(node.key), &node);
        node.previous = node.next = &node;
        ++queues_;
    }

    // A queue that starts in an empty table is kept apart, so a program with one at a time never hashes.
    queue_node* first_ = nullptr;
    std::size_t queues_ = 0;
    std::vector<queue_node*> buckets_ = std::vector<queue_node*>(32);
    unsigned shift_ = 64 - 5;
    std::size_t most_queues_ = 8;
};

}  // namespace weft::detail
