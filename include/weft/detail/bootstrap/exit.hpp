// What happens when the process exits. With an endpoint set open, that is never a clean end.
#pragma once

#include <weft/error.hpp>

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace weft::detail {

inline void print_error(auto... parts) { ::dprintf(STDERR_FILENO, "weft: %s\n", text(parts...).c_str()); }

class exit_watch {
public:
    // Takes leave of the other processes, and says whether that was in order.
    using farewell = bool (*)(int status, bool others_may_be_lost);

    exit_watch() noexcept {}  // NOLINT(modernize-use-equals-default): init_priority needs a dynamic start
    exit_watch(exit_watch&&) = delete;

    // glibc lets an exit handler call exit() again, which runs the remaining ones with the new status.
    ~exit_watch() {
        if (owner_ != ::getpid()) return;
        const farewell leave = farewell_;
        const bool clean = all_closed() && (leave == nullptr || leave(status_, others_may_be_lost_));
        if (!clean && status_ == 0) std::exit(EXIT_FAILURE);  // NOLINT(concurrency-mt-unsafe)
    }

    // Not with a set open: a launcher ends the whole job if a process goes without a word.
    static void at_clean_exit(farewell leave) { start(), farewell_ = leave; }

private:
    friend class open_set;

    // A forked child answers only for what it starts itself.
    [[gnu::cold]] static void start() {
        const std::scoped_lock lock(mutex_);
        const pid_t before = owner_.exchange(::getpid());
        if (before != owner_) open_ = 0, farewell_ = nullptr;
        if (before != 0) return;
        // Unlike atexit(), on_exit() does not withdraw the handlers of a library that is unloaded.
        if (Dl_info self{}; ::dladdr(&owner_, &self) != 0)
            ::dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
        ::on_exit([](int status, void* /*unused*/) { status_ = status & 0xff; }, nullptr);
        std::at_quick_exit([] {
            if (owner_ == ::getpid() && !all_closed()) std::_Exit(EXIT_FAILURE);
        });
    }

    static bool all_closed() {
        if (open_ > 0) print_error("process ", process_.load(), " exited while its endpoint set was open");
        return open_ == 0;
    }

    static inline std::mutex mutex_;
    static inline std::atomic<pid_t> owner_{0};
    static inline std::atomic<int> open_{0};
    static inline std::atomic<int> process_{0};
    static inline std::atomic<int> status_{0};
    static inline std::atomic<bool> others_may_be_lost_{false};
    static inline std::atomic<farewell> farewell_{nullptr};
};

// Made before the program's static objects, so that it outlasts any of them that holds a set.
[[gnu::init_priority(101)]] inline const exit_watch last_at_exit;

// Held from the start of an endpoint set until it is closed.
class open_set {
public:
    explicit open_set(int process) {
        exit_watch::start();
        exit_watch::process_ = process;
        ++exit_watch::open_;
    }
    open_set(open_set&&) = delete;

    ~open_set() {
        if (opener_ == ::getpid()) --exit_watch::open_;
    }

    void ended_by(const cause& failure) const noexcept {
        if (failure.code >= errc::peer_failed) exit_watch::others_may_be_lost_ = true;
    }

private:
    const pid_t opener_ = ::getpid();
};

}  // namespace weft::detail
