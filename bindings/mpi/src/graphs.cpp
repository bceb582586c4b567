// Graph topologies: those that every rank knows whole, and distributed ones.
#include "topology.hpp"

namespace weft_mpi {
namespace {

int checked_node(int node, int nodes) {
    if (node < 0 || node >= nodes)
        refuse(MPI_ERR_RANK, "rank ", node, " is not among the ", nodes, " of the graph");
    return node;
}

// ---- Known whole

class whole_graph final : public topology {
public:
    static constexpr int constant = MPI_GRAPH;
    static constexpr const char* noun = "graph";

    whole_graph(const communicator& old, int nodes, const int* given_ends, const int* given_edges)
        : topology(constant) {
        old.require_intra();
        if (nodes > old.size())
            refuse(MPI_ERR_ARG, "the graph has more nodes than the ", old.size(), " ranks");
        int total = 0;
        for (const int end : array_of(given_ends, nodes, "nodes")) {
            if (end < total) refuse(MPI_ERR_ARG, "node ", ends.size(), " has a negative number of edges");
            ends.push_back(total = end);
        }
        for (const int node : array_of(given_edges, total, "edges"))
            edges.push_back(checked_node(node, nodes));
        if (old.rank() >= nodes) return;
        const std::span own = neighbours(old.rank());
        sources.assign(own.begin(), own.end());
        destinations = sources;
    }

    std::span<const int> neighbours(int node) const {
        const int end = ends[checked_node(node, static_cast<int>(ends.size()))];
        return {edges.begin() + (node == 0 ? 0 : ends[node - 1]), edges.begin() + end};
    }

    std::vector<int> ends, edges;
};

void map(const communicator& old, int nodes, const int* ends, const int* edges, int& rank) {
    const whole_graph checked(old, nodes, ends, edges);
    rank = old.rank() < nodes ? old.rank() : MPI_UNDEFINED;
}

void create(const communicator& old, int nodes, const int* ends, const int* edges, int /*reorder*/,
            MPI_Comm& made) {
    auto graph = std::make_shared<whole_graph>(old, nodes, ends, edges);
    std::optional core = old.core().subset(old.rank() < nodes);
    made = core ? publish_arranged(old, std::move(*core), std::move(graph)) : MPI_COMM_NULL;
}

void measure(const communicator& asked, int& nodes, int& edges) {
    nodes = static_cast<int>(topology_of<whole_graph>(asked).ends.size());
    edges = static_cast<int>(topology_of<whole_graph>(asked).edges.size());
}

void describe(const communicator& asked, int max_nodes, int max_edges, int* ends, int* edges) {
    tell(topology_of<whole_graph>(asked).ends, ends, max_nodes, "nodes");
    tell(topology_of<whole_graph>(asked).edges, edges, max_edges, "edges");
}

void count_neighbours(const communicator& in, int rank, int& found) {
    found = static_cast<int>(topology_of<whole_graph>(in).neighbours(rank).size());
}

void neighbours(const communicator& in, int rank, int room, int* found) {
    tell(topology_of<whole_graph>(in).neighbours(rank), found, room, "neighbours");
}

// ---- Distributed

struct distributed_graph final : topology {
    static constexpr int constant = MPI_DIST_GRAPH;
    static constexpr const char* noun = "distributed graph";

    explicit distributed_graph(bool has_weights) noexcept : topology(constant), weighted(has_weights) {}

    bool weighted;
    std::vector<int> source_weights, destination_weights;
};

// An array that the program passes as MPI_WEIGHTS_EMPTY has no room.
template <class T>
T* array_or_null(T* weights) noexcept {
    return weights != MPI_WEIGHTS_EMPTY ? weights : nullptr;
}

// Without weights, each edge has 1.
std::vector<int> weights_of(const int* given, MPI_Count edges) {
    if (given == MPI_UNWEIGHTED) return std::vector(static_cast<std::size_t>(edges), 1);
    const std::span all = array_of(array_or_null(given), edges, "weights");
    for (const int weight : all)
        if (weight < 0) refuse(MPI_ERR_ARG, "the weight ", weight, " is negative");
    return {all.begin(), all.end()};
}

std::vector<int> adjacent_ranks(const communicator& old, const int* given, int degree, const char* name) {
    std::vector<int> all;
    for (const int rank : array_of(given, degree, name))
        all.push_back(rank == MPI_PROC_NULL ? rank : checked_node(rank, old.size()));
    return all;
}

void create_adjacent(const communicator& old, int in_degree, const int* sources, const int* in_weights,
                     int out_degree, const int* destinations, const int* out_weights, const info* /*hints*/,
                     int /*reorder*/, MPI_Comm& made) {
    old.require_intra();
    auto graph =
        std::make_shared<distributed_graph>(in_weights != MPI_UNWEIGHTED && out_weights != MPI_UNWEIGHTED);
    graph->sources = adjacent_ranks(old, sources, in_degree, "sources");
    graph->destinations = adjacent_ranks(old, destinations, out_degree, "destinations");
    graph->source_weights = weights_of(in_weights, in_degree);
    graph->destination_weights = weights_of(out_weights, out_degree);
    // It finds edges that only one of their ends has named, on which a collective would wait for good.
    weft::graph agreed(old.core(), in_wefts_terms(graph->sources), in_wefts_terms(graph->destinations));
    made = publish_arranged(old, std::move(agreed.comm()), std::move(graph));
}

// Both ends of an edge hear of it from the rank that names it, so they have parallel edges in the same order.
void create_distributed(const communicator& old, int count, const int* sources, const int* degrees,
                        const int* destinations, const int* weights, const info* /*hints*/, int /*reorder*/,
                        MPI_Comm& made) {
    old.require_intra();
    struct edge {
        int from, to, weight;
    };
    MPI_Count total = 0;
    for (const int degree : array_of(degrees, count, "degrees"))
        total += std::ssize(array_of(destinations, degree, "destinations"));
    const std::vector all_weights = weights_of(weights, total);
    std::map<int, std::vector<edge>> named;
    for (std::size_t next = 0; const int from : array_of(sources, count, "sources")) {
        checked_node(from, old.size());
        for (const std::size_t end = next + *degrees++; next < end; ++next) {
            const edge each{from, checked_node(destinations[next], old.size()), all_weights[next]};
            named[each.from].push_back(each);
            if (each.to != each.from) named[each.to].push_back(each);
        }
    }
    auto graph = std::make_shared<distributed_graph>(weights != MPI_UNWEIGHTED);
    for (const auto& [sender, edges] : old.core().exchange(std::move(named))) {
        for (const auto [from, to, weight] : edges) {
            if (to == old.rank()) graph->sources.push_back(from), graph->source_weights.push_back(weight);
            if (from == old.rank())
                graph->destinations.push_back(to), graph->destination_weights.push_back(weight);
        }
    }
    made = publish_arranged(old, old.core().dup(), std::move(graph));
}

void count_adjacent(const communicator& in, int& in_degree, int& out_degree, int& weighted) {
    const auto& graph = topology_of<distributed_graph>(in);
    in_degree = static_cast<int>(graph.sources.size());
    out_degree = static_cast<int>(graph.destinations.size());
    weighted = graph.weighted;
}

void adjacent(const communicator& in, int max_in, int* sources, int* in_weights, int max_out,
              int* destinations, int* out_weights) {
    const auto& graph = topology_of<distributed_graph>(in);
    tell(graph.sources, sources, max_in, "sources");
    tell(graph.destinations, destinations, max_out, "destinations");
    if (!graph.weighted) return;
    if (in_weights != MPI_UNWEIGHTED)
        tell(graph.source_weights, array_or_null(in_weights), max_in, "weights");
    if (out_weights != MPI_UNWEIGHTED)
        tell(graph.destination_weights, array_or_null(out_weights), max_out, "weights");
}

}  // namespace

WEFT_MPI_ENTRY(Graph_create, 6, create);
WEFT_MPI_ENTRY(Graph_map, 5, map);
WEFT_MPI_ENTRY(Graphdims_get, 3, measure);
WEFT_MPI_ENTRY(Graph_get, 5, describe);
WEFT_MPI_ENTRY(Graph_neighbors_count, 3, count_neighbours);
WEFT_MPI_ENTRY(Graph_neighbors, 4, neighbours);
WEFT_MPI_ENTRY(Dist_graph_create, 9, create_distributed);
WEFT_MPI_ENTRY(Dist_graph_create_adjacent, 10, create_adjacent);
WEFT_MPI_ENTRY(Dist_graph_neighbors_count, 4, count_adjacent);
WEFT_MPI_ENTRY(Dist_graph_neighbors, 7, adjacent);

}  // namespace weft_mpi
