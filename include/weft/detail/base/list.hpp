// An intrusive doubly linked list: linking and unlinking never allocate and never fail.
#pragma once

#include <cstddef>

namespace weft::detail {

// A base class. `Tag` tells apart the hooks of an object that is on several lists.
template <class Tag>
class list_hook {
public:
    list_hook() = default;
    list_hook(list_hook&&) = delete;

private:
    template <class, class>
    friend class list;

    list_hook* previous_ = nullptr;
    list_hook* next_ = nullptr;
};

template <class T, class Tag = T>
class list {
    using hook = list_hook<Tag>;

public:
    list() noexcept { end_.previous_ = end_.next_ = &end_; }

    bool empty() const noexcept { return end_.next_ == &end_; }
    T& front() noexcept { return static_cast<T&>(*end_.next_); }
    T& back() noexcept { return static_cast<T&>(*end_.previous_); }

    // Null for the first, and for the last.
    T* before(T& item) noexcept { return item_at(static_cast<hook&>(item).previous_); }
    T* after(T& item) noexcept { return item_at(static_cast<hook&>(item).next_); }

    void push_back(T& item) noexcept { link(item, end_); }
    void push_front(T& item) noexcept { link(item, *end_.next_); }

    T& pop_front() noexcept {
        T& item = front();
        remove(item);
        return item;
    }

    static bool linked(const T& item) noexcept { return static_cast<const hook&>(item).next_ != nullptr; }

    static void remove(T& item) noexcept {
        hook& node = item;
        node.previous_->next_ = node.next_;
        node.next_->previous_ = node.previous_;
        node.next_ = nullptr;
    }

    // `visit` may remove the item that it is given, and no other.
    void for_each(auto visit) {
        for (hook* node = end_.next_; node != &end_;) {
            hook* const next = node->next_;
            visit(static_cast<T&>(*node));
            node = next;
        }
    }

    // How many items, from the front, `accepts` is true of.
    std::size_t count_while(auto accepts) const {
        std::size_t count = 0;
        for (const hook* node = end_.next_; node != &end_ && accepts(static_cast<const T&>(*node));
             node = node->next_)
            ++count;
        return count;
    }

private:
    T* item_at(hook* node) noexcept { return node != &end_ ? static_cast<T*>(node) : nullptr; }

    static void link(hook& node, hook& before) noexcept {
        node.previous_ = before.previous_;
        node.next_ = &before;
        before.previous_->next_ = &node;
        before.previous_ = &node;
    }

    hook end_;
};

}  // namespace weft::detail
