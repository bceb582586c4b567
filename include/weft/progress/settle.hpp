// Seeing one operation to its end: waiting for it, testing it, cancelling it and giving it up.
#pragma once

#include <weft/progress/operation.hpp>
#include <weft/progress/wait.hpp>

#include <exception>
#include <memory>
#include <thread>

namespace weft::detail {

inline void require_waitable(const operation& op, const char* name) {
    if (op.home != nullptr) op.home->require_agent(name);
    if (thread_state::get().in_handler) [[unlikely]] {
        raise(errc::invalid_argument, name, ": an active-message handler must not wait");
    }
}

inline bool wait_unchecked(operation& op, clock::time_point deadline = clock::time_point::max()) {
    return wait({[&] { return op.done(); }, [&] { return !op.done() && op.assist(); },
                 [&](sleep_plan& plan) { op.watch(plan); }, deadline});
}

inline bool wait_until(operation& op, clock::time_point deadline) {
    require_waitable(op, "wait_for");
    return wait_unchecked(op, deadline);
}

[[gnu::noinline]] inline void wait_for(operation& op) {
    require_waitable(op, "wait");
    if (op.home != nullptr) return await(*op.home, [&] { return op.done(); });
    wait_unchecked(op);
}

inline bool test(operation& op) {
    if (op.home != nullptr) op.home->require_agent("test");
    progress_once(thread_state::get(), [&] { return op.done() || op.assist(); });
    return op.done();
}

inline bool cancel(operation& op) {
    if (op.home == nullptr) return op.withdraw();
    const station::entry entered(*op.home, "cancel");
    return !op.done() && op.withdraw();
}

// Asks an endpoint's holder to withdraw an operation, for a thread that is no agent there.
class withdrawal final : public mail {
public:
    explicit withdrawal(std::shared_ptr<operation> op) noexcept : op_(std::move(op)) {}

    void open() noexcept override {
        if (!op_->done() && !op_->home->fate().halted()) op_->withdraw();
        delete this;
    }

private:
    std::shared_ptr<operation> op_;
};

// Ends an operation without waiting for another rank, by ending the job.
inline void break_off(operation& op, station& at) noexcept {
    const thread_state* me = &thread_state::get();
    at.drive(me);
    if (op.done()) return;
    at.fate().halt(
        {errc::aborted, text("world rank ", at.world_rank(), " threw while an operation was pending")});
    while (!op.done()) {
        if (!at.drive(me) && !op.assist()) std::this_thread::yield();
    }
}

// By an agent: withdraws an operation or sees it through. Unwinding may leave one that no job waits for.
inline void wind_down(operation& op) noexcept {
    if (!op.done()) cancel(op);
    if (op.done()) return;
    if (std::uncaught_exceptions() == 0) return void(wait_unchecked(op));
    if (station* const at = op.dependency()) break_off(op, *at);
}

// Destroys a pending operation, once nothing refers to it.
[[gnu::cold, gnu::noinline]] inline void abandon(operation* owned) noexcept {
    const std::shared_ptr<operation> op(owned);
    if (op->home == nullptr || op->home->admits(thread_state::current())) return wind_down(*op);
    op->home->post(*new withdrawal(op));  // NOLINT(bugprone-unhandled-exception-at-new)
    const auto limit = std::uncaught_exceptions() > 0 ? clock::now() + 100ms : clock::time_point::max();
    if (!wait({.reached = [&] { return op->done(); },
               .watch = [](sleep_plan& plan) { plan.limit(nap); },
               .deadline = limit})) {
        break_off(*op, *op->home);
    }
}

}  // namespace weft::detail
