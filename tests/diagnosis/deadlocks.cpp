// What a deadlock report says, and what must never be taken for a deadlock.
#include "support/internals.hpp"

#include <csignal>

namespace {

using namespace test;

// What ends the job in this process, whichever call throws it.
failure ending_of(const std::function<void(comm&)>& body, const weft::options& settings = {}) {
    const auto start = std::chrono::steady_clock::now();
    failure ending = failure_of([&] { on_every_rank(body, settings); });
    CHECK(std::chrono::steady_clock::now() - start < 30s);
    return ending;
}

failure ending_of_threads(int count, const std::function<void(comm&)>& body,
                          const weft::options& settings = {}) {
    return failure_of([&] {
        endpoint_set endpoints(weft::bootstrap{}, count, settings);
        endpoints.run([&](agent& me) { body(me.world()); });
    });
}

#define CHECK_DEADLOCK(ending, words) \
    CHECK_MESSAGE(((ending) == weft::errc::deadlock && (ending).says(words)), (ending).what)

// Long enough for several waves, in a set that is this impatient.
constexpr auto many_waves = 150ms;

void on_impatient_threads(int count, const std::function<void(comm&)>& body,
                          const weft::options& settings = {}) {
    endpoint_set endpoints(weft::bootstrap{}, count, settings);
    core_of(endpoints[0].world()).job().patience = 1ms;
    endpoints.run([&](agent& me) { body(me.world()); });
}

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("a ring of receives is a deadlock, and the report has its cycle") {
    const failure ending = ending_of([](comm& world) {
        int value = 0;
        const failure own = failure_of([&] { world.recv(value, (world.rank() + 1) % world.size()); });
        CHECK_DEADLOCK(own, "rank 0 waits in recv on world for tag 0 from rank 1");
        CHECK_DEADLOCK(own, "the cycle: rank 0 waits for rank 1, which waits for ");
        world.barrier();
    });
    CHECK_DEADLOCK(ending, "no rank can go on");
}

TEST_CASE("a deadlock report uses the name that a library gives its call, while that lasts") {
    const failure ending = ending_of([](comm& world) {
        int value = 0;
        std::optional<weft::this_thread::named_call> named("halo exchange");
        if (world.rank() != 0) named.reset();
        world.recv(value, (world.rank() + 1) % world.size());
    });
    CHECK_DEADLOCK(ending, "rank 0 waits in halo exchange on world for tag 0 from rank 1");
    CHECK_DEADLOCK(ending, "rank 1 waits in recv on world");
}

TEST_CASE("a deadlock report names the message that nearly fits, and the rank that has gone" *
          needs(profile::tags)) {
    const failure ending = ending_of([](comm& world) {
        int value = 0;
        if (world.rank() == 0) world.send(value, world.size() - 1, 7);
        if (world.rank() == world.size() - 1) world.recv(value, 0, 0);
    });
    CHECK_DEADLOCK(ending, "waits in recv on world for tag 0 from rank 0, which sent tag 7 and has ");
    CHECK((ending.says("has returned") || ending.says("process 0 (world rank")));
}

TEST_CASE("a collective that one rank leaves out is a deadlock, on a communicator with its name") {
    const failure ending = ending_of([](comm& world) {
        comm rows = world.dup();
        rows.set_name("rows\nof two");
        if (rows.rank() != 0) rows.allreduce(1.0, std::plus{});
    });
    CHECK_DEADLOCK(ending, "in allreduce of 1 double with plus on \"rows of two\" for rank 0, which has ");
}

TEST_CASE("ranks that disagree about a collective fail with both calls, whether or not a message shows it") {
    using call = std::function<void(comm&)>;
    const auto last = [](comm& on) { return on.size() - 1; };
    const auto broadcast = [](comm& on, std::size_t size, int root) {
        on.broadcast(std::span<char>(std::string(size, 0).data(), size), root);
    };
    const std::vector<std::pair<call, call>> pairs{
        {[&](comm& on) { broadcast(on, 4, last(on)); }, [&](comm& on) { broadcast(on, 4, 0); }},
        {[&](comm& on) { broadcast(on, 4, 0); }, [&](comm& on) { broadcast(on, 4, last(on)); }},
        {[&](comm& on) { broadcast(on, 1 << 20, 0); }, [&](comm& on) { broadcast(on, 1 << 20, last(on)); }},
    };
    for (const auto& each : pairs) {
        const failure ending = ending_of([&](comm& world) {
            (world.rank() == 0 ? each.first : each.second)(world);
            world.barrier();
        });
        CHECK_MESSAGE((ending == weft::errc::mismatch || ending == weft::errc::deadlock), ending.what);
        CHECK_MESSAGE(ending.says("broadcast of "), ending.what);
    }
}

TEST_CASE("collectives on two communicators in opposite orders are a deadlock") {
    const failure ending = ending_of([](comm& world) {
        comm other = world.dup();
        (world.rank() == 0 ? other : world).barrier();
        (world.rank() == 0 ? world : other).barrier();
    });
    CHECK_DEADLOCK(ending, "rank 0 waits in barrier on unnamed communicator 3 of rank 0 for rank");
    CHECK_DEADLOCK(ending, "the cycle: rank 0");
}

TEST_CASE("long sends to each other are a deadlock, with its cure") {
    const failure ending = ending_of([](comm& world) {
        const int last = world.size() - 1;
        if (world.rank() == 0 || world.rank() == last) world.send(bytes(1 << 20), last - world.rank());
    });
    CHECK_DEADLOCK(ending, "rank 0 waits in send on world for tag 0 to be received by rank ");
    CHECK_DEADLOCK(ending, "use sendrecv");
}

TEST_CASE("a rank that computes for long is no deadlock") {
    on_every_rank([](comm& world) {
        if (world.rank() == 0) std::this_thread::sleep_for(400ms);
        CHECK(world.allreduce(1, std::plus{}) == world.size());
    });
}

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

TEST_CASE("each kind of wait that needs another rank can be a deadlock") {
    int value = 0;
    const std::vector<std::pair<const char*, std::function<void(comm&)>>> waits{
        {"rank 0 waits in probe on world for any tag from any rank",
         [&](comm& on) { on.probe(weft::any_source, weft::any_tag); }},
        {"in ssend on world for tag 3 to be received by rank 1, which has returned",
         [&](comm& on) { on.ssend(1, 1, 3); }},
        {"the cycle: rank 0 waits for itself", [&](comm& on) { on.recv(value, 0); }},
        {"in wait (irecv) on world", [&](comm& on) { on.irecv(value, 1).wait(); }},
        {"in wait (barrier) on world for rank 1", [&](comm& on) { on.ibarrier().wait(); }},
        {"in split on world for rank 1", [&](comm& on) { on.split(0); }},
        {"in dup on world for rank 1", [&](comm& on) { on.dup(); }},
        {"in quiesce on world for rank 1", [&](comm& on) { on.quiesce(); }},
        {"in sendrecv on world for tag 0 from rank 1", [&](comm& on) { on.sendrecv(1, 1, value, 1); }},
        {"in the destructor of a request (issend)", [&](comm& on) { std::ignore = on.issend(value, 1); }},
        {"in post on world for id 5 to be handled by rank 1",
         [&](comm& on) {
             for (;;) on.post(bytes(1000), 1, 5);
         }},
        {"in wait_all (irecv) on world for tag 2",
         [&](comm& on) {
             std::array requests{on.isend(value, 1), on.irecv(value, 1, 2)};
             weft::wait_all(requests);
         }},
        {"in wait_any (irecv) on world for tag 1 from rank 1, which has returned, and for 1 more request",
         [&](comm& on) {
             std::array requests{on.irecv(value, 1, 1), on.irecv(value, 1, 2)};
             requests.at(weft::wait_any(requests)).wait();
         }},
        {"in wait (recv) on world",
         [&](comm& on) {
             weft::agent_group alone(1);
             on.recv(value, 1, 0, alone[0]);
         }},
    };
    for (const auto& [words, wait] : waits) {
        const failure ending = failure_of([&, &wait = wait] {
            on_impatient_threads(2, [&](comm& world) {
                if (world.rank() == 0) wait(world);
            });
        });

        CHECK_DEADLOCK(ending, words);
    }
}

TEST_CASE("a deadlock is found under each wait policy") {
    for (const auto policy : {weft::wait_policy::spin, weft::wait_policy::sleep}) {
        const failure ending = ending_of_threads(3, [](comm& world) { world.probe(0); }, {.waiting = policy});
        CHECK_DEADLOCK(ending, "ranks 0 to 2 wait in probe on world for tag 0 from rank 0");
    }
}

TEST_CASE("a report reads every rank that spins, however many share a core") {
    for (const int ranks : {3, 4, 5, 24}) {
        const failure ending = ending_of_threads(ranks, [](comm& world) { world.probe(0); },
                                                 {.waiting = weft::wait_policy::spin});
        CHECK_DEADLOCK(ending, "ranks 0 to " + std::to_string(ranks - 1) + " wait in probe on world");
    }
}

TEST_CASE("a report gives world ranks, and finds a message on another communicator") {
    const failure ending = ending_of_threads(4, [](comm& world) {
        comm odd = world.split(world.rank() % 2);
        odd.set_name("odd");
        int value = 0;
        if (world.rank() == 3) world.send(value, 1), world.send(2.0, 2, 9);
        if (world.rank() == 1) odd.recv(value, 1);
    });
    CHECK_DEADLOCK(ending, "weft: recv on world rank 1 in \"odd\": from rank 1: deadlock");
    CHECK_DEADLOCK(
        ending,
        "rank 1 waits in recv on \"odd\" for tag 0 from rank 3, which sent tag 0 on world and has returned");
    CHECK_DEADLOCK(ending, "rank 2 has returned; and has not received tag 9 from rank 3 on world (8 bytes)");
}

TEST_CASE("a thread that is the agent of several ranks deadlocks them all") {
    endpoint_set endpoints(weft::bootstrap{}, 2);
    const agent first(endpoints[0]), second(endpoints[1]);
    const failure ending = failure_of([&] { first.world().barrier(); });
    CHECK_DEADLOCK(ending, "rank 1 waits in barrier as rank 0");
}

TEST_CASE("a report stays short however many ranks differ") {
    constexpr int ranks = 300;
    const failure ending = ending_of_threads(ranks, [](comm& world) {
        if (world.rank() == 200) return world.send(1, 199, 5);
        world.probe((world.rank() + 1) % ranks, world.rank());
    });
    CHECK_DEADLOCK(
        ending,
        "rank 199 waits in probe on world for tag 199 from rank 200, which sent tag 5 and has returned");
    CHECK_DEADLOCK(ending, "likewise ranks 1 to 198 and 201 to 299");
    CHECK(std::ranges::count(ending.what, '\n') < 6);
}

TEST_CASE("the report of 10,000 ranks in as many states has under 30 lines, and keeps the telling ones") {
    using namespace weft::detail;
    std::vector<rank_report> reports;
    for (int rank = 0; rank < 10'000; ++rank)
        reports.push_back({rank,
                           rank_state::waiting,
                           "recv",
                           text("\"", rank, "\""),
                           {awaited::message, 0, (rank + 1) % 10'000, rank}});
    const auto process = [](int /*rank*/) { return std::string(); };
    CHECK(report_text(reports, process).cycle().ends_with("and so on through 10000 ranks"));
    reports.back() = {9'999, rank_state::returned};
    const std::string lines = report_text(reports, process).lines(20);
    CHECK(std::ranges::count(lines, '\n') == 21);
    CHECK(lines.find("for tag 9998 from rank 9999, which has returned") != std::string::npos);
    CHECK(lines.ends_with("not shown: ranks 18 to 9997"));
}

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

TEST_CASE("another set, whose handlers have gone, hides no deadlock") {
    endpoint_set others(weft::bootstrap{}, 1);
    std::ignore = agent(others[0]).world().on_message(0, [](auto, int) {});
    const failure ending = ending_of_threads(2, [](comm& world) { world.probe(0); });
    CHECK_DEADLOCK(ending, "no rank can go on");
}

TEST_CASE("a rank that has returned still counts after another thread has come and gone") {
    endpoint_set endpoints(weft::bootstrap{}, 2);
    const failure ending = failure_of([&] {
        endpoints.run([&](agent& me) {
            if (me.world().rank() == 1) return;
            while (endpoints.describe().find("has returned") == std::string::npos) std::this_thread::yield();
            agent(endpoints[1]).world().send(1, 0, 7);
            me.world().probe(1);
        });
    });
    CHECK_DEADLOCK(ending, "which sent tag 7 and has returned");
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
        std::this_thread::sleep_for(400ms);  // until it sleeps for good
        ::raise(SIGTRAP);
    });
}
