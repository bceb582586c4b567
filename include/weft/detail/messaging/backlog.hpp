// The messages that wait at their sender for credit, as each side knows of them.
//
// The sender tells the receiver their distinct envelopes. If a receive or a probe needs one, the receiver
// demands it, and the sender announces all messages up to that one. So a flood takes no more room at the
// receiver than its credit, unless matching in order requires it.
#pragma once

#include <weft/detail/base/search.hpp>
#include <weft/detail/messaging/transfer.hpp>

#include <optional>

namespace weft::detail {

// The sender's side, for one peer. `sends` are those that wait for it, in order.
class backlog {
public:
    bool empty() const noexcept { return envelopes_.empty(); }
    void clear() noexcept { envelopes_ = {}, demanded_ = 0; }

    // Whether the first send is to leave even without credit.
    bool demanded() const noexcept { return demanded_ > 0; }

    void note_added(const send_op& op) {
        if (!empty()) add(op.key());
    }
    void note_sent() noexcept { ++changes_, demanded_ -= demanded() ? 1 : 0; }
    void note_credit() noexcept { ++changes_; }

    // Calls tell(envelope) for each that the receiver does not know of. True if there was any.
    bool report(list<transfer>& sends, auto tell) {
        if (empty()) sends.for_each([&](transfer& each) { add(static_cast<send_op&>(each).key()); });
        bool any = false;
        for (entry& each : envelopes_) {
            if (each.told_at) continue;
            tell(each.key);
            each.told_at = changes_, any = true;
        }
        return any;
    }

    // The receiver has forgotten the envelope. If messages have moved since it was told, they may have met
    // its need, so it is only told again.
    void on_demand(const envelope& key, const list<transfer>& sends) {
        entry* const found = first_of(envelopes_, [&](const entry& each) { return each.key == key; });
        if (found == nullptr || std::exchange(found->told_at, std::nullopt) != changes_) return;
        bool held = false;
        const std::size_t before = sends.count_while([&](const transfer& each) {
            return !(held = overlap(static_cast<const send_op&>(each).key(), key));
        });
        if (held)
            demanded_ = std::max(demanded_, before + sends_per_demand);
        else
            drop_if(envelopes_, [&](const entry& each) { return each.key == key; });
    }

private:
    struct entry {
        envelope key;
        std::optional<std::uint64_t> told_at{};
    };

    // Beyond these, one envelope with any_tag stands for the rest of a communicator's.
    static constexpr std::size_t most_tags = 64;
    // From the one that is needed on, to spare round trips.
    static constexpr std::size_t sends_per_demand = 256;

    void add(envelope key) {
        if (any_of(envelopes_, [&](const entry& each) { return overlap(each.key, key); })) return;
        if (envelopes_.size() >= most_tags) key.tag = any_tag;
        envelopes_.push_back({key});
    }

    std::vector<entry> envelopes_;
    std::uint64_t changes_ = 0;
    std::size_t demanded_ = 0;
};

// The receiver's side, for all its peers. Each `demand` is called with a peer and an envelope.
class peer_backlogs {
public:
    void add(peer& from, const envelope& key) { held_.push_back({&from, key}), checked_.reset(); }
    void forget(const peer& from) {
        drop_if(held_, [&](const entry& each) { return each.from == &from; });
    }
    void clear() noexcept { held_.clear(); }

    bool needs_check(const matcher& receives) const noexcept {
        return !held_.empty() && checked_ != receives.posts();
    }

    // Demands what the posted receives need. After a long check some rounds go without, unless in a hurry.
    bool check(matcher& receives, bool hurry, auto demand) {
        if (!hurry && steps_ > steps_per_round) return steps_ -= steps_per_round, false;
        steps_ = 0;
        checked_ = receives.posts();
        return demand_if([&](const envelope& key) { return receives.awaits(key, steps_); }, demand);
    }

    bool demand_if(auto needed, auto demand) {
        return drop_if(held_, [&](const entry& each) {
            return needed(each.key) && (demand(*each.from, each.key), true);
        });
    }

private:
    struct entry {
        peer* from;
        envelope key;
    };

    static constexpr std::size_t steps_per_round = 16;

    std::vector<entry> held_;
    std::optional<std::uint64_t> checked_;  // the matcher's posts at that time
    std::size_t steps_ = 0;
};

}  // namespace weft::detail
