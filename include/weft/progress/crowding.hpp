// Whether threads outnumber the cores, in which case spinning only delays the thread that is awaited.
#pragma once

#include <atomic>
#include <mutex>

namespace weft::detail {

class crowding {
public:
    // Relaxed: a hint.
    static bool crowded() noexcept { return crowded_.load(std::memory_order_relaxed); }

    // The cores that this process may use, less the endpoints that other processes run on them.
    static void set_room(int cores) noexcept {
        const std::scoped_lock lock(mutex_);
        room_ = cores;
        crowded_ = threads_ > room_;
    }

    static void add_threads(int count) noexcept {
        const std::scoped_lock lock(mutex_);
        threads_ += count;
        crowded_ = threads_ > room_;
    }

private:
    static inline std::mutex mutex_;
    static inline int room_ = 1;
    static inline int threads_ = 0;
    static inline std::atomic<bool> crowded_{false};
};

}  // namespace weft::detail
