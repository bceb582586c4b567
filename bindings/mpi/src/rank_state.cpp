// A rank's predefined objects, and the requests that it has taken over.
#include "rank_state.hpp"

#include "buffer.hpp"

namespace weft_mpi {

namespace {

// Nobody is left to hear of an error, so the standard makes it fatal.
bool deliver(request& orphan) noexcept {
    try {
        orphan.finish(MPI_STATUS_IGNORE);
        return true;
    } catch (...) {
        const error found = current_error();
        abort_job(found.code, "a request that the program has freed has failed: " + found.text);
    }
}

}  // namespace

rank_state::rank_state(weft::endpoint& at, int level, bool is_lent)
    : endpoint(at),
      world_rank(at.world().rank()),
      thread_level(level),
      lent(is_lent),
      alone(at.world().create(std::array{world_rank})),
      world(*this, at.world(), MPI_COMM_WORLD),
      self(*this, alone, MPI_COMM_SELF) {
    world.annotated().set_name("MPI_COMM_WORLD");
    self.annotated().set_name("MPI_COMM_SELF");
    alone.set_name("MPI_COMM_SELF");
    if (!lent) at.world().set_name("MPI_COMM_WORLD");
    if (at.checking()) messages_are_typed = true;
}

rank_state::file_scope::file_scope() : error_scope(MPI_FILE_NULL) {
    set_handler(share(require<error_handler>(MPI_ERRORS_RETURN)));
}

void rank_state::adopt(std::unique_ptr<request> orphan) {
    const std::scoped_lock lock(mutex);
    // Sweeping each time that their number has doubled costs a constant for each.
    if (orphans_.size() >= next_sweep_) {
        std::erase_if(orphans_,
                      [](const auto& each) { return each->pending() == nullptr && deliver(*each); });
        next_sweep_ = 2 * orphans_.size() + 1;
    }
    orphans_.push_back(std::move(orphan));
}

void rank_state::drop_orphans() {
    const std::scoped_lock lock(mutex);
    for (const auto& each : orphans_)
        if (each->pending() == nullptr) deliver(*each);
    orphans_.clear();
}

}  // namespace weft_mpi
