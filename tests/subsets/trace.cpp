#include "support/harness.hpp"

#include <weft/trace.hpp>

#include <sstream>

namespace test {
namespace {

// Of a ping-pong in which each receive waits for its send. The clock of rank 1 is `skew` ahead.
nlohmann::json trace_of_ping_pong(int rounds, std::chrono::milliseconds skew) {
    std::ostringstream out;
    weft::basic_endpoint_set<weft::tracing_profile> endpoints(weft::bootstrap{}, 2);
    endpoints.run([&](auto& me) {
        auto& world = me.world();
        for (int turn = 0; turn < 2 * rounds; ++turn) {
            int value = 0;
            if (turn % 2 == world.rank())
                std::this_thread::sleep_for(1ms), world.send(value, 1 - world.rank());
            else
                world.recv(value, 1 - world.rank());
        }
        for (weft::timeline::span& each : me.endpoint().observer().spans)
            each.start += world.rank() * skew, each.end += world.rank() * skew;
        weft::write_trace(world, out);
    });
    return nlohmann::json::parse(out.str())["traceEvents"];
}

}  // namespace

TEST_CASE("an arrow ends after it starts, and within its receive if the clocks agree" *
          doctest::test_suite("alone")) {
    for (const auto skew : {0ms, 20ms}) {
        const nlohmann::json events = trace_of_ping_pong(10, skew);
        std::map<std::size_t, std::map<std::string, double>> arrows;
        for (const auto& event : events) {
            if (!event.contains("id")) continue;
            const double at = arrows[event["id"]][event["ph"]] = event["ts"];
            const auto encloses = [&](const nlohmann::json& slice) {
                return slice["name"] == (event["ph"] == "s" ? "send" : "recv") &&
                       slice["tid"] == event["tid"] && slice["ts"] <= at &&
                       at < slice["ts"].get<double>() + slice["dur"].get<double>();
            };
            if (skew == 0ms) CHECK(std::any_of(events.begin(), events.end(), encloses));
        }
        CHECK(arrows.size() == 20);
        for (const auto& arrow : arrows) CHECK(arrow.second.at("s") < arrow.second.at("f"));
    }
}

}  // namespace test

TEST_CASE("a trace has a communicator's name as text, after the communicator has gone" *
          doctest::test_suite("alone")) {
    const std::string name = "a \"long\" name\nthat no string holds in place";
    weft::basic_endpoint_set<weft::tracing_profile> endpoints(weft::bootstrap{}, 1);
    const weft::basic_agent me(endpoints[0]);
    {
        auto named = me.world().dup();
        named.set_name(name);
        named.barrier();
    }
    std::ostringstream out;
    weft::write_trace(me.world(), out);
    const nlohmann::json events = nlohmann::json::parse(out.str())["traceEvents"];
    CHECK(std::ranges::count_if(events, [&](const nlohmann::json& each) {
              return each["name"] == "barrier" && each["args"].value("communicator", "") == name;
          }) == 1);
}
