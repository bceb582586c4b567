// MPI on the ranks of run(), with no MPI_Init. Each set may have the addresses of the one before.
#include <weft/to_mpi.hpp>

namespace {

void expect(bool holds, const char* claim) {
    if (!holds) throw std::logic_error(claim);
}

void use_mpi(weft::agent& me) {
    weft::comm& world = me.world();
    int flag = -1;
    MPI_Initialized(&flag);
    expect(flag == 0, "a new thread has no MPI");

    weft::comm reversed = world.split(0, -world.rank());
    MPI_Comm lent = weft::to_mpi(reversed);
    MPI_Initialized(&flag);
    expect(flag == 1, "lending starts MPI");
    int rank = -1, world_rank = -1, sum = 0;
    MPI_Comm_rank(lent, &rank);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    expect(rank == reversed.rank() && world_rank == world.rank(), "the ranks are weft's");
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    expect(sum == world.size() * (world.size() - 1) / 2, "all take part");

    weft::request sent = reversed.isend(world_rank, rank, 7);
    MPI_Recv(&sum, 1, MPI_INT, rank, 7, lent, MPI_STATUS_IGNORE);
    sent.wait();
    expect(sum == world_rank, "the messages are the same");

    MPI_Comm_free(&lent);
    reversed.barrier();
}

}  // namespace

int main() {
    for (const int count : {3, 3, 2}) weft::endpoint_set(count).run(use_mpi);
}
