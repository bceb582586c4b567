// Looks into an endpoint from any thread.
//
// It asks nothing of the endpoint's agents, which may compute, or be stopped by a debugger. A thread in a
// long wait leaves its endpoints to be read while it rests; of one that runs, nothing can be read.
#pragma once

#include <weft/detail/diagnosis/rank_report.hpp>
#include <weft/detail/messaging/endpoint_core.hpp>

namespace weft::detail {

// A communicator as the user reads it.
[[gnu::cold]] inline std::string comm_words(engine& at, std::uint64_t context) {
    constexpr std::size_t longest = 64;
    constexpr std::array predefined{"world", "process", "leaders"};
    std::string words = "a destroyed communicator";
    at.comms.find(context, [&](const comm_listing& listed, const std::string& name) {
        if (name.empty()) {
            words = serial_of(context) < predefined.size() ? predefined[serial_of(context)]
                                                           : text("unnamed communicator ", serial_of(context),
                                                                  " of rank ", listed.world_rank(0));
            return;
        }
        if (name.size() <= longest && name.starts_with("MPI_COMM_")) return void(words = name);  // a constant
        std::size_t end = std::min(name.size(), longest);
        while (end < name.size() && end > 0 && (name[end] & 0xc0) == 0x80) --end;  // within a character
        words = text("\"", name.substr(0, end), end < name.size() ? "...\"" : "\"");
        std::replace_if(
            words.begin(), words.end(), [](unsigned char each) { return each < ' '; }, ' ');
    });
    return use_of(context) == context_use::partitioned ? words + " (partitioned)" : words;
}

class inspection {
public:
    struct terms {
        clock::time_point deadline{};  // for an agent that is awake to rest, or another thread's round to end
        bool takes_in = false;         // what has yet to be filed; not where this thread may be amid a call
    };

    // `absent` is the state of an endpoint without agents.
    [[gnu::cold]] static void add(std::vector<rank_report>& to, endpoint_core& at, rank_state absent,
                                  const terms& how) {
        inspection own(at, to);
        while (!own.try_agents(absent, clock::now() >= how.deadline)) std::this_thread::yield();
        if (own.read_messages_) return;
        const thread_state* me = &thread_state::get();
        const bool kept = at.held_by(me);
        for (; !kept && !at.try_hold(me); std::this_thread::yield()) {
            const bool held_briefly = at.unattended() && absent != rank_state::closing;
            if (!held_briefly || clock::now() >= how.deadline) return;
        }
        if (how.takes_in && !me->in_handler && me->lasting_wait == nullptr) at.take_in();
        own.read_messages(to[own.first_]);
        if (!kept) at.release(), at.notify();
    }

private:
    static constexpr std::size_t most_messages = 3;
    static constexpr std::size_t most_late = 1 << 10;

    inspection(endpoint_core& at, std::vector<rank_report>& to) noexcept
        : at_(at), to_(to), first_(to.size()) {}

    [[gnu::cold]] bool try_agents(rank_state absent, bool last_try) {
        to_.resize(first_);
        read_messages_ = false;
        bool complete = true;
        const bool listed = at_.try_for_each_agent([&](const thread_state& agent) {
            std::unique_lock rests(agent.awake, std::defer_lock);
            if (&agent != thread_state::current() && !rests.try_lock()) {
                complete = false;
                return to_.push_back({at_.world_rank(), rank_state::busy});
            }
            to_.push_back({at_.world_rank(), rank_state::running});
            if (agent.lasting_wait == nullptr) return;
            const bool held = at_.held_by(&agent);
            read_wait(to_.back(), agent, held);
            if (held) read_messages(to_.back());
        });
        if (to_.size() == first_) to_.push_back({at_.world_rank(), listed ? absent : rank_state::running});
        return last_try || (listed && complete);
    }

    [[gnu::cold]] void read_wait(rank_report& into, const thread_state& agent, bool held) const {
        const goal& until = agent.lasting_wait->until;
        wait_description seen{.held = held ? &at_ : nullptr};
        if (until.describe) until.describe(seen);
        into.state = rank_state::waiting;
        into.more = seen.more;
        into.call = seen.arguments.empty() ? seen.operation : seen.arguments;
        if (seen.call != nullptr) into.call = text(seen.call, " (", into.call, ")");
        if (agent.composite != nullptr) into.call = agent.composite;
        if (const char* const named = agent.lasting_wait->call) {
            const bool for_collective = seen.call != nullptr && !seen.arguments.empty();
            into.call = for_collective ? text(named, " (", seen.arguments, ")") : named;
        }
        if (seen.endpoint == nullptr) return;
        if (seen.endpoint != &at_) {
            const bool same_job = &seen.endpoint->job() == &at_.job();
            into.call +=
                same_job ? text(" as rank ", seen.endpoint->world_rank()) : " in another endpoint set";
            return;
        }
        into.until = seen.until;
        into.comm = comm_words(at_, seen.until.context);
        seen.late.resize(std::min(seen.late.size(), most_late));
        at_.comms.find(seen.until.context, [&](const comm_listing& listed, const std::string& /*name*/) {
            if (into.until.peer >= 0) into.until.peer = listed.world_rank(into.until.peer);
            for (const int rank : seen.late) into.late.push_back(listed.world_rank(rank));
        });
    }

    // A message nearly fits if it is wrong in one of its communicator, its source and its tag. The wrong
    // source is the least likely mistake.
    static int nearness(const awaited& until, const early_message& kept) noexcept {
        const bool context = kept.key().context == until.context;
        const bool source = until.peer == any_source || until.peer == kept.from.rank;
        const bool tag = until.tag == any_tag || until.tag == kept.key().tag;
        if (until.what != awaited::message || int{context} + int{source} + int{tag} != 2) return 0;
        return source ? 2 : 1;
    }

    [[gnu::cold]] void read_messages(rank_report& into) {
        read_messages_ = true;
        int nearest = 0;
        at_.in.for_each_unmatched([&](const early_message& kept) {
            if (is_collective(kept.key().context) || use_of(kept.key().context) == context_use::internal)
                return;
            const int near = nearness(into.until, kept);
            if (++into.unmatched_count > most_messages && near <= nearest) return;
            into.unmatched.insert(near > nearest ? into.unmatched.begin() : into.unmatched.end(),
                                  {kept.from.rank, kept.key().tag, kept.offer.bytes,
                                   comm_words(at_, kept.key().context), kept.claimed()});
            nearest = std::max(near, nearest);
        });
        into.near_miss = nearest > 0;
    }

    endpoint_core& at_;
    std::vector<rank_report>& to_;
    const std::size_t first_;
    bool read_messages_ = false;
};

}  // namespace weft::detail
