// One rank's side of its team.
#pragma once

#include <weft/detail/collectives/seat.hpp>

namespace weft::detail {

class team_member : public seat {
public:
    team_member(endpoint_core& at, rank_map& ranks, int index) noexcept
        : seat(at, ranks, ranks.local_team->cards(), index, index, ranks.local_ranks.data()),
          team_(*ranks.local_team),
          ranks_(ranks.local_ranks) {}

    // Enters the next phase, showing the others its buffers.
    void arrive_with_buffers(const signature& own, const call& what) {
        team_.open_share(phase() + 1, index(),
                         {what.in.data(), what.out.data(), what.in_blocks.offsets(),
                          what.out_blocks.offsets(), what.in_places, what.out_places, what.share});
        arrive(own);
    }

    bool is_last() noexcept { return team_.is_last(index()); }

    // Once all have arrived: merges the cards' data, or says how two calls conflict.
    std::optional<std::string> settle(const signature& own, const card_plan& plan) const {
        if (!others().unanimous(own)) [[unlikely]]
            return reconcile(plan);
        conclude(others(), plan);
        return std::nullopt;
    }

    team_buffers buffers() const noexcept { return {&team_, phase(), index()}; }
    std::byte* result() const noexcept { return team_.result(phase()); }

private:
    [[gnu::cold]] std::optional<std::string> reconcile(const card_plan& plan) const {
        const card_tree& cards = team_.cards();
        if (const auto members = team_.find_conflict(phase())) {
            const auto [one, other] = *members;
            return disagreement(ranks_[static_cast<std::size_t>(one)], cards.leaf(one).call(phase()),
                                ranks_[static_cast<std::size_t>(other)], cards.leaf(other).call(phase()));
        }
        if (plan.into != nullptr) cards.leaves(phase()).merge(plan.data, nullptr, plan.into);
        return std::nullopt;
    }

    team& team_;
    const std::span<const int> ranks_;
};

}  // namespace weft::detail
