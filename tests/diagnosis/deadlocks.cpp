// Which waits are a deadlock, and what its report says.
#include "diagnosis/endings.hpp"
#include "support/internals.hpp"

namespace {

using namespace test;

failure ending_of_threads(int count, const std::function<void(comm&)>& body,
                          const weft::options& settings = {}) {
    return failure_of([&] {
        endpoint_set endpoints(weft::bootstrap{}, count, settings);
        endpoints.run([&](agent& me) { body(me.world()); });
    });
}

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

TEST_CASE("ranks compare operations of the user's by their numbers") {
    auto first = [](int a, int /*b*/) { return a; };
    const auto op = weft::any_reduction::of<int>(first);
    const failure ending = ending_of([&](comm& world) {
        CHECK(world.allreduce(world.rank() + 5, world.rank() == 0 ? op : op.numbered(99)) == 5);
        world.barrier();
        world.allreduce(1, op.numbered(world.rank() == 0 ? 0 : 99));
    });
    CHECK_MESSAGE(ending == weft::errc::mismatch, ending.what);
    CHECK_MESSAGE((ending.says("user-defined op 0") && ending.says("user-defined op 99")), ending.what);
    CHECK(failure_of([&] { op.numbered(100); }) == weft::errc::invalid_argument);
    CHECK(weft::reproducible(op).numbered(1).is_reproducible());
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

TEST_SUITE_END();
