// Communicators that are made without blocking, or by some of the ranks alone.
#include "support/harness.hpp"

#include <array>
#include <optional>
#include <random>

namespace test {

TEST_SUITE_BEGIN("ranks");

TEST_CASE("create involves only the listed ranks, and numbers them by the list") {
    on_every_rank([](comm& world) {
        std::mt19937 script(1);
        int never = 0;
        weft::request decoy =
            profile::wildcards ? world.irecv(never, weft::any_source, weft::any_tag) : world.irecv(never, 0);
        for (int lap = 0; lap < 20; ++lap) {
            std::vector<int> ranks(world.size());
            std::iota(ranks.begin(), ranks.end(), 0);
            std::shuffle(ranks.begin(), ranks.end(), script);
            ranks.resize(1 + script() % ranks.size());
            if (std::ranges::count(ranks, world.rank()) == 0) continue;
            comm part = world.create(ranks, lap % 2);
            std::vector<int> found(ranks.size());
            part.allgather(world.rank(), found);
            CHECK(found == ranks);
        }
        CHECK(decoy.cancel());
        CHECK(world.allreduce(1, std::plus{}) == world.size());
    });
}

TEST_CASE("a communicator of one rank is made locally") {
    on_a_pair([](comm& world, int /*other*/, bool first) {
        if (!first) return;
        comm self = world.create({world.rank()});
        CHECK(
            (self.size() == 1 && self.world_rank(0) == world.rank() && self.allreduce(4, std::plus{}) == 4));
    });
}

TEST_CASE("idup returns before the other ranks call it, and outlives its parent") {
    on_every_rank([](comm& world) {
        std::optional<comm> parent = world.dup();
        std::array<std::optional<comm>, 2> copies;
        int token = 0;
        if (world.rank() + 1 < world.size()) world.recv(token, world.rank() + 1);
        std::array making{parent->idup(copies[0]), parent->idup(copies[1])};
        parent.reset();
        if (world.rank() > 0) world.send(token, world.rank() - 1);
        weft::wait_all(making);

        const int next = (world.rank() + 1) % world.size();
        std::array sending{copies[0]->isend(token, next), copies[1]->isend(next, next)};
        int got = -1;
        copies[1]->recv(got, (world.rank() + world.size() - 1) % world.size());
        CHECK(got == world.rank());
        copies[0]->recv(got, (world.rank() + world.size() - 1) % world.size());
        weft::wait_all(sending);
        CHECK(copies[1]->allreduce(1, std::plus{}) == world.size());
    });
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("alone");

TEST_CASE("threads create communicators at once, told apart by their tags" *
          needs(profile::shared_endpoints)) {
    endpoint_set(3, {weft::thread_level::multiple}).run([](agent& me) {
        std::vector<std::jthread> threads;
        for (int tag = 0; tag < 3; ++tag) {
            threads.emplace_back([&, tag] {
                const agent helper(me.endpoint());
                for (int lap = 0; lap < 10; ++lap)
                    CHECK(me.world().create({2, 0, 1}, tag).allreduce(tag, std::plus{}) == 3 * tag);
            });
        }
    });
}

TEST_CASE("create refuses a wrong list or tag") {
    on_threads(2, [](comm& world) {
        const int own = world.rank();
        CHECK(failure_of([&] { world.create({own, 2}); }).says("rank 2 is not among the 2 ranks"));
        CHECK(failure_of([&] { world.create({own, own}); }).says("is listed twice"));
        CHECK(failure_of([&] { world.create({1 - own}); }).says("is not listed"));
        CHECK(failure_of([&] { world.create({}); }).says("is not listed"));
        CHECK(failure_of([&] { world.create({own}, -1); }).says("tag -1 is negative"));
    });
}

TEST_CASE("ranks that disagree about a create or an idup are told") {
    const auto outcome = [](const std::function<void(comm&)>& body) {
        return failure_of([&] {
            endpoint_set endpoints(3);
            endpoints.run([&](agent& me) { body(me.world()); });
            endpoints.close();
        });
    };
    const failure lists = outcome([](comm& world) {
        world.rank() == 1 ? world.create({0, 1}) : world.create({0, 1, 2});
    });
    CHECK_MESSAGE(lists.says("ranks 0 and 1 call create with different lists"), lists.what);

    const failure left_out = outcome([](comm& world) {
        if (world.rank() == 0) world.create({0, 1}, 4);
    });
    CHECK_MESSAGE(left_out.says("rank 0 calls create with tag 4 for a rank that does not"), left_out.what);

    const failure stuck = outcome([](comm& world) {
        std::optional<comm> copy;
        if (world.rank() == 1) world.create({0, 1}, 4);
        if (world.rank() == 2) world.idup(copy).wait();
    });
    CHECK(stuck == weft::errc::deadlock);
    CHECK_MESSAGE(stuck.says("rank 1 waits in create on world for tag 4 from rank 0"), stuck.what);
    CHECK_MESSAGE(stuck.says("rank 2 waits in wait (idup) on world for rank"), stuck.what);
}

TEST_SUITE_END();

}  // namespace test
