// Each thread's Boost.Asio executor, and operations that take any completion token.
//
// A handler runs exactly once: never inline, and never inside a blocking call of weft. Cancellation reports
// operation_aborted. When a thread leaves an endpoint, its operations there are cancelled or seen through.
#pragma once

#include <weft/core.hpp>
#include <weft/detail/asio/driver.hpp>

#include <boost/asio/async_result.hpp>
#include <boost/asio/io_context.hpp>

#include <memory>
#include <type_traits>
#include <utility>

namespace weft {

// An io_context's executor that also drives the endpoints of its thread. Any thread may post to it.
class executor : public boost::asio::io_context::executor_type {
public:
    // For the library.
    explicit executor(detail::driver& of) noexcept
        : boost::asio::io_context::executor_type(of.context().get_executor()), driver_(&of) {}

    // Runs handlers and this thread's endpoints until no work is left, and sleeps when idle. It may be called
    // again, on its own thread only, and not from a handler.
    void run() const { checked("run").run(true); }

    // The same without waiting.
    void poll() const { checked("poll").run(false); }

private:
    detail::driver& checked(const char* name) const {
        if (!detail::driver::is_of_this_thread(driver_)) {
            detail::raise(errc::not_attached, name,
                          ": this executor belongs to another thread, or its scope has ended");
        }
        if (running_in_this_thread() || detail::thread_state::get().in_handler)
            detail::raise(errc::invalid_argument, name, ": an executor cannot be run from inside a handler");
        return *driver_;
    }

    detail::driver* driver_;
};

// Makes the caller's io_context this thread's executor, so that its own run() drives the endpoints. Only this
// thread may run it. Leaving the scope cancels the pending operations; the next run() reports that.
class executor_scope {
public:
    explicit executor_scope(boost::asio::io_context& io) : driver_(detail::driver::open(io)) {}
    executor_scope(executor_scope&&) = delete;
    ~executor_scope() { driver_->close(); }

private:
    std::shared_ptr<detail::driver> driver_;
};

namespace detail {

inline driver& driver_of_this_thread() {
    if (driver::newest() == nullptr) [[unlikely]] {
        struct own_context {
            asio::io_context io{1};
            executor_scope scope{io};
        };
        static thread_local const own_context made;
    }
    return *driver::newest();
}

// A thread that only runs an endpoint's handler could not settle its operations there when it leaves.
inline void require_attached(const engine& at, const char* name) {
    at.require_agent(name);
    const thread_state& me = *thread_state::current();
    if (me.in_handler && !me.attached_to(at)) [[unlikely]] {
        refuse(at.site(name), errc::not_attached,
               "this handler runs on a thread that is not attached to its endpoint");
    }
}

inline void check_message(const comm_handle& comm, const message_call& call, bool receives) {
    require_attached(comm.call<&comm_calls::check_message>(call.name, call, receives), call.name);
}

// Launches an operation. Tokens such as asio::cancel_after ask it for the executor of their timers.
template <bool WithStatus>
struct initiation {
    using executor_type = executor;

    executor_type get_executor() const { return executor(driver_of_this_thread()); }

    void operator()(auto handler, auto start) const {
        driver& own = driver_of_this_thread();
        const executor here(own);
        auto& op = handler_op<decltype(handler), executor, WithStatus>::make(std::move(handler), here);
        try {
            op.pending = start();
        } catch (...) {
            auto failed = std::make_unique<operation>(nullptr);
            failed->fail(std::current_exception());
            op.pending = request(hand_out(std::move(failed)));
        }
        own.adopt(op);
        if (auto slot = op.slot(); slot.is_connected()) {
            slot.template emplace<driver::canceller>(
                driver::canceller{own.weak_from_this(), op.runs_elsewhere() ? nullptr : &op, op.serial});
        }
    }
};

// `start()` returns the request. It runs when the operation is launched, which a token may put off.
template <bool WithStatus, class Token, class Start>
auto initiate(Token&& token, Start start) {
    using signature = std::conditional_t<WithStatus, void(boost::system::error_code, status),
                                         void(boost::system::error_code)>;
    return asio::async_initiate<Token, signature>(initiation<WithStatus>{}, token, std::move(start));
}

// A buffer as a launch that was put off needs it: a view by value, and anything else by reference.
template <class B>
auto keep(B&& buffer) {
    if constexpr (buffer_view<B> || std::ranges::borrowed_range<std::remove_cvref_t<B>>)
        return std::remove_cvref_t<B>(buffer);
    else if constexpr (element_range<B>)
        return std::span<element_of<B>>(std::ranges::data(buffer), std::ranges::size(buffer));
    else
        return std::ref(buffer);
}

template <class Kept>
std::unwrap_reference_t<Kept>& kept(Kept& buffer) noexcept {
    return buffer;
}

}  // namespace detail

namespace this_thread {

// The io_context is made at the first call, and goes with the thread; handlers that are left then never run.
inline weft::executor executor() { return weft::executor(detail::driver_of_this_thread()); }

}  // namespace this_thread

// A mistake in the arguments of these throws at once. Whatever fails later goes to the handler.

// void(boost::system::error_code, status)
template <boost::asio::completion_token_for<void(boost::system::error_code, status)> Token>
auto async_wait(request&& pending, Token&& token) {
    const auto check = [](const request& given) {
        if (!given.done() && detail::operation_of(given)->owner != nullptr)
            detail::require_attached(*detail::operation_of(given)->owner, "async_wait");
    };
    check(pending);
    return detail::initiate<true>(std::forward<Token>(token),
                                  [check, pending = std::move(pending)]() mutable {
                                      check(pending);
                                      return std::move(pending);
                                  });
}

// void(boost::system::error_code)
template <profile Profile, buffer B, boost::asio::completion_token_for<void(boost::system::error_code)> Token>
auto async_send(basic_comm<Profile>& comm, B&& buffer, int to, int tag, Token&& token) requires lasting<B> {
    detail::check_message(comm.core(), {"async_send", {}, {}, to, tag}, false);
    return detail::initiate<false>(std::forward<Token>(token),
                                   [&comm, out = detail::keep(buffer), to, tag]() mutable {
                                       return comm.isend(detail::kept(out), to, tag);
                                   });
}

// void(boost::system::error_code, status)
template <profile Profile, buffer B,
          boost::asio::completion_token_for<void(boost::system::error_code, status)> Token>
auto async_recv(basic_comm<Profile>& comm, B&& buffer, int from, int tag,
                Token&& token) requires writable<B> && lasting<B> {
    detail::check_message(comm.core(), {"async_recv", {}, {}, from, tag}, true);
    return detail::initiate<true>(std::forward<Token>(token),
                                  [&comm, in = detail::keep(buffer), from, tag]() mutable {
                                      return comm.irecv(detail::kept(in), from, tag);
                                  });
}

}  // namespace weft
