#include "support/harness.hpp"

#include <latch>
#include <optional>
#include <thread>

namespace test {
TEST_SUITE_BEGIN("ranks");

TEST_CASE("ranks are numbered by process and then by index") {
    endpoint_set endpoints(own_count());
    CHECK(endpoints.end() - endpoints.begin() == own_count());
    CHECK(agent::current() == nullptr);
    endpoints.run([&](agent& me) {
        const weft::location here{endpoints.process_rank(), me.endpoint().index()};
        CHECK(agent::current() == &me);
        CHECK((me.process().rank() == here.index && me.process().size() == endpoints.size()));
        CHECK(
            (me.world().rank() == endpoints.world_rank(here) && endpoints.locate(me.world().rank()) == here));
        CHECK(me.process().world_rank(here.index) == me.world().rank());

        std::vector<weft::location> all(endpoints.world_size());
        me.world().allgather(here, all);
        CHECK(std::ranges::is_sorted(
            all, {}, [](weft::location each) { return std::pair(each.process, each.index); }));
        comm* const leaders = me.endpoint().leaders();
        CHECK((leaders != nullptr) == (here.index == 0));
        if (leaders == nullptr) return;
        CHECK(leaders->size() == std::ranges::count(all, 0, &weft::location::index));
        CHECK(leaders->allreduce(endpoints.size(), std::plus{}) == endpoints.world_size());
    });
    CHECK(failure_of([&] { endpoints[own_count()]; }) == weft::errc::invalid_argument);
    CHECK(failure_of([&] { endpoints.locate(-1); }) == weft::errc::invalid_argument);
    CHECK(failure_of([&] {
              endpoints.world_rank({endpoints.process_count(), 0});
          }) == weft::errc::invalid_argument);
}

TEST_CASE("one thread drives all its endpoints while it waits on one") {
    endpoint_set endpoints(own_count());
    std::deque<agent> agents(endpoints.begin(), endpoints.end());
    std::vector<weft::request> requests;
    std::vector<std::vector<int>> sums(agents.size(), std::vector(50000, 1));
    for (agent& each : agents) {
        std::vector<int>& sum = sums[each.endpoint().index()];
        requests.push_back(each.world().iallreduce(sum, sum, weft::reproducible(std::plus{})));
    }
    weft::wait_all(requests);
    for (const auto& sum : sums) CHECK(std::ranges::count(sum, endpoints.world_size()) == 50000);
}

TEST_CASE("an endpoint passes between threads with operations pending, and is driven in between" *
          needs(profile::wildcards)) {
    endpoint_set endpoints(own_count());
    const bytes message = pattern(500000, 2);
    std::vector<bytes> in(endpoints.size(), bytes(message.size()));
    std::vector<weft::request> pending(endpoints.size());
    const auto next_of = [&](agent& me) { return (me.world().rank() + 1) % endpoints.world_size(); };
    endpoints.run([&](agent& me) {
        pending[me.endpoint().index()] = me.world().irecv(in[me.endpoint().index()], weft::any_source);
    });
    for (endpoint& each : endpoints) {  // one at a time, so the receiver has no thread
        std::jthread([&] {
            agent me(each);
            me.world().ssend(message, next_of(me));
        }).join();
    }
    endpoints.run([&](agent& me) {
        pending[me.endpoint().index()].wait();
        CHECK((in[me.endpoint().index()] == message));
    });
}

TEST_CASE("messages sent before anyone attaches are kept") {
    endpoint_set endpoints(own_count());
    const int last = endpoints.world_size() - 1;
    if (endpoints.process_rank() == 0) {
        const agent me(endpoints[0]);
        for (int i = 0; i < 1000; ++i) me.world().send(i, last);
    }
    if (const auto [process, index] = endpoints.locate(last); process == endpoints.process_rank()) {
        const agent me(endpoints[index]);
        for (int i = 0, got = 0; i < 1000; ++i) {
            me.world().recv(got, 0);
            CHECK(got == i);
        }
    }
}

TEST_CASE("close finishes what is in flight, cancels the rest, and lets everything else be destroyed later" *
          needs(profile::wildcards && profile::tags)) {
    const bytes message = pattern(3000000, 4);
    std::vector<bytes> in(own_count(), bytes(message.size()));
    std::vector<weft::request> matched;
    std::vector<weft::request> unmatched;
    std::deque<agent> agents;
    std::vector<comm> comms;
    int never = 0;
    {
        endpoint_set endpoints(own_count());
        std::mutex mutex;
        endpoints.run([&](agent& me) {
            comm copy = me.world().dup();
            const std::scoped_lock lock(mutex);
            comms.push_back(std::move(copy));
        });
        for (endpoint& each : endpoints) {
            comm& world = agents.emplace_back(each).world();
            const int next = (world.rank() + 1) % world.size();
            matched.push_back(world.isend(message, next));
            matched.push_back(world.irecv(in[each.index()], weft::any_source));
            unmatched.push_back(world.isend(message, next, 1));
            unmatched.push_back(world.irecv(never, next, 2));
        }
        endpoints.close();
        endpoints.close();
        CHECK(agent::current() == nullptr);
    }
    weft::wait_all(matched);
    for (const bytes& each : in) CHECK((each == message));
    for (weft::request& each : unmatched) CHECK(failure_of([&] { each.wait(); }) == weft::errc::cancelled);
    for (comm& each : comms) CHECK(failure_of([&] { each.send(1, 0); }) == weft::errc::not_attached);
    std::jthread([&] { comms.clear(), agents.clear(), matched.clear(); }).join();
}

TEST_CASE("two sets are alive at once, and apart" * needs(profile::wildcards)) {
    endpoint_set one(own_count());
    endpoint_set two(1);
    two.run([&](agent& me) { me.world().send(2, me.world().rank()); });
    one.run([&](agent& me) { CHECK_FALSE(me.world().try_probe(weft::any_source)); });
    two.run([&](agent& me) { CHECK(me.world().probe(weft::any_source).source == me.world().rank()); });
}

TEST_CASE("a rank that waits sleeps, and no wake-up is lost") {
    on_a_pair([](comm& world, int other, bool first) {
        int value = 0;
        for (int i = 0; i < 300; ++i) {  // the pauses straddle the moment at which the other falls asleep
            if (first == (i % 2 == 0)) std::this_thread::sleep_for(i * 5us);
            world.sendrecv(i, other, value, other);
        }
        const auto before = processor_time_of_this_thread();
        if (first) std::this_thread::sleep_for(600ms);
        world.sendrecv(0, other, value, other);
        CHECK(processor_time_of_this_thread() - before < 12ms);  // 2% of a core
    });
}

TEST_CASE("a rank that throws ends every wait with its text" * needs(profile::tags)) {
    for (const bool pending : {false, true}) {
        endpoint_set endpoints(own_count());
        if (endpoints.size() == 0) continue;  // the abort may have come already, and run() would throw it
        endpoints.run([](agent& me) { me.world().barrier(); });
        const auto body = [&](agent& me) {
            comm& world = me.world();
            std::vector<int> data(200000);
            if (world.rank() == 0) {
                for (int i = 1; i < world.size(); ++i) world.probe(i, 7);
                const weft::request sending = pending ? world.isend(data, 1, 5) : weft::request();
                const weft::request reducing = pending ? world.ibarrier() : weft::request();
                throw std::range_error("the mesh is tangled");
            }
            const failure got = failure_of([&] {
                world.send(0, 0, 7);
                world.rank() % 2 == 1 ? void(world.recv(data, 0)) : world.allreduce(data, data, std::plus{});
            });
            CHECK(got == weft::errc::aborted);
            CHECK_MESSAGE(got.says("world rank 0 threw: the mesh is tangled"), got.what);
            CHECK(failure_of([&] { world.send(1, 1); }) == weft::errc::aborted);
        };
        if (endpoints.process_rank() == 0) {
            CHECK_THROWS_AS(endpoints.run(body), std::range_error);
        } else {
            endpoints.run(body);
        }
        endpoints.close();
    }
}

TEST_CASE("an abort in the middle of large operations gives every buffer back untouched afterwards" *
          needs(profile::wildcards)) {
    for (int delay = 0; delay < 4; ++delay) {
        endpoint_set endpoints(own_count());
        if (endpoints.size() == 0) continue;  // the abort may have come already, and run() would throw it
        endpoints.run([&](agent& me) {
            comm& world = me.world();
            std::vector<int> data(400000);
            std::vector<int> in(data.size());
            const failure got = failure_of([&] {
                for (int step = 0;; ++step) {
                    const int next = (world.rank() + 1) % world.size();
                    std::array requests{world.irecv(in, weft::any_source),
                                        world.iallreduce(data, data, weft::max)};
                    for (int i = 0; i < delay; ++i) requests[1].test();
                    if (step == 2 && world.rank() == 1) world.abort("enough");
                    requests[1].wait();
                    world.send(data, next);
                    requests[0].wait();
                }
            });
            CHECK_MESSAGE(got.says("world rank 1 aborted: enough"), got.what);
            std::ranges::fill(data, 9);
            std::ranges::fill(in, 9);
            std::this_thread::sleep_for(10ms);
            CHECK(std::ranges::count(data, 9) + std::ranges::count(in, 9) == 800000);
        });
    }
}

TEST_CASE("a count that one process gets wrong fails in all of them") {
    const weft::bootstrap job = weft::bootstrap::detect();
    const failure negative = failure_of([&] { endpoint_set(job.rank == job.size - 1 ? -2 : 1); });
    CHECK((negative == weft::errc::invalid_argument && negative.says("-2")));
    CHECK(failure_of([&] { endpoint_set(job.rank == 0 ? INT_MAX : 1); }) == weft::errc::limit_exceeded);
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("alone");

TEST_CASE("an exception that is caught after it destroyed a pending send still aborts the job" *
          needs(profile::tags)) {
    on_threads(2, [](comm& world) {
        const bytes large(1 << 20);
        if (world.rank() == 0) {
            try {
                const weft::request sending = world.isend(large, 1);
                throw std::range_error("caught");
            } catch (const std::range_error&) {
            }
        }
        CHECK(failure_of([&] { world.probe(1 - world.rank(), 1); }) == weft::errc::aborted);
    });
}

TEST_CASE("a reduction that throws aborts the job") {
    for (const std::size_t count : {1, 100000}) {
        on_threads(3, [&](comm& world) {
            std::vector<int> data(count);
            const failure got = failure_of([&] {
                world.allreduce(data, data, [](int, int) -> int { throw std::range_error("overflow"); });
            });
            CHECK((got == weft::errc::aborted && got.says("overflow")));
        });
    }
}

TEST_CASE("a pending receive may be destroyed by a thread that is no agent") {
    endpoint_set endpoints(weft::bootstrap{}, 1);
    int value = 0;
    std::optional<weft::request> receiving;
    endpoints.run([&](agent& me) { receiving = me.world().irecv(value, 0); });
    CHECK(failure_of([&] { receiving->wait(); }) == weft::errc::not_attached);
    receiving.reset();
    endpoints.run([&](agent& me) {
        me.world().send(1, 0);
        CHECK(me.world().probe(0).bytes == sizeof(int));
    });
}

TEST_SUITE_END();

TEST_CASE("1,024 endpoints run in under 128 KiB each" * needs(profile::wildcards) *
          doctest::test_suite("resources")) {
    const std::size_t before = resident_bytes();
    endpoint_set endpoints(weft::bootstrap{}, 1024);
    endpoints.run([](agent& me) {
        comm& world = me.world();
        world.barrier();
        CHECK(world.allreduce(world.rank(), std::plus{}) == 1023 * 512);
        int previous = 0;
        world.sendrecv(world.rank(), (world.rank() + 1) % 1024, previous, weft::any_source);
        CHECK(previous == (world.rank() + 1023) % 1024);
    });
    MESSAGE("KiB for each endpoint: ", (resident_bytes() - before) / 1024 / 1024);
    CHECK(resident_bytes() - before < std::size_t{1024} * (128 << 10));
}

}  // namespace test
