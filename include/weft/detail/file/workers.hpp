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

    file_workers() = default;
    file_workers(file_workers&&) = delete;

    ~file_workers() {
        change([&] { stopping_ = true; });
        if (thread_.joinable()) thread_.join();
    }

    void post(job added) {
        change([&] { jobs_.push_back(std::move(added)); });
        posted_.set();
    }

    // Works until `finished` is done, and keeps the thread's endpoints going in between. While there are
    // helpers enough, it only waits.
    status help_until(request finished) {
        constexpr std::chrono::milliseconds until_next_look{20};
        do {
            for (helper& each : helpers_)
                if (const std::unique_lock taken(each.taken, std::try_to_lock); taken)
                    return help_until(std::move(finished), each.mover);
        } while (!finished.wait_for(until_next_look));
        return finished.wait();
    }

    void start_thread() {
        const std::scoped_lock lock(mutex_);
        if (thread_.joinable()) return;
        try {
            thread_ = std::thread([this] { serve(); });
        } catch (const std::system_error& refusal) {
            fail_io(refusal.code().value(), {"cannot start a thread for nonblocking calls"});
        }
    }

    // The thread works while more calls have begun to rely on it than have ended.
    void rely_on_thread(bool begins) {
        change([&] { relying_ += begins ? 1 : -1; });
    }

private:
    // It bounds their memory and the wake-ups for each job, and is more than it takes to keep a file busy.
    static constexpr std::size_t most_helpers = 16;

    struct helper {
        std::mutex taken;
        block_mover mover;
    };

    bool thread_is_wanted() const noexcept { return stopping_ || (relying_ != 0 && !jobs_.empty()); }

    void change(function_ref<void()> how) {
        const std::scoped_lock lock(mutex_);
        how();
        if (thread_is_wanted()) wake_thread_.notify_one();
    }

    status help_until(request finished, block_mover& mover) {
        std::array<request, 2> either{std::move(finished)};
        while (!either[0].done()) {
            either[1] = posted_.next();
            while (work(mover) && !either[0].test()) {
            }
            if (!either[0].done()) wait_any(either);
        }
        return either[0].wait();
    }

    // False if there was nothing to do.
    bool work(block_mover& mover) {
        std::unique_lock lock(mutex_);
        if (jobs_.empty()) return false;
        const job next = std::move(jobs_.front());
        jobs_.pop_front();
        lock.unlock();
        next(mover);
        return true;
    }

    void serve() {
        ::pthread_setname_np(::pthread_self(), "weft file");
        // The thread that started this one may be bound to the core on which it computes.
        if (cpu_set_t allowed; ::sched_getaffinity(::getpid(), sizeof allowed, &allowed) == 0)
            ::sched_setaffinity(0, sizeof allowed, &allowed);
        for (block_mover mover;; work(mover)) {
            std::unique_lock lock(mutex_);
            wake_thread_.wait(lock, [&] { return thread_is_wanted(); });
            if (stopping_) return;
        }
    }

    std::mutex mutex_;
    std::deque<job> jobs_;
    int relying_ = 0;
    bool stopping_ = false;
    std::array<helper, most_helpers> helpers_;
    event posted_;
    std::condition_variable wake_thread_;
    std::thread thread_;
};

}  // namespace weft::detail
