// What the files that start and end MPI share.
#pragma once

#include "rank_state.hpp"

namespace weft_mpi {

struct program;

// One run of the program's main(): the whole process, or a rank that is a thread. It is never destroyed.
struct instance {
    // Both are given where ranks are threads.
    program* code = nullptr;
    weft::endpoint* endpoint = nullptr;

    std::atomic<bool> started = false;        // MPI_Init has been called
    std::atomic<rank_state*> rank = nullptr;  // and has got this far
    weft::comm* everyone = nullptr;           // the world, apart from the program's own collectives
};

instance& first_instance() noexcept;

inline instance& own_instance() noexcept {
    return this_thread.part_of != nullptr ? *this_thread.part_of : first_instance();
}

// Whether WEFT_RANKS_PER_PROCESS is set.
bool ranks_are_counted() noexcept;

// Collective over the processes. Makes the set of MPI_COMM_WORLD, whose endpoints any thread may attach to.
weft::endpoint_set& open_world();

// The same where no rank is a thread. The process then exits once the program's own threads have all ended.
weft::endpoint_set& open_world_for_process();

// Collective, and once for each rank of this process: the last call closes the set, and the others wait.
void close_world();

// Collective. Closes the sets of MPIX_Comm_create_endpoints.
void close_added_endpoints();

// The program has exited. Ends the job if the other ranks would wait for its MPI_Finalize.
void require_finalized(const instance& ended, int status) noexcept;

// Lets to_mpi() find it.
void enlist(rank_state& rank);

// Fills in MPI_INFO_ENV.
void describe_environment(const rank_state& rank);

// The standard's levels ascend.
inline weft::thread_level level_for(int mpi_level) noexcept {
    return mpi_level > MPI_THREAD_FUNNELED ? weft::thread_level::multiple : weft::thread_level::funneled;
}

}  // namespace weft_mpi
