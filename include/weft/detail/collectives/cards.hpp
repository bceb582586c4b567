// Where the ranks of a process, or the processes of a host, synchronise.
//
// In each phase each lays down a card with what it is calling and perhaps some data. Up to eight read one
// another's cards. More form a tree, in which the last of each eight to arrive merges their cards, so nobody
// has to be scheduled twice.
#pragma once

#include <weft/detail/collectives/signature.hpp>
#include <weft/detail/collectives/sleeper_set.hpp>
#include <weft/detail/progress/wait.hpp>

namespace weft::detail {

// Phases alternate between two cards. A rank can be one phase ahead of another, and never two, so what it
// laid down stays until all have read it. Both cards share a line, which often brings two phases at once.
class alignas(apart) card_slot {
public:
    static constexpr std::size_t capacity = cache_line;

    signature& call(std::uint64_t phase) noexcept { return cards_[phase % 2].call; }

    // Room for this many bytes, up to the capacity.
    std::byte* data(std::uint64_t phase, std::size_t bytes) noexcept {
        return bytes <= sizeof(card::word) ? cards_[phase % 2].word.data() : overflows_[phase % 2].data();
    }

    // These two pair.
    void lay_down(std::uint64_t phase) noexcept {
        cards_[phase % 2].stamp.store(static_cast<std::uint32_t>(phase), std::memory_order_release);
    }
    bool has_come(std::uint64_t phase) const noexcept {
        return cards_[phase % 2].stamp.load(std::memory_order_acquire) == static_cast<std::uint32_t>(phase);
    }

private:
    struct card {
        [[no_unique_address]] signature call;  // so that the next member takes the place of its padding
        std::atomic<std::uint32_t> stamp{0};
        alignas(8) std::array<std::byte, 8> word{};
    };
    static_assert(2 * sizeof(card) == cache_line);

    std::array<card, 2> cards_;
    alignas(apart) std::array<std::array<std::byte, capacity>, 2> overflows_{};
};

// How the data on cards is merged.
struct card_data {
    std::size_t bytes = 0;
    std::size_t source = 0;
    const any_reduction* op = nullptr;  // none: that of the card `source` is passed on
};

// A view of memory that holds no address, so processes may map it anywhere.
class card_tree {
public:
    static constexpr std::size_t fan = 8;
    static constexpr std::size_t page = 4096;

    struct shape {
        std::size_t leaves;
        std::size_t ranks;     // that may sleep on it
        std::size_t capacity;  // of a card; whole pages, which suit any element and cost nothing until used

        std::size_t slots() const noexcept {
            std::size_t total = leaves;
            for (std::size_t count = leaves; count > fan; total += count) count = divide_up(count, fan);
            return total;
        }
        std::size_t pages_bytes() const noexcept { return 2 * slots() * capacity; }
        std::size_t bytes() const noexcept {
            return pages_bytes() + slots() * sizeof(card_slot) + (slots() - leaves) * sizeof(counter) +
                   divide_up(sleeper_set::words_for(ranks) * sizeof(sleeper_set::word), apart) * apart;
        }
    };

    // `memory` starts a page. One of those who share it clears it.
    card_tree(std::byte* memory, const shape& of, bool clears) noexcept
        : pages_(memory), capacity_(of.capacity), leaves_(of.leaves) {
        memory += of.pages_bytes();
        const auto take = [&]<class T>(std::span<T>& part, std::size_t count) {
            part = {reinterpret_cast<T*>(std::exchange(memory, memory + count * sizeof(T))), count};
            if (clears) std::uninitialized_value_construct(part.begin(), part.end());
        };
        std::span<sleeper_set::word> words;
        take(slots_, of.slots());
        take(arrivals_, slots_.size() - leaves_);
        take(words, sleeper_set::words_for(of.ranks));
        sleepers = sleeper_set(words);
        std::size_t count = leaves_;
        for (; count > fan; count = divide_up(count, fan)) span_of_top_ *= fan;
        top_ = slots_.last(count);
    }

    card_slot& leaf(int index) const noexcept { return slots_[static_cast<std::size_t>(index)]; }

    [[gnu::always_inline]] std::byte* data(card_slot& of, std::uint64_t phase,
                                           std::size_t bytes) const noexcept {
        if (bytes <= card_slot::capacity) return of.data(phase, bytes);
        return pages_ + (2 * static_cast<std::size_t>(&of - slots_.data()) + phase % 2) * capacity_;
    }

    // After filling in a leaf. True if that has led to a card of the top level.
    [[gnu::always_inline]] bool lay_down(std::uint64_t phase, card_slot& own, const card_data& data) const {
        own.lay_down(phase);
        return arrivals_.empty() || climb(phase, own, data.bytes, data.source, data.op);
    }

    // One rank's view of some cards. It does not read its own slot: other cores have that line by now, and
    // fetching it back would cost another hop.
    struct phase_view {
        const card_tree& tree;
        std::span<card_slot> cards;
        const card_slot* own;
        std::uint64_t phase;

        bool complete() const noexcept {
            for (card_slot& each : cards)
                if (&each != own && !each.has_come(phase)) return false;
            return true;
        }

        // Once complete: whether all calls are equal to this rank's. Every rank gets the same answer.
        bool unanimous(const signature& call) const noexcept {
            for (card_slot& each : cards)
                if (&each != own && each.call(phase) != call) return false;
            return true;
        }

        // Both in one pass, with a brief wait for each card.
        [[gnu::always_inline]] bool soon_unanimous(const signature& call) const noexcept {
            for (card_slot& each : cards)
                if (&each != own &&
                    !(spin_briefly([&] { return each.has_come(phase); }) && each.call(phase) == call))
                    return false;
            return true;
        }

        // Once agreed: writes the merged data of all cards. `own_data` is what this rank laid down.
        void merge(const card_data& data, const std::byte* own_data, std::byte* into) const {
            alignas(cache_line) std::array<std::byte, card_slot::capacity> spare;
            std::byte* const sum = data.bytes <= spare.size() ? spare.data() : into;
            const auto data_of = [&](card_slot& each) {
                return &each == own && own_data != sum ? own_data : tree.data(each, phase, data.bytes);
            };
            if (data.op == nullptr || cards.size() == 1)
                return copy_bytes(into, data_of(cards[data.source]), data.bytes);
            const std::byte* left = data_of(cards.front());
            for (card_slot& each : cards.subspan(1, cards.size() - 2))
                (*data.op)(sum, std::exchange(left, sum), data_of(each), data.bytes);
            (*data.op)(into, left, data_of(cards.back()), data.bytes);
        }
    };

    phase_view top(std::uint64_t phase, const card_slot* own) const noexcept {
        return {*this, top_, own, phase};
    }

    // Where the calls of a phase are not all equal, the tree has merged nothing.
    phase_view leaves(std::uint64_t phase) const noexcept {
        return {*this, slots_.first(leaves_), nullptr, phase};
    }

    // Merges a view of the top.
    void conclude(const phase_view& met, card_data data, const std::byte* own_data, std::byte* into) const {
        if (data.op == nullptr) data.source /= span_of_top_;
        met.merge(data, own_data, into);
    }

    sleeper_set sleepers;  // until the top is complete

private:
    struct alignas(apart) counter {
        std::atomic<std::size_t> count{0};
    };

    [[gnu::noinline]] bool climb(std::uint64_t phase, card_slot& from, std::size_t bytes, std::size_t source,
                                 const any_reduction* op) const {
        const signature own = from.call(phase);
        auto index = static_cast<std::size_t>(&from - slots_.data());
        for (std::size_t level = 0, count = leaves_; count > fan; source /= fan) {
            const std::size_t first = index / fan * fan;
            const auto group = slots_.subspan(level + first, std::min(fan, count - first));
            level += std::exchange(count, divide_up(count, fan));
            index /= fan;
            if (++arrivals_[level + index - leaves_].count % group.size() != 0) return false;

            card_slot& parent = slots_[level + index];
            const phase_view below{*this, group, nullptr, phase};
            const bool equal = below.unanimous(own);
            parent.call(phase) = equal ? own : signature{};
            if (equal && (op != nullptr || source / fan == index))
                below.merge({bytes, op != nullptr ? 0 : source % fan, op}, nullptr,
                            data(parent, phase, bytes));
            parent.lay_down(phase);
        }
        return true;
    }

    std::byte* pages_;  // for data that is too long for its slot
    std::size_t capacity_;
    std::size_t leaves_;
    std::size_t span_of_top_ = 1;  // the leaves below one card there
    std::span<card_slot> slots_;   // the leaves, then each level above
    std::span<card_slot> top_;     // the last level
    std::span<counter> arrivals_;  // for each slot above the leaves
};

}  // namespace weft::detail
