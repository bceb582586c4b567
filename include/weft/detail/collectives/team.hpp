// What the ranks of one communicator that share a process have in common: their cards, and their work.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/collectives/cards.hpp>
#include <weft/detail/progress/engine.hpp>
#include <weft/detail/progress/task.hpp>

namespace weft::detail {

// A rank's buffers, as it shows them to the others.
struct rank_buffers {
    const std::byte* in;
    std::byte* out;
    const std::size_t* in_offsets;
    const std::size_t* out_offsets;
    const std::size_t* in_places;
    const std::size_t* out_places;
    std::size_t share;
};

// Trees that count things off, eight to a counter, so that no line is written by all.
class count_trees {
public:
    count_trees(std::size_t trees, std::size_t most)
        : each_(card_tree::shape{most, 0, 0}.slots() - most + 1), counters_(trees * each_) {}

    // True for the last of `count`, after which the tree can be used again.
    bool count_off(std::size_t tree, int index, int count) noexcept {
        auto at = static_cast<std::size_t>(index);
        for (std::size_t level = tree * each_, left = static_cast<std::size_t>(count); left > 1; at /= fan) {
            std::atomic<std::size_t>& counted = counters_[level + at / fan].count;
            if (++counted != std::min(fan, left - at / fan * fan)) return false;
            counted.store(0, std::memory_order_relaxed);  // published by whatever the last goes on to do
            left = divide_up(left, fan);
            level += left;
        }
        return true;
    }

private:
    static constexpr std::size_t fan = card_tree::fan;

    struct alignas(apart) counter {
        std::atomic<std::size_t> count{0};
    };

    std::size_t each_;
    std::vector<counter> counters_;
};

class team {
public:
    // Of a card. Everyone reads up to eight, and beyond this that takes longer than dividing the work.
    static constexpr std::size_t capacity = card_tree::page;

    // The work of a phase may outlast its cards. A rank enters one only once it has finished all that are
    // this far back, so the state of twice as many is all that anyone can still be looking at.
    static constexpr std::size_t most_open = 8;

    // A member's part in the work of a phase.
    struct alignas(apart) share {
        rank_buffers buffers;
        alignas(cache_line) work_counter units{};
        std::atomic<bool> disagreement{false};
        size_dispute dispute{};  // by whoever sets `disagreement`; published with its units
    };

    team(std::vector<engine*> members, bool has_results)
        : members_(std::move(members)),
          card_memory_(allocate(shape().bytes())),
          share_memory_(allocate(kept * members_.size() * sizeof(share))),
          results_(has_results ? allocate(kept * capacity) : nullptr),
          cards_(card_memory_.get(), shape(), true),
          counts_(kept + 1, members_.size()),
          waiting_words_(sleeper_set::words_for(members_.size())),
          waiting_(waiting_words_) {}

    int size() const noexcept { return static_cast<int>(members_.size()); }
    const card_tree& cards() const noexcept { return cards_; }

    // After arriving: true for one member, once all have.
    bool is_last(int member) noexcept { return counts_.count_off(kept, member, size()); }

    // By the member, before it arrives.
    void open_share(std::uint64_t phase, int member, const rank_buffers& buffers) noexcept {
        new (&share_of(phase, member)) share{buffers};
    }
    share& share_of(std::uint64_t phase, int member) const noexcept {
        return reinterpret_cast<share*>(
            share_memory_.get())[phase % kept * members_.size() + static_cast<std::size_t>(member)];
    }

    // Where member 0 leaves what the other processes and it have made of the cards.
    std::byte* result(std::uint64_t phase) const noexcept { return results_.get() + phase % kept * capacity; }

    // One of the `count` parts of a phase's work is done. The last releases all members, which replaces a
    // second phase, for which each would have to run.
    void finish_part(std::uint64_t phase, int index, int count) noexcept {
        if (!counts_.count_off(phase % kept, index, count)) return;
        work_of(phase).released = phase;
        wake_waiting(phase);
    }

    bool released(std::uint64_t phase) noexcept { return work_of(phase).released == phase; }

    // The same for a member. One that `may_sleep` is woken once it is true.
    bool released(std::uint64_t phase, int member, bool may_sleep) noexcept {
        if (may_sleep) waiting_.add(phase, member);
        if (!released(phase)) return false;
        wake_waiting(phase);
        return true;
    }

    // For the work on a share, which cannot be done.
    [[gnu::cold]] void report(std::uint64_t phase, int index, const size_dispute& found) noexcept {
        share& of = share_of(phase, index);
        if (!of.disagreement.exchange(true)) of.dispute = found;
        work_of(phase).disputed = phase;
    }

    // Once released: the first that was reported.
    const size_dispute* dispute(std::uint64_t phase) noexcept {
        for (int i = 0; work_of(phase).disputed == phase && i < size(); ++i)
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
    static constexpr std::size_t kept = 2 * most_open;
    static constexpr std::align_val_t page{card_tree::page};

    static void free_pages(std::byte* start) noexcept { ::operator delete(start, page); }
    using pages = owned<std::byte, free_pages>;  // untouched until they are used

    // Each holds the latest phase of which it is true.
    struct alignas(apart) work {
        std::atomic<std::uint64_t> released{0};
        std::atomic<std::uint64_t> disputed{0};
    };

    static pages allocate(std::size_t bytes) {
        return pages(static_cast<std::byte*>(::operator new(bytes, page)));
    }

    card_tree::shape shape() const noexcept { return {members_.size(), members_.size(), capacity}; }
    work& work_of(std::uint64_t phase) noexcept { return works_[phase % kept]; }

    void wake_waiting(std::uint64_t phase) const noexcept {
        if (waiting_.any(phase))
            waiting_.wake(phase, [&](int member) { members_[static_cast<std::size_t>(member)]->notify(); });
    }

    std::vector<engine*> members_;
    pages card_memory_;
    pages share_memory_;
    pages results_;
    card_tree cards_;
    count_trees counts_;  // the parts of each phase that is kept, and then the arrivals
    std::vector<sleeper_set::word> waiting_words_;
    sleeper_set waiting_;  // for a release
    std::array<work, kept> works_;
};

// A team in one phase, where its members have agreed, as one of them sees it.
struct team_buffers {
    team* members = nullptr;
    std::uint64_t phase = 0;
    int own = 0;

    int size() const noexcept { return members->size(); }
    const rank_buffers& operator[](int member) const noexcept {
        return members->share_of(phase, member).buffers;
    }

    void report(int share, const size_dispute& found) const noexcept { members->report(phase, share, found); }
};

}  // namespace weft::detail
