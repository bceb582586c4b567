// One rank's place at a tree of cards: what it lays down there, and how it waits for the others.
#pragma once

#include <weft/detail/collectives/algorithm.hpp>
#include <weft/detail/collectives/rank_map.hpp>
#include <weft/detail/messaging/endpoint_core.hpp>

namespace weft::detail {

class seat {
public:
    // As a sleeper it is number `index`. Number i is rank `listed[i]`, or without a list rank i.
    seat(endpoint_core& at, const rank_map& ranks, const card_tree& cards, int leaf, int index,
         const int* listed) noexcept
        : cards_(cards), slot_(cards.leaf(leaf)), at_(at), ranks_(ranks), listed_(listed), index_(index) {}

    int index() const noexcept { return index_; }
    std::uint64_t phase() const noexcept { return phase_; }
    bool may_sleep() const noexcept { return at_.sleepers().wanted(); }

    // Enters the next phase, with data or none.
    [[gnu::always_inline]] void arrive(const signature& own, const card_plan& plan = {}) {
        const std::uint64_t phase = enter();
        if (plan.from != nullptr)
            copy_bytes(cards_.data(slot_, phase, plan.data.bytes), plan.from, plan.data.bytes);
        lay_down(phase, own, plan.data);
    }

    // The same in steps, for ranks that share a leaf: each enters, and one fills in the card.
    std::uint64_t enter() noexcept { return ++phase_; }
    std::byte* room(std::size_t bytes) const noexcept { return cards_.data(slot_, phase_, bytes); }
    [[gnu::always_inline]] void lay_down(std::uint64_t phase, const signature& own, const card_data& data) {
        own.write_to(slot_.call(phase));
        if (cards_.lay_down(phase, slot_, data) && cards_.sleepers.any(phase)) [[unlikely]]
            wake_if_last();
    }

    // All cards of the top level, or all but the one that this rank has laid down.
    card_tree::phase_view all() const noexcept { return cards_.top(phase_, nullptr); }
    card_tree::phase_view others() const noexcept { return cards_.top(phase_, &slot_); }

    // Whether all have arrived. If not, the last of them will end this endpoint's sleep.
    bool met(const card_tree::phase_view& view) {
        if (may_sleep()) cards_.sleepers.add(phase_, index_);
        if (!view.complete()) return false;
        if (cards_.sleepers.any(phase_)) wake();
        return true;
    }

    // Once all have arrived with equal calls: merges the cards' data.
    [[gnu::always_inline]] void conclude(const card_tree::phase_view& view, const card_plan& plan) const {
        if (plan.data.bytes > card_slot::capacity && plan.from != nullptr) reclaim(plan.data.bytes);
        if (plan.into != nullptr) cards_.conclude(view, plan.data, plan.from, plan.into);
    }

    // The leaves after its own that have yet to arrive, up to the next that has. So all that have arrived
    // name all that have not, in linear time.
    [[gnu::cold]] void for_each_late(function_ref<void(int leaf)> visit) const {
        const std::span<card_slot> leaves = cards_.leaves(phase_).cards;
        const auto own = static_cast<std::size_t>(&slot_ - leaves.data());
        for (std::size_t next = (own + 1) % leaves.size(); next != own && !leaves[next].has_come(phase_);
             next = (next + 1) % leaves.size())
            visit(static_cast<int>(next));
    }

private:
    // All have read the card before by now. Asking for its lines overlaps with fetching the others',
    // which takes a fifth off an allreduce of 4 KiB.
    [[gnu::noinline]] void reclaim(std::size_t bytes) const noexcept {
        const std::byte* const next = cards_.data(slot_, phase_ + 1, bytes);
        for (std::size_t at = 0; at < bytes; at += cache_line) prefetch_to_write(next + at);
    }

    [[gnu::noinline]] void wake_if_last() {
        cards_.sleepers.order(phase_);
        if (all().complete()) wake();
    }

    [[gnu::noinline]] void wake() {
        cards_.sleepers.wake(phase_, [&](int sleeper) {
            const int world_rank = ranks_.world_rank(listed_ != nullptr ? listed_[sleeper] : sleeper);
            poll_set* const here = at_.process.endpoints.find(world_rank);
            here != nullptr ? here->owner.notify() : at_.peer(world_rank).way->wake_writer();
        });
    }

    const card_tree cards_;
    card_slot& slot_;
    std::uint64_t phase_ = 0;
    endpoint_core& at_;
    const rank_map& ranks_;
    const int* const listed_;
    const int index_;
};

}  // namespace weft::detail
