// Putting a thread to sleep, and waking it.
//
// A sleeper joins wait queues, looks for work once more, and blocks. A waker publishes work and notifies
// a queue. Each needs its store ordered before its load, but a fence would cost a sender more than its
// message. Without one, the sleeper may miss work that is still in the waker's store buffer. So it looks
// again after a short sleep, by when that buffer has long drained, and then at ever longer intervals, so that
// not even in theory is work missed for good. tests/models/sleep.pml checks the protocol.
#pragma once

#include <weft/detail/base/descriptor.hpp>
#include <weft/detail/base/fence.hpp>
#include <weft/detail/base/list.hpp>

#include <linux/futex.h>

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <forward_list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace weft::detail {

using clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// The longest sleep of a thread that may miss its wake-up, or waits for what nothing can signal.
inline constexpr clock::duration short_sleep = 1ms;

inline timespec to_timespec(clock::duration length) noexcept { return {length / 1s, length % 1s / 1ns}; }

class sleeper {
public:
    // From here on, wake() makes block() return.
    void announce() noexcept { state_ = announced; }

    // True if woken or a descriptor is readable; false when the time is up.
    bool block(std::vector<pollfd>& descriptors, clock::duration limit) {
        if (!descriptors.empty() && !event_) [[unlikely]] {
            const int opened = ::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
            if (opened < 0)
                return block_on(nullptr, std::min(limit, short_sleep));  // a wait must not fail for this
            event_.emplace(opened);
        }
        return block_on(descriptors.empty() ? nullptr : &descriptors, limit);
    }

    void wake() noexcept {
        const std::uint32_t was = state_.exchange(awake);
        if (was == on_futex) ::syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
        if (was == on_descriptor) ::eventfd_write(event_->get(), 1);
    }

    // For a thread that blocks in an event loop, on wake_descriptor(). Both steps are false once woken.
    bool block_elsewhere() noexcept { return change(announced, on_descriptor); }
    bool resume() noexcept { return change(on_descriptor, announced); }

    int wake_descriptor() {
        if (!event_) event_.emplace(::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
        return event_->get();
    }

    void drain() noexcept {
        eventfd_t count = 0;
        ::eventfd_read(event_->get(), &count);
    }

private:
    enum : std::uint32_t { awake, announced, on_futex, on_descriptor };

    bool change(std::uint32_t from, std::uint32_t to) noexcept {
        return state_.compare_exchange_strong(from, to);
    }

    bool block_on(std::vector<pollfd>* descriptors, clock::duration limit) {
        const timespec timeout = to_timespec(limit);
        if (descriptors == nullptr) {
            if (!change(announced, on_futex)) return true;
            ::syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, on_futex, &timeout, nullptr, 0);
            return !change(on_futex, announced);
        }
        if (!block_elsewhere()) return true;
        descriptors->push_back({event_->get(), POLLIN, 0});
        const int readable = ::ppoll(descriptors->data(), descriptors->size(), &timeout, nullptr);
        if (descriptors->back().revents != 0) drain();
        descriptors->pop_back();
        return !resume() || readable > 0;
    }

    std::atomic<std::uint32_t> state_{awake};
    std::optional<descriptor> event_;  // only threads that must also watch descriptors have one
};

// Wakes the threads that sleep on something. While none does, notifying it is one load.
class wait_queue {
public:
    struct listener : list_hook<listener> {
        listener(wait_queue& to, sleeper& by) : source(to), who(by) {
            const locked lock(source);
            source.listeners_.push_back(*this);
            source.wanted_.exchange(true);  // a locked instruction, so the look for work comes after it
        }
        ~listener() {
            const locked lock(source);
            list<listener>::remove(*this);
            if (source.listeners_.empty()) source.wanted_ = false;
        }

        wait_queue& source;
        sleeper& who;
    };

    [[gnu::always_inline]] bool wanted() const noexcept {
        // Only the compiler is fenced. The sleeper's second look makes up for the processor.
        std::atomic_signal_fence(std::memory_order_seq_cst);
        return wanted_.load(std::memory_order_relaxed);
    }

    [[gnu::always_inline]] void notify() noexcept {
        if (wanted()) [[unlikely]]
            wake_all();
    }

    // If another thread is at the listeners just now, it is left to wake them.
    void notify_without_waiting() noexcept {
        if (!wanted()) return;
        owed_ = true;
        wake_if_owed();
    }

    void notify_one() noexcept {
        if (!wanted_) return;
        const locked lock(*this);
        if (!listeners_.empty()) listeners_.front().who.wake();
    }

private:
    class locked {
    public:
        explicit locked(wait_queue& queue) : queue_(queue) { queue.mutex_.lock(); }
        locked(locked&&) = delete;
        ~locked() { queue_.mutex_.unlock(), queue_.wake_if_owed(); }

    private:
        wait_queue& queue_;
    };

    [[gnu::noinline]] void wake_all() noexcept {
        const locked lock(*this);
        wake_listeners();
    }

    [[gnu::noinline]] void wake_if_owed() noexcept {
        for (; owed_ && mutex_.try_lock(); mutex_.unlock()) owed_ = false, wake_listeners();
    }

    void wake_listeners() noexcept {
        wanted_ = false;
        listeners_.for_each([](listener& each) { each.who.wake(); });
    }

    std::atomic<bool> wanted_{false};
    std::atomic<bool> owed_{false};
    std::mutex mutex_;
    list<listener> listeners_;
};

class unlocked {
public:
    explicit unlocked(std::mutex& held) noexcept : mutex_(held) { held.unlock(); }
    unlocked(unlocked&&) = delete;
    ~unlocked() { mutex_.lock(); }

private:
    std::mutex& mutex_;
};

// All that may end one sleep.
class wait_set {
public:
    explicit wait_set(sleeper& who) noexcept : who_(who) { who.announce(); }

    [[gnu::noinline]] void listen(wait_queue& source) { listeners_.emplace_front(source, who_); }
    void watch(int descriptor) { descriptors_.push_back({descriptor, POLLIN, 0}); }
    void limit(clock::duration longest) noexcept { limit_ = std::clamp(longest, clock::duration{}, limit_); }

    // For the owners of what it listens to.
    void keep(std::shared_ptr<const void> owner) { owners_.push_front(std::move(owner)); }

    const std::vector<pollfd>& descriptors() const noexcept { return descriptors_; }

    // How long to block next, after another look for work; nothing once the sleep is over.
    std::optional<clock::duration> next_period() noexcept {
        constexpr int growth = 256;
        if (slept_ > clock::duration{} && slept_ >= limit_) return std::nullopt;
        const clock::duration period = std::min(limit_ - slept_, std::max(short_sleep, growth * slept_));
        slept_ += std::max<clock::duration>(period, 1ns);
        return period;
    }

    // Sleeps unless `idle()` finds work. `awake` is unlocked meanwhile.
    void sleep(auto idle, std::mutex& awake) {
        while (const auto period = next_period()) {
            if (!idle()) return;
            const unlocked rests(awake);
            if (who_.block(descriptors_, *period)) return;
        }
    }

private:
    sleeper& who_;
    clock::duration slept_{};
    std::forward_list<std::shared_ptr<const void>> owners_;
    std::forward_list<wait_queue::listener> listeners_;
    std::vector<pollfd> descriptors_;
    clock::duration limit_ = 24h;
};

}  // namespace weft::detail
