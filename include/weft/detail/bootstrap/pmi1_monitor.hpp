// Fails the job if this process ends with status 0 and without a word to the launcher, as by _exit(0).
//
// Hydra then kills the other processes, but mostly prints nothing and returns 0. No code of this process runs
// any more, so another must speak for it: a shell, since a fork would keep a copy of all its memory.
//
// Slurm does not end the job whatever the status, and would leave the others in its barrier for ever.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/descriptor.hpp>

#include <dirent.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cstdlib>

namespace weft::detail {

class pmi1_monitor {
public:
    // Where no shell can be started, the job goes without.
    [[gnu::cold]] pmi1_monitor(int launcher, int rank, bool under_slurm)
        : pmi1_monitor(launcher, rank, under_slurm ? slurm_script : script, socket_pair()) {}

    void dismiss() const noexcept { ::send(own_end_.get(), "\n", 1, MSG_NOSIGNAL); }

private:
    // The shell reads until this process ends, in the background, so as to be no child for the program to
    // wait for. It keeps the output open, so the launcher reaps nothing meanwhile. The last field of a
    // zombie's stat is its status, and any other than 0 is the launcher's to report, which it does if the
    // socket closes before the output.
    static constexpr int launcher_in_script = 3;
    static constexpr const char* script = R"sh(exec 4<&0 5>&2; {
        read -r line <&4 && exit
        while read -r stat < /proc/$PPID/stat; do
            case $stat in
                *") Z "*" 0")
                    echo "weft: process $1 ended without leaving its job, as by _exit(0)" >&5
                    echo cmd=abort exitcode=1 >&3
                    read -r line <&3
                    exit;;
                *") Z "*) exec 3>&-; exit;;
            esac
            sleep 0.01
        done
    } 2>/dev/null &)sh";

    // Slurm reaps at once, and answers no abort.
    static constexpr const char* slurm_script = R"sh(exec 4<&0; {
        read -r line <&4 && exit
        echo "weft: process $1 ended without leaving its job" >&2
        echo cmd=abort exitcode=1 >&3
    } &)sh";

    static std::array<int, 2> socket_pair() noexcept {
        std::array ends{-1, -1};
        ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
        return ends;
    }

    // Or the program's pipes and locks would stay open. glibc has a call for this only from 2.34.
    static void close_the_rest(posix_spawn_file_actions_t& actions) noexcept {
        const owned<DIR*, ::closedir> listing(::opendir("/proc/self/fd"));
        // NOLINTNEXTLINE(concurrency-mt-unsafe)
        while (const dirent* const each = listing ? ::readdir(listing.get()) : nullptr) {
            if (const int number = std::atoi(each->d_name); number > launcher_in_script)
                ::posix_spawn_file_actions_addclose(&actions, number);
        }
    }

    [[gnu::cold]] pmi1_monitor(int launcher, int rank, const char* commands, std::array<int, 2> ends)
        : own_end_(ends[0]) {
        const descriptor other_end(ends[1]);
        const std::string number = text(rank);
        const std::array<const char*, 6> arguments{"sh", "-c", commands, "weft-monitor", number.c_str()};
        const std::array<const char*, 1> environment{};
        posix_spawn_file_actions_t actions;
        ::posix_spawn_file_actions_init(&actions);
        ::posix_spawn_file_actions_adddup2(&actions, other_end.get(), STDIN_FILENO);
        ::posix_spawn_file_actions_adddup2(&actions, launcher, launcher_in_script);
        close_the_rest(actions);
        if (pid_t shell = 0;
            ::posix_spawn(&shell, "/bin/sh", &actions, nullptr, const_cast<char**>(arguments.data()),
                          const_cast<char**>(environment.data())) == 0)
            ::waitpid(shell, nullptr, 0);
        ::posix_spawn_file_actions_destroy(&actions);
    }

    const descriptor own_end_;
};

}  // namespace weft::detail
