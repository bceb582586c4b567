// The one handler that drives a thread's endpoints from inside an io_context.
//
// Asio asks the kernel for events once per pass over its queue, which costs more than a message. So a turn of
// the driver alternates progress and completion handlers many times before it posts itself again.
#pragma once

#include <weft/detail/asio/async_op.hpp>
#include <weft/detail/asio/epoll_sleep.hpp>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>

#include <fcntl.h>

namespace weft::detail {

class driver final : public std::enable_shared_from_this<driver> {
public:
    // Makes a driver this thread's newest, until close().
    static std::shared_ptr<driver> open(asio::io_context& io) {
        auto made = std::make_shared<driver>(io);
        made->outer_ = std::exchange(newest_, made.get());
        made->me_.on_change = [](engine* leaving) {
            for (driver* each = newest_; each != nullptr; each = each->outer_) each->on_change(leaving);
        };
        made->kick();
        return made;
    }

    static driver* newest() noexcept { return newest_; }

    static bool is_of_this_thread(const driver* wanted) noexcept {
        const driver* each = newest_;
        while (each != nullptr && each != wanted) each = each->outer_;
        return each != nullptr;
    }

    explicit driver(asio::io_context& io) : io_(io) {
        readable_.emplace(io, ::fcntl(sleep_.descriptor(), F_DUPFD_CLOEXEC, 0));
    }

    // Cancels what is pending. The handlers are left in the io_context's queue.
    void close() noexcept {
        cancel_or_wait_all(nullptr);
        while (!polled_.empty()) ready_.push_back(polled_.pop_front());
        closed_ = true;
        while (!ready_.empty()) {
            constexpr auto discard = [](async_op* op) { op->discard(); };
            asio::post(io_, [op = std::unique_ptr<async_op, decltype(discard)>(
                                 &ready_.pop_front())]() mutable { op.release()->invoke(); });
        }
        work_.reset();
        readable_.reset();
        for (driver** link = &newest_; *link != nullptr; link = &(*link)->outer_)
            if (*link == this) return void(*link = outer_);
    }

    asio::io_context& context() const noexcept { return io_; }

    void run(bool waits) {
        const struct scope {
            driver& self;
            ~scope() {
                self.waits_ = true;
                self.sleep_.end();
                self.kick();  // for whoever runs the io_context next
            }
        } running{*this};
        waits_ = waits;
        io_.restart();
        kick();
        waits ? io_.run() : io_.poll();
    }

    // Takes an operation whose request has started.
    void adopt(async_op& op) noexcept {
        op.owner = this;
        op.serial = ++serials_;
        if (!work_) work_.emplace(io_.get_executor());
        kick();
        operation* const inner = operation_of(op.pending);
        if (op.pending.done()) return ready_.push_back(op);
        if (inner->owner == nullptr) return polled_.push_back(op);
        const engine::query_scope entered(*inner->owner, "async_wait");
        if (inner->done()) return ready_.push_back(op);
        inner->watcher = &op;
        pending_.push_back(op);
    }

    // The handler of a cancellation slot. The operation is sure to exist only if its own handler runs here.
    struct canceller {
        void operator()(asio::cancellation_type /*any*/) const {
            const std::shared_ptr<driver> self = owner.lock();
            if (!self) return;
            if (is_of_this_thread(self.get()))
                return direct != nullptr ? self->cancel(*direct) : self->cancel(serial);
            const std::scoped_lock lock(self->remote_mutex_);
            self->remote_cancels_.push_back(serial);
            self->has_remote_cancels_ = true;
            self->sleep_.sleeper.wake();
        }

        std::weak_ptr<driver> owner;
        async_op* direct;
        std::uint64_t serial;
    };

    // From whichever thread ended the operation.
    void on_complete(async_op& op) noexcept {
        if (thread_state::current() == &me_) return make_ready(op);
        const std::shared_ptr<driver> self = shared_from_this();
        completions_.push(op);
        sleep_.sleeper.wake();
    }

    void make_ready(async_op& op) noexcept {
        list<async_op>::remove(op);
        ready_.push_back(op);
        kick();
    }

private:
    static constexpr int steps_per_turn = 64;
    static constexpr int spins_after_handler = 100;  // some 2 µs, in which a reply is likely
    static constexpr clock::duration idle_time = 50us;

    void kick() noexcept {
        if (std::exchange(scheduled_, true)) [[likely]]
            return;
        asio::post(io_, [self = shared_from_this()] { self->turn(); });
    }

    void cancel(async_op& op) noexcept {
        const operation* const inner = operation_of(op.pending);
        if (!op.pending.done() && (inner->owner == nullptr || inner->owner->admits(&me_)))
            op.pending.cancel();
        kick();
    }

    void cancel(std::uint64_t serial) noexcept {
        const auto if_wanted = [&](async_op& op) { op.serial == serial ? cancel(op) : void(); };
        pending_.for_each(if_wanted);
        polled_.for_each(if_wanted);
    }

    // Ends the operations at one endpoint, or with null all that can be ended.
    void cancel_or_wait_all(const engine* at) noexcept {
        sleep_.end();
        std::vector<operation*> ending;
        const auto collect = [&](async_op& op) {
            operation& inner = *operation_of(op.pending);
            if (!inner.done() && (at == nullptr || inner.dependency() == at)) ending.push_back(&inner);
        };
        pending_.for_each(collect);
        polled_.for_each(collect);
        for (operation* each : ending)
            if (!each->done()) detail::cancel(*each);
        for (operation* each : ending)
            if (each->dependency() != nullptr) cancel_or_wait(*each);
        for (completions_.deliver_all(); at == nullptr && !pending_.empty(); completions_.deliver_all())
            std::this_thread::yield();
    }

    void on_change(const engine* leaving) noexcept {
        leaving != nullptr ? cancel_or_wait_all(leaving) : sleep_.end();
        kick();
    }

    bool round() {
        bool advanced = false;
        if (!completions_.empty()) completions_.deliver_all();
        if (has_remote_cancels_) [[unlikely]]
            take_remote_cancels();
        polled_.for_each([&](async_op& op) {
            advanced |= !op.pending.done() && operation_of(op.pending)->assist();
            if (op.pending.done()) make_ready(op);
        });
        return progress(me_) || advanced;
    }

    void take_remote_cancels() {
        std::unique_lock lock(remote_mutex_);
        has_remote_cancels_ = false;
        const std::vector<std::uint64_t> serials = std::exchange(remote_cancels_, {});
        lock.unlock();
        for (const std::uint64_t serial : serials) cancel(serial);
    }

    // Polls the endpoint of the oldest pending operation alone, as a blocking call would.
    void spin() {
        if (pending_.empty() || !polled_.empty() || pending_.front().pending.done()) return;
        engine& at = *operation_of(pending_.front().pending)->owner;
        if (!may_spin(me_, at)) return;
        for (int spins = spins_after_handler; spins > 0 && ready_.empty(); --spins) at.poll(effort::light);
    }

    // True if anything happened.
    bool work() {
        for (int step = 0; step < steps_per_turn; ++step) {
            if (ready_.empty() && !round() && ready_.empty()) return step > 0;
            if (ready_.empty()) continue;
            ready_.pop_front().invoke();
            if (closed_ || io_.stopped()) break;
            if (ready_.empty() && waits_) spin();
        }
        return true;
    }

    void turn() {
        if (closed_) return;
        if (thread_state::current() != &me_) {
            raise(errc::not_attached,
                  "an io_context that an executor_scope has adopted may be run by that thread only");
        }
        sleep_.end();
        bool again = true;
        const struct scope {  // also if a handler throws
            driver& self;
            const bool& again;
            ~scope() {
                self.scheduled_ = false;
                if (self.closed_) return;
                if (self.pending_.empty() && self.polled_.empty() && self.ready_.empty()) self.work_.reset();
                if (again) self.kick();
            }
        } ending{*this, again};
        const bool busy = work();
        if (closed_) return;
        const clock::time_point now = clock::now();
        poll_background_if_due(me_, now);
        if (busy || !ready_.empty()) return void(idle_since_ = now);
        if (!waits_) return void(again = false);
        if (work_ && now - idle_since_ < idle_time) return std::this_thread::yield();
        again = !fall_asleep();
    }

    bool idle() { return !poll_background(me_) && !round() && ready_.empty(); }

    bool fall_asleep() {
        const auto watch_more = [&](wait_set& wakeups) {
            polled_.for_each([&](async_op& op) { operation_of(op.pending)->watch(wakeups); });
        };
        if (!sleep_.begin(me_, watch_more, [&] { return idle(); })) return false;
        await_readable();
        return true;
    }

    // This wait must not count as work, or run() would never return.
    void await_readable() {
        if (std::exchange(awaiting_, true)) return;
        readable_->async_wait(
            asio::posix::descriptor_base::wait_read, [self = shared_from_this()](boost::system::error_code) {
                self->io_.get_executor().on_work_started();
                self->awaiting_ = false;
                if (self->closed_) return;
                const bool own_thread = thread_state::current() == &self->me_;
                own_thread && self->sleep_.continues([&] { return self->idle(); }) ? self->await_readable()
                                                                                   : self->kick();
            });
        io_.get_executor().on_work_finished();
    }

    static inline thread_local constinit driver* newest_ = nullptr;

    asio::io_context& io_;
    thread_state& me_ = thread_state::get();
    driver* outer_ = nullptr;
    epoll_sleep sleep_;
    std::optional<asio::posix::stream_descriptor> readable_;
    std::optional<asio::executor_work_guard<asio::io_context::executor_type>>
        work_;  // while operations are pending

    list<async_op> pending_;  // their endpoint tells when they end
    list<async_op> polled_;   // these are asked in each round
    list<async_op> ready_;
    mailbox completions_;  // from other threads
    std::uint64_t serials_ = 0;

    std::mutex remote_mutex_;
    std::vector<std::uint64_t> remote_cancels_;
    std::atomic<bool> has_remote_cancels_{false};

    bool scheduled_ = false;  // a turn is queued or running
    bool awaiting_ = false;
    bool waits_ = true;  // false inside poll()
    bool closed_ = false;
    clock::time_point idle_since_;
};

inline void async_op::complete() noexcept { owner->on_complete(*this); }
inline void async_op::deliver() noexcept { owner->make_ready(*this); }

}  // namespace weft::detail
