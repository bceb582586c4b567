// Progress on demand, and waiting for things other than messages.
#pragma once

#include <weft/detail/api/call_name.hpp>
#include <weft/detail/api/thread_calls.hpp>
#include <weft/request.hpp>

#ifndef WEFT_SEPARATE_COMPILATION
#include <weft/detail/progress/thread_calls.hpp>
#endif

#include <functional>
#include <memory>
#include <utility>

namespace weft {

// A generalized request: complete when poll() is true. The thread that waits for it, or tests it, asks after
// each round and at least every 1 ms. If poll() throws, so does wait().
inline request make_request(std::function<bool()> poll) {
    if (!poll) detail::raise(errc::invalid_argument, "make_request: the function is empty");
    return detail::make_polled_request(std::move(poll));
}

// Lets any thread wake one that waits in weft, as a task runtime must when work appears.
class event {
public:
    event() = default;
    event(event&&) = delete;

    // Cancels the requests that are pending.
    ~event() { detail::finish_event(state_, true); }

    void set() noexcept { detail::finish_event(state_, false); }

    // Completes at the next set(), or at once if one came since the last; cancellable.
    request next() { return detail::next_event(state_); }

private:
    std::shared_ptr<detail::event_state> state_ = detail::make_event();
};

namespace this_thread {

// One bounded round over this thread's endpoints; true if anything advanced.
inline bool progress() { return detail::progress_this_thread(); }

// Asks after each round, and at least every 1 ms. Throws if the job of one of this thread's endpoints fails.
inline void progress_until(std::function<bool()> done) { make_request(std::move(done)).wait(); }

// For a library on top of weft: while it lasts, reports say that the thread waits in this call, and not in
// those that the call is made of. `name` is a literal. They do not nest: the end of one leaves no name.
class named_call {
public:
    explicit named_call(const char* name) noexcept { detail::call_name = name; }
    named_call(named_call&&) = delete;
    ~named_call() { detail::call_name = nullptr; }

    // Null outside one.
    static const char* current() noexcept { return detail::call_name; }
};

}  // namespace this_thread

}  // namespace weft
