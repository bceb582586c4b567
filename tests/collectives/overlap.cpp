// Several nonblocking collectives of one communicator at once.
#include "collectives/properties.hpp"
#include "support/simulated_job.hpp"

namespace test {

TEST_SUITE_BEGIN("ranks");

TEST_CASE("a barrier may end before a long allreduce that was started first") {
    on_every_rank([](comm& world) {
        const std::vector<long> in(1 << 19, 1);
        std::vector<long> out(in.size());
        int overtaken = 0;
        for (int tries = 0; tries < 20 && overtaken == 0; ++tries) {
            // It sleeps at times, so that a rank that has lost its core gets to its barrier.
            std::atomic<bool> slow{true};
            weft::request reducing = world.iallreduce(in, out, [&](long a, long b) {
                static thread_local unsigned additions = 0;
                if (++additions % (1 << 14) == 0 && slow) std::this_thread::sleep_for(200us);
                return a + b;
            });
            world.ibarrier().wait();
            const bool first = !reducing.done();
            slow = false;
            reducing.wait();
            CHECK(std::ranges::count(out, world.size()) == std::ssize(out));
            overtaken = world.allreduce(int{first}, std::plus{});
        }
        CHECK(overtaken > 0);
    });
}

TEST_CASE("a collective that uses the buffers of an earlier one waits for it") {
    on_every_rank([](comm& world) {
        std::vector<int> many(50000, 1);
        int last = 0;
        std::array calls{world.iallreduce(many, many, std::plus{}),
                         world.iallreduce(many.back(), last, std::plus{}),
                         world.iallreduce(many.front(), many.front(), std::plus{})};
        weft::wait_all(calls);
        CHECK(last == world.size() * world.size());
        CHECK(many.front() == last);
    });
}

TEST_CASE("hundreds of collectives that are started at once each get their own data") {
    on_every_rank([](comm& world) {
        std::mt19937 script(5);
        std::deque<trial> trials;
        std::vector<weft::request> requests;
        for (int i = 0; i < 200; ++i) {
            const problem asked{static_cast<weft::collective>(script() % collective_count), world.size(),
                                i % 23 == 0 ? 5000 : script() % 4, static_cast<int>(script() % world.size()),
                                static_cast<std::uint32_t>(i)};
            requests.push_back(trials.emplace_back(asked, world.rank(), i % 2 == 0).call(world, false));
        }
        weft::wait_all(requests);
        CHECK(std::ranges::all_of(trials, &trial::right));
    });
}

TEST_SUITE_END();

TEST_CASE("small collectives between processes all send before the first has heard anything" *
          doctest::test_suite("alone") * needs(profile::network)) {
    std::atomic<bool> second_may_run{false};
    simulate_job({1, 1}, hosts::one_each, [&](const simulated_process& own) {
        auto endpoints = make_set<profile>(own);
        endpoints.run([&](agent& me) {
            comm& world = me.world();
            std::array sums{1, 2, 3, 4, 5, 6};
            std::vector<weft::request> calls;
            if (world.rank() == 1) second_may_run.wait(false);
            for (int& each : sums) calls.push_back(world.iallreduce(each, each, std::plus{}));
            if (world.rank() == 0) {
                // It makes no progress until the other has all its results.
                second_may_run = true, second_may_run.notify_all();
                second_may_run.wait(true);
            }
            weft::wait_all(calls);
            second_may_run = false, second_may_run.notify_all();
            CHECK(sums == std::array{2, 4, 6, 8, 10, 12});
        });
        endpoints.close();
    });
}

}  // namespace test
