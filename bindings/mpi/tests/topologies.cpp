// Grids and graphs, and the collectives among their neighbours.
#include "collective_trial.hpp"

using namespace test;

namespace {

int topology_kind(MPI_Comm of) {
    int kind = 0;
    MUST(MPI_Topo_test(of, &kind));
    return kind;
}

MPI_Comm grid_of(const std::vector<int>& extents, const std::vector<int>& periodic) {
    MPI_Comm made = MPI_COMM_NULL;
    MUST(MPI_Cart_create(MPI_COMM_WORLD, static_cast<int>(extents.size()), extents.data(), periodic.data(), 1,
                         &made));
    return made;
}

// Block i of rank r is 100 r + i. Each call that has a block for each destination must receive `expected`.
void check_alltoalls(MPI_Comm on, int destinations, const std::vector<int>& expected) {
    in_every_form([&](form how, int stride) {
        const int sources = static_cast<int>(expected.size()), most = std::max(sources, destinations);
        spaced sent(ascending(destinations, 100 * rank(on)), 4 - stride), even(sources, stride),
            listed(sources, stride), typed(sources, stride);
        MUST(COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, sent.at(), 1, sent.type, even.at(), 1,
                        even.type, on));
        CHECK(even.values() == expected);
        const std::vector ones(most, 1), places = ascending(most);
        MUST(COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, sent.at(), ones.data(), places.data(),
                        sent.type, listed.at(), ones.data(), places.data(), listed.type, on));
        CHECK(listed.values() == expected);
        const std::vector types(most, MPI_INT);
        std::vector<MPI_Aint> from(most), to(most);
        for (MPI_Aint i = 0; i < most; ++i) from[i] = 4 * i * (4 - stride), to[i] = 4 * i * stride;
        MUST(COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, sent.at(), ones.data(), from.data(),
                        types.data(), typed.at(), ones.data(), to.data(), types.data(), on));
        CHECK(typed.values() == expected);
    });
}

}  // namespace

TEST_CASE("MPI_Dims_create balances the extents that are left to it") {
    std::vector extents{0, 3, 0, 0};
    MUST(MPI_Dims_create(72, 4, extents.data()));
    CHECK(extents == std::vector{4, 3, 3, 2});
    extents = {0, 0, 0};
    MUST(MPI_Dims_create(19008, 3, extents.data()));
    CHECK(extents == std::vector{33, 24, 24});
    extents = {0, 5};
    CHECK_CLASS(MPI_Dims_create(72, 2, extents.data()), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Dims_create(0, 1, extents.data()), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Dims_create(1, -1, extents.data()), MPI_ERR_DIMS);
    int unfilled = 0, place = 0;
    CHECK_CLASS(MPI_Cart_map(MPI_COMM_WORLD, 1, &unfilled, &unfilled, &place), MPI_ERR_DIMS);
}

TEST_CASE("a grid is in row-major order, and leaves out the ranks that have no place") {
    const int rows = size() / 2;
    MPI_Comm grid = grid_of({rows, 2}, {0, 1});
    REQUIRE((grid == MPI_COMM_NULL) == (rank() >= 2 * rows));
    if (grid == MPI_COMM_NULL) return;
    CHECK(topology_kind(grid) == MPI_CART);
    std::array<int, 2> extents{}, periodic{}, own{};
    MUST(MPI_Cart_get(grid, 2, extents.data(), periodic.data(), own.data()));
    CHECK((extents == std::array{rows, 2} && periodic == std::array{0, 1} &&
           own == std::array{rank() / 2, rank() % 2}));
    int found = 0, above = 0, below = 0;
    MUST(MPI_Cart_rank(grid, std::array{rows - 1, -3}.data(), &found));
    CHECK(found == 2 * rows - 1);
    MUST(MPI_Cart_shift(grid, 0, 1, &above, &below));
    CHECK(above == (own[0] == 0 ? MPI_PROC_NULL : rank() - 2));
    CHECK(below == (own[0] == rows - 1 ? MPI_PROC_NULL : rank() + 2));
    CHECK_CLASS(MPI_Cart_rank(grid, std::array{rows, 0}.data(), &found), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Cart_coords(grid, 2 * rows, 2, own.data()), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Cart_coords(grid, 0, 1, own.data()), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Cart_shift(grid, 2, 1, &above, &below), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Graphdims_get(grid, &above, &below), MPI_ERR_TOPOLOGY);

    MPI_Comm column = MPI_COMM_NULL;
    MUST(MPI_Cart_sub(grid, std::array{1, 0}.data(), &column));
    MUST(MPI_Cartdim_get(column, &found));
    CHECK((found == 1 && size(column) == rows && rank(column) == own[0]));
    MUST(MPI_Comm_free(&column));
    MUST(MPI_Comm_free(&grid));
}

TEST_CASE("what leaves a grid's rank downwards arrives from above, also in rings of one and two") {
    for (const int extent : {2, size()}) {
        MPI_Comm grid = grid_of({1, extent, 1}, {1, 1, 0});
        if (grid == MPI_COMM_NULL) continue;
        const int own = 100 * rank(), below = 100 * ((rank() + extent - 1) % extent),
                  above = 100 * ((rank() + 1) % extent);
        check_alltoalls(grid, 6, {own + 1, own, below + 3, above + 2, spaced::unset, spaced::unset});
        in_every_form([&](form how, int stride) {
            spaced sent(std::vector{own, own}, stride), all(6, stride), listed(6, stride);
            MUST(COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, sent.at(), 1, sent.type, all.at(), 1,
                            all.type, grid));
            CHECK(all.values() == std::vector{own, own, below, above, spaced::unset, spaced::unset});
            const std::vector ones(6, 1), backwards{5, 4, 3, 2, 1, 0};
            MUST(COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, sent.at(), 1, sent.type, listed.at(),
                            ones.data(), backwards.data(), listed.type, grid));
            CHECK(listed.values() == std::vector{spaced::unset, spaced::unset, above, below, own, own});
        });
        MUST(MPI_Comm_free(&grid));
    }
}

TEST_CASE("duplicates keep the topology, and no receive meets the neighbours' traffic") {
    MPI_Comm ring = grid_of({size()}, {1}), copy = MPI_COMM_NULL, later = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    MUST(MPI_Comm_dup(ring, &copy));
    MUST(MPI_Comm_idup(ring, &later, &request));
    MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
    for (MPI_Comm each : {ring, copy, later}) {
        int message = 0;
        MUST(MPI_Irecv(&message, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, each, &request));
        check_alltoalls(each, 2, {100 * previous() + 1, 100 * next()});
        MUST(MPI_Send(std::array{-5}.data(), 1, MPI_INT, next(), 0, each));
        MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK(message == -5);
        MUST(MPI_Comm_free(&each));
    }
}

TEST_CASE("a graph tells every rank's neighbours, and matches parallel edges in order") {
    const std::vector ends{3, 5}, edges{1, 0, 1, 0, 0};
    MPI_Comm graph = MPI_COMM_NULL;
    CHECK_CLASS(MPI_Graph_create(MPI_COMM_WORLD, 1, ends.data(), edges.data(), 0, &graph), MPI_ERR_RANK);
    MUST(MPI_Graph_create(MPI_COMM_WORLD, 2, ends.data(), edges.data(), 0, &graph));
    REQUIRE((graph == MPI_COMM_NULL) == (rank() >= 2));
    if (graph == MPI_COMM_NULL) return;
    std::vector<int> found_ends(2), found_edges(5), neighbours(3, -1);
    MUST(MPI_Graph_get(graph, 2, 5, found_ends.data(), found_edges.data()));
    CHECK((topology_kind(graph) == MPI_GRAPH && found_ends == ends && found_edges == edges));
    MUST(MPI_Graph_neighbors(graph, 0, 2, neighbours.data()));
    CHECK(neighbours == std::vector{1, 0, -1});
    check_alltoalls(graph, rank() == 0 ? 3 : 2, rank() == 0 ? std::vector{100, 1, 101} : std::vector{0, 2});
    MUST(MPI_Comm_free(&graph));
}

TEST_CASE("any rank may name the edges of a distributed graph") {
    const int from = next(), degree = 3;
    const std::vector to{rank(), from, rank()}, weights{7, 8, 9};
    MPI_Comm graph = MPI_COMM_NULL;
    MUST(MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &from, &degree, to.data(), weights.data(), MPI_INFO_NULL, 0,
                               &graph));
    int in_degree = 0, out_degree = 0, weighted = 0;
    MUST(MPI_Dist_graph_neighbors_count(graph, &in_degree, &out_degree, &weighted));
    REQUIRE((topology_kind(graph) == MPI_DIST_GRAPH && in_degree == 3 && out_degree == 3 && weighted == 1));
    std::vector<int> sources(3), in_weights(3), destinations(3), out_weights(3);
    MUST(MPI_Dist_graph_neighbors(graph, 3, sources.data(), in_weights.data(), 3, destinations.data(),
                                  out_weights.data()));
    CHECK(destinations == std::vector{previous(), rank(), previous()});
    CHECK(out_weights == weights);
    check_alltoalls(graph, 3, table(3, [&](int i) { return 100 * sources[i] + in_weights[i] - 7; }));
    MUST(MPI_Comm_free(&graph));
}

TEST_CASE("a distributed graph keeps the order of adjacent ranks, and refuses edges with one end") {
    const auto create = [](const std::vector<int>& sources, const std::vector<int>& destinations,
                           MPI_Comm& made) {
        return MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, static_cast<int>(sources.size()),
                                              sources.data(), MPI_UNWEIGHTED,
                                              static_cast<int>(destinations.size()), destinations.data(),
                                              MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &made);
    };
    MPI_Comm graph = MPI_COMM_NULL;
    CHECK(outcome(create({}, {next()}, graph)).says("the sources of rank 0"));
    CHECK_CLASS(create({size()}, {}, graph), MPI_ERR_RANK);
    const auto others = table(size() - 1, [](int i) { return size() - 1 - i; });
    MUST(rank() == 0 ? create(others, {}, graph) : create({}, {0}, graph));
    check_alltoalls(graph, rank() == 0 ? 0 : 1,
                    table(rank() == 0 ? size() - 1 : 0, [&](int i) { return 100 * others[i]; }));
    MUST(MPI_Comm_free(&graph));
}

TEST_CASE("a call that needs a topology refuses a communicator without one") {
    int value = 0;
    MPI_Comm made = MPI_COMM_NULL;
    CHECK(topology_kind(MPI_COMM_WORLD) == MPI_UNDEFINED);
    CHECK_CLASS(MPI_Cartdim_get(MPI_COMM_WORLD, &value), MPI_ERR_TOPOLOGY);
    CHECK_CLASS(MPI_Neighbor_allgather(&value, 0, MPI_INT, &value, 0, MPI_INT, MPI_COMM_WORLD),
                MPI_ERR_TOPOLOGY);
    CHECK_CLASS(MPI_Cart_create(MPI_COMM_WORLD, 2, std::array{1 << 30, 1 << 30}.data(),
                                std::array{0, 0}.data(), 0, &made),
                MPI_ERR_DIMS);
}
