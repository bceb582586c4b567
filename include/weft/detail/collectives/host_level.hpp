// One rank's part in its communicator's cards for the host, from agreeing to have them to using them.
//
// Once they exist, every call lays down a card there. One that fits the cards, and is equal on all ranks,
// ends on them. Any other goes on as if there were none, so its messages show what differs.
#pragma once

#include <weft/detail/collectives/barrier.hpp>
#include <weft/detail/collectives/broadcast.hpp>
#include <weft/detail/collectives/host_cards.hpp>
#include <weft/detail/collectives/team_member.hpp>

namespace weft::detail {

// Two schedules that precede a call. The first process offers memory; then all learn whether all have mapped
// it.
class host_agreement {
public:
    // Agreeing takes about as long as this many small collectives on fresh connections.
    static constexpr std::uint32_t calls_before = 16;

    host_agreement(endpoint_core& at, rank_map& ranks, int rank, std::atomic<int>& exposed) noexcept
        : at_(at), ranks_(ranks), exposed_(exposed), leads_(rank == ranks.local_ranks.front()) {}

    bool over() const noexcept { return planned_ == 2; }

    // Once the schedule before has run. Each needs a phase of the team to itself.
    [[gnu::cold]] void plan_next(plan& steps) {
        const bool offers = planned_++ == 0;
        if (leads_) ranks_.among_processes(steps, [&] { offers ? plan_offer(steps) : plan_answer(steps); });
        if (!offers && ranks_.local_team) steps.together(step::kind::sync);
    }

    // Once the last has run. It is null for all ranks, or for none.
    std::shared_ptr<host_cards> outcome() const noexcept {
        auto cards = ranks_.host.lock();
        return cards && cards->processes_with_access() == ranks_.processes() ? cards : nullptr;
    }

private:
    void plan_offer(schedule& s) {
        if (s.rank() == 0) cards_ = host_cards::expose(at_, ranks_, exposed_, offer_);
        broadcast::portable(s, {.out = std::as_writable_bytes(std::span(&offer_, 1))});
    }

    void plan_answer(schedule& s) {
        if (s.rank() != 0) cards_ = host_cards::map(at_, ranks_, offer_);
        ranks_.host = cards_;
        barrier::portable(s, {});
    }

    endpoint_core& at_;
    rank_map& ranks_;
    std::atomic<int>& exposed_;
    const bool leads_;
    int planned_ = 0;
    host_cards::offer offer_;
    std::shared_ptr<host_cards> cards_;
};

class host_member : public seat {
public:
    host_member(endpoint_core& at, const rank_map& ranks, int rank, std::shared_ptr<host_cards> of) noexcept
        : seat(at, ranks, of->cards, ranks.own_process, rank, nullptr), kept_(std::move(of)) {}

    // For a rank that has arrived at its team. The last there lays down the card of the process.
    void arrive_with(team_member& team, const signature& own, const card_plan& in_team,
                     const card_data& here) {
        const std::uint64_t phase = enter();
        if (!team.is_last()) return;
        if (!team.others().unanimous(own)) return lay_down(phase, {}, {});
        team.conclude(team.others(), {in_team.from, room(in_team.data.bytes), in_team.data});
        lay_down(phase, own, here);
    }

private:
    std::shared_ptr<host_cards> kept_;
};

}  // namespace weft::detail
