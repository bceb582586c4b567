// The request of one operation of weft's, most often a send or a receive.
#pragma once

#include "pool.hpp"
#include "request.hpp"

#include <optional>

namespace weft_mpi {

// While the operation's error is in flight: sets the status, and throws that again unless it is a
// cancellation.
[[gnu::cold]] void explain_transfer(weft::request& operation, std::optional<int> first_peer,
                                    MPI_Status* status);

// What a send or a receive that is done reports. `first_peer` is as for set_status().
[[gnu::always_inline]] inline void finish_transfer(weft::request& operation,
                                                   const std::optional<int>& first_peer, MPI_Status* status) {
    try {
        set_status(status, operation.wait(), first_peer);
    } catch (const weft::error&) {
        explain_transfer(operation, first_peer, status);
    }
}

// They are used again and again, so that one takes no lock, and in the long run no allocation.
class transfer final : public request {
public:
    [[gnu::always_inline]] static MPI_Request publish(rank_state& home, handle_bits parent,
                                                      weft::request&& operation,
                                                      std::optional<int> first_peer = {}) {
        transfer& own = pool<transfer>::take();
        own.operation_ = std::move(operation);
        own.home_ = &home, own.parent_ = parent, own.first_peer_ = first_peer;
        return handle_from<MPI_Request>(own.issue_handle(traits.kind));
    }

    weft::request* pending() override { return if_pending(operation_); }
    [[gnu::always_inline]] void finish(MPI_Status* status) override {
        finish_transfer(operation_, first_peer_, status);
    }
    void cancel() override { operation_.cancel(); }
    void abandon() override;

    [[gnu::always_inline]] void release() override {
        operation_ = {};
        revoke_handle();
        pool<transfer>::give(*this);
    }

private:
    friend pool<transfer>;

    transfer() noexcept { is_transfer = true; }
    static std::span<transfer> make_batch();

    transfer* next_free = nullptr;
    weft::request operation_;
    std::optional<int> first_peer_;
};

// For an operation whose status is empty. If it is done already, that takes no object.
[[gnu::always_inline]] inline MPI_Request publish_operation(rank_state& home, handle_bits parent,
                                                            weft::request&& operation) {
    if (!operation.done()) return transfer::publish(home, parent, std::move(operation));
    operation.wait();
    return completed_request;
}

}  // namespace weft_mpi
