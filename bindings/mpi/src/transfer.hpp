// The request of one operation of weft's, most often a send or a receive.
#pragma once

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

// Making and freeing one takes no lock, and in the long run no allocation.
class transfer final : public request {
public:
    transfer(rank_state& home, handle_bits parent, weft::request&& operation,
             std::optional<int> first_peer = {}) noexcept
        : request(home, parent), operation_(std::move(operation)), first_peer_(first_peer) {
        is_transfer = true;
    }

    [[gnu::always_inline]] ~transfer() override = default;

    static void* operator new(std::size_t size);
    static void operator delete(void* memory) noexcept;

    weft::request* pending() override { return if_pending(operation_); }
    [[gnu::always_inline]] void finish(MPI_Status* status) override {
        finish_transfer(operation_, first_peer_, status);
    }
    void cancel() override { operation_.cancel(); }

private:
    weft::request operation_;
    std::optional<int> first_peer_;
};

union transfer_memory {
    transfer_memory* next_free;
    alignas(transfer) std::array<std::byte, sizeof(transfer)> bytes;

    static std::span<transfer_memory> make_batch() {
        constexpr std::size_t count = 64;
        return {new transfer_memory[count], count};
    }
};

[[gnu::always_inline]] inline void* transfer::operator new(std::size_t /*size*/) {
    return &pool<transfer_memory>::take();
}

[[gnu::always_inline]] inline void transfer::operator delete(void* memory) noexcept {
    pool<transfer_memory>::give(*::new (memory) transfer_memory);
}

[[gnu::always_inline]] inline MPI_Request publish_transfer(rank_state& home, handle_bits parent,
                                                           weft::request&& operation,
                                                           std::optional<int> first_peer = {}) {
    return request::publish(
        std::unique_ptr<transfer>(new transfer(home, parent, std::move(operation), first_peer)));
}

// For an operation whose status is empty. If it is done already, that takes no object.
[[gnu::always_inline]] inline MPI_Request publish_operation(rank_state& home, handle_bits parent,
                                                            weft::request operation) {
    if (!operation.done()) return publish_transfer(home, parent, std::move(operation));
    operation.wait();
    return completed_request;
}

}  // namespace weft_mpi
