// What must never be taken for a deadlock.
#include "support/internals.hpp"

namespace {

using namespace test;

// Long enough for several waves, in a set that is this impatient.
constexpr auto many_waves = 150ms;

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("a rank that computes for long is no deadlock") {
    on_every_rank([](comm& world) {
        if (world.rank() == 0) std::this_thread::sleep_for(400ms);
        CHECK(world.allreduce(1, std::plus{}) == world.size());
    });
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("diagnosis");

// In each, rank 1 waits for rank 0, which looks stuck for a while and is not.
TEST_CASE("what something other than a rank may end proves no deadlock") {
    const auto later = [](auto act) {
        return std::jthread([act] { std::this_thread::sleep_for(many_waves), act(); });
    };
    int value = 0;
    std::function<void(comm&)> pause;
    weft::options settings;
    SUBCASE("a timed wait") {
        pause = [&](comm& on) { CHECK(!on.irecv(value, 1).wait_for(many_waves)); };
    }
    SUBCASE("an event, beside a receive") {
        pause = [&](comm& on) {
            weft::event ready;
            std::array requests{on.irecv(value, 1), ready.next()};
            const auto other = later([&] { ready.set(); });
            CHECK(weft::wait_any(requests) == 1);
        };
    }
    SUBCASE("a generalized request that sends") {
        pause = [&](comm& on) {
            const auto due = std::chrono::steady_clock::now() + many_waves;
            std::array requests{on.irecv(value, 0), weft::make_request([&] {
                                    return std::chrono::steady_clock::now() > due && (on.send(1, 0), true);
                                })};
            weft::wait_all(requests);
        };
    }
    SUBCASE("a member that has yet to call, while the rank waits for something else") {
        pause = [&](comm& on) {
            weft::agent_group pair(2);
            const int sent = 1;
            weft::request sending = on.isend(sent, 0, 0, pair[0]);
            const auto other = later([&] { on.send(sent, 0, 0, pair[1]); });
            on.recv(value, 0);
        };
    }
    SUBCASE("a member that may cancel") {
        pause = [&](comm& on) {
            weft::agent_group pair(2);
            weft::request own = on.irecv(value, 1, 0, pair[0]), theirs = on.irecv(value, 1, 0, pair[1]);
            const auto other = later([&] { theirs.cancel(); });
            CHECK(failure_of([&] { own.wait(); }) == weft::errc::cancelled);
        };
    }
    SUBCASE("an endpoint that other threads may attach to") {
        settings.thread_level = weft::thread_level::multiple;
        pause = [&](comm& on) {
            const auto other = later([&] { agent(on.endpoint()).world().send(1, 0); });
            on.recv(value, 0);
        };
    }
    SUBCASE("a slow handler") {
        pause = [&](comm& on) {
            const weft::subscription slow = on.on_message(
                0, [&](auto, int) { std::this_thread::sleep_for(many_waves), on.post(0, 0, 1); });
            weft::request reply;
            const weft::subscription sends = on.on_message(1, [&](auto, int) { reply = on.isend(value, 0); });
            on.post(0, 0, 0);
            on.probe(0);
        };
    }
    SUBCASE("a handler of another set") {
        pause = [&](comm& on) {
            endpoint_set others(weft::bootstrap{}, 1);
            const int sent = 1;
            const weft::subscription sends = agent(others[0]).world().on_message(0, [&](auto, int) {
                static thread_local weft::request reply;  // either rank's thread may run the handler
                reply = weft::agent::current()->world().isend(sent, 0);
            });
            const auto other = later([&] { agent(others[0]).world().post(0, 0, 0); });
            on.recv(value, weft::any_source);
        };
    }
    endpoint_set endpoints(weft::bootstrap{}, 2, settings);
    core_of(endpoints[0].world()).job().patience = 1ms;
    const agent me(endpoints[0]);
    std::jthread waiter([&] {
        const agent other(endpoints[1]);
        CHECK(!failure_of([&] { other.world().probe(0, 9); }).code);
    });
    CHECK(!failure_of([&] { pause(me.world()), me.world().send(1, 1, 9); }).code);
}

TEST_CASE(
    "an endpoint without an agent proves no deadlock, unless its body has returned in a run() that lasts") {
    endpoint_set endpoints(weft::bootstrap{}, 2);
    core_of(endpoints[0].world()).job().patience = 1ms;
    endpoints.run([](agent& /*me*/) {});
    const std::jthread late([&] {
        std::this_thread::sleep_for(many_waves);
        agent(endpoints[1]).world().send(7, 0);
    });
    int value = 0;
    agent(endpoints[0]).world().recv(value, 1);
    CHECK(value == 7);
}

// The sums of two waves could otherwise be equal by chance.
TEST_CASE("a process's count does not fall when it closes") {
    endpoint_set endpoints(weft::bootstrap{}, 3);
    std::vector<weft::detail::endpoint_core*> cores;
    for (endpoint& each : endpoints) cores.push_back(&core_of(each.world()));
    weft::detail::survey ranks(cores[0]->process, cores);
    weft::detail::survey::answer waiting;
    for (const auto* each : cores) waiting = ranks.add(*each, ranks.next_serial(), [] { return false; });
    ranks.next_wave();
    const weft::detail::survey::answer closing = ranks.add_closing();
    REQUIRE((waiting && closing && waiting->doubts == 0));
    CHECK(closing->counts.sent > waiting->counts.sent);
}

TEST_CASE("a lent thread that is slow at its share of a reduction is no deadlock") {
    endpoint_set endpoints(weft::bootstrap{}, 2);
    core_of(endpoints[0].world()).job().patience = 1ms;
    std::jthread lent([&](const std::stop_token& stop) { endpoints.lend(stop); });
    std::atomic<bool> delayed{false};
    const auto add = [&](long a, long b) {
        if (std::this_thread::get_id() == lent.get_id() && !delayed.exchange(true))
            std::this_thread::sleep_for(many_waves);
        return a + b;
    };
    endpoints.run([&](agent& me) {
        std::vector<long> in(1 << 18, 1), out(in.size());
        do me.world().allreduce(in, out, add);
        while (me.world().allreduce(int{delayed}, weft::min) == 0);
        CHECK(out.back() == 2);
    });
}

TEST_SUITE_END();
