// Whether threads outnumber the cores, in which case spinning only delays the thread that is awaited.
#pragma once

#include <atomic>
#include <mutex>

namespace weft::detail {

class cores {
public:
    // Relaxed: a hint.
    static bool oversubscribed() noexcept { return oversubscribed_.load(std::memory_order_relaxed); }

    // The cores that this process may use, less the endpoints that other processes run on them.
    static void set_available(int count) noexcept {
        const std::scoped_lock lock(mutex_);
        available_ = count;
        oversubscribed_ = threads_ > available_;
    }

    static void add_threads(int count) noexcept {
        const std::scoped_lock lock(mutex_);
        threads_ += count;
        oversubscribed_ = threads_ > available_;
    }

private:
    static inline std::mutex mutex_;
    static inline int available_ = 1;
    static inline int threads_ = 0;
    static inline std::atomic<bool> oversubscribed_{false};
};

}  // namespace weft::detail
