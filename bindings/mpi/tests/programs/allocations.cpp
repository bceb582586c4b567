// Fails if a collective with blocks of a predefined type allocates in the steady state. It is one rank, so
// that no message comes early.
#include <mpi.h>

#include <cstdio>
#include <cstdlib>

namespace {

thread_local long allocations = 0;

void call_each(MPI_Comm ring) {
    const int counts[2] = {1, 1}, places[2] = {0, 1}, sent[2] = {};
    const MPI_Datatype type = MPI_INT, types[2] = {type, type};
    const MPI_Aint bytes[2] = {0, sizeof(int)};
    int received[2];
    MPI_Gatherv(sent, 1, type, received, counts, places, type, 0, ring);
    MPI_Scatterv(sent, counts, places, type, received, 1, type, 0, ring);
    MPI_Allgatherv(sent, 1, type, received, counts, places, type, ring);
    MPI_Alltoallv(sent, counts, places, type, received, counts, places, type, ring);
    MPI_Alltoallw(sent, counts, places, types, received, counts, places, types, ring);
    MPI_Reduce_scatter(sent, received, counts, type, MPI_SUM, ring);
    MPI_Neighbor_allgather(sent, 1, type, received, 1, type, ring);
    MPI_Neighbor_alltoallw(sent, counts, bytes, types, received, counts, bytes, types, ring);
    MPI_Request request;
    MPI_Ineighbor_alltoallv(sent, counts, places, type, received, counts, places, type, ring, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

}  // namespace

void* operator new(std::size_t bytes) { return ++allocations, std::malloc(bytes); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

int main() {
    MPI_Init(nullptr, nullptr);
    const int one = 1;
    MPI_Comm ring;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &one, &one, 0, &ring);
    for (int round = 0; round < 100; ++round) call_each(ring);
    const long before = allocations;
    for (int round = 0; round < 100; ++round) call_each(ring);
    std::printf("%s, and then %ld\n", before > 0 ? "some allocations" : "none counted", allocations - before);
    MPI_Finalize();
}
