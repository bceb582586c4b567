// Progress on demand, and waiting for things other than messages.
#pragma once

#include <weft/detail/list.hpp>
#include <weft/progress/operation.hpp>
#include <weft/progress/wait.hpp>
#include <weft/request.hpp>

#include <functional>
#include <memory>
#include <mutex>
#include <utility>

namespace weft {

namespace detail {

inline error failure_while_waiting(const char* name, const cause& why) {
    return {why.code, text("weft: ", name, ": ", why.text)};
}

class polled_op final : public operation {
public:
    explicit polled_op(std::function<bool()> poll) noexcept : operation(nullptr), poll_(std::move(poll)) {}

    bool assist() noexcept override {
        try {
            if (!poll_()) {
                const cause* const why = failure_around(thread_state::get());
                if (why == nullptr) return false;
                spoil(failure_while_waiting("wait", *why));
            }
        } catch (...) {
            spoil(std::current_exception());
        }
        finish();
        return true;
    }

    void watch(sleep_plan& plan) override { plan.limit(nap); }

private:
    std::function<bool()> poll_;
};

class event_op;

struct event_state {
    std::mutex mutex;
    bool unclaimed = false;  // a set() that no request has seen
    list<event_op> waiting;
    detail::bell bell;
};

class event_op final : public operation, public list_hook<event_op> {
public:
    explicit event_op(std::shared_ptr<event_state> of) noexcept : operation(nullptr), event_(std::move(of)) {}

    bool withdraw() noexcept override { return end({errc::cancelled, "cancelled"}); }
    void watch(sleep_plan& plan) override { plan.listen(event_->bell); }

    bool assist() noexcept override {
        const cause* const why = failure_around(thread_state::get());
        return why != nullptr && end(*why);
    }

private:
    bool end(const cause& why) noexcept {
        const std::scoped_lock lock(event_->mutex);
        if (done()) return false;
        list<event_op>::remove(*this);
        fail(failure_while_waiting("event", why));
        return true;
    }

    std::shared_ptr<event_state> event_;
};

}  // namespace detail

// A generalized request: complete when poll() is true. The thread that waits for it, or tests it, asks after
// each round and at least every 1 ms. If poll() throws, so does wait().
inline request make_request(std::function<bool()> poll) {
    if (!poll) detail::raise(errc::invalid_argument, "make_request: the function is empty");
    return request(std::make_unique<detail::polled_op>(std::move(poll)));
}

// Lets any thread wake one that waits in weft, as a task runtime must when work appears.
class event {
public:
    event() = default;
    event(event&&) = delete;

    // Cancels the requests that are pending.
    ~event() {
        release(
            [](detail::event_op& op) { op.spoil(error(errc::cancelled, "weft: event: it was destroyed")); });
    }

    void set() noexcept {
        release([](detail::event_op& /*op*/) {});
    }

    // Completes at the next set(), or at once if one came since the last; cancellable.
    request next() {
        const std::scoped_lock lock(state_->mutex);
        if (std::exchange(state_->unclaimed, false)) return request(status{});
        auto op = std::make_unique<detail::event_op>(state_);
        state_->waiting.push_back(*op);
        return request(std::move(op));
    }

private:
    template <class Mark>
    void release(Mark mark) noexcept {
        const auto state = state_;  // a woken thread may destroy the event at once
        const std::scoped_lock lock(state->mutex);
        state->unclaimed = state->waiting.empty();
        while (!state->waiting.empty()) {
            detail::event_op& op = state->waiting.pop_front();
            mark(op);
            op.finish();
        }
        state->bell.ring();
    }

    std::shared_ptr<detail::event_state> state_ = std::make_shared<detail::event_state>();
};

namespace this_thread {

// One bounded round over this thread's endpoints; true if anything advanced.
inline bool progress() { return detail::progress_once(detail::thread_state::get()); }

// Asks after each round, and at least every 1 ms. Throws if the job of one of this thread's endpoints fails.
inline void progress_until(std::function<bool()> done) { make_request(std::move(done)).wait(); }

}  // namespace this_thread

}  // namespace weft
