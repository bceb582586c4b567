// The lifetime of an active-message handler.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <utility>

namespace weft {

using message_handler = std::function<void(std::span<const std::byte>, int source)>;

// Keeps an active-message handler set. Destroying it, on any thread, unsets the handler and waits for a
// running call.
class [[nodiscard]] subscription {
public:
    subscription() noexcept = default;

    // For the library: what unsets the handler when it goes.
    explicit subscription(std::shared_ptr<void> handler) noexcept : handler_(std::move(handler)) {}

    subscription(subscription&&) noexcept = default;
    subscription& operator=(subscription&&) noexcept = default;

private:
    std::shared_ptr<void> handler_;
};

}  // namespace weft
