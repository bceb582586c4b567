// What the library knows about one collective. Each has a file that defines a struct with these members:
//
//   kind       which one it is
//   check      refuses bad arguments, and completes the call
//   portable   builds its schedule from sends and receives
//   direct     optional: the same for a call that is not plain, which else goes through a packed copy
//   sparse     optional: it involves only neighbours, so it meets nobody on cards, and `direct` is all it has
//   shares     how the ranks of a communicator within one process divide it
//   work       does a range of one share there, or reports that the ranks' counts disagree
//   across     optional: builds its schedule for several processes with several ranks each
//   led        optional: in that schedule, only the carriers of slices have steps
//   on_card    optional: what to merge, where the data fits the cards
#pragma once

#include <weft/detail/collectives/direct.hpp>

namespace weft::detail {

// From here up, what counts is the bytes that a rank sends and not the number of rounds. The time
// to plan does not, so those schedules are [[gnu::cold]], which compiles faster.
inline constexpr std::size_t large_collective = 32 << 10;

// Larger blocks go straight to or from the root, since a tree forwards each several times.
inline constexpr std::size_t largest_forwarded = 4 << 10;

enum class sharing {
    by_slice,  // share i is a slice of `agreed` bytes; offsets are from the start of the buffers
    by_rank,   // share i is the `share` bytes of rank i
};

// Where a call's data comes from and goes to, if it travels on the cards.
struct card_plan {
    const std::byte* from = nullptr;
    std::byte* into = nullptr;
    card_data data;

    // The same where card i stands for several ranks, and the source's is number `card`.
    card_plan from_card(int card) const noexcept {
        return {from, into, {data.bytes, static_cast<std::size_t>(card), data.op}};
    }

    // An algorithm leaves the operation out. It refers to `op`, if there is one.
    card_plan with(const any_reduction& op) const noexcept {
        return {from, into, {data.bytes, data.source, op ? &op : nullptr}};
    }
};

struct algorithm {
    collective kind{};
    void (*check)(call&, const call_checker&) = nullptr;
    plan_function portable = nullptr;
    sharing shares = sharing::by_rank;
    void (*work)(const team_buffers&, const call&, int share, std::size_t offset, std::size_t size) = nullptr;
    void (*across)(schedule&, const call&, const hierarchy&) = nullptr;
    bool led = false;
    card_plan (*on_card)(const call&, int rank) = nullptr;
    void (*direct)(schedule&, const call&) = nullptr;
    bool sparse = false;

    // The schedule of sends and receives.
    void plan(schedule& s, const call& c) const {
        if (c.plain() && !sparse) return portable(s, c);
        direct != nullptr ? direct(s, c) : through_packed_copy(s, c);
    }

private:
    [[gnu::cold]] void through_packed_copy(schedule& s, const call& c) const {
        collective_call packed = c;
        if (c.in_places != nullptr) {
            std::byte* const copy = s.scratch(c.in_blocks.offset(s.size()));
            pack_blocks(s, copy, c, s.size());
            packed.in = {copy, c.in_blocks.offset(s.size())};
        }
        if (c.out_places != nullptr || c.read_only) {
            const std::size_t bytes = c.read_only ? c.out.size() : c.out_blocks.offset(s.size());
            packed.out = {s.scratch(bytes), bytes};
            if (c.read_only) s.copy(packed.out.data(), c.out.data(), bytes);
        }
        portable(s, packed);
        s.wait();
        for (int rank = 0; c.out_places != nullptr && rank < s.size(); ++rank)
            s.copy(c.out.data() + c.out_places[rank], packed.out.data() + c.out_blocks.offset(rank),
                   c.out_blocks.bytes(rank));
    }
};

using algorithm_table = std::array<algorithm, collective_names.size()>;

template <class Collective>
constexpr algorithm algorithm_of() noexcept {
    algorithm made{Collective::kind, &Collective::check};
    if constexpr (requires { &Collective::portable; }) made.portable = &Collective::portable;
    if constexpr (requires { &Collective::direct; }) made.direct = &Collective::direct;
    made.sparse = requires { requires Collective::sparse; };
    if constexpr (requires { &Collective::work; }) {
        made.shares = Collective::shares;
        made.work = &Collective::work;
    }
    if constexpr (requires { &Collective::across; }) made.across = &Collective::across;
    made.led = requires { requires Collective::led; };
    if constexpr (requires { &Collective::on_card; }) made.on_card = &Collective::on_card;
    return made;
}

}  // namespace weft::detail
