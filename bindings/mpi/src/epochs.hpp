// A window's synchronisation: which targets a rank may access, and when its accesses are complete.
#pragma once

#include "communicator.hpp"
#include "window_locks.hpp"

namespace weft_mpi {

using byte_window = weft::window<std::byte>;

// A rank may poll its own memory with calls that never wait, while others need its progress to write there.
inline void make_progress_now_and_then() {
    constexpr unsigned calls_per_round = 32;  // a round costs as much as ten direct accesses
    static thread_local constinit unsigned calls = 0;
    if (++calls % calls_per_round == 0) weft::this_thread::progress();
}

// The calling thread is an agent. Threads may call at once, but for one target only to access or flush it.
class epochs {
public:
    // Collective. `one_holder`: rank 0's part of `memory` holds those of all ranks.
    epochs(const communicator& ranks, byte_window& memory, bool one_holder);

    // Before each access.
    void admit(int target) {
        if (holds_[target] < hold::unchecked && !fenced_) admit_slowly(target);
    }

    // Keeps a get for the next flush of its target. Null if it is done.
    std::shared_ptr<weft::request> track(int target, weft::request get);

    void fence(int assertion);
    void post(const group& origins, int assertion);
    void start(const group& targets, int assertion);
    void complete();
    bool end_exposure(bool waits);

    void lock(int target, lock_kind kind, int assertion);
    void unlock(int target);
    void lock_all(int assertion);
    void unlock_all();

    // With no target, all. Unless `remotely`, only this rank's buffers are done with.
    void flush(std::optional<int> target, bool remotely);

    // Collective, before the window goes.
    void end();

private:
    // From `unchecked` on, the target may be accessed. MPI_Win_lock_all takes each lock when it is needed.
    enum class hold : std::uint8_t { none, unchecked, shared, exclusive, started };

    void admit_slowly(int target);
    void finish_accesses(std::optional<int> target, bool remotely = true);
    void finish_accesses_before(std::optional<int> target, auto end);
    void take_lock(int target, lock_kind kind, bool checked);
    void drop_lock(int target);
    void require_no_access_epoch() const;

    const communicator& ranks_;
    byte_window& memory_;
    const bool one_holder_;
    window_locks locks_;
    std::vector<std::atomic<hold>> holds_;  // by target
    std::atomic<int> locked_ = 0;           // by MPI_Win_lock
    std::atomic<bool> fenced_ = false;
    std::optional<bool> all_locked_;  // and whether that is checked
    std::mutex late_locks_;
    std::optional<std::vector<int>> targets_;             // from MPI_Win_start
    std::optional<std::vector<weft::request>> exposure_;  // the notices of MPI_Win_post, both ways
    std::vector<std::pair<int, std::shared_ptr<weft::request>>> gets_;
    std::size_t next_sweep_ = 0;
};

}  // namespace weft_mpi
