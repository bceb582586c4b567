// The collectives that move data, within a group and between two.
#include "collective_trial.hpp"

using namespace test;

namespace {

// Rank r has r elements, with a gap before them, and the ranks descend in memory.
struct uneven_blocks {
    int length = size() * size();
    std::vector<int> counts = ascending(size());
    std::vector<int> places = table(size(), [](int of) { return (size() - 1 - of) * size() + 1; });

    std::vector<int> filled(auto value) const {
        std::vector all(length, spaced::unset);
        for (int of = 0; of < size(); ++of) std::fill_n(all.begin() + places[of], counts[of], value(of));
        return all;
    }
};

// Rank 0 and the others.
MPI_Comm first_against_the_rest() {
    MPI_Comm half = MPI_COMM_NULL, both = MPI_COMM_NULL;
    MUST(MPI_Comm_split(MPI_COMM_WORLD, rank() != 0, 0, &half));
    MUST(MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, rank() == 0 ? 1 : 0, 0, &both));
    MUST(MPI_Comm_free(&half));
    return both;
}

}  // namespace

TEST_CASE("a broadcast goes between different types of one signature") {
    in_every_form([](form how, int stride) {
        for (const int count : {0, 1, 3000}) {
            spaced data(ascending(count, 5 * rank()), rank() % 2 == 0 ? stride : 4 - stride);
            MUST(COLLECTIVE(Bcast, Ibcast, data.at(), count, data.type, 1, MPI_COMM_WORLD));
            CHECK(data.values() == ascending(count, 5));
        }
        int value = rank();
        MUST(COLLECTIVE(Bcast, Ibcast, &value, 1, rank() == 0 ? MPI_INT : MPI_UNSIGNED, 0, MPI_COMM_WORLD));
        CHECK(value == 0);
    });
}

TEST_CASE("gathers and scatters look at the root's arguments nowhere else") {
    in_every_form([](form how, int stride) {
        const bool root = rank() == 1;
        spaced own(ascending(2, 2 * rank()), 4 - stride), all(2 * size(), stride), back(2, stride);
        int* const address = root ? all.at() : nullptr;
        const MPI_Datatype type = root ? all.type : MPI_DATATYPE_NULL;
        MUST(COLLECTIVE(Gather, Igather, own.at(), 2, own.type, address, root ? 2 : -1, type, 1,
                        MPI_COMM_WORLD));
        if (root) CHECK(all.values() == ascending(2 * size()));
        MUST(COLLECTIVE(Scatter, Iscatter, address, root ? 2 : -1, type, back.at(), 2, back.type, 1,
                        MPI_COMM_WORLD));
        CHECK(back.values() == own.values());
    });
}

TEST_CASE("equal blocks move in place") {
    in_every_form([](form how, int stride) {
        const auto mine_only = table(size(), [](int i) { return i == rank() ? i : -1; });
        spaced all(mine_only, stride), gathered(mine_only, stride), own(1, 1);
        MUST(COLLECTIVE(Allgather, Iallgather, MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, all.at(), 1, all.type,
                        MPI_COMM_WORLD));
        CHECK(all.values() == ascending(size()));
        MUST(COLLECTIVE(Gather, Igather, rank() == 1 ? MPI_IN_PLACE : all.at(rank()), 1, MPI_INT,
                        gathered.at(), 1, gathered.type, 1, MPI_COMM_WORLD));
        CHECK(gathered.values() == (rank() == 1 ? ascending(size()) : mine_only));
        MUST(COLLECTIVE(Scatter, Iscatter, all.at(), 1, all.type, rank() == 1 ? MPI_IN_PLACE : own.at(), 1,
                        MPI_INT, 1, MPI_COMM_WORLD));
        CHECK(*own.at() == (rank() == 1 ? spaced::unset : rank()));
        spaced rows(ascending(size(), 10 * rank()), stride);
        MUST(COLLECTIVE(Alltoall, Ialltoall, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, rows.at(), 1, rows.type,
                        MPI_COMM_WORLD));
        CHECK(rows.values() == table(size(), [](int from) { return 10 * from + rank(); }));
    });
}

TEST_CASE("a scatter in place never writes to what it sends") {
    static constexpr std::array<int, 10> constant{0, 0, 1, 0, 2, 0, 3, 0, 4, 0};
    const spaced every_other(0, 2);
    int own = 0;
    MUST(MPI_Scatter(constant.data(), 1, every_other.type, rank() == 0 ? MPI_IN_PLACE : &own, 1, MPI_INT, 0,
                     MPI_COMM_WORLD));
    CHECK(own == rank());
}

TEST_CASE("uneven blocks may be empty, leave gaps, and have negative displacements") {
    in_every_form([](form how, int stride) {
        const uneven_blocks cut;
        const int middle = cut.length / 2;
        const auto places = table(size(), [&](int of) { return cut.places[of] - middle; });
        const auto expected = cut.filled([](int of) { return of; });
        spaced own(std::vector(rank(), rank()), 4 - stride), all(cut.length, stride),
            at_root(cut.length, stride), back(rank(), stride);
        MUST(COLLECTIVE(Allgatherv, Iallgatherv, own.at(), rank(), own.type, all.at(middle),
                        cut.counts.data(), places.data(), all.type, MPI_COMM_WORLD));
        CHECK(all.values() == expected);
        const int* const counts = rank() == 1 ? cut.counts.data() : nullptr;
        MUST(COLLECTIVE(Gatherv, Igatherv, own.at(), rank(), own.type, at_root.at(middle), counts,
                        places.data(), at_root.type, 1, MPI_COMM_WORLD));
        if (rank() == 1) CHECK(at_root.values() == expected);
        MUST(COLLECTIVE(Scatterv, Iscatterv, all.at(middle), counts, places.data(), all.type, back.at(),
                        rank(), back.type, 1, MPI_COMM_WORLD));
        CHECK(back.values() == own.values());
        spaced kept(cut.filled([](int of) { return of == rank() ? of : 0; }), stride);
        MUST(COLLECTIVE(Allgatherv, Iallgatherv, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, kept.at(),
                        cut.counts.data(), cut.places.data(), kept.type, MPI_COMM_WORLD));
        CHECK(kept.values() == expected);
    });
}

TEST_CASE("where received blocks overlap, the last one prevails") {
    const std::vector own(2, rank()), twos(size(), 2), places = ascending(size());
    std::vector all(size() + 1, -1), expected = places;
    expected.push_back(size() - 1);
    MUST(MPI_Allgatherv(own.data(), 2, MPI_INT, all.data(), twos.data(), places.data(), MPI_INT,
                        MPI_COMM_WORLD));
    CHECK(all == expected);
}

TEST_CASE("alltoallv may send one block to many, and alltoallw take absolute addresses") {
    in_every_form([](form how, int stride) {
        const uneven_blocks cut;
        const auto expected = cut.filled([](int of) { return of; });
        const std::vector counts(size(), rank()), zeros(size(), 0);
        spaced own(std::vector(rank(), rank()), 4 - stride), all(cut.length, stride),
            again(cut.length, stride);
        MUST(COLLECTIVE(Alltoallv, Ialltoallv, own.at(), counts.data(), zeros.data(), own.type, all.at(),
                        cut.counts.data(), cut.places.data(), all.type, MPI_COMM_WORLD));
        CHECK(all.values() == expected);

        const std::vector<MPI_Count> sent(size(), rank()), received(cut.counts.begin(), cut.counts.end());
        std::vector<MPI_Aint> starts(size()), addresses(size());
        for (int of = 0; of < size(); ++of) MUST(MPI_Get_address(again.at(cut.places[of]), &addresses[of]));
        std::vector own_types(size(), own.type), types(size(), again.type);
        types[0] = MPI_DATATYPE_NULL;
        MUST(test::call_as(how, MPI_Alltoallw_c, MPI_Ialltoallw_c, MPI_Alltoallw_init_c, own.at(),
                           sent.data(), starts.data(), own_types.data(), MPI_BOTTOM, received.data(),
                           addresses.data(), types.data(), MPI_COMM_WORLD));
        CHECK(again.values() == expected);
    });
}

TEST_CASE("persistent collectives run again with new data, in an order that differs between ranks") {
    spaced first(2, 3), second(2, 1);
    std::array<MPI_Request, 2> requests{};
    MUST(MPI_Bcast_init(first.at(), 2, first.type, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[rank() % 2]));
    MUST(MPI_Bcast_init(second.at(), 2, second.type, 1, MPI_COMM_WORLD, MPI_INFO_NULL,
                        &requests[1 - rank() % 2]));
    for (int round = 0; round < 3; ++round) {
        *first.at(1) = *second.at(1) = 10 * round + rank();
        MUST(MPI_Startall(2, requests.data()));
        MUST(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE));
        CHECK(*first.at(1) == 10 * round);
        CHECK(*second.at(1) == 10 * round + 1);
    }
    for (MPI_Request& each : requests) MUST(MPI_Request_free(&each));
}

TEST_CASE("a nonblocking collective outlives its type and its communicator, and delivers once") {
    MPI_Comm copy = MPI_COMM_NULL;
    MUST(MPI_Comm_dup(MPI_COMM_WORLD, &copy));
    std::array data{rank(), -1, rank()};
    MPI_Request request = MPI_REQUEST_NULL;
    MUST(MPI_Ibcast(data.data(), 2, spaced(0, 2).type, 1, copy, &request));
    MUST(MPI_Comm_free(&copy));
    for (int done = 0; done == 0;) MUST(MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE));
    CHECK(data == std::array{1, -1, 1});
    data[0] = 9;
    MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(data[0] == 9);
}

TEST_CASE("between groups, the ranks beside the root pass nothing") {
    MPI_Comm both = first_against_the_rest();
    in_every_form([&](form how, int stride) {
        const int root = rank() == 0 ? 0 : rank() == 1 ? MPI_ROOT : MPI_PROC_NULL;
        const bool idle = root == MPI_PROC_NULL;
        spaced data(ascending(2, rank()), stride), sum(2, stride);
        const int count = idle ? -1 : 2;
        const MPI_Datatype type = idle ? MPI_DATATYPE_NULL : data.type;
        MUST(COLLECTIVE(Reduce, Ireduce, data.at(), sum.at(), count, type, MPI_SUM, root, both));
        if (rank() == 1) CHECK(sum.values() == ascending(2));
        MUST(COLLECTIVE(Bcast, Ibcast, data.at(), count, type, root, both));
        CHECK(data.values() == ascending(2, std::max(rank(), 1)));

        spaced all(size() - 1, stride), own(std::vector{rank()}, 1), back(1, stride);
        MUST(COLLECTIVE(Gather, Igather, own.at(), 1, MPI_INT, all.at(), 1, all.type,
                        rank() == 0 ? MPI_ROOT : 0, both));
        if (rank() == 0) CHECK(all.values() == ascending(size() - 1, 1));
        MUST(COLLECTIVE(Scatter, Iscatter, all.at(), 1, all.type, back.at(), 1, back.type,
                        rank() == 0 ? MPI_ROOT : 0, both));
        if (rank() != 0) CHECK(*back.at() == rank());
    });
    MUST(MPI_Comm_free(&both));
}

TEST_CASE("between groups, each gets the other's data") {
    MPI_Comm both = first_against_the_rest();
    in_every_form([&](form how, int stride) {
        const int rest = size() - 1, others = rank() == 0 ? rest : 1,
                  total = rank() == 0 ? size() * rest / 2 : 0;
        spaced own(ascending(rest, rank()), stride), all(others, stride), sum(rest, stride),
            part(rest / size(both), stride);
        MUST(COLLECTIVE(Barrier, Ibarrier, both));
        MUST(COLLECTIVE(Allgather, Iallgather, own.at(), 1, own.type, all.at(), 1, all.type, both));
        CHECK(all.values() == ascending(others, rank() == 0 ? 1 : 0));
        MUST(COLLECTIVE(Alltoall, Ialltoall, own.at(), 1, own.type, all.at(), 1, all.type, both));
        CHECK(all.values() == ascending(others, rank() == 0 ? 1 : rank() - 1));
        MUST(COLLECTIVE(Allreduce, Iallreduce, own.at(), sum.at(), rest, own.type, MPI_SUM, both));
        CHECK(sum.values() == table(rest, [&](int i) { return total + others * i; }));
        MUST(COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, own.at(), part.at(), rest / size(both),
                        own.type, MPI_SUM, both));
        CHECK(part.values() == (rank() == 0 ? sum.values() : std::vector{rank() - 1}));
        CHECK_CLASS(COLLECTIVE(Scan, Iscan, own.at(), sum.at(), 1, own.type, MPI_SUM, both), MPI_ERR_COMM);
    });
    MUST(MPI_Comm_free(&both));
}

TEST_CASE("a collective refuses bad arguments, and the communicator goes on") {
    in_every_form([](form how, int stride) {
        spaced data(size(), stride);
        const std::vector ones(size(), 1), places = ascending(size());
        CHECK_CLASS(COLLECTIVE(Bcast, Ibcast, data.at(), 1, data.type, size(), MPI_COMM_WORLD), MPI_ERR_ROOT);
        CHECK_CLASS(COLLECTIVE(Bcast, Ibcast, data.at(), 1, data.type, MPI_ROOT, MPI_COMM_WORLD),
                    MPI_ERR_ROOT);
        CHECK_CLASS(COLLECTIVE(Bcast, Ibcast, data.at(), -1, data.type, 0, MPI_COMM_WORLD), MPI_ERR_COUNT);
        CHECK_CLASS(COLLECTIVE(Bcast, Ibcast, data.at(), 1, MPI_DATATYPE_NULL, 0, MPI_COMM_WORLD),
                    MPI_ERR_TYPE);
        CHECK_CLASS(COLLECTIVE(Bcast, Ibcast, MPI_IN_PLACE, 1, data.type, 0, MPI_COMM_WORLD), MPI_ERR_BUFFER);
        CHECK_CLASS(COLLECTIVE(Barrier, Ibarrier, MPI_COMM_NULL), MPI_ERR_COMM);
        std::array<int, 16> sent{}, room{};
        CHECK_CLASS(COLLECTIVE(Allgather, Iallgather, sent.data(), 1, MPI_INT, room.data(), 2, MPI_INT,
                               MPI_COMM_WORLD),
                    MPI_ERR_COUNT);
        CHECK_CLASS(
            COLLECTIVE(Alltoall, Ialltoall, sent.data(), 2, MPI_INT, room.data(), 1, MPI_INT, MPI_COMM_WORLD),
            MPI_ERR_TRUNCATE);
        CHECK_CLASS(COLLECTIVE(Gather, Igather, sent.data(), 1, MPI_INT, room.data(), 2, MPI_INT,
                               test::rank(), MPI_COMM_WORLD),
                    MPI_ERR_COUNT);
        CHECK_CLASS(COLLECTIVE(Scatter, Iscatter, sent.data(), 2, MPI_INT, room.data(), 1, MPI_INT,
                               test::rank(), MPI_COMM_WORLD),
                    MPI_ERR_TRUNCATE);
        CHECK_CLASS(COLLECTIVE(Allgatherv, Iallgatherv, data.at(), 1, data.type, nullptr, ones.data(),
                               places.data(), data.type, MPI_COMM_WORLD),
                    MPI_ERR_BUFFER);
        CHECK_CLASS(COLLECTIVE(Allgatherv, Iallgatherv, MPI_IN_PLACE, 1, data.type, data.at(), nullptr,
                               places.data(), data.type, MPI_COMM_WORLD),
                    MPI_ERR_ARG);
        CHECK_CLASS(COLLECTIVE(Alltoallw, Ialltoallw, MPI_IN_PLACE, nullptr, nullptr, nullptr, data.at(),
                               ones.data(), places.data(), nullptr, MPI_COMM_WORLD),
                    MPI_ERR_ARG);
        MUST(COLLECTIVE(Barrier, Ibarrier, MPI_COMM_WORLD));
    });
}

TEST_CASE("a request is not freed while its result has yet to be unpacked") {
    MPI_Datatype ends = MPI_DATATYPE_NULL;
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    std::array data{test::rank(), 5, test::rank()};
    MPI_Request request = MPI_REQUEST_NULL;
    MUST(MPI_Ibcast(data.data(), 1, ends, 0, MPI_COMM_WORLD, &request));
    if (test::rank() != 0) CHECK_CLASS(MPI_Request_free(&request), MPI_ERR_REQUEST);
    MUST(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(data == std::array{0, 5, 0});
    MPI_Type_free(&ends);
}
