// What the library knows about one collective. Each has a file that defines a struct with these members:
//
//   kind       which one it is
//   check      refuses bad arguments, and completes the call
//   portable   builds its schedule from sends and receives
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
};

using algorithm_table = std::array<algorithm, collective_count>;

template <class Collective>
constexpr algorithm algorithm_of() noexcept {
    algorithm made{Collective::kind, &Collective::check, &Collective::portable};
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
