#include "support/harness.hpp"

#include <thread>

namespace test {
TEST_SUITE_BEGIN("ranks");

TEST_CASE("active messages of any size wait for their handler, and come aligned and in order") {
    on_every_rank([](weft::comm& world) {
        const int next = (world.rank() + 1) % world.size();
        world.post(pattern(sizes[0], world.rank()), next, 3);
        world.barrier();
        std::size_t seen = 0;
        const weft::subscription handler =
            world.on_message(3, [&](std::span<const std::byte> got, int source) {
                CHECK(reinterpret_cast<std::uintptr_t>(got.data()) % alignof(std::max_align_t) == 0);
                CHECK(std::ranges::equal(got, pattern(sizes[seen++], source), {},
                                         std::to_integer<unsigned char>));
            });
        for (const std::size_t size : std::span(sizes).subspan(1))
            world.post(pattern(size, world.rank()), next, 3);
        world.quiesce();
        CHECK(seen == sizes.size());
    });
}

TEST_CASE("quiesce covers the posts that handlers make") {
    on_every_rank([](weft::comm& world) {
        int handled = 0;
        const weft::subscription handler =
            world.on_message(0, [&](std::span<const std::byte> got, int /*source*/) {
                ++handled;
                const int depth = *reinterpret_cast<const int*>(got.data());
                for (int i = 1; depth > 0 && i <= 2; ++i)
                    world.post(depth - 1, (world.rank() + i) % world.size(), 0);
            });
        if (world.rank() == 0) world.post(10, 1, 0);
        world.quiesce();
        CHECK(world.allreduce(handled, std::plus{}) == 2047);
    });
}

TEST_CASE("a sender runs out of room for one id, and for that id only") {
    on_every_rank([](weft::comm& world) {
        const int next = (world.rank() + 1) % world.size();
        int accepted = 0;
        while (accepted < 100000 && world.try_post(accepted, next, 1)) ++accepted;
        CHECK(accepted < 2000);
        CHECK(world.try_post(0, next, 2));
        CHECK(failure_of([&] { world.quiesce(); }) == weft::errc::mismatch);

        int expected = 0;
        const weft::subscription two = world.on_message(2, [](auto, int) {});
        const weft::subscription one = world.on_message(
            1, [&](auto got, int) { expected += *reinterpret_cast<const int*>(got.data()) == expected; });
        while (accepted < 20000) world.post(accepted++, next, 1);
        world.quiesce();
        CHECK(expected == 20000);
    });
}

TEST_CASE("an id that is handled now and then keeps its room, its order and its count") {
    on_every_rank([](weft::comm& world) {
        int expected = 0;
        weft::subscription handler;
        for (int round = 0; round < 30; ++round) {
            handler = world.on_message(7, [&](auto got, int) {
                expected += *reinterpret_cast<const int*>(got.data()) == expected;
                if (expected % 20 == 0) handler = {};
            });
            for (int i = 0; i < 20; ++i)
                world.post(std::vector(100, 20 * round + i), (world.rank() + 1) % world.size(), 7);
            world.quiesce();
        }
        CHECK(expected == 600);
    });
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("alone");

TEST_CASE("a handler runs only in calls that wait or test, may start operations, and may not wait") {
    on_threads(1, [](weft::comm& world) {
        int value = 0;
        int calls = 0;
        weft::request receiving;
        weft::subscription handler;
        handler = world.on_message(0, [&](auto, int) {
            ++calls;
            receiving = world.irecv(value, 0);
            CHECK(failure_of([&] { receiving.wait(); }).says("must not wait"));
            CHECK(failure_of([&] { world.barrier(); }).says("must not wait"));
            CHECK(failure_of([&] { world.send(1, 0); }).says("must not wait"));
            handler = {};
        });
        CHECK(failure_of([&] { handler = world.on_message(0, [](auto, int) {}); }).says("already"));
        CHECK(failure_of([&] { world.post(1, 0, -1); }) == weft::errc::invalid_argument);
        world.post(1, 0, 0);
        world.post(2, 0, 0);
        CHECK(calls == 0);
        weft::this_thread::progress();
        world.ssend(6, 0);
        CHECK((calls == 1 && value == 6));
        handler = world.on_message(0, [](auto, int) { throw std::range_error("bad key"); });
        const failure got = failure_of([&] { world.quiesce(); });
        CHECK((got == weft::errc::aborted && got.says("bad key")));
    });
}

TEST_CASE("a collective that a handler starts waits its turn behind the one that the rank is in") {
    on_threads(2, [](weft::comm& world) {
        weft::request later;
        const weft::subscription handler =
            world.on_message(0, [&](auto, int) { later = world.ibarrier(), world.post(0, 1, 1); });
        weft::event started;
        const weft::subscription reply = world.on_message(1, [&](auto, int) { started.set(); });
        if (world.rank() == 1) world.post(0, 0, 0), started.next().wait();
        CHECK(world.allreduce(world.rank() + 1, std::plus{}) == 3);
        world.rank() == 0 ? world.send(0, 1) : (world.probe(0), void(later = world.ibarrier()));
        later.wait();
    });
}

TEST_CASE("destroying a subscription waits for a call on another thread") {
    weft::endpoint_set endpoints(weft::bootstrap{}, 1);
    std::atomic<int> stage{0};
    weft::subscription handler = weft::agent(endpoints[0]).world().on_message(0, [&](auto, int) {
        stage = 1;
        std::this_thread::sleep_for(20ms);
        endpoints[0].world().post(0, weft::no_rank, 0);  // it counts as an agent
        stage = 2;
    });
    weft::agent(endpoints[0]).world().post(0, 0, 0);
    const std::jthread lent([&](const std::stop_token& stop) { endpoints.lend(stop); });
    while (stage == 0) std::this_thread::yield();
    handler = {};
    CHECK(stage == 2);
}

TEST_SUITE_END();

TEST_CASE("active messages leave nothing behind on communicators that are dropped" *
          doctest::test_suite("resources")) {
    on_threads(2, [](weft::comm& world) {
        const auto churn = [&](int times) {
            int handled = 0;
            for (int i = 0; i < times; ++i) {
                weft::comm own = world.dup();
                const weft::subscription handler = own.on_message(i % 5, [&](auto, int) { ++handled; });
                own.post(i, 1 - own.rank(), i % 5);
                own.quiesce();
            }
            CHECK(handled == times);
            world.barrier();
            return live_allocations();
        };
        const std::size_t before = churn(100);
        CHECK(churn(20000) < before + 500);
    });
}

TEST_CASE("an id leaves nothing behind once its handler has gone" * doctest::test_suite("resources")) {
    on_threads(2, [](weft::comm& world) {
        int id = 0;
        const auto churn = [&](int rounds, int at_once, bool both_ways) {
            for (int round = 0; round < rounds; ++round) {
                std::vector<weft::subscription> handlers;
                for (int i = 0; i < at_once; ++i, ++id) {
                    if (both_ways || world.rank() == 0)
                        handlers.push_back(world.on_message(id, [](auto, int) {}));
                    if (both_ways || world.rank() == 1) world.post(i, 1 - world.rank(), id);
                }
                world.quiesce();
            }
            for (int i = 0; i < 2000; ++i) weft::this_thread::progress(), world.barrier();
            const std::size_t live = live_allocations();
            world.barrier();  // or the other rank's next round would count
            return live;
        };
        const std::size_t before = churn(2, 1000, true);
        CHECK(churn(50, 1000, true) < before + 5000);  // the recycler may keep some thousands
        CHECK(churn(50, 1000, false) < before + 5000);
    });
}

}  // namespace test
