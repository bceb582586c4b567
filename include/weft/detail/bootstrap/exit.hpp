// What happens when the process exits. With an endpoint set open, that is never a clean end.
#pragma once

#include <weft/error.hpp>

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace weft::detail {

inline void print_error(auto... parts) {
    const std::string words = text(parts...);
    ::dprintf(STDERR_FILENO, "%s%s\n", words.starts_with("weft: ") ? "" : "weft: ", words.c_str());
}

class exit_watch {
public:
    // Takes leave of the other processes, and says whether that was in order.
    using farewell = bool (*)(int status);

    exit_watch() noexcept {}  // NOLINT(modernize-use-equals-default): init_priority needs a dynamic start
    exit_watch(exit_watch&&) = delete;

    // glibc lets an exit handler call exit() again, which runs the remaining ones with the new status.
    ~exit_watch() {
        if (!ends_cleanly() && status_ == 0) std::exit(EXIT_FAILURE);  // NOLINT(concurrency-mt-unsafe)
    }

    // Not with a set open: a launcher ends the whole job if a process goes without a word.
    static void at_clean_exit(farewell leave) { start(), farewell_ = leave; }

    // For wrong results that no call could report: the status will not be 0.
    static void fail_at_exit() noexcept { failed_ = true; }

    static void all_have_answered() noexcept { last_failure_ = errc{}; }

private:
    friend class open_set;

    // A forked child answers only for what it starts itself.
    [[gnu::cold]] static void start() {
        const std::scoped_lock lock(mutex_);
        const pid_t before = owner_.exchange(::getpid());
        if (before != owner_) open_ = 0, failed_ = false, farewell_ = nullptr;
        if (before != 0) return;
        // Unlike atexit(), on_exit() does not withdraw the handlers of a library that is unloaded.
        if (Dl_info self{}; ::dladdr(&owner_, &self) != 0)
            ::dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
        ::on_exit([](int status, void* /*unused*/) { status_ = status & 0xff; }, nullptr);
        std::at_quick_exit([] {
            if (!ends_cleanly()) std::_Exit(EXIT_FAILURE);
        });
    }

    static bool ends_cleanly() {
        if (owner_ != ::getpid()) return true;
        if (open_ == 0) return take_leave() && !failed_;
        print_error("process ", process_.load(), " exited while its endpoint set was open");
        return false;
    }

    // A process that is lost never answers. One that may only be stuck is not worth the wait if the job has
    // failed anyway.
    [[gnu::cold]] static bool take_leave() {
        const farewell leave = farewell_;
        if (leave == nullptr) return true;
        if (last_failure_ != errc::peer_failed && (last_failure_ < errc::peer_failed || status_ == 0))
            return leave(status_);
        sigset_t alarm_only;
        ::sigemptyset(&alarm_only);
        ::sigaddset(&alarm_only, SIGALRM);
        ::pthread_sigmask(SIG_UNBLOCK, &alarm_only, nullptr);
        std::signal(SIGALRM,
                    [](int /*signal*/) { std::_Exit(status_ != 0 ? status_.load() : EXIT_FAILURE); });
        ::alarm(seconds_for_the_lost);
        const bool in_order = leave(status_);
        ::alarm(0);
        return in_order;
    }

    static constexpr unsigned seconds_for_the_lost = 3;  // a failed set takes 2 at most to close

    static inline std::mutex mutex_;
    static inline std::atomic<pid_t> owner_{0};
    static inline std::atomic<int> open_{0};
    static inline std::atomic<bool> failed_{false};
    static inline std::atomic<int> process_{0};
    static inline std::atomic<int> status_{0};  // quick_exit() does not tell
    static inline std::atomic<errc> last_failure_{};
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

    void ended_by(errc failure) const noexcept { exit_watch::last_failure_ = failure; }

private:
    const pid_t opener_ = ::getpid();
};

}  // namespace weft::detail
