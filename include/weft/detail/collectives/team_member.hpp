// One rank's side of its team: the cards that it lays down, and what it makes of the others'.
#pragma once

#include <weft/detail/collectives/algorithm.hpp>

namespace weft::detail {

class team_member {
public:
    team_member(team& of, int index) noexcept : team_(of), slot_(of.slot_of(index)), index_(index) {}

    // Enters the next phase, with a little data or none.
    [[gnu::always_inline]] void arrive(const signature& own, const card_plan& plan = {}) {
        const std::uint32_t phase = ++phase_;
        card_slot& slot = slot_;
        if (plan.from != nullptr) copy_bytes(slot.data(phase, plan.data.bytes), plan.from, plan.data.bytes);
        own.write_to(slot.call(phase));
        team_.arrive(phase, slot, plan.data);
    }

    // The same, showing the others its buffers.
    void arrive_with_buffers(const signature& own, const call& what) {
        team::share& share = team_.share_of(phase_ + 1, index_);
        share.units.reset();
        share.disagreement.store(false, std::memory_order_relaxed);  // published with the card
        share.released.store(false, std::memory_order_relaxed);
        slot_.buffers(phase_ + 1) = {what.in.data(), what.out.data(), what.in_blocks.offsets(),
                                     what.out_blocks.offsets(), what.share};
        arrive(own);
    }

    team::phase_view view() const noexcept { return team_.watch(phase_, slot_); }

    // Once all have arrived with equal calls: merges the cards' data.
    [[gnu::always_inline]] void conclude(const team::phase_view& all, const card_plan& plan) const {
        if (plan.into != nullptr) team_.conclude(all, plan.data, plan.from, plan.into);
    }

    // The same where they are not equal. If two conflict it says how; `ranks` has each member's rank.
    [[gnu::cold]] std::optional<std::string> reconcile(const card_plan& plan,
                                                       std::span<const int> ranks) const {
        if (const auto members = team_.find_conflict(phase_)) {
            const auto [one, other] = *members;
            return disagreement(ranks[static_cast<std::size_t>(one)], team_.slot_of(one).call(phase_),
                                ranks[static_cast<std::size_t>(other)], team_.slot_of(other).call(phase_));
        }
        if (plan.into != nullptr) team_.members_in(phase_).merge(plan.data, nullptr, plan.into);
        return std::nullopt;
    }

    // The members after this one that have yet to arrive, up to the next that has. So all that have arrived
    // name all that have not, in linear time. `ranks` has each member's rank.
    [[gnu::cold]] void add_late(std::vector<int>& late, std::span<const int> ranks) const {
        for (int next = (index_ + 1) % team_.size(); next != index_; next = (next + 1) % team_.size()) {
            if (view().has_come(team_.slot_of(next))) return;
            late.push_back(ranks[static_cast<std::size_t>(next)]);
        }
    }

    team_buffers buffers() const noexcept { return {&team_, phase_, index_}; }

    // Where member 0 does a whole call, its word replaces a second phase, which would need each rank to run.
    void release() noexcept {
        team_.share_of(phase_, 0).released = true;
        team_.notify_all();
    }
    bool released() const noexcept { return team_.share_of(phase_, 0).released; }

private:
    team& team_;
    card_slot& slot_;
    const int index_;
    std::uint32_t phase_ = 0;
};

}  // namespace weft::detail
