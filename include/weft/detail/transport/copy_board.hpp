// Where two processes share out the copy of long messages. It lies behind the receiver's ring.
//
// The portions of all messages are numbered in one sequence. Neither side starts on a message before the last
// is settled, so two counts say how far they are.
#pragma once

#include <weft/detail/base/hardware.hpp>

#include <pthread.h>

#include <atomic>
#include <cerrno>

namespace weft::detail {

// A mutex between processes. The kernel unlocks it for a holder that dies, once that has left its last system
// call. It holds no resource, and so is never destroyed.
class robust_mutex {
public:
    robust_mutex() noexcept {
        pthread_mutexattr_t how;
        ::pthread_mutexattr_init(&how);
        ::pthread_mutexattr_setpshared(&how, PTHREAD_PROCESS_SHARED);
        ::pthread_mutexattr_setrobust(&how, PTHREAD_MUTEX_ROBUST);
        ::pthread_mutex_init(&handle_, &how);
        ::pthread_mutexattr_destroy(&how);
    }
    robust_mutex(robust_mutex&&) = delete;

    void lock() noexcept { holds(::pthread_mutex_lock(&handle_)); }
    bool try_lock() noexcept { return holds(::pthread_mutex_trylock(&handle_)); }
    void unlock() noexcept { ::pthread_mutex_unlock(&handle_); }

private:
    bool holds(int outcome) noexcept {
        return (outcome == EOWNERDEAD ? ::pthread_mutex_consistent(&handle_) : outcome) == 0;
    }

    pthread_mutex_t handle_{};
};

struct copy_board {
    // Takes one of the portions before `end`, if any is left.
    bool claim(std::uint64_t end) noexcept {
        for (std::uint64_t seen = claimed; seen < end;)
            if (claimed.compare_exchange_weak(seen, seen + 1)) return true;
        return false;
    }

    alignas(apart) std::atomic<std::uint64_t> claimed{0};
    std::atomic<std::uint64_t> settled{0};
    std::atomic<std::uint64_t> refused_from{
        UINT64_MAX};                      // the kernel has failed the message that starts here
    std::atomic<std::uint64_t> users{0};  // each message counts once for each side

    alignas(apart) robust_mutex writing;      // the sender's, while it may write to the receiver's memory
    alignas(apart) std::uint64_t issued = 0;  // for the receiver alone
};

}  // namespace weft::detail
