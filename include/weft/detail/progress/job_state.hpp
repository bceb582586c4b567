// How a job ends early, and how its threads agree that nobody touches a buffer any more.
#pragma once

#include <weft/detail/base/search.hpp>
#include <weft/detail/progress/background.hpp>
#include <weft/detail/progress/goal.hpp>
#include <weft/detail/progress/thread_state.hpp>
#include <weft/options.hpp>

#include <functional>
#include <thread>

namespace weft::detail {

// A job first halts, which stops all traffic, and then fails, which ends every operation.
// The two are apart only while an exception unwinds, whose text is not to be had until it is caught.
class job_state {
public:
    // Permission to touch memory that belongs to another thread's operation; refused once halted.
    class access {
    public:
        explicit access(job_state& job)
            : count_(job.stripes_[thread_state::get().number % stripe_count].count) {
            ++count_;
            granted_ = !job.halted_;
        }
        access(access&&) = delete;
        ~access() { count_.fetch_sub(1, std::memory_order_release); }  // pairs with the load in quiet()

        explicit operator bool() const noexcept { return granted_; }

    private:
        std::atomic<int>& count_;
        bool granted_;
    };

    // Relaxed: seeing it late only lets a thread touch what is its own; `access` guards the rest.
    bool halted() const noexcept { return halted_.load(std::memory_order_relaxed); }

    // Once this is true of a halted job, operations may fail and give their buffers back.
    bool quiet() const noexcept { return halted_ && !in_access(); }
    bool in_access() const noexcept {
        return any_of(stripes_, [](const stripe& each) { return each.count != 0; });
    }

    // These are set before any thread waits.
    std::function<void()> on_failure;  // called once, by the thread that makes it fail
    wait_policy waiting = wait_policy::adaptive;
    wait_monitor* monitor = nullptr;
    clock::duration patience = 100ms;  // until a wait turns to the monitor

    // Threads that are reading this job's waits. A wait that never sleeps rests until they have finished.
    std::atomic<int> inspectors{0};

    // Some call in this process has thrown the failure.
    std::atomic<bool> reported{false};

    // The first failure stands.
    [[gnu::cold]] void fail(cause why) noexcept {
        {
            const std::scoped_lock lock(mutex_);
            if (decided_) return;
            failure_ = std::move(why);
            decided_ = true;
            halted_ = true;
        }
        background::get().wake_all();
        if (on_failure) on_failure();
    }

    // Halts now. Unless fail() comes in time with something better, `why` becomes the failure.
    [[gnu::cold]] void halt(cause why) noexcept {
        {
            const std::scoped_lock lock(mutex_);
            if (halted_) return;
            provisional_ = std::move(why);
            halter_ = std::this_thread::get_id();
            deadline_ = clock::now() + unwinding_time;
            halted_ = true;
        }
        background::get().wake_all();
    }

    const cause* failure() const noexcept { return decided_ ? &failure_ : nullptr; }

    // What this thread's operations fail with, or null if there is nothing yet.
    const cause* reason() noexcept {
        if (!halted_ || decided_) return failure();
        const bool own = halter_ == std::this_thread::get_id();
        if (own && std::uncaught_exceptions() > 0) return &provisional_;
        if (own || clock::now() >= deadline_) fail(provisional_);
        return failure();
    }

    void check(call_site site) {
        if (halted()) [[unlikely]]
            refuse(site);
    }

    // For a halted job. It may wait for another thread to unwind, so the caller must not hold that up.
    [[noreturn, gnu::cold, gnu::noinline]] void refuse(call_site site) {
        while (reason() == nullptr) std::this_thread::sleep_for(short_sleep);
        reported = true;
        throw site.failure(reason()->code, reason()->text);
    }

    // Runs a step that has nobody to throw to. The job cannot go on if it does.
    void guard(auto step) noexcept {
        try {
            step();
        } catch (...) {
            fail_with_current_exception();
        }
    }

    [[gnu::cold, gnu::noinline]] void fail_with_current_exception() noexcept {
        fail(cause_of(std::current_exception()));
    }

    static constexpr clock::duration unwinding_time = 700ms;

private:
    struct alignas(apart) stripe {
        std::atomic<int> count{0};
    };
    static constexpr unsigned stripe_count = 128;

    std::atomic<bool> halted_{false};
    std::atomic<bool> decided_{false};
    std::mutex mutex_;
    cause failure_;
    cause provisional_;
    std::thread::id halter_;
    clock::time_point deadline_;
    std::array<stripe, stripe_count> stripes_;
};

}  // namespace weft::detail
