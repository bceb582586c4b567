// The entry points that need no endpoint set: generalized requests, events and agent groups.
#pragma once

#include <weft/detail/api/entry_point.hpp>
#include <weft/detail/api/owned.hpp>
#include <weft/detail/api/thread_calls.hpp>
#include <weft/detail/progress/group_call.hpp>
#include <weft/detail/progress/requests.hpp>

namespace weft::detail {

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
                set_error(failure_while_waiting("wait", *why));
            }
        } catch (...) {
            set_error(std::current_exception());
        }
        finish();
        return true;
    }

    void watch(wait_set& wakeups) override { wakeups.limit(short_sleep); }
    void describe_wait(wait_description& into) const override { into.operation = "a generalized request"; }

private:
    std::function<bool()> poll_;
};

class event_op;

class event_state {
public:
    std::mutex mutex;
    bool unclaimed = false;  // a set() that no request has seen
    list<event_op> waiting;
    wait_queue sleepers;
};

class event_op final : public operation, public list_hook<event_op> {
public:
    explicit event_op(std::shared_ptr<event_state> of) noexcept : operation(nullptr), event_(std::move(of)) {}

    bool withdraw() noexcept override { return end({errc::cancelled, "cancelled"}); }
    void watch(wait_set& wakeups) override { wakeups.keep(event_), wakeups.listen(event_->sleepers); }
    void describe_wait(wait_description& into) const override { into.operation = "an event"; }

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

WEFT_ENTRY_POINT std::shared_ptr<event_state> make_event() { return make_counted<event_state>(); }

// It takes a reference of its own, since a woken thread may destroy the event at once.
// NOLINTNEXTLINE(performance-unnecessary-value-param)
WEFT_ENTRY_POINT void finish_event(std::shared_ptr<event_state> event, bool cancelled) noexcept {
    const std::scoped_lock lock(event->mutex);
    event->unclaimed = event->waiting.empty();
    while (!event->waiting.empty()) {
        event_op& op = event->waiting.pop_front();
        if (cancelled) op.set_error(error(errc::cancelled, "weft: event: it was destroyed"));
        op.finish();
    }
    event->sleepers.notify();
}

WEFT_ENTRY_POINT request next_event(const std::shared_ptr<event_state>& event) {
    const std::scoped_lock lock(event->mutex);
    if (std::exchange(event->unclaimed, false)) return request(status{});
    auto op = make_owned<event_op>(event);
    event->waiting.push_back(*op);
    return request(hand_out(std::move(op)));
}

WEFT_ENTRY_POINT request make_polled_request(std::function<bool()> poll) {
    return request(hand_out(make_owned<polled_op>(std::move(poll))));
}

WEFT_ENTRY_POINT bool progress_this_thread() { return progress_once(thread_state::get()); }

WEFT_ENTRY_POINT group_state* make_group(int size) { return new group_state(size); }
WEFT_ENTRY_POINT void destroy_group(group_state* group) noexcept { delete group; }

}  // namespace weft::detail
