// A thread's sleep inside an io_context: all that may end it, behind one descriptor.
#pragma once

#include <weft/detail/descriptor.hpp>
#include <weft/progress/caretaker.hpp>
#include <weft/progress/station.hpp>

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <memory>
#include <optional>
#include <vector>

namespace weft::detail {

class slumber {
public:
    slumber() {
        control(EPOLL_CTL_ADD, sleeper.wake_descriptor());
        control(EPOLL_CTL_ADD, timer_.get());
    }
    slumber(slumber&&) = delete;
    ~slumber() { end(); }

    int descriptor() const noexcept { return poller_.get(); }
    bool active() const noexcept { return plan_.has_value(); }

    // Handlers of timers and sockets run meanwhile, and may call weft. So the thread's endpoints are on loan:
    // such a call then rings their bell as another thread's would. False if there is work to do first.
    bool begin(thread_state& me, auto watch_more, auto idle) {
        sleep_plan& plan = plan_.emplace(sleeper);
        watched_ = caretaker::get().watch(me, plan);
        for (const auto& each : me.attachments()) {
            if (each->ended) continue;
            on_loan_.push_back(std::static_pointer_cast<station>(each->endpoint));
            on_loan_.back()->begin_loan();
        }
        me.for_each_endpoint([&](drivable& each) { each.prepare_sleep(&me, plan); });
        watch_more(plan);
        for (const pollfd& each : plan.descriptors()) control(EPOLL_CTL_ADD, each.fd);
        settled_ = plan.limit() <= nap;
        set_timer(std::max<clock::duration>(std::min(plan.limit(), nap), 1ns));
        return idle() && sleeper.block_elsewhere();
    }

    // Once the descriptor is readable: true if only the first nap is over, and the sleep goes on.
    bool continues(auto idle) {
        std::uint64_t expirations = 0;
        if (!active() || std::exchange(settled_, true) ||
            ::read(timer_.get(), &expirations, sizeof expirations) < 0)
            return false;
        set_timer(plan_->settle());
        return idle() && sleeper.resume() && sleeper.block_elsewhere();
    }

    void end() noexcept {
        if (!active()) return;
        sleeper.resume();
        sleeper.drain();
        set_timer({});
        for (const pollfd& each : plan_->descriptors()) control(EPOLL_CTL_DEL, each.fd);
        plan_.reset();
        watched_.reset();
        for (const auto& each : on_loan_) each->end_loan();
        on_loan_.clear();
    }

    detail::sleeper sleeper;

private:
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
    std::vector<std::shared_ptr<station>> on_loan_;
    caretaker::rosters watched_;
    std::optional<sleep_plan> plan_;
    bool settled_ = false;
};

}  // namespace weft::detail
