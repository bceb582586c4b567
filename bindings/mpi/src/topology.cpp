// What all topologies have in common, and the collectives among neighbours.
#include "topology.hpp"

#include "collective.hpp"

namespace weft_mpi {

std::vector<int> in_wefts_terms(std::vector<int> ranks) {
    std::ranges::replace(ranks, MPI_PROC_NULL, weft::no_rank);
    return ranks;
}

weft::graph topology::graph_on(weft::comm core) const {
    return weft::graph::adopt(std::move(core), in_wefts_terms(sources), in_wefts_terms(destinations));
}

const topology& topology_of(const communicator& asked) {
    if (!asked.topology) refuse(MPI_ERR_TOPOLOGY, "the communicator has no topology");
    return *asked.topology;
}

MPI_Comm publish_arranged(const communicator& old, weft::comm core,
                          std::shared_ptr<const topology> arrangement) {
    const auto made = old.derive();
    made->topology = std::move(arrangement);
    made->adopt(std::move(core));
    return publish(made);
}

void tell(std::span<const int> values, int* place, int room, const char* name) {
    const std::span filled = array_of(place, std::min<MPI_Count>(room, std::ssize(values)), name);
    std::copy_n(values.begin(), filled.size(), filled.begin());
}

namespace {

void test_topology(const communicator& asked, int& kind) {
    kind = asked.topology ? asked.topology->kind : MPI_UNDEFINED;
}

// What an allgather sends.
struct same_block {
    even_blocks whole;
    buffer operator[](int /*index*/) const { return whole.first(); }
};

// The block of a neighbour that is not there is not looked at.
block_list blocks_for(const auto& blocks, std::span<const int> neighbours) {
    block_list all;
    all.reserve(neighbours.size());
    for (int index = 0; index < std::ssize(neighbours); ++index)
        all.push_back(neighbours[index] != MPI_PROC_NULL ? blocks[index] : plain_bytes(nullptr, 0));
    return all;
}

plan among_neighbours(const auto& sent, const auto& received, const communicator& on) {
    const topology& edges = topology_of(on);
    block_list in = blocks_for(sent, edges.destinations);
    // In a ring of one or two, what leaves downwards arrives from above. weft matches such edges in order.
    for (std::size_t lower = 0; edges.kind == MPI_CART && lower < in.size(); lower += 2)
        if (edges.destinations[lower] == edges.destinations[lower + 1]) std::swap(in[lower], in[lower + 1]);
    return {.kind = collective::alltoallv,
            .in = operand::read(in),
            .out = operand::written(blocks_for(received, edges.sources)),
            .among_neighbours = true};
}

template <class... Form>
void allgather(const void* send, MPI_Count send_count, MPI_Datatype send_type, void* receive, MPI_Count count,
               MPI_Datatype type, communicator& on, Form... form) {
    perform(
        among_neighbours(same_block{{send, send_count, send_type}}, even_blocks{receive, count, type}, on),
        on, form...);
}

template <class... Form>
void allgatherv(const void* send, MPI_Count send_count, MPI_Datatype send_type, void* receive,
                in::integers counts, in::integers displacements, MPI_Datatype type, communicator& on,
                Form... form) {
    perform(among_neighbours(same_block{{send, send_count, send_type}},
                             listed_blocks{receive, counts, displacements, type}, on),
            on, form...);
}

template <class... Form>
void alltoall(const void* send, MPI_Count send_count, MPI_Datatype send_type, void* receive, MPI_Count count,
              MPI_Datatype type, communicator& on, Form... form) {
    perform(among_neighbours(even_blocks{send, send_count, send_type}, even_blocks{receive, count, type}, on),
            on, form...);
}

// alltoallv has one datatype for each side, and alltoallw arrays of them.
template <class Blocks, class Types, class... Form>
void alltoall_of(const void* send, in::integers send_counts, in::integers send_displacements,
                 Types send_types, void* receive, in::integers counts, in::integers displacements,
                 Types types, communicator& on, Form... form) {
    perform(among_neighbours(Blocks{send, send_counts, send_displacements, send_types},
                             Blocks{receive, counts, displacements, types}, on),
            on, form...);
}

template <class... Form>
constexpr auto alltoallv = alltoall_of<listed_blocks, MPI_Datatype, Form...>;
template <class... Form>
constexpr auto alltoallw = alltoall_of<typed_blocks, const MPI_Datatype*, Form...>;

}  // namespace

WEFT_MPI_ENTRY(Topo_test, 2, test_topology);
WEFT_MPI_COLLECTIVE_ENTRIES(Neighbor_allgather, Ineighbor_allgather, 7, 8, 9, allgather);
WEFT_MPI_COLLECTIVE_ENTRIES(Neighbor_allgatherv, Ineighbor_allgatherv, 8, 9, 10, allgatherv);
WEFT_MPI_COLLECTIVE_ENTRIES(Neighbor_alltoall, Ineighbor_alltoall, 7, 8, 9, alltoall);
WEFT_MPI_COLLECTIVE_ENTRIES(Neighbor_alltoallv, Ineighbor_alltoallv, 9, 10, 11, alltoallv);
WEFT_MPI_COLLECTIVE_ENTRIES(Neighbor_alltoallw, Ineighbor_alltoallw, 9, 10, 11, alltoallw);

}  // namespace weft_mpi
