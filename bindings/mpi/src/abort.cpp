// Ending the whole job at once, with one text and one status.
#include "rank_state.hpp"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <cstdio>
#include <iostream>

namespace weft_mpi {
namespace {

using namespace std::chrono_literals;

// Often one rank explains while all abort, so the others get this long to print. And often all processes fail
// alike, so they take turns of this length, twice as many in each, and the first kills those that still wait.
constexpr auto turn = 150ms;
// Process 0 is mostly among them. It gets this much more, for a busy host to run it and the launcher.
constexpr auto head_start = 500ms;

constexpr auto longest_drain = 1s;
// Slurm drops an unfinished line if the job ends right after other output.
constexpr auto passing_on = 60ms;

// A process whose launcher cannot be reached can only end itself.
weft::bootstrap launched_job() noexcept {
    try {
        return weft::bootstrap::detect();
    } catch (const std::exception&) {
        return {};
    }
}

// A launcher that ends a job drops the output that it has not read.
void await_reader(int output) noexcept {
    struct stat about {};
    if (::fstat(output, &about) != 0 || !S_ISFIFO(about.st_mode)) return;
    const auto deadline = std::chrono::steady_clock::now() + longest_drain;
    for (int unread = 0; ::ioctl(output, FIONREAD, &unread) == 0 && unread > 0;) {
        if (std::chrono::steady_clock::now() > deadline) return;
        std::this_thread::sleep_for(1ms);
    }
}

void abort_from(MPI_Comm /*any*/, int status) {
    running_rank();
    const std::string rank =
        this_thread.own != nullptr ? "rank " + std::to_string(this_thread.own->world_rank) : "a process";
    abort_job(status, rank + " has called MPI_Abort with status " + std::to_string(status));
}

}  // namespace

void abort_job(int status, std::string_view why) noexcept {
    static constinit std::atomic_flag aborting;
    while (aborting.test_and_set()) ::pause();
    if (status != 0) status = (status & 0xff) != 0 ? status & 0xff : EXIT_FAILURE;

    // glibc's fcloseall() flushes as exit() does, with no wait for a thread that is reading.
    const weft::bootstrap job = launched_job();
    if (job.rank != 0) std::cout.flush(), std::fflush(stdout), std::this_thread::sleep_for(head_start);
    std::this_thread::sleep_for(turn * (1 + std::bit_width(static_cast<unsigned>(job.rank))));
    std::cout.flush();
    ::fcloseall();  // NOLINT(concurrency-mt-unsafe)
    ::dprintf(STDERR_FILENO, "weft: %.*s\n", static_cast<int>(why.size()), why.data());
    if (job.end_job) {
        for (const int output : {STDOUT_FILENO, STDERR_FILENO}) await_reader(output);
        std::this_thread::sleep_for(passing_on);
        job.end_job(status);
    }
    std::_Exit(status);
}

WEFT_MPI_ENTRY(Abort, 2, abort_from);

}  // namespace weft_mpi
