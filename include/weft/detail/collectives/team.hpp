// What the ranks of one communicator that share a process have in common: their cards, and their work.
#pragma once

#include <weft/detail/collectives/cards.hpp>
#include <weft/detail/progress/engine.hpp>
#include <weft/detail/progress/task.hpp>

namespace weft::detail {

class team {
public:
    // Of a card. Everyone reads up to eight, and beyond this that takes longer than dividing the work.
    static constexpr std::size_t capacity = card_tree::page;

    struct alignas(apart) share {
        work_counter units;
        std::atomic<bool> disagreement{false};
        size_dispute dispute;  // by whoever sets `disagreement`; published with its units
    };

    explicit team(std::vector<engine*> members)
        : members_(std::move(members)),
          memory_(static_cast<std::byte*>(::operator new(capacity + shape().bytes(), page))),
          cards_(memory_.get() + capacity, shape(), true),
          shares_(2 * members_.size()),
          groups_(shape().slots() - members_.size() + 1),
          waiting_words_(sleeper_set::words_for(members_.size())),
          waiting_(waiting_words_) {}

    int size() const noexcept { return static_cast<int>(members_.size()); }
    const card_tree& cards() const noexcept { return cards_; }

    // These alternate as the cards do.
    share& share_of(std::uint64_t phase, int member) noexcept {
        return shares_[2 * static_cast<std::size_t>(member) + phase % 2];
    }

    // Where member 0 leaves what the other processes and it have made of the cards.
    std::byte* result() const noexcept { return memory_.get(); }

    // Counts one of `count` things, up a tree. True for the last.
    bool count_off(std::size_t index, std::size_t count) noexcept {
        constexpr std::size_t fan = card_tree::fan;
        for (std::size_t level = 0; count > 1; index /= fan, level += count = divide_up(count, fan)) {
            std::atomic<std::size_t>& counted = groups_[level + index / fan].count;
            if (++counted != std::min(fan, count - index / fan * fan)) return false;
            counted.store(0, std::memory_order_relaxed);  // published by whatever the last goes on to do
        }
        return true;
    }

    // The work of a phase is done, for all. That replaces a second phase, which would need each rank to run.
    void release(std::uint64_t phase) noexcept {
        released_ = phase;
        wake_waiting(phase);
    }

    // For a member. One that `may_sleep` is woken once this is true.
    bool released(std::uint64_t phase, int member, bool may_sleep) noexcept {
        if (may_sleep) waiting_.add(phase, member);
        if (!released(phase)) return false;
        wake_waiting(phase);
        return true;
    }
    bool released(std::uint64_t phase) const noexcept { return released_ == phase; }

    // For the work on a share, which cannot be done.
    [[gnu::cold]] void report(std::uint64_t phase, int index, const size_dispute& found) noexcept {
        share& of = share_of(phase, index);
        if (!of.disagreement.exchange(true)) of.dispute = found;
        disputed_ = phase;
    }

    // Once released: the first that was reported.
    const size_dispute* dispute(std::uint64_t phase) noexcept {
        for (int i = 0; disputed_ == phase && i < size(); ++i)
            if (share_of(phase, i).disagreement) return &share_of(phase, i).dispute;
        return nullptr;
    }

    // Two members whose calls conflict, the same two for whoever asks. Each call is tried where it first
    // occurs.
    [[gnu::cold]] std::optional<std::pair<int, int>> find_conflict(std::uint64_t phase) const noexcept {
        const auto call = [&](int member) -> const signature& { return cards_.leaf(member).call(phase); };
        for (int later = 1; later < size(); ++later) {
            if (call(later) == call(later - 1)) continue;
            for (int earlier = 0; call(earlier) != call(later); ++earlier)
                if (conflict(call(earlier), call(later))) return std::pair(earlier, later);
        }
        return std::nullopt;
    }

private:
    static constexpr std::align_val_t page{card_tree::page};

    struct free_pages {
        void operator()(std::byte* start) const noexcept { ::operator delete(start, page); }
    };
    struct alignas(apart) counter {
        std::atomic<std::size_t> count{0};
    };

    card_tree::shape shape() const noexcept { return {members_.size(), members_.size(), capacity}; }
    engine& engine_of(int member) const noexcept { return *members_[static_cast<std::size_t>(member)]; }

    void wake_waiting(std::uint64_t phase) const noexcept {
        if (waiting_.any(phase)) waiting_.wake(phase, [&](int member) { engine_of(member).notify(); });
    }

    std::vector<engine*> members_;
    std::unique_ptr<std::byte, free_pages> memory_;
    card_tree cards_;
    std::vector<share> shares_;
    std::vector<counter> groups_;
    std::vector<sleeper_set::word> waiting_words_;
    sleeper_set waiting_;  // for the release
    alignas(apart) std::atomic<std::uint64_t> released_{0};
    std::atomic<std::uint64_t> disputed_{0};
};

// The buffers of a team's ranks, in a phase where they have agreed.
struct team_buffers {
    team* members = nullptr;
    std::uint64_t phase = 0;
    int own = 0;

    int size() const noexcept { return members->size(); }
    const rank_buffers& operator[](int member) const noexcept {
        return members->cards().leaf(member).buffers(phase);
    }

    void report(int share, const size_dispute& found) const noexcept { members->report(phase, share, found); }
};

}  // namespace weft::detail
