// An observer that counts: calls by name, and traffic from rank to rank.
#pragma once

#include <weft/core.hpp>

#include <cstdint>
#include <map>
#include <numeric>
#include <optional>
#include <string_view>
#include <vector>

namespace weft {

class counters {
public:
    struct total {
        std::uint64_t operations = 0;
        std::uint64_t bytes = 0;

        bool operator==(const total&) const = default;
    };

    void on_start(const observed_operation& /*op*/) noexcept {}

    void on_end(const observed_operation& op) {
        if (op.error) return void(++failures);
        const auto count = [&](total& into) { into = {into.operations + 1, into.bytes + op.bytes}; };
        count(by_call[op.name]);
        if (op.kind == operation_kind::receive || op.peer < 0) return;
        count(by_peer[op.peer]);
        count(by_transport[op.transport]);
    }

    std::map<std::string_view, total> by_call;
    // What this rank began: sends, posts and window accesses. Peers are world ranks.
    std::map<int, total> by_peer;
    std::map<transport, total> by_transport;
    std::uint64_t failures = 0;
};

struct counting_profile : default_profile {
    using observer = counters;
};

struct traffic {
    int from;  // in the world
    int to;
    counters::total total;
};

namespace detail {

// The ranks' elements one after another, at rank 0.
template <class Elements, profile Profile>
Elements gather_to_first(basic_comm<Profile>& comm, const Elements& own) {
    std::vector<std::size_t> sizes(static_cast<std::size_t>(comm.size()));
    comm.gather(own.size(), sizes, 0);
    Elements all(std::reduce(sizes.begin(), sizes.end()), typename Elements::value_type{});
    comm.gatherv(own, all, sizes, 0);
    return all;
}

// A copy of a rank's observer, taken while no other thread calls it.
template <profile Profile>
typename Profile::observer observer_of(basic_comm<Profile>& comm, const char* name) {
    std::optional<typename Profile::observer> copy;
    comm.core().template call<&comm_calls::enter>(name, name,
                                                  [&] { copy.emplace(comm.endpoint().observer()); });
    return std::move(*copy);
}

}  // namespace detail

// Collective. At rank 0, a row for each pair of ranks with any traffic; elsewhere empty.
template <profile Profile>
std::vector<traffic> traffic_table(
    basic_comm<Profile>& comm) requires std::derived_from<typename Profile::observer, counters> {
    std::vector<traffic> own;
    const counters counted = detail::observer_of(comm, "traffic_table");
    for (const auto& [to, total] : counted.by_peer) own.push_back({comm.world_rank(comm.rank()), to, total});
    return detail::gather_to_first(comm, own);
}

}  // namespace weft
