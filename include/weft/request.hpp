// Handles on nonblocking operations, and the ways to wait for them.
#pragma once

#include <weft/error.hpp>
#include <weft/progress/operation.hpp>
#include <weft/progress/settle.hpp>
#include <weft/progress/wait.hpp>
#include <weft/status.hpp>

#include <chrono>
#include <functional>
#include <memory>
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
    explicit request(std::unique_ptr<detail::operation> pending) noexcept
        : op_(pending.release()), unreported_(true) {}
    explicit request(const status& outcome) noexcept : status_(outcome), unreported_(true) {}

    request(request&& other) noexcept
        : op_(std::exchange(other.op_, nullptr)),
          status_(other.status_),
          unreported_(std::exchange(other.unreported_, false)) {}

    // It takes before it drops. A test for self-assignment would keep a temporary out of the registers.
    [[gnu::always_inline]] request& operator=(request&& other) noexcept {
        detail::operation* const taken = std::exchange(other.op_, nullptr);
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
        if (!op_->done()) detail::wait_for(*op_);
        return op_->outcome();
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
    bool wait_for(std::chrono::nanoseconds limit) {
        if (done()) return true;
        const auto now = detail::clock::now();
        return detail::wait_until(
            *op_, now + std::min<detail::clock::duration>(limit, detail::clock::time_point::max() - now));
    }

    // One bounded round of progress; likewise.
    bool test() { return done() || detail::test(*op_); }

    // Without progress.
    bool done() const noexcept { return op_ == nullptr || op_->done(); }

    // True if withdrawn, as an unmatched receive always is; wait() then reports errc::cancelled.
    bool cancel() { return !done() && detail::cancel(*op_); }

    // For the library. Null if the operation ended at once.
    detail::operation* operation() const noexcept { return op_; }

private:
    friend std::size_t wait_any(std::span<request> requests);

    [[gnu::always_inline]] void drop() noexcept {
        if (op_ == nullptr) return;
        op_->done() ? delete op_ : detail::abandon(op_);
    }

    detail::operation* op_ = nullptr;
    status status_;
    bool unreported_ = false;  // by wait_any
};

namespace detail {

// Waits until `reached`, doing for each of the requests what waiting for it alone would.
inline void wait_among(std::span<request> requests, const char* name, function_ref<bool()> reached) {
    std::vector<operation*> homeless;
    for (const request& each : requests) {
        if (each.done()) continue;
        require_waitable(*each.operation(), name);
        if (each.operation()->home == nullptr) homeless.push_back(each.operation());
    }
    const auto assist = [&] {
        bool advanced = false;
        for (operation* op : homeless) advanced |= !op->done() && op->assist();
        return advanced;
    };
    const auto watch = [&](sleep_plan& plan) {
        for (operation* op : homeless) op->watch(plan);
    };
    wait({reached, assist, watch});
}

}  // namespace detail

// Finishes all of them, then throws the first error.
inline void wait_all(std::span<request> requests) {
    const auto homeless = [](const request& each) {
        return !each.done() && each.operation()->home == nullptr;
    };
    bool failed = false;
    bool checked = false;
    for (const request& each : requests) {
        if (!each.done()) {
            if (!std::exchange(checked, true) && std::ranges::any_of(requests, homeless)) {
                detail::wait_among(requests, "wait_all",
                                   [&] { return std::ranges::all_of(requests, &request::done); });
            }
            if (!each.done()) detail::wait_for(*each.operation());
        }
        failed |= each.operation() != nullptr && each.operation()->failure;
    }
    if (failed) std::ranges::for_each(requests, [](request& each) { each.wait(); });
}

// The index of a finished operation that wait_any has not returned before; size() when none is left.
// Default-constructed requests are skipped.
inline std::size_t wait_any(std::span<request> requests) {
    auto found = requests.end();
    const auto reached = [&] {
        found = std::ranges::find_if(requests,
                                     [](const request& each) { return each.unreported_ && each.done(); });
        return found != requests.end();
    };
    if (!reached() && std::ranges::any_of(requests, &request::unreported_)) {
        detail::wait_among(requests, "wait_any", reached);
    }
    if (found != requests.end()) found->unreported_ = false;
    return static_cast<std::size_t>(found - requests.begin());
}

}  // namespace weft
