// What weft needs of a launcher, whichever protocol it speaks.
#pragma once

#include <weft/detail/base/wire.hpp>

#include <dlfcn.h>

namespace weft::detail {

// A process has one, for all its endpoint sets. Destroying it tells the launcher nothing.
class launcher_client {
public:
    launcher_client() = default;
    launcher_client(launcher_client&&) = delete;
    virtual ~launcher_client() = default;

    virtual int rank() const noexcept = 0;
    virtual int size() const noexcept = 0;

    // A round is each process's puts, and then a fence, which returns once all have reached it. Rounds are
    // numbered, since a reused key may give stale data. One thread at a time makes them.
    virtual void put(unsigned round, int index, byte_view value) = 0;
    virtual void fence() = 0;

    // Of a round that is over. From any thread, even while another is in a fence.
    virtual byte_vector fetch(unsigned round, int rank, int index) = 0;

    // False if the program may yet give the channel to MPI.
    virtual bool keeps_channel() const noexcept { return true; }

    // Which of the job's programs this process runs.
    virtual int program() = 0;

    // Has the launcher kill every process. From any thread, whatever the others are doing.
    virtual void end_job(int status) noexcept = 0;

    // It will not have the launcher end the job, however this process ends.
    virtual void disband() noexcept {}

    // For good. A launcher ends the job if a process exits without this.
    virtual void finalize() = 0;
};

// Null in a program without MPI, or with weft's own, which reaches the launcher through this client.
inline auto mpi_initialized() noexcept {
    const bool own = ::dlsym(RTLD_DEFAULT, "weft_mpi_enter") != nullptr;
    return reinterpret_cast<int (*)(int*)>(own ? nullptr : ::dlsym(RTLD_DEFAULT, "MPI_Initialized"));
}

// Whether this program has called MPI_Init, even if it has called MPI_Finalize since.
inline bool mpi_was_started() noexcept {
    const auto ask = mpi_initialized();
    int started = 0;
    if (ask != nullptr) ask(&started);
    return started != 0;
}

}  // namespace weft::detail
