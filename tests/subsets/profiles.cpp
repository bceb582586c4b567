// Other profiles, in the same program as the default one.
#include "collectives/properties.hpp"
#include "support/forked.hpp"

#include <weft/trace.hpp>

#include <set>
#include <sstream>

namespace test {
namespace {

// All that a job of several processes can do without.
struct lean_profile : weft::default_profile {
    static constexpr bool wildcards = false;
    static constexpr bool tags = false;
    static constexpr bool shared_endpoints = false;
    static constexpr bool one_sided = false;
    static constexpr bool tuned_collectives = false;
};

struct both_observers : weft::counters, weft::timeline {
    void on_start(const weft::observed_operation& op) { timeline::on_start(op); }
    void on_end(const weft::observed_operation& op) { counters::on_end(op), timeline::on_end(op); }
};

struct observed_profile : weft::default_profile {
    using observer = both_observers;
};

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("the portable collectives agree with the oracle, beside a set of the default profile") {
    weft::endpoint_set beside(own_count());
    weft::basic_endpoint_set<lean_profile> endpoints(own_count());
    endpoints.run([&](weft::basic_agent<lean_profile>& me) {
        const weft::agent also(beside[me.endpoint().index()]);
        CHECK((weft::agent::current() == &also && weft::basic_agent<lean_profile>::current() == &me));
        try_every_collective(me.world(), 1, 6);
        auto part = me.world().split(me.world().rank() % 3 / 2, -me.world().rank());
        try_every_collective(part, 2, 2);
        CHECK(also.world().allreduce(1, std::plus{}) == me.world().size());

        int value = 0;
        CHECK(failure_of([&] { me.world().recv(value, weft::any_source); }).says("`wildcards`"));
        CHECK(failure_of([&] { me.world().send(value, 0, 1); }).says("`tags`"));
    });
    CHECK(failure_of([] {
              weft::basic_endpoint_set<lean_profile>(1, {weft::thread_level::multiple});
          }).says("`shared_endpoints`"));
}

TEST_CASE(
    "observers see every operation, and the trace has a track for each rank and an arrow for each message") {
    weft::basic_endpoint_set<observed_profile> endpoints(own_count());
    endpoints.run([](weft::basic_agent<observed_profile>& me) {
        auto& world = me.world();
        const std::string label = "\"}],\n</script>\\ \xff";
        me.endpoint().observer().mark(label);
        const int next = (world.rank() + 1) % world.size();
        bytes data(100000);
        int value = 0;
        weft::request receiving = world.irecv(value, weft::any_source, weft::any_tag);
        world.send(1, next, 6);
        receiving.wait();
        world.sendrecv(data, next, data, weft::any_source);
        world.irecv(value, 0, 1).cancel();
        world.ibarrier().wait();

        const both_observers& seen = me.endpoint().observer();
        const weft::observed_operation received = seen.spans[0].op;
        CHECK((received.name == "irecv" &&
               received.peer == (world.rank() + world.size() - 1) % world.size() && received.tag == 6));
        CHECK((seen.spans[1].op.transport == weft::transport::in_process) ==
              (me.endpoint().index() + 1 < me.process().size() || me.process().size() == world.size()));
        CHECK((seen.failures == 1 && seen.by_call.at("barrier").operations == 1));

        const std::vector<weft::traffic> table = weft::traffic_table(world);
        std::ostringstream out;
        weft::write_trace(world, out);
        if (world.rank() != 0) return;
        REQUIRE(std::ssize(table) == world.size());
        for (const auto& [from, to, total] : table)
            CHECK((to == (from + 1) % world.size() && total == weft::counters::total{2, 100004}));
        std::map<std::string, std::multiset<std::size_t>> by_phase;
        for (const auto trace = nlohmann::json::parse(out.str()); const auto& event : trace["traceEvents"]) {
            by_phase[event["ph"]].insert(event.value("id", event["tid"].get<std::size_t>()));
            if (event["ph"] == "i") CHECK(event["name"] == label.substr(0, label.size() - 1) + "\uFFFD");
        }
        CHECK((std::ssize(by_phase["i"]) == world.size() && std::ssize(by_phase["s"]) == 2 * world.size() &&
               by_phase["s"] == by_phase["f"]));
    });
}

TEST_SUITE_END();

TEST_CASE("processes whose profiles differ fail at the start, with the difference named" *
          doctest::test_suite("faults")) {
    forked_job job(2, [](const weft::bootstrap& others) {
        others.rank == 0 ? void(weft::endpoint_set(others, 1))
                         : void(weft::basic_endpoint_set<lean_profile>(others, 1));
    });
    for (const auto& report : job.finish())
        CHECK((report.ended_with == weft::errc::mismatch && report.ended_with.says("`wildcards`")));
}

}  // namespace test
