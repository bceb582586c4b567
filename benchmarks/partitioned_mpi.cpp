// Partitioned messages on an MPI of version 4 or later, between two processes. Further arguments pick cases.
//   partitioned_mpi bursts|stragglers
#include "cpus.hpp"
#include "partitioned.hpp"

#include <mpi.h>

namespace {

class mpi_message {
public:
    mpi_message(int rank, std::vector<char>& data, std::size_t parts) : sends_(rank == 0) {
        const auto count = static_cast<int>(parts);
        const auto each = static_cast<MPI_Count>(data.size() / parts);
        sends_ ? MPI_Psend_init(data.data(), count, each, MPI_CHAR, 1, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                                &request_)
               : MPI_Precv_init(data.data(), count, each, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                                &request_);
    }
    mpi_message(mpi_message&&) = delete;
    ~mpi_message() { MPI_Request_free(&request_); }

    void start() { MPI_Start(&request_); }
    void ready(std::size_t part) { MPI_Pready(static_cast<int>(part), request_); }
    // NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it knows no persistent requests
    void wait() { MPI_Wait(&request_, MPI_STATUS_IGNORE); }
    void acknowledge() const {
        char token = 0;
        sends_ ? MPI_Recv(&token, 1, MPI_CHAR, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
               : MPI_Send(&token, 1, MPI_CHAR, 0, 1, MPI_COMM_WORLD);
    }

private:
    bool sends_;
    MPI_Request request_ = MPI_REQUEST_NULL;
};

}  // namespace

int main(int argc, char** argv) {
    if (argc < 2) return std::fputs("usage: partitioned_mpi bursts|stragglers\n", stderr), 2;
    const bool bursts = std::string(argv[1]) == "bursts";
    int level = 0;
    int rank = 0;
    MPI_Init_thread(&argc, &argv, bursts ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    bench::bind_to(bench::nth_cpu(static_cast<std::size_t>(rank)));
    bench::stopwatch watch(rank, {argv + 2, argv + argc}, [](double value) {
        return MPI_Bcast(&value, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD), value;
    });
    const auto make = [&](std::vector<char>& data, std::size_t parts) {
        return mpi_message(rank, data, parts);
    };
    bursts ? bench::partitioned_bursts(rank, watch, make) : bench::partitioned_stragglers(rank, watch, make);
    MPI_Finalize();
}
