// Handles on nonblocking operations, and the ways to wait for them.
#pragma once

#include <weft/detail/api/request_calls.hpp>
#include <weft/error.hpp>
#include <weft/status.hpp>

#include <chrono>
#include <span>
#include <system_error>
#include <utility>

namespace weft {

// Move-only; default-constructed, it is complete. No operation completes or fails while another thread or
// the network can still touch its buffers. While it is pending, only an agent of its endpoint may use it.
//
// Destroying a pending request withdraws an unmatched receive and waits for anything else. While an
// exception unwinds, it aborts the job rather than wait for another rank.
class [[nodiscard]] request {
public:
    request() noexcept = default;

    // For the library: a pending operation, or the outcome of one that ended at once.
    explicit request(detail::operation_state* pending, const status& outcome = {}) noexcept
        : op_(pending), status_(outcome), unreported_(true) {}
    explicit request(const status& outcome) noexcept : status_(outcome), unreported_(true) {}

    request(request&& other) noexcept
        : op_(std::exchange(other.op_, nullptr)),
          status_(other.status_),
          unreported_(std::exchange(other.unreported_, false)) {}

    // It takes before it drops. A test for self-assignment would keep a temporary out of the registers.
    [[gnu::always_inline]] request& operator=(request&& other) noexcept {
        detail::operation_state* const taken = std::exchange(other.op_, nullptr);
        drop();
        op_ = taken;
        status_ = {other.status_.source, other.status_.tag, other.status_.bytes};
        unreported_ = std::exchange(other.unreported_, false);
        return *this;
    }

    [[gnu::always_inline]] ~request() { drop(); }

    // May be called again, with the same outcome.
    status wait() {
        if (op_ == nullptr) return status_;
        if (!op_->done() || op_->failure) op_->calls->wait(*op_);
        return op_->result;
    }

    status wait(std::error_code& code) noexcept {
        try {
            code.clear();
            return wait();
        } catch (...) {
            code = detail::cause_of(std::current_exception()).code;
            return done() ? op_->result : status{};
        }
    }

    // True once complete; wait() then gives the outcome.
    bool wait_for(std::chrono::nanoseconds limit) { return done() || op_->calls->wait_for(*op_, limit); }

    // One bounded round of progress; likewise.
    bool test() { return done() || op_->calls->test(*op_); }

    // Without progress.
    bool done() const noexcept { return op_ == nullptr || op_->done(); }

    // True if withdrawn, as an unmatched receive always is; wait() then reports errc::cancelled.
    bool cancel() { return !done() && op_->calls->cancel(*op_); }

    // For the library. The operation is null if it ended at once.
    detail::operation_state* operation() const noexcept { return op_; }
    bool reportable() const noexcept { return unreported_ && done(); }

private:
    friend std::size_t wait_any(std::span<request> requests);

    [[gnu::always_inline]] void drop() noexcept {
        if (op_ != nullptr) op_->calls->destroy(op_);
    }

    detail::operation_state* op_ = nullptr;
    status status_;
    bool unreported_ = false;  // by wait_any
};

// Finishes all of them, then throws the first error.
inline void wait_all(std::span<request> requests) {
    for (const request& each : requests)
        if (each.operation() != nullptr) return each.operation()->calls->wait_all(requests);
}

// The index of a finished operation that wait_any has not returned before; size() when none is left.
// Default-constructed requests are skipped.
inline std::size_t wait_any(std::span<request> requests) {
    for (;;) {
        const request* pending = nullptr;
        for (request& each : requests) {
            if (!each.unreported_) continue;
            if (!each.done()) {
                pending = &each;
                continue;
            }
            each.unreported_ = false;
            return static_cast<std::size_t>(&each - requests.data());
        }
        if (pending == nullptr) return requests.size();
        pending->op_->calls->wait_any(requests);
    }
}

}  // namespace weft
