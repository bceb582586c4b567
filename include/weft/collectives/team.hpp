// Where the ranks of one communicator that share a process meet.
//
// At a meeting each rank lays down a card with what it is calling and either a little data
// or the addresses of its buffers. Up to eight ranks read one another's cards. More form a tree, in which
// the last of each eight to arrive merges their cards, so nobody has to be scheduled twice.
#pragma once

#include <weft/collectives/call.hpp>
#include <weft/detail/hardware.hpp>
#include <weft/progress/station.hpp>
#include <weft/progress/task.hpp>

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

namespace weft::detail {

// What the ranks of a call must agree on. Once they do, no size that follows from it can overrun a buffer.
struct signature {
    static constexpr std::uint32_t disagreement = 0xff;
    static constexpr std::uint32_t reproducible = 0x100;

    std::uint32_t collective = 0;  // and the flag above
    std::uint32_t element = 0;
    std::uint64_t agreed = 0;
    std::int32_t root = 0;

    bool operator==(const signature&) const = default;
};

// A rank's buffers, as its card shows them.
struct posting {
    const std::byte* in;
    std::byte* out;
    const std::size_t* in_offsets;
    const std::size_t* out_offsets;
    std::size_t share;
};

// Meetings alternate between two cards. A rank can be one meeting ahead of another, and never two, so what it
// laid down stays until all have read it. Both cards share a line, which often brings two meetings at once.
class alignas(apart) seat {
public:
    static constexpr std::size_t capacity = cache_line;

    std::atomic<std::uint32_t>& stamp(std::uint32_t meeting) noexcept { return cards_[meeting % 2].meeting; }
    signature& call(std::uint32_t meeting) noexcept { return cards_[meeting % 2].call; }
    posting& buffers(std::uint32_t meeting) noexcept { return annexes_[meeting % 2].buffers; }

    // Room for this many bytes, up to the capacity.
    std::byte* data(std::uint32_t meeting, std::size_t bytes) noexcept {
        return bytes <= sizeof(card::word) ? cards_[meeting % 2].word.data()
                                           : annexes_[meeting % 2].data.data();
    }

private:
    struct card {
        [[no_unique_address]] signature call;  // so that the next member takes the place of its padding
        std::atomic<std::uint32_t> meeting{0};
        alignas(8) std::array<std::byte, 8> word{};
    };
    union alignas(cache_line) annex {
        posting buffers;
        std::array<std::byte, capacity> data{};
    };
    static_assert(2 * sizeof(card) == cache_line);

    std::array<card, 2> cards_;
    alignas(apart) std::array<annex, 2> annexes_;
};

// How the data on cards is merged.
struct card_data {
    std::size_t bytes = 0;
    reducer op{};  // none: that of the rank `source` is passed on
    std::size_t source = 0;
};

class team {
public:
    static constexpr std::size_t fan = 8;

    struct alignas(apart) share {
        tally units;
        std::atomic<bool> disagreement{false};
        std::atomic<bool> led_through{false};  // of member 0: it has done the whole call, for all
    };

    explicit team(std::vector<station*> members)
        : members_(std::move(members)), shares_(2 * members_.size()) {
        std::size_t below_top = 0;
        std::size_t count = members_.size();
        for (; count > fan; count = divide_up(count, fan)) below_top += count;
        seats_ = std::vector<seat>(below_top + count);
        top_ = std::span(seats_).last(count);
        arrivals_ = std::vector<counter>(seats_.size() - members_.size());
    }

    int size() const noexcept { return static_cast<int>(members_.size()); }
    seat& seat_of(int member) noexcept { return seats_[static_cast<std::size_t>(member)]; }

    // These alternate as the cards do.
    share& share_of(std::uint32_t meeting, int member) noexcept {
        return shares_[2 * static_cast<std::size_t>(member) + meeting % 2];
    }

    // After filling in its card.
    [[gnu::always_inline]] void arrive(std::uint32_t meeting, int member, const card_data& data) {
        seat_of(member).stamp(meeting).store(meeting, std::memory_order_release);  // pairs with complete()
        if (arrivals_.empty() || climb(meeting, static_cast<std::size_t>(member), data)) ring_all();
    }

    // One rank's view of the top level. It never reads its own seat: other cores have that line by now, and
    // fetching it back would cost another hop.
    struct lookout {
        std::span<seat> top;
        const seat* own;
        std::uint32_t meeting;

        bool complete() const noexcept {
            for (seat& each : top) {
                if (&each != own && each.stamp(meeting).load(std::memory_order_acquire) != meeting)
                    return false;
            }
            return true;
        }

        // Once complete: a call that differs from this rank's, or null.
        const signature* dissent(const signature& call) const noexcept {
            for (seat& each : top) {
                if (&each != own && each.call(meeting) != call) return &each.call(meeting);
            }
            return nullptr;
        }

        // Once agreed: writes the merged data of all cards. `own_data` is what this rank laid down.
        void merge(const card_data& data, const std::byte* own_data, std::byte* into) const {
            const auto data_of = [&](seat& each) {
                return &each == own ? own_data : each.data(meeting, data.bytes);
            };
            if (!data.op || top.size() == 1) return copy_bytes(into, data_of(top[data.source]), data.bytes);
            alignas(cache_line) std::array<std::byte, seat::capacity> sum;
            data.op(sum.data(), data_of(top[0]), data_of(top[1]), data.bytes);
            for (seat& each : top.subspan(2)) data.op(sum.data(), sum.data(), data_of(each), data.bytes);
            copy_bytes(into, sum.data(), data.bytes);
        }
    };

    lookout watch(std::uint32_t meeting, int member) noexcept { return {top_, &seat_of(member), meeting}; }

    void conclude(const lookout& met, card_data data, const std::byte* own_data, std::byte* into) const {
        for (std::size_t count = members_.size(); count > fan; count = divide_up(count, fan))
            data.source /= fan;
        met.merge(data, own_data, into);
    }

    void ring_all() const noexcept {
        for (station* member : members_) member->ring();
    }

private:
    struct alignas(apart) counter {
        std::atomic<std::size_t> count{0};
    };

    // True if this rank got as far as laying down a card of the top level.
    [[gnu::noinline]] bool climb(std::uint32_t meeting, std::size_t index, card_data data) {
        const signature own = seats_[index].call(meeting);
        for (std::size_t level = 0, count = members_.size(); count > fan; data.source /= fan) {
            const std::size_t first = index / fan * fan;
            const auto group = std::span(seats_).subspan(level + first, std::min(fan, count - first));
            level += std::exchange(count, divide_up(count, fan));
            index /= fan;
            if (++arrivals_[level + index - members_.size()].count % group.size() != 0) return false;

            seat& parent = seats_[level + index];
            parent.call(meeting) = own;
            if (const lookout below{group, nullptr, meeting}; below.dissent(own) != nullptr) {
                parent.call(meeting).collective = signature::disagreement;
            } else {
                below.merge({data.bytes, data.op, data.source % fan % group.size()}, nullptr,
                            parent.data(meeting, data.bytes));
            }
            parent.stamp(meeting).store(meeting, std::memory_order_release);
        }
        return true;
    }

    std::vector<station*> members_;
    std::vector<share> shares_;
    std::vector<seat> seats_;        // the members', then each level of the tree
    std::span<seat> top_;            // the last level
    std::vector<counter> arrivals_;  // for each seat above the members'
};

// The buffers of a team's ranks, at a meeting where they have agreed.
struct gathering {
    team* members = nullptr;
    std::uint32_t meeting = 0;
    int own = 0;

    int size() const noexcept { return members->size(); }
    const posting& operator[](int member) const noexcept { return members->seat_of(member).buffers(meeting); }
};

}  // namespace weft::detail
