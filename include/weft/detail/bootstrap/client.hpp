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

    // Returns once every process has published. Rounds are numbered, since a reused key may give stale data.
    virtual void publish(unsigned round, byte_view own) = 0;
    virtual byte_vector fetch(unsigned round, int rank) = 0;

    // For good. A launcher ends the job if a process exits without this.
    virtual void finalize() = 0;
};

// Whether this program has called MPI_Init, even if it has called MPI_Finalize since.
inline bool mpi_was_started() noexcept {
    const auto ask = reinterpret_cast<int (*)(int*)>(::dlsym(RTLD_DEFAULT, "MPI_Initialized"));
    int started = 0;
    if (ask != nullptr) ask(&started);
    return started != 0;
}

}  // namespace weft::detail
