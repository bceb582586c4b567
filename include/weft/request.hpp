// Handles on nonblocking operations, and the ways to wait for them.
#pragma once

#include <weft/detail/api/request_calls.hpp>
#include <weft/error.hpp>
#include <weft/status.hpp>

#include <chrono>
#include <span>
#include <system_error>
#include <utility>
#include <vector>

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

    // With errc::truncated, the status still has the message's source, tag and whole size.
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
    bool unreported() const noexcept { return unreported_; }
    void mark_reported() noexcept { unreported_ = false; }

private:
    [[gnu::always_inline]] void drop() noexcept {
        if (op_ != nullptr) op_->calls->destroy(op_);
    }

    detail::operation_state* op_ = nullptr;
    status status_;
    bool unreported_ = false;  // by wait_any, wait_some or test_some
};

namespace detail {

inline const request* first_pending(std::span<const request> requests) noexcept {
    for (const request& each : requests)
        if (!each.done()) return &each;
    return nullptr;
}

// The index of the first request that is reportable, once one is; size() if none can be.
inline std::size_t await_reportable(std::span<request> requests, const char* name) {
    for (;;) {
        const request* pending = nullptr;
        for (const request& each : requests) {
            if (!each.unreported()) continue;
            if (each.done()) return static_cast<std::size_t>(&each - requests.data());
            pending = &each;
        }
        if (pending == nullptr) return requests.size();
        pending->operation()->calls->wait_any(requests, name);
    }
}

inline std::vector<std::size_t> report_from(std::span<request> requests, std::size_t first) {
    std::vector<std::size_t> indexes;
    for (std::size_t index = first; index < requests.size(); ++index)
        if (requests[index].reportable()) indexes.push_back(index);
    for (const std::size_t index : indexes) requests[index].mark_reported();  // only once nothing can throw
    return indexes;
}

}  // namespace detail

// Finishes all of them, then throws the first error.
inline void wait_all(std::span<request> requests) {
    for (const request& each : requests)
        if (each.operation() != nullptr) return each.operation()->calls->wait_all(requests);
}

// One bounded round of progress. True if all are complete; wait_all then gives the first error.
inline bool test_all(std::span<request> requests) {
    const request* const pending = detail::first_pending(requests);
    if (pending == nullptr) return true;
    pending->operation()->calls->test_each(requests, "test_all");
    return detail::first_pending(requests) == nullptr;
}

// The next three report each finished operation once between them, and skip default-constructed requests.
// They throw no operation's error: wait() does.

// The index of one; size() when none is left.
inline std::size_t wait_any(std::span<request> requests) {
    const std::size_t index = detail::await_reportable(requests, "wait_any");
    if (index < requests.size()) requests[index].mark_reported();
    return index;
}

// The indexes of all that have finished, ascending, once there is one; empty when none is left.
inline std::vector<std::size_t> wait_some(std::span<request> requests) {
    return detail::report_from(requests, detail::await_reportable(requests, "wait_some"));
}

// The same after one bounded round of progress, so there may be none.
inline std::vector<std::size_t> test_some(std::span<request> requests) {
    if (const request* const pending = detail::first_pending(requests))
        pending->operation()->calls->test_each(requests, "test_some");
    return detail::report_from(requests, 0);
}

// For requests that are not adjacent: the index of the first that is done(), once one is. It keeps no record,
// so the caller replaces what it has dealt with by null. It returns size() if all are null.
inline std::size_t wait_for_any(std::span<request* const> requests) {
    for (;;) {
        const request* pending = nullptr;
        for (std::size_t index = 0; index < requests.size(); ++index) {
            if (requests[index] == nullptr) continue;
            if (requests[index]->done()) return index;
            pending = requests[index];
        }
        if (pending == nullptr) return requests.size();
        pending->operation()->calls->wait_for_any(requests);
    }
}

}  // namespace weft
