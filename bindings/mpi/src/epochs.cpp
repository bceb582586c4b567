// Fences, posts and starts, locks and flushes.
#include "epochs.hpp"

#include "rank_state.hpp"

namespace weft_mpi {
namespace {

constexpr std::span<std::byte> nothing;

void check_assertion(int assertion, int allowed) {
    if ((assertion & ~allowed) != 0)
        refuse(MPI_ERR_ASSERT, "this call does not take the assertion ", assertion);
}

bool is_checked(int assertion, int others = 0) {
    check_assertion(assertion, MPI_MODE_NOCHECK | others);
    return (assertion & MPI_MODE_NOCHECK) == 0;
}

}  // namespace

epochs::epochs(const communicator& ranks, byte_window& memory, bool one_holder)
    : ranks_(ranks),
      memory_(memory),
      one_holder_(one_holder),
      locks_(ranks.core()),
      holds_(static_cast<std::size_t>(ranks.size())) {}

void epochs::admit_slowly(int target) {
    if (!all_locked_)
        refuse(MPI_ERR_RMA_SYNC, "no epoch gives access to rank ", target,
               ": a fence, a start or a lock must come first");
    // A thread that blocked on the mutex would serve nobody.
    std::unique_lock turn(late_locks_, std::try_to_lock);
    if (!turn) weft::this_thread::progress_until([&] { return turn.owns_lock() || turn.try_lock(); });
    if (holds_[target] == hold::none) take_lock(target, lock_kind::shared, *all_locked_);
}

// Where threads call at once, one's flush could not wait for a get that another is waiting for.
std::shared_ptr<weft::request> epochs::track(int target, weft::request get) {
    if (get.done() || ranks_.home().thread_level == MPI_THREAD_MULTIPLE) {
        get.wait();
        return nullptr;
    }
    // A program that waits for requests need never flush. Sweeping at each doubling costs a constant for
    // each.
    if (gets_.size() >= next_sweep_) {
        std::erase_if(gets_, [](const auto& each) {
            std::error_code failure;
            return each.second->done() && (each.second->wait(failure), !failure);
        });
        next_sweep_ = 2 * gets_.size() + 1;
    }
    return gets_.emplace_back(target, std::make_shared<weft::request>(std::move(get))).second;
}

void epochs::finish_accesses(std::optional<int> target, bool remotely) {
    if (!gets_.empty()) {
        const auto first = std::partition(gets_.begin(), gets_.end(),
                                          [&](const auto& each) { return target && each.first != *target; });
        const decltype(gets_) due(first, gets_.end());
        gets_.erase(first, gets_.end());
        for (const auto& each : due) each.second->wait();
    }
    if (!remotely) return make_progress_now_and_then();
    target && !one_holder_ ? memory_.flush(*target) : memory_.flush();
}

// Other ranks wait for an epoch's end, so that comes also if an access has failed.
void epochs::finish_accesses_before(std::optional<int> target, auto end) {
    try {
        finish_accesses(target);
    } catch (const weft::error&) {
        end();
        throw;
    }
    end();
}

void epochs::require_no_access_epoch() const {
    if (targets_) refuse(MPI_ERR_RMA_SYNC, "MPI_Win_complete has not ended the last epoch");
    if (all_locked_ || locked_ != 0) refuse(MPI_ERR_RMA_SYNC, "this rank still holds a lock");
}

// ---- Active targets

void epochs::fence(int assertion) {
    check_assertion(assertion, MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED);
    require_no_access_epoch();
    fenced_ = (assertion & MPI_MODE_NOSUCCEED) == 0;
    // Not sync(), whose communicator has no name in reports.
    finish_accesses_before({}, [&] { memory_.flush(), ranks_.core().barrier(); });
}

void epochs::post(const group& origins, int assertion) {
    const bool checked = is_checked(assertion, MPI_MODE_NOSTORE | MPI_MODE_NOPUT);
    if (exposure_) refuse(MPI_ERR_RMA_SYNC, "MPI_Win_wait has not ended the last epoch");
    const std::vector ranks = ranks_.local_group()->ranks_of(origins);
    exposure_.emplace();
    for (const int origin : ranks) {
        exposure_->push_back(ranks_.core().irecv(nothing, origin, completion_tag));
        if (checked) exposure_->push_back(ranks_.core().isend(nothing, origin, post_tag));
    }
}

void epochs::start(const group& targets, int assertion) {
    const bool checked = is_checked(assertion);
    require_no_access_epoch();
    fenced_ = false;
    for (const int target : targets_.emplace(ranks_.local_group()->ranks_of(targets))) {
        if (checked) ranks_.core().recv(nothing, target, post_tag);
        holds_[target] = hold::started;
    }
}

void epochs::complete() {
    if (!targets_) refuse(MPI_ERR_RMA_SYNC, "MPI_Win_start has not been called");
    const std::vector targets = *std::exchange(targets_, {});
    for (const int target : targets) holds_[target] = hold::none;
    finish_accesses_before({}, [&] {
        for (const int target : targets) ranks_.core().send(nothing, target, completion_tag);
    });
}

bool epochs::end_exposure(bool waits) {
    if (!exposure_) refuse(MPI_ERR_RMA_SYNC, "MPI_Win_post has not been called");
    if (!waits && !weft::test_all(*exposure_)) return false;
    std::vector notices = *std::exchange(exposure_, {});
    weft::wait_all(notices);
    return true;
}

// ---- Passive targets

void epochs::take_lock(int target, lock_kind kind, bool checked) {
    if (checked) locks_.acquire(target, kind);
    holds_[target] = !checked ? hold::unchecked : kind == lock_kind::shared ? hold::shared : hold::exclusive;
}

void epochs::drop_lock(int target) {
    const hold held = holds_[target].exchange(hold::none);
    if (held > hold::unchecked)
        locks_.release(target, held == hold::shared ? lock_kind::shared : lock_kind::exclusive);
}

void epochs::lock(int target, lock_kind kind, int assertion) {
    const bool checked = is_checked(assertion);
    if (targets_ || all_locked_ || holds_[target] != hold::none)
        refuse(MPI_ERR_RMA_SYNC, "an epoch for rank ", target, " is open already");
    fenced_ = false;
    take_lock(target, kind, checked);
    ++locked_;
    ++ranks_.home().held_locks;
}

void epochs::unlock(int target) {
    if (targets_ || all_locked_ || holds_[target] == hold::none)
        refuse(MPI_ERR_RMA_SYNC, "rank ", target, " is not locked");
    --locked_;
    --ranks_.home().held_locks;
    finish_accesses_before(target, [&] { drop_lock(target); });
}

// Loads and stores need their locks now.
void epochs::lock_all(int assertion) {
    const bool checked = is_checked(assertion);
    require_no_access_epoch();
    fenced_ = false;
    all_locked_ = checked;
    for (int target = 0; target < ranks_.size(); ++target)
        if (one_holder_ || target == ranks_.rank()) take_lock(target, lock_kind::shared, checked);
}

void epochs::unlock_all() {
    if (!all_locked_) refuse(MPI_ERR_RMA_SYNC, "MPI_Win_lock_all has not been called");
    all_locked_.reset();
    finish_accesses_before({}, [&] {
        for (int target = 0; target < ranks_.size(); ++target) drop_lock(target);
    });
}

void epochs::flush(std::optional<int> target, bool remotely) {
    const bool locked = all_locked_ || (target ? !targets_ && holds_[*target] != hold::none : locked_ != 0);
    if (!locked) refuse(MPI_ERR_RMA_SYNC, "a flush needs a lock");
    finish_accesses(target, remotely);
}

void epochs::end() {
    if (exposure_) refuse(MPI_ERR_RMA_SYNC, "MPI_Win_wait has not ended the last epoch");
    fence(MPI_MODE_NOSUCCEED);
}

}  // namespace weft_mpi
