// A process exits when its last thread ends, as by pthread_exit(). Those of UCX and PMIx never end, so it
// would stay, and keep the other ranks waiting. This lets it exit when the last of the program's own has.
#include "lifetime.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>

namespace weft_mpi {
namespace {

using thread_set = std::set<std::string>;  // by their numbers

constexpr std::chrono::milliseconds between_looks{100};

// Without the one that files start later. The first thread of a process stays listed when it has ended.
thread_set living_threads() {
    thread_set living;
    std::error_code failure;
    for (std::filesystem::directory_iterator each("/proc/self/task", failure), end; each != end;
         each.increment(failure)) {
        std::string about;
        std::getline(std::ifstream(each->path() / "stat"), about);
        if (about.find(") Z ") == std::string::npos && about.find("(weft file)") == std::string::npos)
            living.insert(each->path().filename());
    }
    return living;
}

// The threads that this one starts meanwhile inherit a blocked signal. That tells them from those that the
// program's other threads start at the same time.
class marking {
public:
    marking() noexcept {
        sigset_t added;
        ::sigemptyset(&added);
        ::sigaddset(&added, mark);
        ::pthread_sigmask(SIG_BLOCK, &added, &before_);
    }
    marking(marking&&) = delete;
    ~marking() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

    // False also where the system does not say.
    static bool has_missed(const std::string& thread) {
        constexpr std::string_view label = "SigBlk:";
        std::ifstream status("/proc/self/task/" + thread + "/status");
        for (std::string line; std::getline(status, line);)
            if (line.starts_with(label))
                return (std::strtoull(&line[label.size()], nullptr, 16) >> (mark - 1) & 1) == 0;
        return false;
    }

private:
    static constexpr int mark = SIGWINCH;  // no library's thread needs it

    sigset_t before_{};
};

// Nothing is looked at before the thread that has started MPI ends.
struct exit_watcher {
    // Once a process's first thread is gone, UCX cannot connect to it, and the others would take it for dead.
    // So that one stays for a moment, though not for good: another thread may join it.
    ~exit_watcher() {
        try {
            if (::syscall(SYS_gettid) == ::getpid() && running_rank() != nullptr) watch(of_libraries, 10);
            std::thread(watch, std::move(of_libraries), LONG_MAX).detach();
        } catch (...) {
            require_finalized(first_instance(), 0);
        }
    }

    // One look may miss a thread whose parent starts it and ends meanwhile.
    static void watch(const thread_set& of_libraries, long looks) {
        for (bool was_alone = false; looks > 0; --looks, std::this_thread::sleep_for(between_looks)) {
            thread_set living = living_threads();
            if (living.empty()) return;  // there is no /proc
            for (const std::string& each : of_libraries) living.erase(each);
            const bool alone = living.size() == 1;
            if (std::exchange(was_alone, alone) && alone) std::exit(0);  // NOLINT(concurrency-mt-unsafe)
        }
    }

    thread_set of_libraries;
};

}  // namespace

weft::endpoint_set& open_world_for_process() {
    const thread_set before = living_threads();
    const marking of_new_threads;
    weft::endpoint_set& endpoints = open_world();
    thread_set& added = per_thread<exit_watcher>().of_libraries = living_threads();
    std::erase_if(added,
                  [&](const auto& each) { return before.contains(each) || marking::has_missed(each); });
    return endpoints;
}

}  // namespace weft_mpi
