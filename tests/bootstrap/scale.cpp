// What a process sends and keeps as its job grows, in counts.
#include "support/harness.hpp"
#include "support/simulated_job.hpp"

#include <weft/detail/progress/background.hpp>
#include <weft/detail/transport/failure_relay.hpp>

#include <bit>
#include <deque>
#include <random>

namespace test {
namespace {

using weft::detail::failure_relay;

struct spread_counts {
    std::size_t packets = 0;
    std::size_t most_packets = 0;  // from one process
    std::size_t new_connections = 0;
    std::size_t untold = 0;  // of those that are not silent
    weft::detail::clock::duration time{};
};

bool are_neighbours(int a, int b, int size) {
    const auto ahead = [&](int from, int to) { return static_cast<unsigned>((to - from + size) % size); };
    return std::has_single_bit(ahead(a, b)) || std::has_single_bit(ahead(b, a));
}

// The origins fail at once. Packets take no time, and arrive in any order.
spread_counts spread_among(int size, auto is_origin, auto is_silent) {
    struct member {
        failure_relay relay;
        std::size_t sent = 0;
        bool knows = false;
        bool waits = false;
    };
    std::deque<member> all;
    std::vector<std::tuple<int, int, failure_relay::notice>> in_flight;
    spread_counts counts;
    const auto advance = [&](int rank) {
        member& own = all[rank];
        own.knows = true;
        own.waits = own.relay.advance(weft::detail::clock::time_point(counts.time),
                                      [&](int to, failure_relay::notice sent) {
                                          ++counts.packets;
                                          counts.most_packets = std::max(counts.most_packets, ++own.sent);
                                          counts.new_connections += are_neighbours(rank, to, size) ? 0 : 1;
                                          if (!is_silent(to)) in_flight.emplace_back(rank, to, sent);
                                      });
    };
    for (int rank = 0; rank < size; ++rank) {
        failure_relay& relay = all.emplace_back(member{{rank, size}}).relay;
        for (int step = 1; step < size; step *= 2)
            relay.add_neighbour((rank + step) % size), relay.add_neighbour((rank - step + size) % size);
        if (is_origin(rank)) advance(rank);
    }
    for (std::minstd_rand random(size);;) {
        while (!in_flight.empty()) {
            std::swap(in_flight[random() % in_flight.size()], in_flight.back());
            const auto [from, to, notice] = in_flight.back();
            in_flight.pop_back();
            all[to].relay.heard(from, notice), advance(to);
        }
        if (std::ranges::none_of(all, &member::waits)) break;
        counts.time += failure_relay::answer_time;
        for (int rank = 0; rank < size; ++rank)
            if (all[rank].waits) advance(rank);
    }
    for (int rank = 0; rank < size; ++rank) counts.untold += all[rank].knows || is_silent(rank) ? 0 : 1;
    return counts;
}

void spread_failures(int size) {
    CAPTURE(size);
    const auto levels = static_cast<std::size_t>(std::bit_width(static_cast<unsigned>(size - 1)));
    const int origin = size / 3;
    const int waiter = size - 1;
    const auto nobody = [](int /*rank*/) { return false; };
    const auto one = [&](int rank) { return rank == origin; };
    const auto half = [](int rank) { return (static_cast<unsigned>(rank) * 0x9e37'79b9U) >> 31 == 0; };
    const auto check = [&](const char* name, spread_counts got, std::size_t most_packets, bool widens) {
        INFO(std::string(name));
        CHECK(got.untold == 0);
        CHECK(got.most_packets <= most_packets);
        CHECK(got.packets <= 4 * levels * size);
        CHECK((widens || got.new_connections == 0));
        CHECK(got.time <= (widens ? levels + 1 : 0) * failure_relay::answer_time);
        if (size > 1000)
            MESSAGE(got.packets, " packets, at most ", got.most_packets, " from one; ", got.new_connections,
                    " to strangers");
    };
    const auto around = [&](int centre) {
        return
            [=](int rank) { return rank != origin && rank != waiter && are_neighbours(rank, centre, size); };
    };
    check("all fail", spread_among(size, std::not_fn(nobody), nobody), 2 * levels, false);
    check("one fails", spread_among(size, one, nobody), 4 * levels, false);
    check("the origin's neighbours are silent", spread_among(size, one, around(origin)), 2 * levels * levels,
          true);
    check("a waiter's neighbours are silent", spread_among(size, one, around(waiter)), 2 * levels * levels,
          true);
    check("half fail and half are silent", spread_among(size, half, std::not_fn(half)), 4 * levels, true);
    check("all but two are silent",
          spread_among(size, one, [&](int rank) { return rank != origin && rank != waiter; }), size + levels,
          true);
}

// Each process talks to the next. Returns the most addresses that one looked up.
int start_and_pass_on(int processes, int count) {
    std::vector<std::atomic<int>> lookups(processes);
    std::vector<weft::detail::background> backgrounds(processes);
    simulate_job(std::vector(processes, count), hosts::one_each, [&](simulated_process own) {
        const weft::bootstrap given = own.others;
        weft::detail::background::simulated = &backgrounds[given.rank];
        own.others.allgather = [&](std::span<const std::byte> bytes) {
            CHECK(bytes.size() < 512);
            return given.allgather(bytes);
        };
        own.others.publish = [&](std::span<const std::vector<std::byte>> values) {
            return [&, lookup = given.publish(values)](int rank, int index) {
                return ++lookups[given.rank], lookup(rank, index);
            };
        };
        auto endpoints = make_set(own);
        {
            const weft::agent me(endpoints[0]);
            const int size = me.world().size();
            int got = -1;
            me.world().sendrecv(given.rank, (me.world().rank() + count) % size, got,
                                (me.world().rank() + size - count) % size);
            CHECK(got == (given.rank + processes - 1) % processes);
        }
        endpoints.close();
    });
    return *std::ranges::max_element(lookups);
}

}  // namespace

TEST_SUITE_BEGIN("simulated");

TEST_CASE("a failure reaches all that listen, and opens connections only past those that do not") {
    for (const int size : {2, 3, 4, 5, 8, 13, 64, 100, 300}) spread_failures(size);
}

TEST_CASE("a process fetches only the addresses of its neighbours and its peers") {
    CHECK(start_and_pass_on(2, 1024) <= 1 + 2);
    CHECK(start_and_pass_on(128, 1) <= 13 + 2);
}

TEST_CASE("a lookup that fails ends the job, and is named") {
    simulate_job({1, 1}, hosts::one_each, [&](simulated_process own) {
        own.others.publish = [publish = own.others.publish](std::span<const std::vector<std::byte>> values) {
            return [lookup = publish(values)](int rank, int index) {
                return index == 0 ? lookup(rank, index) : throw std::runtime_error("no such key");
            };
        };
        const failure got =
            failure_of([&] { make_set(own).run([](weft::agent& me) { me.world().barrier(); }); });
        CHECK(got == weft::errc::bootstrap_failed);
        CHECK(got.says("lookup failed: no such key"));
    });
}

TEST_SUITE_END();

TEST_CASE("4096 processes spread a failure" * doctest::test_suite("long")) { spread_failures(4096); }

TEST_CASE("4096 processes start and fetch few addresses" * doctest::test_suite("long")) {
    CHECK(start_and_pass_on(4096, 1) <= 23 + 2);
}

}  // namespace test
