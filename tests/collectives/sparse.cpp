// exchange(), and the collectives of a graph.
#include "support/internals.hpp"
#include "support/simulated_job.hpp"

#include <weft/graph.hpp>

#include <array>
#include <random>

namespace test {
namespace {

using graph = weft::basic_graph<profile>;
using int_lists = std::map<int, std::vector<int>>;

// Every rank can work out what any other sends.
int_lists sent_in_lap(int from, int size, int lap) {
    constexpr std::array<std::size_t, 6> lengths{0, 1, 3, 300, 5000, 40000};
    std::minstd_rand random(1 + 1000 * lap + from);
    random.discard(2);
    int_lists all;
    for (auto count = random() % 4; count > 0; --count) {
        const auto to = static_cast<int>(random() % size);
        all[to].assign(lengths[random() % (lap % 8 == 0 ? 6 : 4)], 10000 * lap + 100 * from + to);
    }
    return all;
}

std::string outline(const int_lists& lists) {
    std::string words;
    for (const auto& [rank, data] : lists)
        words +=
            weft::detail::text("[", rank, ": ", data.size(), " of ", data.empty() ? 0 : data.back(), "]");
    return words;
}

// With duplicates, loops and no_rank. Some ranks have none.
std::vector<int> random_destinations(int from, int size, unsigned seed) {
    std::mt19937 random(1000 * seed + from);
    std::vector<int> all(random() % 6);
    for (int& each : all) each = random() % 8 == 0 ? weft::no_rank : static_cast<int>(random() % size);
    return all;
}

// An edge is its rank and its index among that rank's destinations.
using graph_edge = std::pair<int, int>;

std::vector<graph_edge> edges_to(int rank, int size, unsigned seed) {
    std::vector<graph_edge> all;
    for (int from = 0; from < size; ++from)
        for (int i = 0; const int to : random_destinations(from, size, seed)) {
            if (to == rank) all.emplace_back(from, i);
            ++i;
        }
    return all;
}

void try_neighbour_collectives(comm& world, unsigned seed) {
    CAPTURE(seed);
    const int rank = world.rank();
    graph around(world, random_destinations(rank, world.size(), seed));
    const std::vector<graph_edge> incoming = edges_to(rank, world.size(), seed);
    REQUIRE(std::ranges::equal(around.sources(), incoming, {}, {}, &graph_edge::first));
    REQUIRE(std::ranges::equal(around.destinations(), random_destinations(rank, world.size(), seed)));
    std::vector<graph_edge> outgoing(around.destinations().size());
    for (int i = 0; graph_edge & each : outgoing) each = {rank, i++};

    const auto counts = [](const std::vector<graph_edge>& edges, auto length) {
        std::vector<int> all(edges.size());
        std::ranges::transform(edges, all.begin(), length);
        return all;
    };
    const auto packed = [](const std::vector<graph_edge>& edges, auto length, bool by_edge) {
        std::vector<int> all;
        for (const graph_edge& each : edges)
            all.insert(all.end(), length(each), 100 * each.first + (by_edge ? each.second : 0));
        return all;
    };
    const int scale = std::array{1, 7, 3000}[seed % 3];
    const auto equal = [&](graph_edge /*edge*/) { return scale; };
    const auto by_rank = [&](graph_edge edge) { return scale * (edge.first % 3); };
    const auto by_edge = [&](graph_edge edge) { return scale * ((edge.first + edge.second) % 3); };

    const std::array expected{packed(incoming, equal, false), packed(incoming, by_rank, false),
                              packed(incoming, equal, true), packed(incoming, by_edge, true)};
    const std::array in{packed({{rank, 0}}, equal, false), packed({{rank, 0}}, by_rank, false),
                        packed(outgoing, equal, true), packed(outgoing, by_edge, true)};
    std::array<std::vector<int>, 4> out;
    for (std::size_t i = 0; i < out.size(); ++i) out[i].assign(expected[i].size(), -1);
    if ((seed + rank) % 2 == 0) {
        around.allgather(in[0], out[0]);
        around.allgatherv(in[1], out[1], counts(incoming, by_rank));
        around.alltoall(in[2], out[2]);
        around.alltoallv(in[3], counts(outgoing, by_edge), out[3], counts(incoming, by_edge));
    } else {
        std::array pending{
            around.iallgather(in[0], out[0]), around.iallgatherv(in[1], out[1], counts(incoming, by_rank)),
            around.ialltoall(in[2], out[2]),
            around.ialltoallv(in[3], counts(outgoing, by_edge), out[3], counts(incoming, by_edge))};
        weft::wait_all(pending);
    }
    CHECK(out == expected);

    // In place, with a gap after each block, which come in reverse.
    const auto reversed = [&](std::size_t count) {
        std::vector<long> offsets(count);
        for (std::size_t i = 0; i < count; ++i) offsets[i] = static_cast<long>(2 * (count - 1 - i));
        return weft::blocks(std::vector(count, 1), offsets);
    };
    std::vector<graph_edge> both(2 * std::max(outgoing.size(), incoming.size()), {-1, -1});
    for (std::size_t i = 0; i < outgoing.size(); ++i) both[2 * (outgoing.size() - 1 - i)] = outgoing[i];
    std::vector<graph_edge> wanted = both;
    for (std::size_t i = 0; i < incoming.size(); ++i) wanted[2 * (incoming.size() - 1 - i)] = incoming[i];
    const weft::any_buffer untyped(both.data(), both.size(), weft::datatype::of<graph_edge>());
    weft::request last =
        around.ialltoallv(untyped, reversed(outgoing.size()), untyped, reversed(incoming.size()));
    { const graph gone = std::move(around); }
    last.wait();
    CHECK(both == wanted);
}

failure failure_of_job(int ranks, const std::function<void(comm&)>& body) {
    return failure_of([&] {
        endpoint_set endpoints(ranks);
        endpoints.run([&](agent& me) { body(me.world()); });
        endpoints.close();
    });
}

struct exchange_cost {
    std::size_t bytes = 0;    // that a rank allocates
    std::size_t packets = 0;  // that it sends to other processes
};

// On average, in a communicator's first exchange, with four neighbours. That includes opening the channels.
exchange_cost cost_of_exchange(int processes, int ranks_in_each) {
    std::atomic<std::size_t> allocated{0};
    std::atomic<std::size_t> packets{0};
    simulate_job(std::vector(processes, ranks_in_each), hosts::one_each, [&](const simulated_process& own) {
        make_set(own, {.stack_bytes = 256 << 10}).run([&](weft::agent& me) {
            weft::comm& world = me.world();
            const int size = world.size();
            int_lists outgoing;
            for (const int step : {1, size - 1, ranks_in_each, size - ranks_in_each})
                outgoing[(world.rank() + step) % size] = {world.rank()};
            const std::size_t before = bytes_allocated_by_this_thread();
            const int_lists incoming = world.exchange(std::move(outgoing));
            allocated += bytes_allocated_by_this_thread() - before;
            packets += core_of(world).traffic().sent;
            CHECK(incoming.size() == 4);
            for (const auto& [from, data] : incoming) CHECK(data == std::vector{from});
        });
    });
    const auto ranks = static_cast<std::size_t>(processes) * static_cast<std::size_t>(ranks_in_each);
    return {allocated / ranks, packets / ranks};
}

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("exchanges that follow one another never mix, nor meet the user's messages") {
    on_every_rank([](comm& world) {
        int never = 0;
        weft::request decoy =
            profile::wildcards ? world.irecv(never, weft::any_source, weft::any_tag) : world.irecv(never, 0);
        for (int lap = 0; lap < 40; ++lap) {
            weft::request earlier = lap % 5 == 0 ? world.ibarrier() : weft::request();
            int_lists expected;
            for (int from = 0; from < world.size(); ++from)
                if (auto sent = sent_in_lap(from, world.size(), lap).extract(world.rank()))
                    expected[from] = std::move(sent.mapped());
            const int_lists got = world.exchange(sent_in_lap(world.rank(), world.size(), lap));
            CHECK_MESSAGE(got == expected, "lap ", lap, ", rank ", world.rank(), ": ", outline(got), " for ",
                          outline(expected));
            earlier.wait();
        }
        CHECK(decoy.cancel());
        world.barrier();

        weft::request own = world.isend(never, world.rank());
        CHECK(world.exchange(int_lists()).empty());
        world.recv(never, world.rank());
        own.wait();
    });
}

TEST_CASE("within a process, an exchange hands over the vectors themselves") {
    on_every_rank([](comm& world) {
        comm& here = world.endpoint().process();
        std::map<int, std::vector<std::uintptr_t>> outgoing;
        for (int to = 0; to < here.size(); ++to) {
            outgoing[to].resize(to % 2 == 0 ? 1 : 100000);
            outgoing[to][0] = reinterpret_cast<std::uintptr_t>(outgoing[to].data());
        }
        const auto incoming = here.exchange(std::move(outgoing));
        CHECK(std::ssize(incoming) == here.size());
        for (const auto& [from, data] : incoming)
            CHECK(data[0] == reinterpret_cast<std::uintptr_t>(data.data()));
    });
}

TEST_CASE("the collectives of random graphs agree with the oracle") {
    on_every_rank([](comm& world) {
        for (unsigned seed = 0; seed < 6; ++seed) try_neighbour_collectives(world, seed);
    });
}

TEST_CASE("a graph may name its sources, and its calls mix with other collectives") {
    on_every_rank([](comm& world) {
        const int next = (world.rank() + 1) % world.size();
        const int previous = (world.rank() + world.size() - 1) % world.size();
        graph ring(world, {next, weft::no_rank, previous}, {previous, next});
        for (int lap = 0; lap < 30; ++lap) {
            std::array got{-1, -1, -1};
            ring.allgather(world.rank() + lap, got);
            CHECK(got == std::array{next + lap, -1, previous + lap});
            if (lap % 3 == 2) CHECK(ring.comm().allreduce(1, std::plus{}) == world.size());
        }
        const failure wrong =
            failure_of([&] { graph(world, {}, world.rank() == 1 ? std::vector{0} : std::vector<int>()); });
        CHECK(wrong == weft::errc::mismatch);
        CHECK(wrong.says("the sources of rank 0 are not"));
    });
}

TEST_CASE("a graph can take over a communicator without a call of the other ranks") {
    on_every_rank([](comm& world) {
        const int own = world.rank();
        if (comm copy = world.dup(); own == 0)
            CHECK(failure_of([&] { graph::adopt(std::move(copy), {}, {own}); }) ==
                  weft::errc::invalid_argument);
        const int next = (own + 1) % world.size();
        graph ring = graph::adopt(world.dup(), {next}, {(own + world.size() - 1) % world.size()});
        int got = -1;
        ring.allgather(own, got);
        CHECK(got == next);
    });
}

TEST_CASE("a graph's call waits for neighbours alone") {
    on_every_rank([](comm& world) {
        graph pair(world, world.rank() == 0 ? std::vector{1} : std::vector<int>());
        std::vector<int> got(pair.sources().size());
        if (world.rank() > 1) world.barrier();
        pair.allgather(7, got);
        if (world.rank() <= 1) world.barrier();
        CHECK(got == std::vector(world.rank() == 1 ? 1 : 0, 7));
    });
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("alone");

TEST_CASE("graphs agree with the oracle at other numbers of ranks") {
    for (const int size : {1, 2, 11})
        on_threads(size, [](comm& world) {
            for (unsigned seed = 10; seed < 20; ++seed) try_neighbour_collectives(world, seed);
        });
}

TEST_CASE("a graph's call works for the members of an agent group") {
    on_threads(2, [](comm& world) {
        graph pair(world, {1 - world.rank()});
        weft::agent_group group(2);
        const std::vector in(200000, world.rank());
        std::vector<int> out(in.size(), -1);
        const std::jthread helper([&] { pair.alltoall(in, out, group[1]); });
        pair.alltoall(in, out, group[0]);
        CHECK(out == std::vector(in.size(), 1 - world.rank()));
    });
}

TEST_CASE("wrong ranks and sizes are refused before an exchange or a graph sends anything") {
    on_threads(2, [](comm& world) {
        const auto refused = [](const char* words, const std::function<void()>& call) {
            const failure found = failure_of(call);
            CHECK(found == weft::errc::invalid_argument);
            CHECK_MESSAGE(found.says(words), found.what);
        };
        graph both(world, {0, 1});
        std::vector<int> two(2);
        std::vector<int> three(3);
        if (world.rank() == 0) {
            refused("rank 2 is not among", [&] { world.exchange(int_lists{{1, {1}}, {2, {1}}}); });
            refused("any_source is not among", [&] { world.exchange(int_lists{{weft::any_source, {1}}}); });
            refused("no_rank is not among", [&] { world.create({0, weft::no_rank}); });
            refused("destination 2 is not among", [&] { graph(world, {1, 2}); });
            refused("source -7 is not among", [&] { graph(world, {-7}, {1}); });
            refused("do not divide among 2 destinations", [&] { both.alltoall(three, two); });
            refused("`out` has 3 elements where 4", [&] { both.allgather(two, three); });
            refused("has 3 counts for 2 sources", [&] { both.allgatherv(two, three, three); });
            refused("counts for itself differ", [&] {
                both.alltoallv(two, std::array{1, 1}, three, std::array{2, 1});
            });
            refused("of `out` overlap", [&] {
                both.allgatherv(1, two, weft::blocks(std::array{1, 1}, two));
            });
        }
        CHECK(world.exchange(int_lists{{weft::no_rank, {1}}}).empty());
        both.allgather(world.rank(), two);
        CHECK(two == std::vector{0, 1});
    });
}

TEST_CASE("counts and offsets may stand in braces, as may the makings of a span") {
    on_threads(2, [](comm& world) {
        const int one = 1;
        const std::vector<std::size_t> ones{1, 1};
        const std::vector own{world.rank() + 1, world.rank() + 1};
        std::vector<int> out(3);
        world.allgatherv(own[0], out, {one, ones[0]});
        CHECK(out == std::vector{1, 2, 0});
        world.ialltoallv(own, {1, 1}, out, weft::blocks(ones, {2, one})).wait();
        CHECK(out == std::vector{1, 2, 1});
        world.reduce_scatter(own, {1, 1}, out, std::plus{});
        CHECK(out[0] == 3);
        graph(world, {1 - world.rank()}).alltoallv(own, {2}, out, weft::blocks({2}, {1}));
        CHECK(out == std::vector{3, 2 - world.rank(), 2 - world.rank()});
        CHECK(failure_of([&] { world.allgatherv(one, out, {1, -1}); }).says("negative"));

        CHECK(world.alltoallv_resize(own, {ones.data(), ones.size()}, out) == ones);
        world.alltoallv(own, {ones}, out, {comm::counts(ones)});
        world.alltoallv(own, {{1, 1}}, out, {ones.begin(), ones.end()});
        world.rank() == 0 ? world.gatherv(one, out, ones, 0) : world.gatherv(one, out, {}, 0);
    });
}

TEST_CASE("ranks that disagree about an exchange get a mismatch, and can go on" *
          needs(profile::tuned_collectives)) {
    on_threads(2, [](comm& world) {
        const bool first = world.rank() == 0;
        const failure types = failure_of([&] {
            first ? void(world.exchange(int_lists{{1, {1}}}))
                  : void(world.exchange(std::map<int, std::vector<double>>()));
        });
        CHECK_MESSAGE(types.says("rank 0 calls exchange of ints, and rank 1 calls exchange of doubles"),
                      types.what);
        CHECK(failure_of([&] { first ? void(world.exchange(int_lists())) : world.barrier(); }) ==
              weft::errc::mismatch);
        CHECK(world.exchange(int_lists{{1 - world.rank(), {5}}}) == int_lists{{1 - world.rank(), {5}}});
    });
}

TEST_CASE("neighbours that disagree end the job, and a rank that stays away is named") {
    const failure sizes = failure_of_job(2, [](comm& world) {
        std::vector<int> data(1 + world.rank());
        graph(world, {1 - world.rank()}).alltoall(data, data);
    });
    CHECK(sizes == weft::errc::mismatch);
    CHECK_MESSAGE(sizes.says("in neighbour_alltoall of ints, rank "), sizes.what);

    const failure alone = failure_of_job(3, [](comm& world) {
        graph line(world, world.rank() == 2 ? std::vector{1} : std::vector<int>());
        line.comm().set_name("line");
        int got = 0;
        if (world.rank() == 0) world.exchange(int_lists{{2, {1}}});
        if (world.rank() == 1) line.allgather(1, got);
    });
    CHECK(alone == weft::errc::deadlock);
    CHECK_MESSAGE(alone.says("rank 0 waits in exchange on world for rank 2"), alone.what);
    CHECK_MESSAGE(alone.says("rank 1 waits in neighbour_allgather of ints on \"line\" for rank 2"),
                  alone.what);
}

TEST_CASE("an observer sees an exchange, a create, an idup and a graph's call as one collective each") {
    struct recorder {
        void on_start(const weft::observed_operation& /*op*/) {}
        void on_end(const weft::observed_operation& op) {
            if (op.kind == weft::operation_kind::collective) names.emplace_back(op.name);
        }
        std::vector<std::string> names;
    };
    struct recorded : weft::default_profile {
        using observer = recorder;
    };
    weft::basic_endpoint_set<recorded>(2).run([](weft::basic_agent<recorded>& me) {
        weft::basic_graph<recorded> pair(me.world(), {1 - me.world().rank()});
        me.endpoint().observer().names.clear();
        me.world().exchange(int_lists{{0, {1}}});
        me.world().create({1, 0});
        std::optional<weft::basic_comm<recorded>> copy;
        me.world().idup(copy).wait();
        int got = 0;
        pair.iallgather(got, got).wait();
        CHECK(me.endpoint().observer().names ==
              std::vector<std::string>{"exchange", "create", "idup", "neighbour_allgather"});
    });
}

TEST_SUITE_END();

TEST_CASE("an exchange among 4,096 ranks costs a rank little more than among 64" *
          doctest::test_suite("long")) {
    const exchange_cost few = cost_of_exchange(8, 8);
    const exchange_cost many = cost_of_exchange(64, 64);
    MESSAGE("for each rank: ", few.bytes, " and ", many.bytes, " bytes, ", few.packets, " and ", many.packets,
            " packets");
    CHECK(many.bytes < few.bytes + 4096);  // not a byte for each rank
    CHECK(many.packets <= few.packets);
}

}  // namespace test
