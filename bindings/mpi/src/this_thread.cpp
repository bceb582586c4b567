// Finding a thread's rank, and attaching it.
#include "lifetime.hpp"

#include <list>

namespace weft_mpi {
namespace {

struct attachments {
    ~attachments() { this_thread.entered = nullptr; }
    std::list<weft::agent> agents;
};

}  // namespace

instance& first_instance() noexcept {
    static constinit instance first;
    return first;
}

rank_state* running_rank() noexcept {
    if (this_thread.own == nullptr) this_thread.own = own_instance().rank;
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
    if (rank.finalized) refuse(MPI_ERR_OTHER, "MPI_Finalize has been called");
    std::list<weft::agent>& agents = per_thread<attachments>().agents;
    const auto is_there = [&](const weft::agent& each) { return &each.endpoint() == &rank.endpoint; };
    try {
        if (!rank.lent && std::ranges::none_of(agents, is_there)) agents.emplace_back(rank.endpoint);
    } catch (const weft::error& failure) {
        if (failure.code() != weft::errc::thread_level) throw;
        refuse(MPI_ERR_OTHER, "only one thread may call at this level of thread support: ",
               "ask MPI_Init_thread for MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE");
    }
    this_thread.entered = &rank;
}

}  // namespace weft_mpi
