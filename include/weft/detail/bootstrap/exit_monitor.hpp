// Fails the job if this process ends without a word to a launcher that would not.
//
// After _exit(0) Hydra kills the other processes, but mostly prints nothing and returns 0. Slurm, whatever
// the status, leaves them waiting in its barrier. No code of this process runs any more, so another must
// speak for it: a shell, since a fork would keep a copy of all its memory.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/descriptor.hpp>
#include <weft/detail/bootstrap/environment.hpp>

#include <dirent.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cstdlib>

namespace weft::detail {

// Where no shell can be started, the job goes without.
class exit_monitor {
public:
    // `launcher` is the socket of PMI-1.
    static owned<exit_monitor> for_hydra(int rank, int launcher) {
        return owned<exit_monitor>(new exit_monitor(rank, hydra_script, launcher, ""));
    }

    // Without a socket it cancels the step, which is named as JOB.STEP. Null if the user has told srun, in
    // its own variable, to spare the survivors.
    static owned<exit_monitor> for_slurm(int rank, int launcher, const char* step) {
        if (number_in("SLURM_KILL_BAD_EXIT") == 0) return nullptr;
        return owned<exit_monitor>(new exit_monitor(rank, slurm_script, launcher, step));
    }

    static constexpr int no_socket = -1;

    void dismiss() const noexcept { ::send(own_end_.get(), "\n", 1, MSG_NOSIGNAL); }

private:
    // The shell reads until this process ends, in the background, so as to be no child for the program to
    // wait for. It keeps the output open, so the launcher reaps nothing meanwhile. The last field of a
    // zombie's stat is its status, and any other than 0 is the launcher's to report, which it does if the
    // socket closes before the output.
    static constexpr int launcher_in_script = 3;
    static constexpr const char* hydra_script = R"sh(exec 4<&0 5>&2; {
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
        if [ "$2" ]; then scancel --signal=KILL "$2"; else echo cmd=abort exitcode=1 >&3; fi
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

    [[gnu::cold]] exit_monitor(int rank, const char* script, int launcher, const char* step,
                               std::array<int, 2> ends = socket_pair())
        : own_end_(ends[0]) {
        const descriptor other_end(ends[1]);
        const std::string number = text(rank);
        const std::array<const char*, 7> arguments{"sh", "-c", script, "weft-monitor", number.c_str(), step};
        const std::array<char*, 1> none{};
        char* const* const environment = *step != 0 ? ::environ : none.data();  // scancel needs Slurm's
        posix_spawn_file_actions_t actions;
        ::posix_spawn_file_actions_init(&actions);
        ::posix_spawn_file_actions_adddup2(&actions, other_end.get(), STDIN_FILENO);
        if (launcher == no_socket)
            ::posix_spawn_file_actions_addclose(&actions, launcher_in_script);
        else
            ::posix_spawn_file_actions_adddup2(&actions, launcher, launcher_in_script);
        close_the_rest(actions);
        if (pid_t shell = 0; ::posix_spawn(&shell, "/bin/sh", &actions, nullptr,
                                           const_cast<char**>(arguments.data()), environment) == 0)
            ::waitpid(shell, nullptr, 0);
        ::posix_spawn_file_actions_destroy(&actions);
    }

    const descriptor own_end_;
};

}  // namespace weft::detail
