// Seeing operations to their end: waiting for them, testing them, cancelling them and giving them up.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/search.hpp>
#include <weft/detail/progress/operation.hpp>
#include <weft/detail/progress/wait.hpp>

#include <weft/request.hpp>

namespace weft::detail {

inline void require_waitable(const operation& op, const char* name) {
    if (op.owner != nullptr) op.owner->require_agent(name);
    if (thread_state::get().in_handler) [[unlikely]]
        raise(errc::invalid_argument, name, ": an active-message handler must not wait");
}

inline bool wait_unchecked(operation& op, const char* call,
                           clock::time_point deadline = clock::time_point::max()) {
    return wait({[&] { return op.done(); }, [&] { return !op.done() && op.assist(); },
                 [&](wait_set& wakeups) { op.watch(wakeups); }, deadline,
                 [&](wait_description& into) { into.call = call, op.describe_wait(into); }});
}

inline bool wait_for(operation& op, clock::duration limit) {
    require_waitable(op, "wait_for");
    const clock::time_point now = clock::now();
    return wait_unchecked(op, "wait_for", now + std::min(limit, clock::time_point::max() - now));
}

[[gnu::noinline]] inline void wait_for_end(operation& op, const char* call) {
    require_waitable(op, call);
    if (op.owner != nullptr) return await(*op.owner, op, call);
    wait_unchecked(op, call);
}

inline bool test(operation& op) {
    if (op.owner != nullptr) op.owner->require_agent("test");
    progress_once(thread_state::get(), [&] { return op.done() || op.assist(); });
    return op.done();
}

inline bool cancel(operation& op, bool dropped = false) {
    const auto withdraw = [&] { return dropped ? op.withdraw_dropped() : op.withdraw(); };
    if (op.owner == nullptr) return withdraw();
    const engine::call_scope entered(*op.owner, "cancel");
    return !op.done() && withdraw();
}

// Asks an endpoint's holder to withdraw an operation, for a thread that is no agent there.
class withdrawal final : public mail {
public:
    explicit withdrawal(std::shared_ptr<operation> op) noexcept : op_(std::move(op)) {}

    void deliver() noexcept override {
        if (!op_->done() && !op_->owner->job().halted()) op_->withdraw_dropped();
        delete this;
    }

private:
    std::shared_ptr<operation> op_;
};

// Ends an operation without waiting for another rank, by ending the job.
inline void abort_job_for(operation& op, engine& at) noexcept {
    const thread_state* me = &thread_state::get();
    at.drive(me);
    if (op.done()) return;
    at.job().halt(
        {errc::aborted, text("world rank ", at.world_rank(), " threw while an operation was pending")});
    while (!op.done())
        if (!at.drive(me) && !op.assist()) std::this_thread::yield();
}

// By an agent: withdraws a receive, and sees anything else through. Unwinding may leave one that no job waits
// for.
inline void cancel_or_wait(operation& op) noexcept {
    if (!op.done()) cancel(op, true);
    if (op.done()) return;
    if (std::uncaught_exceptions() == 0) return void(wait_unchecked(op, "the destructor of a request"));
    if (engine* const at = op.dependency()) abort_job_for(op, *at);
}

// Wrong data must not go unnoticed because nobody waits for its request. A job's failure is reported
// elsewhere.
[[gnu::cold]] inline void print_if_unheard(const operation& op) noexcept {
    if (!op.failure || op.heard || std::uncaught_exceptions() > 0 || failure_around(thread_state::get()))
        return;
    if (const cause why = cause_of(op.failure);
        why.code == errc::truncated || why.code == errc::mismatch || why.code == errc::io_failed)
        std::fprintf(stderr, "%s (its request was destroyed without wait())\n", why.text.c_str());
}

// Destroys an operation that is pending or has failed, once nothing refers to it.
[[gnu::cold, gnu::noinline]] inline void abandon(operation* owned) noexcept {
    const std::shared_ptr<operation> op(owned);
    if (op->done() || op->owner == nullptr || op->owner->admits(thread_state::current())) {
        cancel_or_wait(*op);
        if (op->done()) print_if_unheard(*op);
        return;
    }
    op->owner->post(*new withdrawal(op));  // NOLINT(bugprone-unhandled-exception-at-new)
    const auto limit = std::uncaught_exceptions() > 0 ? clock::now() + 100ms : clock::time_point::max();
    if (!wait({.reached = [&] { return op->done(); },
               .watch = [](wait_set& wakeups) { wakeups.limit(short_sleep); },
               .deadline = limit,
               .describe = [](wait_description& into) { into.operation = "the destructor of a request"; },
               .job = &op->owner->job()}))
        abort_job_for(*op, *op->owner);
}

inline operation* operation_of(const request& of) noexcept { return static_cast<operation*>(of.operation()); }

// Null unless it is pending.
inline operation* pending_of(const request& of) noexcept { return of.done() ? nullptr : operation_of(of); }
inline operation* pending_of(const request* of) noexcept { return of != nullptr ? pending_of(*of) : nullptr; }

// It names the first that is pending. Only another rank can end the wait if that holds for each of them.
template <class Request>
[[gnu::cold]] void describe_among(std::span<Request> requests, wait_description& into) {
    bool first = true;
    for (const Request& each : requests) {
        const operation* const op = pending_of(each);
        if (op == nullptr) continue;
        if (std::exchange(first, false)) {
            op->describe_wait(into);
            continue;
        }
        wait_description other;
        op->describe_wait(other);
        into.needs_rank =
            into.needs_rank && other.needs_rank && &other.endpoint->job() == &into.endpoint->job();
        ++into.more;
    }
}

// Waits until `reached`, doing for each of the requests, or pointers to them, what waiting for it alone
// would.
template <class Request>
[[gnu::noinline]] void wait_among(std::span<Request> requests, const char* name,
                                  function_ref<bool()> reached) {
    std::vector<operation*> polled;
    for (const Request& each : requests) {
        operation* const op = pending_of(each);
        if (op == nullptr) continue;
        require_waitable(*op, name);
        if (op->owner == nullptr) polled.push_back(op);
    }
    const auto assist = [&] {
        bool advanced = false;
        for (operation* op : polled) advanced |= !op->done() && op->assist();
        return advanced;
    };
    const auto watch = [&](wait_set& wakeups) {
        for (operation* op : polled) op->watch(wakeups);
    };
    wait({.reached = reached, .assist = assist, .watch = watch, .describe = [&](wait_description& into) {
              into.call = name, describe_among(requests, into);
          }});
}

inline void wait_for_all(std::span<request> requests) {
    const auto is_done = [](const request& each) { return each.done(); };
    const auto is_polled = [](const request& each) {
        return !each.done() && operation_of(each)->owner == nullptr;
    };
    bool failed = false;
    bool checked = false;
    for (const request& each : requests) {
        if (!each.done()) {
            if (!std::exchange(checked, true) && any_of(requests, is_polled))
                wait_among(requests, "wait_all",
                           [&] { return std::all_of(requests.begin(), requests.end(), is_done); });
            if (!each.done()) wait_for_end(*operation_of(each), "wait_all");
        }
        failed |= each.operation() != nullptr && each.operation()->failure;
    }
    if (!failed) return;
    for (const request& each : requests)
        if (each.operation() != nullptr) each.operation()->heard = true;
    for (request& each : requests) each.wait();
}

inline void wait_for_reportable(std::span<request> requests, const char* name) {
    wait_among(requests, name,
               [&] { return any_of(requests, [](const request& each) { return each.reportable(); }); });
}

inline void wait_for_done(std::span<request* const> requests) {
    wait_among(requests, "wait_for_any", [&] {
        return any_of(requests, [](const request* each) { return each != nullptr && each->done(); });
    });
}

// One round for all of them.
inline void test_each(std::span<request> requests, const char* name) {
    for (const request& each : requests)
        if (const operation* op = pending_of(each); op != nullptr && op->owner != nullptr)
            op->owner->require_agent(name);
    progress_once(thread_state::get(), [&] {
        bool advanced = false;
        for (const request& each : requests)
            if (operation* const op = pending_of(each)) advanced |= op->assist();
        return advanced;
    });
}

inline constexpr request_calls request_table{
    .wait =
        [](operation_state& op) {
            if (!op.done()) wait_for_end(static_cast<operation&>(op), "wait");
            static_cast<operation&>(op).outcome();
        },
    .wait_for = [](operation_state& op,
                   std::chrono::nanoseconds limit) { return wait_for(static_cast<operation&>(op), limit); },
    .test = [](operation_state& op) { return test(static_cast<operation&>(op)); },
    .cancel = [](operation_state& op) { return cancel(static_cast<operation&>(op)); },
    .destroy =
        [](operation_state* op) noexcept {
            op->done() && !op->failure ? delete static_cast<operation*>(op)
                                       : abandon(static_cast<operation*>(op));
        },
    .wait_all = wait_for_all,
    .wait_any = wait_for_reportable,
    .wait_for_any = wait_for_done,
    .test_each = test_each,
};

// What a request is made of.
inline operation_state* hand_out(owned<operation> op) noexcept {
    op->calls = &request_table;
    return op.release();
}

}  // namespace weft::detail
