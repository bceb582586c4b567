// Starts weft from inside an MPI program.
#pragma once

#include <weft/bootstrap/bootstrap.hpp>
#include <weft/error.hpp>

#include <mpi.h>

#include <array>
#include <climits>
#include <numeric>
#include <vector>

namespace weft {

namespace detail {

inline void check_mpi(int code, const char* call) {
    if (code == MPI_SUCCESS) return;
    std::array<char, MPI_MAX_ERROR_STRING + 1> words{};
    int length = 0;
    MPI_Error_string(code, words.data(), &length);
    raise(errc::bootstrap_failed, call, " failed: ", words.data());
}

inline std::vector<std::vector<std::byte>> mpi_allgather(MPI_Comm comm, int size,
                                                         std::span<const std::byte> own) {
    std::vector<long long> lengths(static_cast<std::size_t>(size));
    const long long own_length = std::ssize(own);
    check_mpi(MPI_Allgather(&own_length, 1, MPI_LONG_LONG, lengths.data(), 1, MPI_LONG_LONG, comm),
              "MPI_Allgather");
    const long long total = std::reduce(lengths.begin(), lengths.end());
    if (total > INT_MAX) raise(errc::limit_exceeded, "MPI's allgather carries 2 GiB at most");

    const std::vector<int> counts(lengths.begin(), lengths.end());
    std::vector<int> offsets(counts.size());
    std::exclusive_scan(counts.begin(), counts.end(), offsets.begin(), 0);
    std::vector<std::byte> packed(static_cast<std::size_t>(total));
    check_mpi(MPI_Allgatherv(own.data(), static_cast<int>(own_length), MPI_BYTE, packed.data(), counts.data(),
                             offsets.data(), MPI_BYTE, comm),
              "MPI_Allgatherv");
    std::vector<std::vector<std::byte>> all;
    for (std::size_t i = 0; i < counts.size(); ++i)
        all.emplace_back(packed.begin() + offsets[i], packed.begin() + offsets[i] + counts[i]);
    return all;
}

}  // namespace detail

// The processes of an intracommunicator, in its order. weft calls MPI only while an endpoint set is being
// constructed, and on that thread; the communicator must last until then.
inline bootstrap mpi_bootstrap(MPI_Comm comm) {
    int initialized = 0;
    int finalized = 0;
    MPI_Initialized(&initialized);
    MPI_Finalized(&finalized);
    if (initialized == 0 || finalized != 0)
        detail::raise(errc::bootstrap_failed, "mpi_bootstrap: MPI is not running");
    int inter = 0;
    if (comm != MPI_COMM_NULL) detail::check_mpi(MPI_Comm_test_inter(comm, &inter), "MPI_Comm_test_inter");
    if (comm == MPI_COMM_NULL || inter != 0)
        detail::raise(errc::invalid_argument, "mpi_bootstrap: it needs an intracommunicator");

    bootstrap job;
    detail::check_mpi(MPI_Comm_rank(comm, &job.rank), "MPI_Comm_rank");
    detail::check_mpi(MPI_Comm_size(comm, &job.size), "MPI_Comm_size");
    job.allgather = [comm, size = job.size](std::span<const std::byte> own) {
        return detail::mpi_allgather(comm, size, own);
    };
    return job;
}

}  // namespace weft
