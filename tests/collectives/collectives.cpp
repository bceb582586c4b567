#include "collectives/properties.hpp"

#include <cmath>
#include <thread>

namespace test {
namespace {

std::vector<double> ill_conditioned(int rank, std::size_t count) {
    std::vector<double> values(count);
    for (std::size_t i = 0; i < count; ++i)
        values[i] = std::ldexp(std::sin(rank * 1.7 + double(i)), int((i + 11L * rank) % 40));
    return values;
}

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("every collective agrees with the oracle, on the world and on random splits") {
    on_every_rank([](comm& world) {
        try_every_collective(world, 1, 12);
        for (unsigned seed = 2; seed < 8; ++seed) {
            std::mt19937 own(seed * 77 + world.rank());
            const int color = static_cast<int>(own() % 4 / 3);
            comm part = world.split(color, seed % 2 == 0 ? 0 : static_cast<int>(own() % 3));
            try_every_collective(part, seed, 2);
        }
    });
}

TEST_CASE("no rank leaves a barrier before all have entered") {
    on_every_rank([](comm& world) {
        for (int late = 0; late < world.size(); ++late) {
            if (world.rank() == late) std::this_thread::sleep_for(2ms);
            const auto entered = std::chrono::steady_clock::now();
            late % 2 == 0 ? world.barrier() : void(world.ibarrier().wait());
            const auto left = std::chrono::steady_clock::now();
            CHECK(world.allreduce(entered, weft::max) <= left);
        }
    });
}

TEST_CASE("a floating-point sum has the same bits on every rank, and if reproducible in every layout") {
    on_every_rank([](comm& world) {
        for (const std::size_t count : {1, 7, 300, 70001}) {
            const std::vector<double> in = ill_conditioned(world.rank(), count);
            std::vector<double> sum(count);
            std::vector<double> again = in;
            world.allreduce(in, sum, std::plus{});
            world.iallreduce(again, again, std::plus{}).wait();
            CHECK((again == sum));
            world.broadcast(again, 0);
            CHECK((again == sum));

            world.allreduce(in, sum, weft::reproducible(std::plus{}));
            if (world.rank() != 0) continue;
            on_threads(world.size(), [&](comm& alone) {
                std::vector<double> own = ill_conditioned(alone.rank(), count);
                alone.allreduce(own, own, weft::reproducible(std::plus{}));
                CHECK((own == sum));
            });
        }
    });
}

TEST_CASE("elements may be pairs, over-aligned, or larger than a page") {
    struct alignas(512) wide {
        std::array<int, 1500> values;
    };
    on_every_rank([](comm& world) {
        CHECK(world.allreduce(std::pair(-1.0 * world.rank(), world.rank()), weft::min).second ==
              world.size() - 1);
        std::vector<wide> data(9, wide{{1}});
        world.scan(data, data, [](const wide& a, const wide& b) {
            CHECK((reinterpret_cast<std::uintptr_t>(&a) | reinterpret_cast<std::uintptr_t>(&b)) % 512 == 0);
            return wide{{a.values[0] + b.values[0]}};
        });
        CHECK(data.back().values[0] == world.rank() + 1);
    });
}

TEST_CASE("collectives overlap on several communicators, and a wildcard receive sees none of them" *
          needs(profile::wildcards)) {
    on_every_rank([](comm& world) {
        int message = 0;
        weft::request wildcard = world.irecv(message, weft::any_source, weft::any_tag);
        comm copy = world.dup();
        comm reversed = world.split(0, -world.rank());
        std::array comms{&world, &copy, &reversed};
        std::rotate(comms.begin(), comms.begin() + world.rank() % 3, comms.end());
        std::deque<trial> trials;
        std::vector<weft::request> requests;
        for (comm* each : comms) {
            for (int kind = 0; kind < collective_count; ++kind) {
                const problem asked{static_cast<weft::collective>(kind), world.size(),
                                    kind % 2 == 0 ? 3U : 4000U, 1, 9};
                requests.push_back(trials.emplace_back(asked, each->rank(), false).call(*each, false));
            }
        }
        weft::wait_all(requests);
        CHECK(std::ranges::all_of(trials, &trial::right));
        copy.send(1, copy.rank());
        CHECK_FALSE(wildcard.test());
        world.send(2, world.rank());
        wildcard.wait();
        CHECK(message == 2);
    });
}

TEST_CASE("new communicators have the ranks that were asked for") {
    on_every_rank([](comm& world) {
        comm half = world.split(world.rank() % 2 - 1, -world.rank());
        CHECK(half.size() == (world.size() + 1 - world.rank() % 2) / 2);
        CHECK(half.rank() == half.size() - 1 - world.rank() / 2);
        CHECK(half.dup().world_rank(half.rank()) == world.rank());
        const std::optional<comm> rest = world.subset(world.rank() != 0);
        CHECK((rest ? rest->rank() : -1) == world.rank() - 1);
        CHECK(world.split_by_host().size() == world.size());

        int sum = 1;
        weft::request outliving = half.iallreduce(sum, sum, std::plus{});
        const int expected = comm(std::move(half)).size();
        outliving.wait();
        CHECK(sum == expected);
        CHECK(failure_of([&] { half.barrier(); }).says("moved from"));  // NOLINT(bugprone-use-after-move)
    });
}

TEST_CASE("threads of one rank make communicators from different parents at once" *
          needs(profile::shared_endpoints)) {
    on_every_rank(
        [](comm& world) {
            std::array parents{world.dup(), world.dup()};
            std::vector<std::jthread> threads;
            for (int i = 0; i < 2; ++i) {
                threads.emplace_back([&, i] {
                    const agent me(world.endpoint());
                    for (int round = 0; round < 20; ++round)
                        CHECK(parents[i].split(0).allreduce(i, std::plus{}) == i * world.size());
                });
            }
        },
        {weft::thread_level::multiple});
}

TEST_CASE("a wrong root, size or count list is refused before anything is sent") {
    on_every_rank([](comm& world) {
        const auto ranks = static_cast<std::size_t>(world.size());
        std::vector<int> one(1);
        std::vector<int> each(ranks);
        std::vector<int> more(ranks + 1);
        std::vector<std::size_t> ones(ranks, 1);
        std::vector<std::size_t> huge(ranks, SIZE_MAX / 2);
        const std::vector<std::function<void()>> calls{
            [&] { world.broadcast(one, -1); },
            [&] { world.ireduce(one, one, std::plus{}, world.size()).wait(); },
            [&] { world.allreduce(one, each, std::plus{}); },
            [&] { world.allreduce(std::span(more).first(ranks), std::span(more).last(ranks), std::plus{}); },
            [&] { world.reduce_scatter(more, one, std::plus{}); },
            [&] { world.gather(one, more, world.rank()); },
            [&] { world.scatter(more, one, world.rank()); },
            [&] { world.allgather(one, more); },
            [&] { world.alltoall(more, more); },
            [&] { world.allgatherv(one, each, std::span(ones).first(1)); },
            [&] { world.allgatherv(one, more, ones); },
            [&] { world.gatherv(one, each, huge, world.rank()); },
            [&] { world.alltoallv(each, ones, more, ones); },
        };
        if (world.rank() == 1) {
            for (const auto& call : calls) CHECK(failure_of(call) == weft::errc::invalid_argument);
        }
        CHECK(world.allreduce(1, std::plus{}) == world.size());
    });
}

TEST_CASE("ranks that give different sizes get a mismatch, in whichever process they are") {
    endpoint_set endpoints(own_count());
    if (endpoints.size() == 0) return;  // the mismatch may have come already, and run() would throw it
    endpoints.run([](agent& me) {
        std::vector<int> data(me.world().rank() == 1 ? 3 : 2);
        CHECK(failure_of([&] { me.world().allreduce(data, data, std::plus{}); }) == weft::errc::mismatch);
    });
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("alone");

TEST_CASE("every collective agrees with the oracle at other numbers of ranks") {
    for (const int size : {1, 2, 3, 9, 17})
        on_threads(size, [&](comm& world) { try_every_collective(world, size, size < 9 ? 8 : 2); });
    on_threads(70, [](comm& world) {
        for (int root = 0; root < 70; root += 23) {
            for (const auto kind : {weft::collective::broadcast, weft::collective::reduce}) {
                const trial small({kind, 70, 2, root, 1}, world.rank(), false);
                small.call(world, true).wait();
                CHECK(small.right());
            }
        }
    });
}

TEST_CASE("ranks of one process that disagree all get a mismatch, and can go on" *
          needs(profile::tuned_collectives)) {
    for (const int size : {3, 11}) {
        on_threads(size, [](comm& world) {
            const bool odd_one = world.rank() == 1;
            std::vector<int> data(odd_one ? 10 : 100000);
            std::vector<int> out(world.size());
            std::vector<std::size_t> ones(world.size(), 1);
            const std::vector<int> own(odd_one ? 2 : 1);
            const std::vector<std::function<void()>> calls{
                [&] { world.allreduce(data, data, std::plus{}); },
                [&] { world.broadcast(data, 0); },
                [&] { world.broadcast(out, odd_one ? 1 : 0); },
                [&] { odd_one ? world.barrier() : world.alltoall(out, out); },
                [&] { world.igatherv(own, out, ones, 0).wait(); },
            };
            for (const auto& call : calls) CHECK(failure_of(call) == weft::errc::mismatch);
            CHECK(world.allreduce(1, std::plus{}) == world.size());
        });
    }
}

TEST_CASE("a collective in a process ends although a rank does nothing after its call" *
          needs(profile::tuned_collectives)) {
    std::atomic<bool> other_is_done{false};
    on_threads(2, [&](comm& world) {
        std::vector<int> data(500000, 1);
        weft::request reducing = world.iallreduce(data, data, std::plus{});
        if (world.rank() == 1) other_is_done.wait(false);
        reducing.wait();
        other_is_done = true;
        other_is_done.notify_one();
        CHECK(std::ranges::count(data, 2) == 500000);
    });
}

TEST_SUITE_END();

TEST_CASE("making and dropping 100,000 communicators leaks nothing" * doctest::test_suite("resources")) {
    on_threads(2, [](comm& world) {
        const auto churn = [&](int times) {
            for (int i = 0; i < times; ++i) (i % 2 == 0 ? world.dup() : world.split(0)).barrier();
            world.barrier();
            return live_allocations();
        };
        const std::size_t before = churn(100);
        CHECK(churn(100000) < before + 50);
    });
}

}  // namespace test
