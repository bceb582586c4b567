// Where the ranks of one communicator that share a process synchronise.
//
// In each phase each rank lays down a card with what it is calling and either a little data
// or the addresses of its buffers. Up to eight ranks read one another's cards. More form a tree, in which
// the last of each eight to arrive merges their cards, so nobody has to be scheduled twice.
#pragma once

#include <weft/detail/collectives/signature.hpp>
#include <weft/detail/progress/engine.hpp>
#include <weft/detail/progress/task.hpp>
#include <weft/detail/progress/wait.hpp>

namespace weft::detail {

// A rank's buffers, as its card shows them.
struct rank_buffers {
    const std::byte* in;
    std::byte* out;
    const std::size_t* in_offsets;
    const std::size_t* out_offsets;
    std::size_t share;
};

// Phases alternate between two cards. A rank can be one phase ahead of another, and never two, so what it
// laid down stays until all have read it. Both cards share a line, which often brings two phases at once.
class alignas(apart) card_slot {
public:
    static constexpr std::size_t capacity = cache_line;

    std::atomic<std::uint32_t>& stamp(std::uint32_t phase) noexcept { return cards_[phase % 2].phase; }
    signature& call(std::uint32_t phase) noexcept { return cards_[phase % 2].call; }
    rank_buffers& buffers(std::uint32_t phase) noexcept { return overflows_[phase % 2].buffers; }

    // Room for this many bytes, up to the capacity.
    std::byte* data(std::uint32_t phase, std::size_t bytes) noexcept {
        return bytes <= sizeof(card::word) ? cards_[phase % 2].word.data()
                                           : overflows_[phase % 2].data.data();
    }

private:
    struct card {
        [[no_unique_address]] signature call;  // so that the next member takes the place of its padding
        std::atomic<std::uint32_t> phase{0};
        alignas(8) std::array<std::byte, 8> word{};
    };
    union alignas(cache_line) overflow {
        rank_buffers buffers;
        std::array<std::byte, capacity> data{};
    };
    static_assert(2 * sizeof(card) == cache_line);

    std::array<card, 2> cards_;
    alignas(apart) std::array<overflow, 2> overflows_;
};

// How the data on cards is merged.
struct card_data {
    std::size_t bytes = 0;
    std::size_t source = 0;
    const any_reduction* op = nullptr;  // none: that of the rank `source` is passed on
};

class team {
public:
    static constexpr std::size_t fan = 8;

    struct alignas(apart) share {
        work_counter units;
        std::atomic<bool> disagreement{false};
        std::atomic<bool> released{false};  // of member 0: it has done the whole call, for all
        size_dispute dispute;               // by whoever sets `disagreement`; published with its units
    };

    explicit team(std::vector<engine*> members) : members_(std::move(members)), shares_(2 * members_.size()) {
        std::size_t below_top = 0;
        std::size_t count = members_.size();
        for (; count > fan; count = divide_up(count, fan)) below_top += count;
        slots_ = std::vector<card_slot>(below_top + count);
        top_ = std::span(slots_).last(count);
        arrivals_ = std::vector<counter>(slots_.size() - members_.size());
    }

    int size() const noexcept { return static_cast<int>(members_.size()); }
    card_slot& slot_of(int member) noexcept { return slots_[static_cast<std::size_t>(member)]; }

    // These alternate as the cards do.
    share& share_of(std::uint32_t phase, int member) noexcept {
        return shares_[2 * static_cast<std::size_t>(member) + phase % 2];
    }

    // After filling in its card.
    [[gnu::always_inline]] void arrive(std::uint32_t phase, card_slot& own, const card_data& data) {
        own.stamp(phase).store(phase, std::memory_order_release);  // pairs with has_come()
        if (arrivals_.empty() || climb(phase, own, data.bytes, data.source, data.op)) notify_all();
    }

    // One rank's view of the top level. It never reads its own card_slot: other cores have that line by now,
    // and fetching it back would cost another hop.
    struct phase_view {
        std::span<card_slot> top;
        const card_slot* own;
        std::uint32_t phase;

        bool has_come(card_slot& card) const noexcept {
            return card.stamp(phase).load(std::memory_order_acquire) == phase;
        }

        bool complete() const noexcept {
            for (card_slot& each : top)
                if (&each != own && !has_come(each)) return false;
            return true;
        }

        // Once complete: whether all calls are equal to this rank's. Every rank gets the same answer.
        bool unanimous(const signature& call) const noexcept {
            for (card_slot& each : top)
                if (&each != own && each.call(phase) != call) return false;
            return true;
        }

        // Both in one pass, with a brief wait for each card.
        [[gnu::always_inline]] bool soon_unanimous(const signature& call) const noexcept {
            for (card_slot& each : top)
                if (&each != own &&
                    !(spin_briefly([&] { return has_come(each); }) && each.call(phase) == call))
                    return false;
            return true;
        }

        // Once agreed: writes the merged data of all cards. `own_data` is what this rank laid down.
        void merge(const card_data& data, const std::byte* own_data, std::byte* into) const {
            const auto data_of = [&](card_slot& each) {
                return &each == own ? own_data : each.data(phase, data.bytes);
            };
            if (data.op == nullptr || top.size() == 1)
                return copy_bytes(into, data_of(top[data.source]), data.bytes);
            alignas(cache_line) std::array<std::byte, card_slot::capacity> sum;
            const any_reduction& op = *data.op;
            op(sum.data(), data_of(top[0]), data_of(top[1]), data.bytes);
            for (std::size_t i = 2; i < top.size(); ++i)
                op(sum.data(), sum.data(), data_of(top[i]), data.bytes);
            copy_bytes(into, sum.data(), data.bytes);
        }
    };

    phase_view watch(std::uint32_t phase, const card_slot& own) noexcept { return {top_, &own, phase}; }

    void conclude(const phase_view& met, card_data data, const std::byte* own_data, std::byte* into) const {
        for (std::size_t count = members_.size(); count > fan; count = divide_up(count, fan))
            data.source /= fan;
        met.merge(data, own_data, into);
    }

    // Where the calls of a phase are not all equal, the tree has merged nothing: these are the members'
    // cards.
    phase_view members_in(std::uint32_t phase) noexcept {
        return {std::span(slots_).first(members_.size()), nullptr, phase};
    }

    // Two members whose calls conflict, the same two for whoever asks. Each call is tried where it first
    // occurs.
    [[gnu::cold]] std::optional<std::pair<int, int>> find_conflict(std::uint32_t phase) noexcept {
        const auto call = [&](int member) -> const signature& { return slot_of(member).call(phase); };
        for (int later = 1; later < size(); ++later) {
            if (call(later) == call(later - 1)) continue;
            for (int earlier = 0; call(earlier) != call(later); ++earlier)
                if (conflict(call(earlier), call(later))) return std::pair(earlier, later);
        }
        return std::nullopt;
    }

    void notify_all() const noexcept {
        for (engine* member : members_) member->notify();
    }

private:
    struct alignas(apart) counter {
        std::atomic<std::size_t> count{0};
    };

    // True if this rank got as far as laying down a card of the top level.
    [[gnu::noinline]] bool climb(std::uint32_t phase, card_slot& from, std::size_t bytes, std::size_t source,
                                 const any_reduction* op) {
        const signature own = from.call(phase);
        auto index = static_cast<std::size_t>(&from - slots_.data());
        for (std::size_t level = 0, count = members_.size(); count > fan; source /= fan) {
            const std::size_t first = index / fan * fan;
            const auto group = std::span(slots_).subspan(level + first, std::min(fan, count - first));
            level += std::exchange(count, divide_up(count, fan));
            index /= fan;
            if (++arrivals_[level + index - members_.size()].count % group.size() != 0) return false;

            card_slot& parent = slots_[level + index];
            parent.call(phase) = own;
            if (const phase_view below{group, nullptr, phase}; !below.unanimous(own)) {
                parent.call(phase) = {};
            } else {
                below.merge({bytes, source % fan % group.size(), op}, nullptr, parent.data(phase, bytes));
            }
            parent.stamp(phase).store(phase, std::memory_order_release);
        }
        return true;
    }

    std::vector<engine*> members_;
    std::vector<share> shares_;
    std::vector<card_slot> slots_;   // the members', then each level of the tree
    std::span<card_slot> top_;       // the last level
    std::vector<counter> arrivals_;  // for each card_slot above the members'
};

// The buffers of a team's ranks, in a phase where they have agreed.
struct team_buffers {
    team* members = nullptr;
    std::uint32_t phase = 0;
    int own = 0;

    int size() const noexcept { return members->size(); }
    const rank_buffers& operator[](int member) const noexcept {
        return members->slot_of(member).buffers(phase);
    }

    // For the work on a share, which cannot be done.
    [[gnu::cold]] void report(int share, const size_dispute& found) const noexcept {
        team::share& of = members->share_of(phase, share);
        if (!of.disagreement.exchange(true)) of.dispute = found;
    }
};

}  // namespace weft::detail
