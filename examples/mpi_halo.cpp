// An MPI+OpenMP code with one kernel moved to endpoints. Each OpenMP thread is a rank and exchanges its own
// halo, so the kernel has no barrier and no thread that communicates for the rest. Everything else stays MPI.
#include <weft/core.hpp>
#include <weft/mpi.hpp>

#include <omp.h>

#include <cstdio>

namespace {

constexpr int threads = 2;
constexpr int cells_per_thread = 50;

// Moves a ring of values `steps` cells to the right.
void advect(weft::endpoint_set& endpoints, std::vector<long>& cells, int steps) {
#pragma omp parallel num_threads(threads)
    {
        const weft::agent me(endpoints[omp_get_thread_num()]);
        weft::comm& world = me.world();
        const auto own =
            std::span(cells).subspan(std::size_t{cells_per_thread} * omp_get_thread_num(), cells_per_thread);
        for (int step = 0; step < steps; ++step) {
            long halo = 0;
            world.sendrecv(own.back(), (world.rank() + 1) % world.size(), halo,
                           (world.rank() + world.size() - 1) % world.size());
            std::shift_right(own.begin(), own.end(), 1);
            own.front() = halo;
        }
    }
}

// Returns the number of wrong cells.
int run_on(MPI_Comm comm) {
    weft::endpoint_set endpoints(weft::mpi_bootstrap(comm), threads);
    const long ring = long{cells_per_thread} * endpoints.world_size();
    std::vector<long> cells(std::size_t{threads} * cells_per_thread);
    const long first = endpoints.process_rank() * std::ssize(cells);
    std::iota(cells.begin(), cells.end(), first);

    int wrong = 0;
    for (int moved = 37; moved <= 5 * 37; moved += 37) {
        advect(endpoints, cells, 37);
        for (long at = first; const long cell : cells) wrong += (cell + moved) % ring != at++ ? 1 : 0;
        MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_MAX, comm);
    }
    return wrong;
}

}  // namespace

int main(int argc, char** argv) {
    int provided = 0;
    int rank = 0;
    omp_set_dynamic(0);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
    int wrong = run_on(MPI_COMM_WORLD);
    wrong += run_on(half);
    MPI_Comm_free(&half);

    if (rank == 0) std::printf("mpi_halo: %d wrong cells\n", wrong);
    MPI_Finalize();
    return wrong == 0 ? 0 : 1;
}
