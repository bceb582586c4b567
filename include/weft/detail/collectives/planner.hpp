// Chooses the schedule of a call that does not end on cards, from what all ranks know alike: the sizes, the
// rank map and the profile.
#pragma once

#include <weft/detail/collectives/algorithm.hpp>
#include <weft/detail/collectives/rank_map.hpp>

namespace weft::detail {

// An allreduce by messages that combines in the order of a tree of cards. So a result has the same bits
// whether or not its host has cards by then.
inline void reduce_in_card_order(schedule& s, const std::byte* in, std::byte* out, std::size_t bytes) {
    constexpr int fan = card_tree::fan;
    const bool top = s.size() <= fan;
    const int first = s.rank() / fan * fan;
    const int count = std::min(fan, s.size() - first);
    if (!top && s.rank() != first) {
        s.send(first, in, bytes);
        s.wait();
        return s.recv(first, out, bytes), s.wait();
    }

    std::byte* const parts = s.scratch(static_cast<std::size_t>(count) * bytes);
    const auto room = [&](int i) { return parts + static_cast<std::size_t>(i) * bytes; };
    const auto part = [&](int i) { return first + i == s.rank() ? in : room(i); };
    for (int i = 0; top && i < count; ++i)
        if (i != s.rank()) s.send(i, in, bytes);
    for (int i = 0; i < count; ++i)
        if (first + i != s.rank()) s.recv(first + i, room(i), bytes);
    s.wait();
    if (count == 1) s.copy(out, in, bytes);
    for (int i = 1; i < count; ++i)
        s.combine(i + 1 < count ? parts : out, i == 1 ? part(0) : parts, part(i), bytes);
    if (top) return;

    s.among(
        first / fan, (s.size() + fan - 1) / fan, [](int group) { return group * fan; },
        [&] { reduce_in_card_order(s, out, out, bytes); });
    for (int i = 1; i < count; ++i) s.send(first + i, out, bytes);
}

struct planner {
    enum class form {
        portable,
        from_cards,  // a call that fits the cards, between processes
        shared,      // within one process
        across,      // several processes with several ranks each
    };

    const rank_map& ranks;
    const algorithm& how;
    const call& what;
    team_buffers here;  // unset without a team

    form choose(bool fits_cards) const noexcept {
        if (fits_cards) return form::from_cards;
        if (here.members == nullptr || what.op.is_reproducible()) return form::portable;
        if (!ranks.in_one_process())
            return how.across != nullptr && !ranks.starts.empty() ? form::across : form::portable;
        const bool divisible = !what.op || what.in.empty() || fits_tile(what.element);
        return how.work != nullptr && divisible ? form::shared : form::portable;
    }

    // In a team the first rank carries what the cards have merged, and each rank takes its own result.
    void from_cards(plan& steps, const card_plan& cards) const {
        if (here.members == nullptr) return exchange(steps, what);
        const std::span sum(here.members->result(here.phase), cards.data.bytes);
        if (here.own == 0)
            ranks.among_processes(steps, [&] {
                exchange(steps, {sum, sum, what.element, ranks.process_of(what.root)});
            });
        steps.together(here.own == 0 ? step::kind::release : step::kind::follow);
        if (cards.into != nullptr) steps.copy(cards.into, sum.data(), sum.size());
    }

    // It reads the other ranks' counts.
    void across(plan& steps) const {
        const hierarchy all{here, ranks.starts, ranks.own_process, ranks.widest};
        const bool led = how.led && all.slices_for(what.agreed) == 1;
        if (led && here.own != 0) return steps.together(step::kind::follow);
        how.across(steps, what, all);
        steps.together(led ? step::kind::release : step::kind::sync);
    }

private:
    void exchange(schedule& s, const collective_call& own) const {
        if (!what.op || !ranks.suits_host_cards) return how.portable(s, own);
        reduce_in_card_order(s, own.in.data(), own.out.empty() ? s.scratch(own.in.size()) : own.out.data(),
                             own.in.size());
    }
};

}  // namespace weft::detail
