// The workloads on MPI. Further arguments pick cases by name.
//   mpi_peer messages 1     one rank in each process
//   mpi_peer multiple 2     two threads of one process under MPI_THREAD_MULTIPLE, told apart by tag
//   mpi_peer threadcomm T   T ranks in each process, where MPICH has thread communicators
//   mpi_peer one-sided 1
//   mpi_peer footprint 1
#include "workloads.hpp"

#include <mpi.h>

#include <thread>

namespace {

struct mpi_rank {
    int rank;
    int size;
    bool has_collectives;  // false where both "ranks" are threads of rank 0
    MPI_Datatype column;
    MPI_Comm comm = MPI_COMM_WORLD;
    std::vector<MPI_Request> requests = std::vector<MPI_Request>(size == 2 ? bench::max_window : 0);

    int peer() const { return has_collectives ? rank ^ 1 : 0; }
    int out(int tag) const { return has_collectives ? tag : 2 * tag + (rank ^ 1); }
    int in(int tag) const { return has_collectives ? tag : 2 * tag + rank; }

    void send(std::span<const char> b, int tag) const {
        MPI_Send(b.data(), int(b.size()), MPI_BYTE, peer(), out(tag), comm);
    }
    void recv(std::span<char> b, int tag) const {
        MPI_Recv(b.data(), int(b.size()), MPI_BYTE, peer(), in(tag), comm, MPI_STATUS_IGNORE);
    }
    void isend(std::span<const char> b, int tag, int i) {
        MPI_Isend(b.data(), int(b.size()), MPI_BYTE, peer(), out(tag), comm, &requests[i]);
    }
    void irecv(std::span<char> b, int tag, int i) {
        MPI_Irecv(b.data(), int(b.size()), MPI_BYTE, peer(), in(tag), comm, &requests[i]);
    }
    void wait_all(int count) { MPI_Waitall(count, requests.data(), MPI_STATUSES_IGNORE); }
    void barrier() const { MPI_Barrier(comm); }

    void allreduce(std::span<const double> from, std::span<double> to) const {
        MPI_Allreduce(from.data(), to.data(), int(from.size()), MPI_DOUBLE, MPI_SUM, comm);
    }

    void alltoall(std::span<const char> from, std::span<char> to) const {
        const int block = int(from.size()) / size;
        MPI_Alltoall(from.data(), block, MPI_BYTE, to.data(), block, MPI_BYTE, comm);
    }

    void exchange_columns(std::span<double> field) const {
        MPI_Sendrecv(&field[1], 1, column, peer(), 0, field.data(), 1, column, peer(), 0, comm,
                     MPI_STATUS_IGNORE);
    }
};

struct mpi_window {
    explicit mpi_window(int own) : rank(own) {
        std::uint64_t* words = nullptr;
        MPI_Win_allocate(bench::window_words * 8, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &words, &window);
        std::fill_n(words, bench::window_words, 0);
        MPI_Win_lock_all(0, window);
        barrier();
    }
    mpi_window(mpi_window&&) = delete;
    ~mpi_window() { MPI_Win_unlock_all(window), MPI_Win_free(&window); }

    void put(std::span<const std::uint64_t> from) const {
        MPI_Put(from.data(), int(from.size()), MPI_UINT64_T, 1, 0, int(from.size()), MPI_UINT64_T, window);
        flush();
    }

    void get(std::span<std::uint64_t> to) const {
        MPI_Get(to.data(), int(to.size()), MPI_UINT64_T, 1, 0, int(to.size()), MPI_UINT64_T, window);
        MPI_Win_flush_local(1, window);
    }

    std::uint64_t fetch_add(std::uint64_t value) const {
        std::uint64_t old = 0;
        MPI_Fetch_and_op(&value, &old, MPI_UINT64_T, 1, 0, MPI_SUM, window);
        flush();
        return old;
    }

    void xor_into(const std::uint64_t& value, std::size_t at) const {
        MPI_Accumulate(&value, 1, MPI_UINT64_T, 1, MPI_Aint(at), 1, MPI_UINT64_T, MPI_BXOR, window);
    }

    void flush() const { MPI_Win_flush(1, window); }
    static void barrier() { MPI_Barrier(MPI_COMM_WORLD); }

    int rank;
    MPI_Win window{};
};

}  // namespace

int main(int argc, char** argv) {
    if (argc < 3)
        return std::fputs(
                   "usage: mpi_peer messages|multiple|threadcomm|one-sided|footprint THREADS [CASE...]\n",
                   stderr),
               2;
    const std::string mode = argv[1];
    const bench::cases chosen(argv + 3, argv + argc);
    const auto run = [&](mpi_rank self) { bench::workloads(self, chosen).run(); };

    int provided = 0;
    int rank = 0;
    int size = 0;
    MPI_Datatype column{};
    MPI_Init_thread(&argc, &argv, mode == "multiple" ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Type_vector(bench::halo_rows, 1, bench::halo_width, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
    if (mode == "multiple") {
        const std::array sides{std::jthread(run, mpi_rank{0, 2, false, column}),
                               std::jthread(run, mpi_rank{1, 2, false, column})};
#ifdef HAS_THREADCOMM
    } else if (mode == "threadcomm") {
        MPI_Comm all{};
        std::vector<std::jthread> threads(std::stoi(argv[2]));
        MPIX_Threadcomm_init(MPI_COMM_WORLD, int(threads.size()), &all);
        for (std::jthread& each : threads) {
            each = std::jthread([&, count = int(threads.size())] {
                MPIX_Threadcomm_start(all);
                int own = 0;
                MPI_Comm_rank(all, &own);
                run({own, size * count, true, column, all});
                MPIX_Threadcomm_finish(all);
            });
        }
        threads.clear();
        MPIX_Threadcomm_free(&all);
#endif
    } else if (mode == "one-sided") {
        mpi_window self(rank);
        bench::one_sided_workloads(self, chosen);
    } else if (mode == "footprint") {
        mpi_rank self{rank, size, true, column};
        bench::footprint(self, 1);
    } else {
        run({rank, size, true, column});
    }
    MPI_Type_free(&column);
    MPI_Finalize();
}
