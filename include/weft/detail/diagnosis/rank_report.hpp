// What is known of one rank at one moment, in a form that can travel to another process.
#pragma once

#include <weft/detail/base/wire.hpp>
#include <weft/detail/progress/goal.hpp>

namespace weft::detail {

enum class rank_state : std::uint8_t {
    waiting,
    running,     // it has an agent, which is in no long wait
    busy,        // in a long wait, which has work all the time
    unattached,  // it has no agent
    returned,    // from its body, in a run() that lasts
    closing,     // its process is in close()
    silent,      // its process does not answer
};

struct unmatched_message {
    int source = 0;  // in the world
    int tag = 0;
    std::uint64_t bytes = 0;
    std::string comm;
    bool claimed = false;
};

// Ranks are those of the world. One with several waiting agents has a report for each.
struct rank_report {
    int rank = 0;
    rank_state state = rank_state::running;

    std::string call{};
    std::string comm{};  // as the user reads it; empty for a wait on none
    awaited until{};
    std::vector<int> late{};
    std::uint64_t more = 0;

    std::vector<unmatched_message> unmatched{};  // the first few
    std::uint64_t unmatched_count = 0;
    bool near_miss = false;  // the first of them nearly fits what it waits for

    [[gnu::cold]] void write(wire_writer& out) const {
        out.value(rank).value(state).sized(as_bytes(call)).sized(as_bytes(comm));
        out.value(until.what).value(until.context).value(until.peer).value(until.tag).value(more);
        out.sized(std::as_bytes(std::span(late)));
        out.value(unmatched_count).value(std::uint8_t{near_miss}).value(std::uint64_t{unmatched.size()});
        for (const unmatched_message& each : unmatched) {
            out.value(each.source).value(each.tag).value(each.bytes).sized(as_bytes(each.comm));
            out.value(std::uint8_t{each.claimed});
        }
    }

    [[gnu::cold]] static rank_report read(wire_reader& in) {
        rank_report made{in.value<int>(), in.value<rank_state>(), std::string(as_text(in.sized())),
                         std::string(as_text(in.sized()))};
        made.until = {in.value<awaited::kind>(), in.value<std::uint64_t>(), in.value<int>(), in.value<int>()};
        made.more = in.value<std::uint64_t>();
        for (wire_reader late(in.sized()); !late.empty();) made.late.push_back(late.value<int>());
        made.unmatched_count = in.value<std::uint64_t>();
        made.near_miss = in.value<std::uint8_t>() != 0;
        for (auto count = in.value<std::uint64_t>(); count > 0; --count) {
            made.unmatched.push_back({in.value<int>(), in.value<int>(), in.value<std::uint64_t>(),
                                      std::string(as_text(in.sized())), in.value<std::uint8_t>() != 0});
        }
        expect(made.state < rank_state::silent && made.until.what <= awaited::ranks &&
                   made.unmatched.size() >= std::size_t{made.near_miss},
               "it reports an unknown state");
        return made;
    }
};

}  // namespace weft::detail
