// Reports on a job that is in no proven deadlock: by the stall limit, by describe(), and in a debugger.
#include "diagnosis/endings.hpp"
#include "support/internals.hpp"

#include <csignal>
#include <latch>

using namespace test;

TEST_SUITE_BEGIN("ranks");

TEST_CASE("a wait that outlasts the stall limit fails the job with a report") {
    const failure ending = ending_of(
        [](comm& world) {
            world.barrier();
            weft::event never;
            never.next().wait();
        },
        {.stall_limit = 1500ms});
    CHECK_DEADLOCK(ending, "outlasted the stall limit");
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("diagnosis");

TEST_CASE("describe() says what each rank waits for, and what it has not received") {
    endpoint_set endpoints(weft::bootstrap{}, 4);
    const agent me(endpoints[0]);
    me.world().send(1, 1, 7);
    me.world().send(1.0, 2, 8);
    std::jthread waiter([&] { agent(endpoints[1]).world().probe(0, 3); });
    std::string words;
    while ((words = endpoints.describe()).find("waits") == std::string::npos)
        std::this_thread::sleep_for(1ms);
    CHECK(words.substr(words.find('\n')) ==
          "\n  rank 0 is running"
          "\n  rank 1 waits in probe on world for tag 3 from rank 0, which sent tag 7"
          "\n  rank 2 has no agent; and has not received tag 8 from rank 0 on world (8 bytes)"
          "\n  rank 3 has no agent\n");
    me.world().send(1, 1, 3);
}

TEST_CASE("describe() reads an endpoint that another thread polls just then") {
    endpoint_set endpoints(weft::bootstrap{}, 2);
    agent(endpoints[0]).world().send(1, 1, 7);
    weft::detail::endpoint_core& polled = core_of(endpoints[1].world());
    std::latch held(1);
    const std::jthread poller([&](const std::stop_token& stop) {
        polled.hold(&weft::detail::thread_state::get());
        held.count_down();
        while (polled.job().inspectors == 0 && !stop.stop_requested()) std::this_thread::yield();
        std::this_thread::sleep_for(2ms);
        polled.release();
    });
    held.wait();
    CHECK(endpoints.describe().find("rank 1 has no agent; and has not received tag 7") != std::string::npos);
}

TEST_CASE("describe() may be called all the time, while ranks work, and after close()") {
    endpoint_set endpoints(weft::bootstrap{}, 3, {.waiting = weft::wait_policy::sleep});
    std::jthread asking([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) CHECK(endpoints.describe().starts_with("process 0"));
    });
    endpoints.run([](agent& me) {
        for (int round = 0, value = 0; round < 200; ++round) {
            comm own = me.world().dup();
            own.set_name("own");
            own.sendrecv(round, (own.rank() + 1) % 3, value, (own.rank() + 2) % 3);
            CHECK(own.allreduce(value, std::plus{}) == 3 * round);
        }
    });
    endpoints.close();
    CHECK(endpoints.describe().find("ranks 0 to 2 have left") != std::string::npos);
}

TEST_CASE("the stall limit spares timed waits and lent threads, and ends a wait that always has work") {
    endpoint_set endpoints(weft::bootstrap{}, 1, {.stall_limit = 50ms});
    const std::jthread lent([&](const std::stop_token& stop) { endpoints.lend(stop); });
    const agent me(endpoints[0]);
    int value = 0;
    CHECK(!me.world().irecv(value, 0).wait_for(150ms));
    const weft::subscription endless = me.world().on_message(0, [&](auto, int) { me.world().post(0, 0, 0); });
    me.world().post(0, 0, 0);
    const failure ending = failure_of([&] { me.world().recv(value, 0); });
    CHECK_DEADLOCK(ending, "stall limit");
    CHECK_DEADLOCK(ending, "rank 0 waits in recv on world for tag 0 from rank 0");
}

TEST_SUITE_END();

// For tests/project/debugger.
TEST_CASE("a job stops for its debugger" * doctest::test_suite("debugged")) {
    endpoint_set endpoints(weft::bootstrap{}, 2);
    endpoints.run([&](agent& me) {
        if (me.world().rank() == 1) return void(me.world().probe(0, 3));
        me.world().send(1, 1, 7);
        while (endpoints.describe().find("sent tag 7") == std::string::npos) std::this_thread::yield();
        std::this_thread::sleep_for(1s);  // until it sleeps for good: it looks for work once more after 0.4 s
        ::raise(SIGTRAP);
    });
}
