// A message that has been claimed, and is yet to be received.
#pragma once

#include <weft/status.hpp>

#include <memory>

namespace weft {

namespace detail {

// What a message sees of its claim.
struct claim_state {
    struct dropper {
        void operator()(claim_state* claim) const noexcept { claim->drop(claim); }
    };

    void (*drop)(claim_state*) noexcept;
    weft::status status;
};

using claim_handle = std::unique_ptr<claim_state, claim_state::dropper>;

}  // namespace detail

// No other receive or probe can match it any more. Move-only: pass it to a receive of the comm that claimed
// it. Destroyed unreceived, on any thread, it goes back to its place among the unmatched messages.
class [[nodiscard]] message {
public:
    message() noexcept = default;

    // For the library.
    explicit message(detail::claim_handle claim) noexcept : claim_(std::move(claim)) {}
    detail::claim_state* claim() const noexcept { return claim_.get(); }

    // False if it is default-constructed or was moved from.
    explicit operator bool() const noexcept { return claim_ != nullptr; }

    weft::status status() const noexcept { return claim_ ? claim_->status : weft::status{}; }

private:
    detail::claim_handle claim_;
};

}  // namespace weft
