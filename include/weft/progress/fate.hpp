// How a job ends early, and how its threads agree that nobody touches a buffer any more.
#pragma once

#include <weft/error.hpp>
#include <weft/progress/caretaker.hpp>
#include <weft/progress/thread_state.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <functional>
#include <mutex>
#include <new>
#include <string>
#include <thread>

namespace weft::detail {

struct cause {
    errc code = errc::aborted;
    std::string text;
};

// An exception that is no weft::error counts as an abort.
[[gnu::cold]] inline cause cause_of(const std::exception_ptr& thrown) {
    try {
        std::rethrow_exception(thrown);
    } catch (const error& failure) {
        return {code_of(failure), failure.what()};
    } catch (const std::bad_alloc&) {
        return {errc::limit_exceeded, "out of memory"};
    } catch (const std::exception& failure) {
        return {errc::aborted, failure.what()};
    } catch (...) {
        return {errc::aborted, "an exception of unknown type"};
    }
}

// A job first halts, which stops all traffic, and then gets its verdict, which fails every operation.
// The two are apart only while an exception unwinds, whose text is not to be had until it is caught.
class fate {
public:
    // Permission to touch memory that belongs to another thread's operation; refused once halted.
    class access {
    public:
        explicit access(fate& job) : count_(job.stripes_[thread_state::get().number % stripe_count].count) {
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
    bool quiet() const noexcept {
        return halted_ && std::ranges::all_of(stripes_, [](const stripe& each) { return each.count == 0; });
    }

    // Called once, by the thread that gives the verdict. Set before any thread can.
    std::function<void()> on_verdict;

    // The first verdict stands.
    [[gnu::cold]] void fail(cause why) noexcept {
        {
            const std::scoped_lock lock(mutex_);
            if (decided_) return;
            verdict_ = std::move(why);
            decided_ = true;
            halted_ = true;
        }
        caretaker::get().wake_everyone();
        if (on_verdict) on_verdict();
    }

    // Halts now. Unless fail() comes in time with something better, `why` becomes the verdict.
    [[gnu::cold]] void halt(cause why) noexcept {
        {
            const std::scoped_lock lock(mutex_);
            if (halted_) return;
            provisional_ = std::move(why);
            halter_ = std::this_thread::get_id();
            deadline_ = clock::now() + unwinding_time;
            halted_ = true;
        }
        caretaker::get().wake_everyone();
    }

    const cause* verdict() const noexcept { return decided_ ? &verdict_ : nullptr; }

    // What this thread's operations fail with, or null if there is nothing yet.
    const cause* reason() noexcept {
        if (!halted_ || decided_) return verdict();
        const bool own = halter_ == std::this_thread::get_id();
        if (own && std::uncaught_exceptions() > 0) return &provisional_;
        if (own || clock::now() >= deadline_) fail(provisional_);
        return verdict();
    }

    void check(call_site site) {
        if (halted()) [[unlikely]]
            refuse(site);
    }

    // For a halted job. It may wait for another thread to unwind, so the caller must not hold that up.
    [[noreturn, gnu::cold, gnu::noinline]] void refuse(call_site site) {
        while (reason() == nullptr) std::this_thread::sleep_for(nap);
        throw site.failure(reason()->code, reason()->text);
    }

    // Runs a step that has nobody to throw to. The job cannot go on if it does.
    void guard(auto step) noexcept {
        try {
            step();
        } catch (...) {
            fail(cause_of(std::current_exception()));
        }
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
    cause verdict_;
    cause provisional_;
    std::thread::id halter_;
    clock::time_point deadline_;
    std::array<stripe, stripe_count> stripes_;
};

}  // namespace weft::detail
