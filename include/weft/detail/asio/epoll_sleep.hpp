// A thread's sleep inside an io_context: all that may end it, behind one descriptor.
#pragma once

#include <weft/detail/progress/wait.hpp>

#include <sys/epoll.h>
#include <sys/timerfd.h>

namespace weft::detail {

class epoll_sleep {
public:
    epoll_sleep() {
        control(EPOLL_CTL_ADD, sleeper.wake_descriptor());
        control(EPOLL_CTL_ADD, timer_.get());
    }
    epoll_sleep(epoll_sleep&&) = delete;
    ~epoll_sleep() { end(); }

    int descriptor() const noexcept { return poller_.get(); }
    bool active() const noexcept { return wakeups_.has_value(); }

    // Handlers of timers and sockets run meanwhile, and may call weft. So the thread's endpoints are
    // delegated: such a call then notifies their sleepers as another thread's would. False if there is work
    // to do first.
    bool begin(thread_state& me, auto watch_more, auto idle) {
        wait_set& wakeups = wakeups_.emplace(sleeper);
        watch_background(me, wakeups);
        for (const auto& each : me.attachments()) {
            if (each->ended) continue;
            delegated_.push_back(each->endpoint);
            delegated_.back()->begin_delegation();
        }
        watch_endpoints(me, wakeups);
        watch_more(wakeups);
        for (const pollfd& each : wakeups.descriptors()) control(EPOLL_CTL_ADD, each.fd);
        return next_period() && idle() && sleeper.block_elsewhere();
    }

    // Once the descriptor is readable: true if only a period is over, and the sleep goes on.
    bool continues(auto idle) {
        std::uint64_t expirations = 0;
        return active() && ::read(timer_.get(), &expirations, sizeof expirations) > 0 && next_period() &&
               idle() && sleeper.resume() && sleeper.block_elsewhere();
    }

    void end() noexcept {
        if (!active()) return;
        sleeper.resume();
        sleeper.drain();
        set_timer({});
        for (const pollfd& each : wakeups_->descriptors()) control(EPOLL_CTL_DEL, each.fd);
        wakeups_.reset();

        for (const auto& each : delegated_) each->end_delegation();
        delegated_.clear();
    }

    detail::sleeper sleeper;

private:
    bool next_period() noexcept {
        const auto period = wakeups_->next_period();
        if (period) set_timer(std::max<clock::duration>(*period, 1ns));
        return period.has_value();
    }

    // Adding one twice fails, and so does removing one that was closed. Neither matters.
    void control(int action, int watched) noexcept {
        epoll_event event{.events = EPOLLIN, .data = {}};
        ::epoll_ctl(poller_.get(), action, watched, &event);
    }

    // Zero stops it.
    void set_timer(clock::duration after) noexcept {
        const itimerspec setting{.it_interval = {}, .it_value = to_timespec(after)};
        ::timerfd_settime(timer_.get(), 0, &setting, nullptr);
    }

    detail::descriptor poller_{::epoll_create1(EPOLL_CLOEXEC)};
    detail::descriptor timer_{::timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC)};
    std::vector<std::shared_ptr<engine>> delegated_;

    std::optional<wait_set> wakeups_;
};

}  // namespace weft::detail
