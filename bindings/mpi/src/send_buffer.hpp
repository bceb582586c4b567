// The room that a program has granted for buffered sends. The messages are kept on the heap, so the program's
// memory is never touched, and does not fragment.
#pragma once

#include <weft/request.hpp>

#include <mpi.h>

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace weft_mpi {

class buffer;
class communicator;
class rank_state;

class send_buffer {
public:
    struct grant {
        void* address;
        MPI_Count bytes;
    };

    // The one that a send uses: the communicator's, or else that of MPI_Buffer_attach.
    static send_buffer& serving(communicator& on);

    bool attached() const;
    void attach(grant room);

    // Both return once all has been sent.
    void flush() const;
    grant detach();

    // `to` is a rank of the weft::comm.
    void send(const buffer& data, const communicator& on, int to, int tag);

    struct message {
        std::vector<std::byte> bytes;
        rank_state& home;  // one buffer serves all the endpoints that its rank has added
        weft::request sent{};

        // `sent`, which this thread may then wait for.
        weft::request& awaited();
    };

    // Those that may still be on their way.
    std::vector<std::shared_ptr<message>> messages() const;

private:
    void sweep();

    mutable std::mutex mutex_;
    std::optional<grant> room_;
    std::vector<std::shared_ptr<message>> messages_;
    std::size_t used_ = 0;
    std::size_t next_sweep_ = 0;
};

}  // namespace weft_mpi
