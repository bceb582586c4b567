// The request of one operation of weft's, most often a send or a receive.
#pragma once

#include "request.hpp"

#include <optional>

namespace weft_mpi {

// What a send or a receive that is done reports; a cancellation is no error. `first_peer` is as for
// set_status(), and there is none for what has no sender.
void finish_transfer(weft::request& operation, std::optional<int> first_peer, MPI_Status* status);

// Making and freeing one takes no lock, and in the long run no allocation.
class transfer final : public request {
public:
    transfer(rank_state& home, handle_bits parent, weft::request operation,
             std::optional<int> first_peer = {}) noexcept
        : request(home, parent), operation_(std::move(operation)), first_peer_(first_peer) {}

    static void* operator new(std::size_t size);
    static void operator delete(void* memory) noexcept;

    weft::request* pending() override { return operation_.done() ? nullptr : &operation_; }
    void finish(MPI_Status* status) override { finish_transfer(operation_, first_peer_, status); }
    void cancel() override { operation_.cancel(); }

private:
    weft::request operation_;
    std::optional<int> first_peer_;
};

// For an operation whose status is empty. If it is done already, that takes no object.
inline MPI_Request publish_operation(rank_state& home, handle_bits parent, weft::request operation) {
    if (!operation.done())
        return request::publish(std::make_unique<transfer>(home, parent, std::move(operation)));
    operation.wait();
    return completed_request;
}

}  // namespace weft_mpi
