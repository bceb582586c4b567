// Making communicators.
#pragma once

#include <weft/detail/runtime/collective_calls.hpp>

#include <numeric>

namespace weft::detail {

inline std::uint64_t next_serial(comm_core& parent, const char* name) {
    return parent.enter(name, [&] { return parent.state.collectives.next_serial++; });
}

// Collective. A copy with a context of its own.
[[gnu::cold]] inline comm_handle duplicate(comm_core& parent) {
    const composite_call within("dup");
    std::uint64_t serial = next_serial(parent, "dup");
    collective_calls::run(
        parent, {.kind = collective::broadcast, .out = std::as_writable_bytes(std::span(&serial, 1))});
    return comm_core::make(parent.state, make_context(parent.world_rank(0), serial), parent.rank, [&] {
        std::vector<int> members(static_cast<std::size_t>(parent.size));
        for (int rank = 0; int& each : members) each = parent.world_rank(rank++);
        return members;
    });
}

// Collective. Makes a communicator of the ranks that give the same color, ordered by key and then by rank.
[[gnu::cold]] inline comm_handle split(comm_core& parent, const char* name, std::optional<int> color,
                                       int key) {
    struct wish {
        std::uint64_t serial;
        std::int64_t color;  // wider than an int, to have a value for "none"
        std::int64_t place;  // the key, then the rank
    };
    const composite_call within(name);
    const wish own{next_serial(parent, name), color.has_value() ? *color : INT64_MAX,
                   key * (1LL << 32) + parent.rank};
    std::vector<wish> wishes(static_cast<std::size_t>(parent.size));
    collective_calls::run(
        parent,
        {.kind = collective::allgather, .in = raw(own), .out = std::as_writable_bytes(std::span(wishes))});
    if (!color) return {};

    const auto world_rank = [&](const wish& of) {
        return parent.world_rank(static_cast<int>(of.place & INT32_MAX));
    };
    const auto precedes = [](const wish& a, const wish& b) { return a.place < b.place; };
    std::erase_if(wishes, [&](const wish& each) { return each.color != own.color; });
    const wish leader = *std::min_element(wishes.begin(), wishes.end(), precedes);
    const auto rank =
        std::count_if(wishes.begin(), wishes.end(), [&](const wish& each) { return precedes(each, own); });
    return comm_core::make(parent.state, make_context(world_rank(leader), leader.serial),
                           static_cast<int>(rank), [&] {
                               std::sort(wishes.begin(), wishes.end(), precedes);
                               std::vector<int> members(wishes.size());
                               std::transform(wishes.begin(), wishes.end(), members.begin(), world_rank);
                               return members;
                           });
}

// One of the communicators that an endpoint starts with. Each needs no message, and is its own serial.
[[gnu::cold]] inline comm_handle make_predefined(endpoint_state& at, predefined which) {
    const job_map& map = at.owner.map;
    const auto serial = static_cast<std::uint64_t>(which);
    if (which == predefined::leaders) {
        std::vector<int> members(map.starts);
        members.erase(std::unique(members.begin(), members.end()), members.end());
        members.pop_back();
        const auto rank = std::find(members.begin(), members.end(), at.core.world_rank()) - members.begin();
        return comm_core::make(at, make_context(0, serial), static_cast<int>(rank), [&] { return members; });
    }
    const int first = which == predefined::world ? 0 : map.start(map.process);
    return comm_core::make(at, make_context(first, serial), at.core.world_rank() - first, [&] {
        std::vector<int> members(
            static_cast<std::size_t>(which == predefined::world ? map.world_size() : map.count(map.process)));
        std::iota(members.begin(), members.end(), first);
        return members;
    });
}

}  // namespace weft::detail
