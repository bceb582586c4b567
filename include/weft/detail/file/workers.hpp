// The threads that work on one file in one process: those in blocking calls, and one for nonblocking calls.
#pragma once

#include <weft/detail/file/block_mover.hpp>
#include <weft/this_thread.hpp>

#include <sched.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace weft::detail {

class file_workers {
public:
    // About a block's worth of work. It does not throw.
    using job = std::function<void(block_mover&)>;

    file_workers() {
        for (block_mover& each : movers_) idle_[idle_count_++] = &each;
    }
    file_workers(file_workers&&) = delete;

    ~file_workers() {
        change([&] { stopping_ = true; });
        if (thread_.joinable()) thread_.join();
    }

    void post(job added) {
        change([&] { jobs_.push_back(std::move(added)); });
    }

    // Works until `finished` is done, and keeps the thread's endpoints going in between.
    status help_until(request finished) {
        std::array<request, 2> either{std::move(finished)};
        while (!either[0].done()) {
            either[1] = changed_.next();
            while (work() && !either[0].test()) {
            }
            if (!either[0].done()) wait_any(either);
        }
        return either[0].wait();
    }

    // The thread works while more calls have begun to rely on it than have ended.
    void start_thread() {
        const std::scoped_lock lock(mutex_);
        if (thread_.joinable()) return;
        try {
            thread_ = std::thread([this] { serve(); });
        } catch (const std::system_error& refusal) {
            fail_io(refusal.code().value(), {"cannot start a thread for nonblocking calls"});
        }
    }

    void rely_on_thread(bool begins) {
        change([&] { relying_ += begins ? 1 : -1; });
    }

private:
    // It bounds their memory, and is more than it takes to keep one file busy.
    static constexpr std::size_t most_at_once = 16;

    bool has_work() const noexcept { return !jobs_.empty() && idle_count_ != 0; }

    void change(function_ref<void()> how) {
        std::unique_lock lock(mutex_);
        how();
        const bool any = has_work();
        const bool for_thread = stopping_ || (any && relying_ != 0);
        lock.unlock();
        if (any) changed_.set();
        if (for_thread) wake_thread_.notify_one();
    }

    // False if there was nothing to do.
    bool work() {
        std::unique_lock lock(mutex_);
        if (!has_work()) return false;
        const job next = std::move(jobs_.front());
        jobs_.pop_front();
        block_mover* const mover = idle_[--idle_count_];
        lock.unlock();
        next(*mover);
        change([&] { idle_[idle_count_++] = mover; });
        return true;
    }

    void serve() {
        ::pthread_setname_np(::pthread_self(), "weft file");
        // The thread that started this one may be bound to the core on which it computes.
        if (cpu_set_t allowed; ::sched_getaffinity(::getpid(), sizeof allowed, &allowed) == 0)
            ::sched_setaffinity(0, sizeof allowed, &allowed);
        for (;; work()) {
            std::unique_lock lock(mutex_);
            wake_thread_.wait(lock, [&] { return stopping_ || (relying_ != 0 && has_work()); });
            if (stopping_) return;
        }
    }

    std::mutex mutex_;
    std::deque<job> jobs_;
    std::array<block_mover, most_at_once> movers_;
    std::array<block_mover*, most_at_once> idle_{};  // a stack, so that few are ever used
    std::size_t idle_count_ = 0;
    int relying_ = 0;
    bool stopping_ = false;
    event changed_;
    std::condition_variable wake_thread_;
    std::thread thread_;
};

}  // namespace weft::detail
