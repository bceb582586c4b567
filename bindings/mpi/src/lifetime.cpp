// Starting and ending MPI.
#include "lifetime.hpp"

#include <unistd.h>

#include <condition_variable>
#include <cstdlib>

namespace weft_mpi {
namespace {

// The endpoints of MPI_COMM_WORLD in this process.
struct world_set {
    explicit world_set(const weft::options& settings)
        : endpoints(ranks_are_counted() ? weft::endpoint_set(settings) : weft::endpoint_set(1, settings)) {}

    weft::endpoint_set endpoints;
    const pid_t process = ::getpid();

    std::mutex mutex;  // for what follows
    std::condition_variable on_close;
    int closing = 0;  // ranks
    bool closed = false;
};

world_set* the_world = nullptr;  // never destroyed: static objects may call MPI as they go

// The library's static objects outlast the program's, and its exit handlers, any of which may finalize.
struct exit_check {
    ~exit_check() {
        if (the_world != nullptr && the_world->process != ::getpid()) return;
        if (the_world != nullptr) require_finalized(own_instance(), status);
        try {
            close_added_endpoints();
        } catch (...) {
            abort_job(EXIT_FAILURE, current_error().text);
        }
    }

    int status = 0;
} at_exit;

// Time-stepping codes free and allocate the same arrays in each step. Giving their pages back to the kernel
// interrupts every rank of the process: LULESH took half as long again. glibc keeps up to twice the largest
// block that has been freed, up to this size, unless the user has set its thresholds.
void keep_freed_memory() noexcept {
    constexpr std::size_t largest_block = 31 << 20;
    void* volatile const block = std::malloc(largest_block);
    std::free(block);
}

weft::endpoint& only_endpoint() {
    weft::endpoint_set& endpoints = open_world_for_process();
    if (endpoints.size() == 1) return endpoints[0];
    if (first_instance().code != nullptr) {
        refuse(MPI_ERR_OTHER, "WEFT_RANKS_PER_PROCESS is ", endpoints.size(),
               ", but ranks that are threads cannot call MPI_Init before main()");
    }
    refuse(MPI_ERR_OTHER, "WEFT_RANKS_PER_PROCESS is ", endpoints.size(),
           ", but this program can only be one rank in each process: link it with weft-mpicc or weft-mpicxx");
}

void initialize_with_threads(int* /*argc*/, char*** /*argv*/, int required, int& provided) {
    instance& own = own_instance();
    if (own.started.exchange(true)) refuse(MPI_ERR_OTHER, "MPI has been initialized before");
    provided = required > MPI_THREAD_SERIALIZED ? MPI_THREAD_MULTIPLE
               : required > MPI_THREAD_FUNNELED ? MPI_THREAD_SERIALIZED
               : required > MPI_THREAD_SINGLE   ? MPI_THREAD_FUNNELED
                                                : MPI_THREAD_SINGLE;
    weft::endpoint& endpoint = own.endpoint != nullptr ? *own.endpoint : only_endpoint();
    // Where ranks are threads, the one that runs main() stays attached.
    const bool is_alone = own.endpoint == nullptr || weft::agent::current() != nullptr;
    const weft::agent me(endpoint);
    auto& rank = *new rank_state(endpoint, provided, false);

    // Only waits at this level can prove a deadlock, as with a rank that never gets here.
    if (is_alone) endpoint.set_thread_level(weft::thread_level::funneled);
    endpoint.world().barrier();
    own.everyone = new weft::comm(endpoint.world().dup());
    own.everyone->set_name("MPI_COMM_WORLD");
    if (is_alone) endpoint.set_thread_level(level_for(provided));

    attach_to(rank);
    enlist(rank);
    describe_environment(rank);
    own.rank = this_thread.own = &rank;
}

void initialize(int* argc, char*** argv) {
    int provided = 0;
    initialize_with_threads(argc, argv, MPI_THREAD_FUNNELED, provided);
}

// Closing delivers all that is in flight, buffered sends and freed requests too.
void finalize() {
    rank_state& rank = own_rank();
    if (&rank != own_instance().rank) refuse(MPI_ERR_OTHER, "weft::to_mpi() has started MPI, not MPI_Init");
    if (rank.held_locks != 0)
        refuse(MPI_ERR_RMA_SYNC, "this rank still holds a lock of MPI_Win_lock, for which others may wait");
    act_for(rank);
    for (communicator* each : {&rank.self, &rank.world}) each->annotated().clear(each->bits());

    // From here no error handler is left, so a job that has failed cannot end as if it had not.
    rank.finalized = true;
    this_thread.world = nullptr;
    this_thread.entered = nullptr;
    const weft::this_thread::named_call named("MPI_Finalize");  // the callbacks may have made other calls
    if (own_instance().everyone->allreduce(rank.collective_balance.load(), std::plus()) != 0)
        refuse(MPI_ERR_NOT_SAME,
               "only some ranks of a communicator have started a nonblocking collective call");
    close_world();
    rank.drop_orphans();
}

void initialized(int& flag) { flag = running_rank() != nullptr || this_thread.own != nullptr; }
void finalized(int& flag) { flag = running_rank() == nullptr && this_thread.own != nullptr; }
void query_thread(int& provided) { provided = own_rank().thread_level; }
void is_thread_main(int& flag) { flag = own_rank().main_thread == std::this_thread::get_id(); }

}  // namespace

bool ranks_are_counted() noexcept {
    const char* const count = std::getenv("WEFT_RANKS_PER_PROCESS");  // NOLINT(concurrency-mt-unsafe)
    return count != nullptr && count[std::strspn(count, " \t\r\n")] != 0;
}

weft::endpoint_set& open_world() {
    keep_freed_memory();
    the_world = new world_set({.thread_level = weft::thread_level::multiple});
    ::on_exit([](int status, void* /*unused*/) { at_exit.status = status; }, nullptr);
    std::at_quick_exit([] {
        if (the_world->process == ::getpid()) require_finalized(own_instance(), 0);
    });
    return the_world->endpoints;
}

void close_world() {
    std::unique_lock lock(the_world->mutex);
    if (++the_world->closing < the_world->endpoints.size())
        return the_world->on_close.wait(lock, [] { return the_world->closed; });
    close_added_endpoints();
    the_world->endpoints.close();
    the_world->closed = true;
    the_world->on_close.notify_all();
}

void require_finalized(const instance& ended, int status) noexcept {
    rank_state* const rank = ended.rank;
    if (rank == nullptr || rank->finalized) return;
    try {
        // A rank that is alone keeps nobody waiting. Configure scripts rely on that.
        if (rank->world.size() == 1) return rank->finalized = true, close_world();
        const std::string how = status != 0 ? "with status " + std::to_string(status) + ", and " : "";
        refuse(MPI_ERR_OTHER, "rank ", rank->world_rank, " has exited ", how, "without calling MPI_Finalize");
    } catch (...) {
        abort_job(status != 0 ? status : EXIT_FAILURE, current_error().text);
    }
}

WEFT_MPI_ENTRY(Init, 2, initialize);
WEFT_MPI_ENTRY(Init_thread, 4, initialize_with_threads);
WEFT_MPI_ENTRY(Initialized, 1, initialized);
WEFT_MPI_ENTRY(Query_thread, 1, query_thread);
WEFT_MPI_ENTRY(Is_thread_main, 1, is_thread_main);
WEFT_MPI_ENTRY(Finalize, 0, finalize);
WEFT_MPI_ENTRY(Finalized, 1, finalized);

}  // namespace weft_mpi
