// All that MPI keeps for what it calls a process. Here that is an endpoint, of which a process may have many.
#pragma once

#include "communicator.hpp"
#include "request.hpp"

#include <map>
#include <thread>

namespace weft_mpi {

// The program's own error classes and codes, which are above MPI_ERR_LASTCODE.
struct added_error {
    int error_class;
    std::string text{};
};

// MPI_APPNUM.
const int& application_number();

// It is never destroyed: requests, threads and the destructors of static objects may still refer to it.
class rank_state {
public:
    // On an agent of the endpoint. The program attaches its threads to a lent one by itself.
    rank_state(weft::endpoint& at, int thread_level, bool lent);

    weft::endpoint& endpoint;
    const int world_rank;
    const int thread_level;
    const bool lent;
    const std::thread::id main_thread = std::this_thread::get_id();
    std::atomic<bool> finalized = false;
    std::atomic<int> held_locks = 0;  // by MPI_Win_lock, in all its windows

    // Over all ranks these add up to 0, if each nonblocking collective is started by all that it concerns.
    std::atomic<long> collective_balance = 0;
    void count_start_on(const weft::comm& core) noexcept {
        // Relaxed: the program orders its calls before MPI_Finalize.
        collective_balance.fetch_add(core.rank() == 0 ? 1 - core.size() : 1, std::memory_order_relaxed);
    }

    weft::comm alone;
    communicator world, self;
    send_buffer buffer;

    // It stands for MPI_FILE_NULL.
    class file_scope : public error_scope {
    public:
        file_scope();
    } no_file;

    // Takes over a request that the program has freed while it was active, until it has completed.
    void adopt(std::unique_ptr<request> orphan);

    // Once the endpoint's set has closed, so that nothing is pending.
    void drop_orphans();

    std::mutex mutex;  // for all below
    std::map<handle_bits, annotations> predefined_types;
    std::map<int, added_error> added_errors;
    int last_error_code = MPI_ERR_LASTCODE;
    int intercommunicators = 0;  // those that it has led the making of

private:
    std::vector<std::unique_ptr<request>> orphans_;
    std::size_t next_sweep_ = 0;
};

}  // namespace weft_mpi
