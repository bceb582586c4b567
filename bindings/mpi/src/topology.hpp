// What a communicator's ranks are arranged as. It never changes, so duplicates share it. No rank is
// renumbered.
#pragma once

#include "communicator.hpp"

namespace weft_mpi {

// Each kind has its `constant` for MPI_Topo_test, and a `noun`.
class topology {
public:
    virtual ~topology() = default;

    // On a comm whose ranks all have their side of it.
    weft::graph graph_on(weft::comm core) const;

    const int kind;

    // Of this rank, in the order of a neighbour collective's blocks. Any may be MPI_PROC_NULL.
    std::vector<int> sources, destinations;

protected:
    explicit topology(int constant) noexcept : kind(constant) {}
};

// Neighbours as weft names them.
std::vector<int> in_wefts_terms(std::vector<int> ranks);

// Refuse a communicator that has none, or another kind.
const topology& topology_of(const communicator& asked);

template <std::derived_from<topology> Kind>
const Kind& topology_of(const communicator& asked) {
    if (topology_of(asked).kind != Kind::constant)
        refuse(MPI_ERR_TOPOLOGY, "the communicator is no ", Kind::noun);
    return static_cast<const Kind&>(*asked.topology);
}

// A communicator for the program.
MPI_Comm publish_arranged(const communicator& old, weft::comm core,
                          std::shared_ptr<const topology> arrangement);

// Answers a query, as far as there is room.
void tell(std::span<const int> values, int* place, int room, const char* name);

}  // namespace weft_mpi
