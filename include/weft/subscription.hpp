// The lifetime of an active-message handler.
#pragma once

#include <weft/progress/thread_state.hpp>

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <thread>

namespace weft {

using message_handler = std::function<void(std::span<const std::byte>, int source)>;

namespace detail {

class handler_slot {
public:
    explicit handler_slot(message_handler handler) noexcept : handler_(std::move(handler)) {}

    bool is_set() const noexcept { return !unset_; }

    // False if it has been unset.
    bool call(const thread_state& me, std::span<const std::byte> bytes, int source) {
        struct running {
            handler_slot& slot;
            ~running() { slot.runner_.store(nullptr, std::memory_order_release); }  // pairs with unset()
        } const guard{*this};
        runner_ = &me;
        if (unset_) return false;
        handler_(bytes, source);
        return true;
    }

    void unset() noexcept {
        unset_ = true;
        if (thread_state::current() != nullptr && runner_ == thread_state::current())
            return;  // by the handler itself
        while (runner_ != nullptr) std::this_thread::yield();
        handler_ = nullptr;
    }

private:
    message_handler handler_;
    std::atomic<bool> unset_{false};
    std::atomic<const thread_state*> runner_{nullptr};
};

}  // namespace detail

// Keeps an active-message handler set. Destroying it, on any thread, unsets the handler and waits for a
// running call.
class [[nodiscard]] subscription {
public:
    subscription() noexcept = default;

    // For the library.
    explicit subscription(std::shared_ptr<detail::handler_slot> slot) noexcept : slot_(std::move(slot)) {}

    subscription(subscription&&) noexcept = default;

    subscription& operator=(subscription&& other) noexcept {
        const subscription replaced(std::exchange(slot_, std::move(other.slot_)));
        return *this;
    }

    ~subscription() {
        if (slot_) slot_->unset();
    }

private:
    std::shared_ptr<detail::handler_slot> slot_;
};

}  // namespace weft
