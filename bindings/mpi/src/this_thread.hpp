// Which rank a thread belongs to, and the endpoints that it is an agent of.
#pragma once

namespace weft_mpi {

class communicator;
class rank_state;

struct thread_state {
    rank_state* own = nullptr;            // whose MPI_COMM_WORLD it means; null until its first call
    communicator* world = nullptr;        // that of `own`, while MPI runs
    const rank_state* entered = nullptr;  // the one that it has called on last
};

inline thread_local constinit thread_state this_thread;

// The calling thread's rank. Where MPI is not running, the first is null and the second throws.
rank_state* running_rank() noexcept;
rank_state& own_rank();

// Makes the calling thread an agent of its endpoint, if it is none yet.
void attach_to(rank_state& rank);

inline void act_for(rank_state& rank) {
    if (this_thread.entered != &rank) [[unlikely]]
        attach_to(rank);
}

}  // namespace weft_mpi
