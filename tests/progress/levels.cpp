#include "support/harness.hpp"

#include <weft/detail/base/affinity.hpp>

#include <latch>
#include <random>
#include <thread>

namespace test {
namespace {

// As a rank that computes: it makes no call that drives anything.
void compute_until(const std::function<bool()>& done) {
    while (!done()) std::this_thread::sleep_for(200us);
}

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("several agents of one endpoint call at once") {
    on_every_rank(
        [](weft::comm& world) {
            std::vector<std::jthread> threads;
            for (int tag = 0; tag < 3; ++tag) {
                threads.emplace_back([&, tag] {
                    const weft::agent me(world.endpoint());
                    const int next = (world.rank() + 1) % world.size();
                    for (const std::size_t size : sizes) {
                        bytes in(size);
                        world.sendrecv(pattern(size, tag), next, in, weft::any_source, tag);
                        CHECK((in == pattern(size, tag)));
                    }
                });
            }
        },
        {weft::thread_level::multiple});
}

TEST_CASE("with a lent thread, a transfer and a collective end while their owners compute") {
    weft::endpoint_set endpoints(own_count(), {weft::thread_level::multiple});
    const std::jthread lent([&](const std::stop_token& stop) { endpoints.lend(stop); });
    endpoints.run([](weft::agent& me) {
        weft::comm& world = me.world();
        compute_until([&] { return me.endpoint().progress_level() == weft::progress_level::asynchronous; });
        const bytes out = pattern(5000000, 1);
        bytes in(out.size());
        std::vector<int> sums(300000, 1);
        std::array requests{world.irecv(in, weft::any_source),
                            world.isend(out, (world.rank() + 1) % world.size()),
                            world.iallreduce(sums, sums, std::plus{})};
        compute_until([&] { return std::ranges::all_of(requests, &weft::request::done); });
        weft::wait_all(requests);
        CHECK((in == out && sums.back() == world.size()));
    });
}

TEST_CASE("seeded attaching, detaching, changing levels, lending and cancelling loses no message") {
    weft::endpoint_set endpoints(own_count());
    std::vector<std::jthread> ranks;
    for (weft::endpoint& endpoint : endpoints) {
        ranks.emplace_back([&] {
            weft::comm& world = endpoint.world();
            std::mt19937 own(world.rank());
            std::mt19937 script(7);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
            std::optional<weft::agent> me(endpoint);
            std::jthread lent;
            for (int step = 0; step < 150; ++step) {
                const bytes out = pattern(sizes[script() % (sizes.size() - 1)], step);
                bytes in(out.size());
                std::vector<int> sums(script() % 2 == 0 ? 1 : 30000, step);
                std::array requests{world.irecv(in, weft::any_source, step),
                                    world.isend(out, (world.rank() + 1) % world.size(), step),
                                    world.iallreduce(sums, sums, std::plus{})};
                for (int change = 0; change < 3; ++change) {
                    switch (own() % 6) {
                        case 0: endpoint.set_thread_level(weft::thread_level::funneled); break;
                        case 1: me.reset(), std::this_thread::yield(), me.emplace(endpoint); break;
                        case 2:
                            lent = lent.joinable() ? std::jthread()
                                                   : std::jthread([&](const std::stop_token& stop) {
                                                         endpoints.lend(stop);
                                                     });
                            break;
                        case 3: requests[2].test(); break;
                        case 4:
                            if (requests[0].cancel()) requests[0] = world.irecv(in, weft::any_source, step);
                            break;
                        default:
                            endpoint.set_thread_level(weft::thread_level::multiple);
                            const std::jthread second([&] {
                                const weft::agent also(endpoint);
                                requests[1].test();
                            });
                            requests[0].test();
                    }
                }
                weft::wait_all(requests);
                CHECK((in == out && sums.back() == step * world.size()));
            }
        });
    }
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("alone");

TEST_CASE("levels count threads, and breaking one is refused without losing a message") {
    on_threads(1, [](weft::comm& world) {
        weft::endpoint& own = world.endpoint();
        const weft::agent again(own);
        world.send(5, 0);
        std::jthread([&] {
            CHECK(failure_of([&] { weft::agent{own}; }) == weft::errc::thread_level);
            CHECK(failure_of([&] { own.set_thread_level(weft::thread_level::multiple); }) ==
                  weft::errc::not_attached);
        }).join();
        own.set_thread_level(weft::thread_level::multiple);
        std::jthread([&] {
            const weft::agent second(own);
            CHECK(failure_of([&] { own.set_thread_level(weft::thread_level::funneled); }) ==
                  weft::errc::thread_level);
        }).join();
        CHECK(own.thread_level() == weft::thread_level::multiple);
        own.set_thread_level(weft::thread_level::funneled);
        int value = 0;
        world.recv(value, 0);
        CHECK(value == 5);
    });
}

TEST_CASE("each progress level keeps its promise, and no more") {
    using enum weft::progress_level;
    weft::endpoint_set endpoints(weft::bootstrap{}, 2);
    const weft::agent me(endpoints[0]);
    CHECK(endpoints[1].progress_level() == process);
    std::latch posted(1);
    std::latch raise(1);
    std::latch over(1);
    int value = 0;
    const std::jthread computing([&] {
        const weft::agent other(endpoints[1]);
        weft::request receiving = other.world().irecv(value, 0);
        posted.count_down();
        raise.wait();
        endpoints[1].set_thread_level(weft::thread_level::multiple);
        over.wait();
        CHECK(receiving.done());
    });
    posted.wait();
    CHECK(endpoints[1].progress_level() == on_call);
    const int sent = 3;
    weft::request sending = me.world().issend(sent, 1);
    CHECK_FALSE(sending.wait_for(20ms));
    raise.count_down();
    sending.wait();
    CHECK(endpoints[1].progress_level() == process);
    {
        const std::jthread lent([&](const std::stop_token& stop) { endpoints.lend(stop); });
        compute_until([&] { return endpoints[1].progress_level() == asynchronous; });
        CHECK(endpoints[0].progress_level() == on_call);
    }
    CHECK(endpoints[1].progress_level() == process);
    over.count_down();
}

TEST_CASE("a sleeper takes over the unattended endpoints from one that leaves its wait") {
    weft::endpoint_set endpoints(weft::bootstrap{}, 4);
    int value = 0;
    weft::request relay = weft::agent(endpoints[3]).world().irecv(value, 2);
    weft::event first_may_leave;
    weft::event second_may_leave;
    const std::jthread first([&] {
        const weft::agent me(endpoints[0]);
        first_may_leave.next().wait();
    });
    std::this_thread::sleep_for(10ms);
    const std::jthread second([&] {
        const weft::agent me(endpoints[1]);
        second_may_leave.next().wait();
    });
    std::this_thread::sleep_for(10ms);
    first_may_leave.set();
    std::this_thread::sleep_for(10ms);
    weft::agent(endpoints[2]).world().send(8, 3);
    compute_until([&] { return relay.done(); });
    CHECK(value == 8);
    second_may_leave.set();
}

TEST_CASE("events, generalized requests and progress_until") {
    on_threads(1, [](weft::comm& world) {
        weft::event work;
        work.set();
        work.set();
        CHECK(work.next().done());
        weft::request cancelled = work.next();
        CHECK((!cancelled.test() && cancelled.cancel()));
        CHECK(failure_of([&] { cancelled.wait(); }) == weft::errc::cancelled);

        int value = 0;
        std::atomic<bool> flag{false};
        std::array requests{world.irecv(value, 0), weft::make_request([&] { return flag.load(); }),
                            work.next()};
        std::jthread other([&] { std::this_thread::sleep_for(10ms), work.set(); });
        CHECK(weft::wait_any(requests) == 2);
        other = std::jthread([&] { std::this_thread::sleep_for(10ms), flag = true; });
        CHECK(weft::wait_any(requests) == 1);
        world.send(2, 0);
        weft::this_thread::progress_until([&] { return requests[0].done(); });
        CHECK_THROWS_AS(weft::make_request([]() -> bool { throw std::range_error("x"); }).wait(),
                        std::range_error);

        world.abort("enough");
        CHECK(failure_of([&] { work.next().wait(); }) == weft::errc::aborted);
        CHECK(failure_of([] { weft::this_thread::progress_until([] { return false; }); }) ==
              weft::errc::aborted);
    });
}

TEST_CASE("an agent gets what it can of a binding, and restores the affinity") {
    weft::endpoint_set endpoints(weft::bootstrap{}, 1);
    const auto affinity = [] {
        cpu_set_t set{};
        ::sched_getaffinity(0, sizeof set, &set);
        return weft::detail::binding_of(set).cpus;
    };
    const std::vector<int> before = affinity();
    {
        const weft::agent me(endpoints[0], {{before.back(), -1, 100000}});
        CHECK((me.binding().cpus == std::vector{before.back()} && affinity() == me.binding().cpus));
    }
    CHECK((affinity() == before));
    CHECK(weft::agent(endpoints[0], {{1023}}).binding().cpus.empty());
}

TEST_CASE("a pool's thread_local agent may outlive the set") {
    std::latch attached(1);
    std::latch closed(1);
    std::jthread worker;
    {
        weft::endpoint_set endpoints(weft::bootstrap{}, 1);
        worker = std::jthread([&] {
            thread_local const weft::agent me(endpoints[0]);
            attached.count_down();
            closed.wait();
            CHECK((weft::agent::current() == nullptr && !weft::this_thread::progress()));
        });
        attached.wait();
    }
    closed.count_down();
}

TEST_SUITE_END();
}  // namespace test
