// Starting and ending MPI, and which rank a thread belongs to.
#include "rank_state.hpp"

#include <cstdio>
#include <list>

namespace weft_mpi {
namespace {

weft::endpoint_set* endpoints = nullptr;
std::atomic<rank_state*> only_rank = nullptr;

std::list<weft::agent>& agents() {
    static thread_local std::list<weft::agent> own;
    return own;
}

void initialize_with_threads(int* /*argc*/, char*** /*argv*/, int required, int& provided) {
    if (only_rank != nullptr) refuse(MPI_ERR_OTHER, "MPI has been initialized before");
    provided = std::clamp(required, MPI_THREAD_SINGLE, MPI_THREAD_MULTIPLE);
    const auto level =
        provided > MPI_THREAD_FUNNELED ? weft::thread_level::multiple : weft::thread_level::funneled;
    endpoints = new weft::endpoint_set(1, {.thread_level = level});
    agents().emplace_back((*endpoints)[0]);
    only_rank = new rank_state((*endpoints)[0], provided, false);
}

void initialize(int* argc, char*** argv) {
    int provided = 0;
    initialize_with_threads(argc, argv, MPI_THREAD_FUNNELED, provided);
}

void finalize() {
    rank_state& rank = own_rank();
    for (communicator* each : {&rank.self, &rank.world}) each->annotated().clear(each->bits());
    rank.finalized = true;
    this_thread.world = nullptr;
    endpoints->close();
    rank.drop_orphans();
}

void initialized(int& flag) { flag = only_rank != nullptr; }
void finalized(int& flag) { flag = only_rank != nullptr && only_rank.load()->finalized; }
void query_thread(int& provided) { provided = own_rank().thread_level; }
void is_thread_main(int& flag) { flag = own_rank().main_thread == std::this_thread::get_id(); }
void abort_from(MPI_Comm /*any*/, int status) { abort_job(status, "MPI_Abort"); }

}  // namespace

rank_state* running_rank() noexcept {
    if (this_thread.own == nullptr) this_thread.own = only_rank;
    return this_thread.own != nullptr && !this_thread.own->finalized ? this_thread.own : nullptr;
}

rank_state& own_rank() {
    rank_state* const rank = running_rank();
    if (rank == nullptr)
        refuse(MPI_ERR_OTHER,
               this_thread.own == nullptr ? "MPI_Init has not been called" : "MPI_Finalize has been called");
    this_thread.world = &rank->world;
    return *rank;
}

void attach_to(rank_state& rank) {
    const auto is_there = [&](const weft::agent& each) { return &each.endpoint() == &rank.endpoint; };
    if (!rank.lent && std::ranges::none_of(agents(), is_there)) agents().emplace_back(rank.endpoint);
    this_thread.entered = &rank;
}

void abort_job(int status, std::string_view why) noexcept {
    std::fprintf(stderr, "%.*s\n", static_cast<int>(why.size()), why.data());
    std::fflush(nullptr);
    std::_Exit(status);
}

WEFT_MPI_ENTRY(Init, 2, initialize);
WEFT_MPI_ENTRY(Init_thread, 4, initialize_with_threads);
WEFT_MPI_ENTRY(Initialized, 1, initialized);
WEFT_MPI_ENTRY(Query_thread, 1, query_thread);
WEFT_MPI_ENTRY(Is_thread_main, 1, is_thread_main);
WEFT_MPI_ENTRY(Finalize, 0, finalize);
WEFT_MPI_ENTRY(Finalized, 1, finalized);
WEFT_MPI_ENTRY(Abort, 2, abort_from);

}  // namespace weft_mpi
