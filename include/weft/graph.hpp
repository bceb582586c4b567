// A directed graph of ranks, and the collectives among its neighbours.
#pragma once

#include <weft/comm.hpp>

#include <algorithm>
#include <functional>
#include <map>
#include <span>
#include <utility>
#include <vector>

namespace weft {

// The ranks keep their numbers. An edge may occur several times, and may lead back to its rank; the nth edge
// from a to b among a's destinations is the nth among b's sources. A neighbour may be no_rank, whose block is
// neither sent nor written. Move-only; destroying it is local, and pending calls go on.
template <profile Profile>
class basic_graph {
public:
    using member = agent_group::member;
    using counts = comm_collectives::counts;

    // Collective. Each rank names whom it sends to, and learns who sends to it, in ascending order.
    basic_graph(basic_comm<Profile>& parent, std::vector<int> destinations)
        : basic_graph(detail::neighbourhood{sources_of(parent, destinations), std::move(destinations)},
                      parent) {}

    // Collective. Each rank also names its sources, in an order of its own. If some rank's are not those that
    // send to it, every rank gets errc::mismatch.
    basic_graph(basic_comm<Profile>& parent, std::vector<int> sources, std::vector<int> destinations)
        : basic_graph(agreed(parent, {std::move(sources), std::move(destinations)}), parent) {}

    // Local, for edges that the ranks know to agree on. It takes over `own` rather than copy it.
    static basic_graph adopt(basic_comm<Profile> own, std::vector<int> sources,
                             std::vector<int> destinations) {
        require_ranks(own, "source", sources);
        require_ranks(own, "destination", destinations);
        if (std::count(sources.begin(), sources.end(), own.rank()) !=
            std::count(destinations.begin(), destinations.end(), own.rank())) {
            detail::refuse({"graph", own.world_rank(own.rank())}, errc::invalid_argument,
                           "this rank is not its own source as often as its own destination");
        }
        return {std::move(own), detail::neighbourhood{std::move(sources), std::move(destinations)}};
    }

    // A copy of the parent. The calls below take their places among its collectives.
    basic_comm<Profile>& comm() noexcept { return comm_; }

    std::span<const int> sources() const noexcept {
        return moved_from() ? std::span<const int>() : edges_->sources;
    }
    std::span<const int> destinations() const noexcept {
        return moved_from() ? std::span<const int>() : edges_->destinations;
    }

    // ---- Collectives
    //
    // All ranks make each call, but wait for their neighbours alone. `in` has one block for each destination
    // and `out` one for each source, in the order above; the two may overlap. A buffer may be longer than its
    // counts.

    // Every destination gets all of `in`.
    template <class In, output_for<In> Out>
    void allgather(const In& in, Out&& out, member who = {}) {
        run(detail::describe(detail::unplanned::neighbour_allgather, who, in, out));
    }

    template <class In, lasting_output_for<In> Out>
    request iallgather(In&& in, Out&& out, member who = {}) {
        return start(detail::describe(detail::unplanned::neighbour_allgather, who, in, out));
    }

    template <class In, output_for<In> Out, block_counts Counts = detail::braced_counts>
    void allgatherv(const In& in, Out&& out, const Counts& out_counts, member who = {}) {
        const count_list outs(out_counts, count_list::form::roomy);
        run(detail::cut(detail::describe(detail::unplanned::neighbour_allgatherv, who, in, out), nullptr,
                        &outs));
    }

    template <class In, lasting_output_for<In> Out, block_counts Counts = detail::braced_counts>
    request iallgatherv(In&& in, Out&& out, const Counts& out_counts, member who = {}) {
        const count_list outs(out_counts, count_list::form::roomy);
        return start(detail::cut(detail::describe(detail::unplanned::neighbour_allgatherv, who, in, out),
                                 nullptr, &outs));
    }

    // Equal blocks.
    template <class In, output_for<In> Out>
    void alltoall(const In& in, Out&& out, member who = {}) {
        run(detail::describe(detail::unplanned::neighbour_alltoall, who, in, out));
    }

    template <class In, lasting_output_for<In> Out>
    request ialltoall(In&& in, Out&& out, member who = {}) {
        return start(detail::describe(detail::unplanned::neighbour_alltoall, who, in, out));
    }

    template <class In, output_for<In> Out, block_counts InCounts = detail::braced_counts,
              block_counts OutCounts = detail::braced_counts>
    void alltoallv(const In& in, const InCounts& in_counts, Out&& out, const OutCounts& out_counts,
                   member who = {}) {
        const count_list ins(in_counts, count_list::form::roomy);
        const count_list outs(out_counts, count_list::form::roomy);
        run(detail::cut(detail::describe(detail::unplanned::neighbour_alltoallv, who, in, out), &ins, &outs));
    }

    template <class In, lasting_output_for<In> Out, block_counts InCounts = detail::braced_counts,
              block_counts OutCounts = detail::braced_counts>
    request ialltoallv(In&& in, const InCounts& in_counts, Out&& out, const OutCounts& out_counts,
                       member who = {}) {
        const count_list ins(in_counts, count_list::form::roomy);
        const count_list outs(out_counts, count_list::form::roomy);
        return start(
            detail::cut(detail::describe(detail::unplanned::neighbour_alltoallv, who, in, out), &ins, &outs));
    }

private:
    using calls = detail::comm_calls;
    using count_list = detail::count_list;

    basic_graph(detail::neighbourhood edges, basic_comm<Profile>& parent)
        : basic_graph(parent.dup(), std::move(edges)) {}

    basic_graph(basic_comm<Profile>&& own, detail::neighbourhood edges)
        : comm_(std::move(own)),
          edges_(&(comm_.core().template call<&calls::neighbours>("graph") = std::move(edges))) {}

    static void require_ranks(const basic_comm<Profile>& parent, const char* what,
                              std::span<const int> ranks) {
        parent.core().core("graph");
        for (const int rank : ranks) {
            if (rank == no_rank || parent.core().has(rank)) continue;
            detail::refuse({"graph", parent.world_rank(parent.rank())}, errc::invalid_argument, what, " ",
                           rank, " is not among the ", parent.size(), " ranks");
        }
    }

    // Collective.
    static std::vector<int> sources_of(basic_comm<Profile>& parent, std::span<const int> destinations) {
        require_ranks(parent, "destination", destinations);
        std::map<int, std::vector<int>> edges;
        for (const int to : destinations) edges[to].push_back(parent.rank());
        std::vector<int> sources;
        for (const auto& [from, own] : parent.exchange(std::move(edges)))
            sources.insert(sources.end(), own.begin(), own.end());
        return sources;
    }

    // Collective.
    static detail::neighbourhood agreed(basic_comm<Profile>& parent, detail::neighbourhood edges) {
        require_ranks(parent, "source", edges.sources);
        std::vector<int> named = edges.sources;
        std::erase(named, no_rank);
        std::sort(named.begin(), named.end());
        const bool right = named == sources_of(parent, edges.destinations);
        if (const int wrong = parent.allreduce(right ? parent.size() : parent.rank(), min);
            wrong != parent.size()) {
            detail::refuse({"graph", parent.world_rank(parent.rank())}, errc::mismatch,
                           "the sources of rank ", wrong, " are not the ranks that have it as a destination");
        }
        return edges;
    }

    bool moved_from() const noexcept { return comm_.size() == 0; }

    void run(const detail::collective_arguments& call) const {
        comm_.core().template call<&calls::run>(detail::name_of(call.kind), call);
    }
    request start(const detail::collective_arguments& call) const {
        return comm_.core().template call<&calls::start>(detail::name_of(call.kind), call,
                                                         detail::kept_callable(nullptr, nullptr));
    }

    basic_comm<Profile> comm_;
    const detail::neighbourhood* edges_;  // in the core of `comm_`, which pending calls keep
};

}  // namespace weft
