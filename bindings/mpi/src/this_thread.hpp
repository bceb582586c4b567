// Which rank a thread belongs to, and the endpoints that it is an agent of.
#pragma once

#include <pthread.h>

#include <utility>

namespace weft_mpi {

class communicator;
class rank_state;
struct instance;

struct thread_state {
    rank_state* own = nullptr;            // whose MPI_COMM_WORLD it means; null until its first call
    communicator* world = nullptr;        // that of `own`, while MPI runs
    const rank_state* entered = nullptr;  // the one that it has called on last
    instance* part_of = nullptr;          // null unless ranks are threads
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

// The calling thread's own T. Unlike a thread_local object, it is still there for exit handlers and for the
// destructors of static and thread_local objects, which may call MPI.
template <class T>
T& per_thread() {
    static thread_local constinit T* own = nullptr;
    static const pthread_key_t key = [] {
        pthread_key_t made{};
        ::pthread_key_create(&made, [](void* /*own*/) { delete std::exchange(own, nullptr); });
        return made;
    }();
    if (own == nullptr) ::pthread_setspecific(key, own = new T);
    return *own;
}

}  // namespace weft_mpi
