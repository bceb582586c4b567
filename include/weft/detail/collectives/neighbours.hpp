// The collectives of a graph: a message along each edge. Those between two ranks match in the lists' order.
#pragma once

#include <weft/detail/base/wire.hpp>
#include <weft/detail/collectives/algorithm.hpp>

namespace weft::detail {

struct along_edges {
    static constexpr bool sparse = true;

protected:
    // `gathers`: every destination gets all of `in`.
    [[gnu::noinline]] static void check(call& c, const call_checker& is, bool gathers, bool listed) {
        const int sources = static_cast<int>(c.neighbours->sources.size());
        const int destinations = static_cast<int>(c.neighbours->destinations.size());
        if (listed) {
            if (!gathers) is.cut_in(destinations, "destinations");
            is.cut_out(sources, "sources");
        } else {
            // A rank that sends nothing has its size of a block from `out`.
            const bool by_in = destinations > 0;
            const auto parts = static_cast<std::size_t>(std::max(!by_in    ? sources
                                                                 : gathers ? 1
                                                                           : destinations,
                                                                 1));
            const std::size_t elements = (by_in ? c.in.size() : c.out.size()) / c.element;
            if (elements % parts != 0) {
                is.refuse("the ", elements, " elements of `", by_in ? "in" : "out", "` do not divide among ",
                          parts, by_in ? " destinations" : " sources");
            }
            c.in_blocks = c.out_blocks = blocks(elements / parts * c.element);
            is.sized("out", c.out.size(), c.out_blocks.offset(sources));
            if (!gathers) is.sized("in", c.in.size(), c.in_blocks.offset(destinations));
        }
        for_each_loop(c, is.rank, [&](int destination, int source) {
            if (sent(c, gathers, destination).size() != c.out_blocks.bytes(source))
                is.refuse("this rank's two counts for itself differ");
        });
        c.stage_input = is.overlap();
    }

    [[gnu::noinline]] static void build(schedule& s, const call& c, bool gathers) {
        const auto room = [&](int source) {
            return c.out.data() + place_of(c.out_blocks, c.out_places, source);
        };
        const auto is_other = [&](int rank) { return rank != s.rank() && rank != no_rank; };
        for (int i = 0; const int to : c.neighbours->destinations)
            if (const byte_view block = sent(c, gathers, i++); is_other(to))
                s.send(to, block.data(), block.size());
        for (int i = 0; const int from : c.neighbours->sources) {
            if (is_other(from)) s.recv(from, room(i), c.out_blocks.bytes(i));
            ++i;
        }
        for_each_loop(c, s.rank(), [&](int destination, int source) {
            s.copy(room(source), sent(c, gathers, destination).data(), c.out_blocks.bytes(source));
        });
    }

private:
    static byte_view sent(const call& c, bool gathers, int destination) noexcept {
        if (gathers) return c.in;
        return c.in.subspan(place_of(c.in_blocks, c.in_places, destination), c.in_blocks.bytes(destination));
    }

    // Calls visit(destination, source) with the two indexes of each edge from `rank` to itself.
    static void for_each_loop(const call& c, int rank, auto visit) {
        const auto& [sources, destinations] = *c.neighbours;
        auto source = sources.begin();
        for (std::size_t i = 0; i < destinations.size(); ++i) {
            if (destinations[i] != rank) continue;
            source = std::find(source, sources.end(), rank);
            visit(static_cast<int>(i), static_cast<int>(source++ - sources.begin()));
        }
    }
};

template <collective Kind, bool Gathers, bool Listed>
struct neighbour_collective : along_edges {
    static constexpr collective kind = Kind;

    static void check(call& c, const call_checker& is) { along_edges::check(c, is, Gathers, Listed); }
    static void direct(schedule& s, const call& c) { build(s, c, Gathers); }
};

using neighbour_allgather = neighbour_collective<unplanned::neighbour_allgather, true, false>;
using neighbour_allgatherv = neighbour_collective<unplanned::neighbour_allgatherv, true, true>;
using neighbour_alltoall = neighbour_collective<unplanned::neighbour_alltoall, false, false>;
using neighbour_alltoallv = neighbour_collective<unplanned::neighbour_alltoallv, false, true>;

}  // namespace weft::detail
