// Ranks that disagree about a call, and ranks that only seem to.
#include "support/internals.hpp"
#include "support/simulated_job.hpp"

#include <complex>

namespace test {
namespace {

// The last rank is the odd one. A rank that only sends may learn of the mismatch in its next call.
void expect_mismatch(const std::string& usual, const std::string& odd,
                     const std::function<void(comm&, bool)>& call) {
    const failure ended = failure_of([&] {
        on_every_rank([&](comm& world) {
            const int last = world.size() - 1;
            const failure got = failure_of([&] {
                call(world, world.rank() == last);
                world.barrier();
            });
            CHECK_MESSAGE((got == weft::errc::mismatch && got.says("calls " + usual) &&
                           got.says(", and rank " + std::to_string(last) + " calls " + odd)),
                          got.what);
        });
    });
    CHECK((!ended.code || ended == weft::errc::mismatch));
}

template <class T>
void reduce_in_place(comm& world, std::size_t count, auto op) {
    std::vector<T> values(count);
    world.allreduce(values, values, op);
}

// Two simulated processes of one rank each. The job must end with a mismatch.
template <class Profile = profile>
failure failure_of_two_processes(auto body) {
    return failure_of([&] {
        simulate_job({1, 1}, hosts::one_each, [&](const simulated_process& own) {
            auto endpoints = make_set<Profile>(own);
            endpoints.run([&](auto& me) { body(me.world()); });
            endpoints.close();
        });
    });
}

struct swapping_profile : profile {
    static void plan(weft::collective_tag<weft::collective::allreduce> /*kind*/, weft::schedule& steps,
                     const weft::collective_call& call) {
        steps.send(1 - steps.rank(), call.in.data(), call.in.size());
        steps.recv(1 - steps.rank(), call.out.data(), call.out.size());
    }
};

struct two_doubles {
    double x, y;
};

void make_calls_that_differ_and_fit(comm& world) {
    const bool odd = world.rank() % 2 == 1;
    const int size = world.size();
    const auto add = [](auto a, auto b) { return a + b; };
    CHECK((odd ? world.allreduce(1L, std::plus<long>{}) : world.allreduce(1LL, std::plus{})) == size);
    CHECK((odd ? int(world.allreduce(1U, std::plus{})) : world.allreduce(1, std::plus{})) == size);
    for (const std::size_t count : {1, 3000}) {
        std::vector<int> ones(count, 1);
        if (world.rank() % 3 == 0) world.allreduce(ones, ones, std::plus{});
        if (world.rank() % 3 == 1) world.iallreduce(ones, ones, add).wait();
        if (world.rank() % 3 == 2) world.allreduce(ones, ones, [](int a, int b) { return b + a; });
        CHECK(ones == std::vector(count, size));
    }

    two_doubles point{1.0 * world.rank(), 2};
    std::array<double, 2> array{point.x, point.y};
    odd ? world.broadcast(point, size - 1) : world.broadcast(array, size - 1);
    CHECK((odd ? point.x : array[0]) == size - 1);
    std::complex<double> number(array[0], 2);
    odd ? world.allreduce(number, number, std::plus{}) : world.allreduce(array, array, std::plus{});
    CHECK((odd ? number.imag() : array[1]) == 2 * size);

    std::vector<int> flat(4000, world.rank());
    odd ? world.broadcast(std::as_writable_bytes(std::span(flat)), 1) : world.broadcast(flat, 1);
    CHECK(flat.back() == 1);
    int rows[2000][2]{};  // NOLINT(modernize-avoid-c-arrays)
    odd ? world.broadcast(flat, 1) : world.broadcast(rows, 1);
    CHECK((odd || rows[1999][1] == 1));

    odd ? reduce_in_place<int>(world, 0, weft::max) : reduce_in_place<double>(world, 0, std::plus{});
    std::vector<std::size_t> counts(size);
    counts[0] = 1;
    std::vector<float> none;
    int gathered = 0;
    world.rank() == 0 ? world.gatherv(7, gathered, counts, 0) : world.gatherv(none, none, {}, 0);
    CHECK(gathered == (world.rank() == 0 ? 7 : 0));
}

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("a mismatch of types or standard operations names two ranks and both calls") {
    expect_mismatch(
        "allreduce of 1 double with plus", "allreduce of 1 long with plus", [](comm& world, bool odd) {
            odd ? void(world.allreduce(1L, std::plus{})) : void(world.allreduce(1.0, std::plus{}));
        });
    expect_mismatch("allreduce of 5000 ints with reproducible plus",
                    "allreduce of 5000 ints with reproducible max", [](comm& world, bool odd) {
                        odd ? reduce_in_place<int>(world, 5000, weft::reproducible(weft::max))
                            : reduce_in_place<int>(world, 5000, weft::reproducible(std::plus<int>{}));
                    });
    expect_mismatch(
        "allreduce of 1 int with min", "allreduce of 1 unsigned int with min", [](comm& world, bool odd) {
            odd ? reduce_in_place<unsigned>(world, 1, weft::min) : reduce_in_place<int>(world, 1, weft::min);
        });
    expect_mismatch(
        "allreduce of 1 int with plus", "allreduce of 4 bytes with plus", [](comm& world, bool odd) {
            odd ? reduce_in_place<char>(world, 4, std::plus{}) : reduce_in_place<int>(world, 1, std::plus{});
        });
    expect_mismatch(
        "broadcast of 2 floats from root 0", "broadcast of 2 ints from root 0", [](comm& world, bool odd) {
            std::array<float, 2> floats{};
            std::array<int, 2> ints{};
            weft::agent_group group(2);
            std::array<weft::request, 2> calls;
            for (int i = 0; i < 2; ++i)
                calls[i] = odd ? world.ibroadcast(ints, 0, group[i]) : world.ibroadcast(floats, 0, group[i]);
            weft::wait_all(calls);
        });
}

TEST_CASE("a mismatch of collectives or sizes names two ranks and both calls") {
    expect_mismatch("allreduce of 0 ints with plus", "barrier", [](comm& world, bool odd) {
        odd ? world.barrier() : reduce_in_place<int>(world, 0, std::plus{});
    });
    // Half of the larger is just the message that the others expect.
    expect_mismatch(
        "allreduce of 4096 ints with plus", "allreduce of 8192 ints with plus",
        [](comm& world, bool odd) { reduce_in_place<int>(world, odd ? 8192 : 4096, std::plus{}); });
}

TEST_CASE("calls that differ only in what cannot be wrong are no mismatch") {
    on_every_rank(make_calls_that_differ_and_fit);
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("alone");

TEST_CASE("calls that differ and fit are no mismatch in a tree of cards") {
    on_threads(19, make_calls_that_differ_and_fit);
}

TEST_CASE("a user's operation does not hide two standard ones from each other within a process" *
          needs(profile::tuned_collectives)) {
    for (const int size : {3, 19}) {
        on_threads(size, [&](comm& world) {
            const failure got = failure_of([&] {
                if (world.rank() == 1) return world.allreduce(1.0, weft::max);
                if (world.rank() == size - 1) return world.allreduce(1.0, std::plus{});
                return world.allreduce(1.0, [](double a, double b) { return a + b; });
            });
            CHECK(got.says("rank 1 calls allreduce of 1 double with max, and rank " +
                           std::to_string(size - 1) + " calls allreduce of 1 double with plus"));
            CHECK(world.allreduce(1, std::plus{}) == size);
        });
    }
}

TEST_CASE("after ranks have each been the root of one broadcast, the next delivers nothing and names both") {
    const failure got = failure_of_two_processes([](comm& world) {
        int value = 1;
        world.broadcast(value, world.rank());
        value = world.rank() == 0 ? 2 : 0;
        if (world.rank() == 0) return world.broadcast(value, 0);
        CHECK(failure_of([&] { world.broadcast(value, 0); }) == weft::errc::mismatch);
        CHECK(value == 0);
    });
    CHECK_MESSAGE(
        got.says(
            "rank 0 calls broadcast of 1 int from root 0, and rank 1 calls broadcast of 1 int from root 1"),
        got.what);
}

TEST_CASE("a message that is left over names its call, and this rank's if it made one") {
    on_threads(1, [](comm& world) {
        using namespace weft::detail;
        const auto from_root = [](int root) {
            call what;
            what.root = root;
            what.agreed = 10;
            return label{{weft::collective::broadcast, what}, 1};
        };
        early_message kept(core_of(world).peer(0), label::before_data, {.bytes = sizeof(label) + 10});
        kept.entries[0].key = {1, 2, 0};
        std::ranges::copy(raw(from_root(2)), kept.copy.allocate(kept.offer.bytes).begin());

        call_history history;
        CHECK_FALSE(history.contradiction(kept));
        CHECK(history.leftover(kept).value_or("").starts_with(
            "rank 2 calls broadcast of 10 bytes from root 2 as"));
        history.add(1, 0, from_root(0));
        CHECK(history.leftover(kept) == history.contradiction(kept));
        CHECK(history.leftover(kept).value_or("").starts_with(
            "rank 0 calls broadcast of 10 bytes from root 0, and rank 2"));
    });
}

TEST_CASE("a call does not take the message of a later one") {
    const failure got = failure_of([] {
        simulate_job({1, 1, 1}, hosts::one_each, [](const simulated_process& own) {
            auto endpoints = make_set<profile>(own);
            endpoints.run([](agent& me) {
                int value = 0;
                std::array<int, 3> all{};
                if (me.world().rank() == 0) me.world().gather(value, all, 2);
                if (me.world().rank() != 2) me.world().broadcast(value, 0);
            });
            endpoints.close();
        });
    });
    CHECK_MESSAGE((got == weft::errc::mismatch && got.says("has gone on to broadcast")), got.what);
}

TEST_CASE("ranks whose counts for one another differ are named, in one process or two") {
    for (const std::size_t sent : {3, 5000}) {
        const auto call = [&](comm& world) {
            const std::vector<int> own(world.rank() == 1 ? sent : 0);
            std::vector<int> none;
            world.gatherv(own, none, std::vector<std::size_t>(2), 0);
        };
        const std::string words =
            "rank 1 sends " + std::to_string(4 * sent) + " bytes where rank 0 expects 0";
        CHECK(failure_of_two_processes(call).says(words));
        CHECK(failure_of([&] { on_threads(2, call); }).says(words));
    }
}

TEST_CASE("a profile's plan is checked like any other") {
    const failure got = failure_of_two_processes<swapping_profile>([](auto& world) {
        world.rank() == 0 ? world.allreduce(1, weft::min) : world.allreduce(1, std::bit_or{});
    });
    CHECK_MESSAGE(got.says("1 int with min, and rank 1 calls allreduce of 1 int with bit_or"), got.what);
}

TEST_SUITE_END();

}  // namespace test
