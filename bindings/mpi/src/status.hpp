// What an MPI_Status holds beyond its public fields, and how weft's becomes one.
#pragma once

#include <weft/status.hpp>

#include <mpi.h>

#include <cstring>
#include <optional>

namespace weft_mpi {

// The first two of its own integers hold the bytes.
inline constexpr int cancelled_field = 2;

inline MPI_Count bytes_in(const MPI_Status& status) noexcept {
    MPI_Count bytes = 0;
    std::memcpy(&bytes, status.MPI_internal, sizeof bytes);
    return bytes;
}

inline void set_bytes(MPI_Status& status, MPI_Count bytes) noexcept {
    std::memcpy(status.MPI_internal, &bytes, sizeof bytes);
}

// These do nothing for MPI_STATUS_IGNORE, and leave MPI_ERROR alone.

inline void set_status(MPI_Status* status, int source, int tag, std::size_t bytes) noexcept {
    if (status == MPI_STATUS_IGNORE) return;
    status->MPI_SOURCE = source;
    status->MPI_TAG = tag;
    set_bytes(*status, static_cast<MPI_Count>(bytes));
    status->MPI_internal[cancelled_field] = 0;
}

// Of an operation that has no sender.
inline void set_status(MPI_Status* status, std::size_t bytes = 0) noexcept {
    set_status(status, MPI_ANY_SOURCE, MPI_ANY_TAG, bytes);
}

// `first_peer` is weft's rank for the sender that MPI calls 0. There is none for what has no sender.
[[gnu::always_inline]] inline void set_status(MPI_Status* status, const weft::status& found,
                                              std::optional<int> first_peer) noexcept {
    if (status == MPI_STATUS_IGNORE) return;
    if (!first_peer)
        set_status(status);
    else if (found.source == weft::no_rank)
        set_status(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    else
        set_status(status, found.source - *first_peer, found.tag, found.bytes);
}

}  // namespace weft_mpi
