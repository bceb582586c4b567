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

class send_buffer {
public:
    struct grant {
        void* address;
        MPI_Count bytes;
    };

    bool attached() const;
    void attach(grant room);

    // Once all has been sent.
    grant detach();

    // `to` is a rank of the weft::comm.
    void send(const buffer& data, const communicator& on, int to, int tag);

    struct message {
        std::vector<std::byte> bytes;
        weft::request sent;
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
