// The collectives that find their own counts: one call for the sizes, and one for the data.
#pragma once

#include <weft/detail/runtime/collective_calls.hpp>

#include <numeric>

namespace weft::detail {

// Collective. The bytes that come to this rank from each rank, or in a broadcast from the root.
inline std::vector<std::size_t> incoming_bytes(comm_core& comm, const char* name,
                                               const collective_arguments& given) {
    const auto ranks = static_cast<std::size_t>(comm.size);
    std::vector<std::size_t> own{given.kind == collective::broadcast ? given.out.size() : given.in.size()};
    std::vector<std::size_t> found;
    call what;
    what.in = given.in;
    what.element = given.type.size();
    what.root = given.root;
    offset_table offsets;
    const call_checker is(comm.site(name), comm.rank, comm.size, what, given.in_counts, nullptr, offsets);
    const auto run = [&](collective kind, std::span<const std::size_t> in) {
        collective_calls::run(comm, {kind,
                                     {},
                                     std::as_bytes(in),
                                     std::as_writable_bytes(std::span(found)),
                                     datatype::of<std::size_t>(),
                                     given.root});
    };
    switch (given.kind) {
        case collective::broadcast:
            found = is.root() ? own : std::vector<std::size_t>(1);
            run(collective::broadcast, {});
            break;
        case collective::gatherv:
            found.resize(is.root() ? ranks : 0);
            run(collective::gather, own);
            break;
        case collective::allgatherv:
            found.resize(ranks);
            run(collective::allgather, own);
            break;
        default:
            is.cut_in();
            own.resize(ranks);
            for (int rank = 0; std::size_t & each : own) each = what.in_blocks.bytes(rank++);
            found.resize(ranks);
            run(collective::alltoall, own);
    }
    return found;
}

// `given.out` is what the container holds now. Ranks whose elements differ are found out by the second call.
[[gnu::cold]] inline std::vector<std::size_t> run_resizing(comm_core& comm, const char* name,
                                                           collective_arguments given, any_vector out) {
    comm.require_waiting_allowed(name);
    comm.enter(name, [] {});
    const composite_call within(name);
    std::vector<std::size_t> found = incoming_bytes(comm, name, given);
    for (std::size_t& each : found) each /= given.type.size();
    const count_list out_counts(found, count_list::form::exact);
    if (given.kind != collective::broadcast) given.out_counts = &out_counts;

    byte_vector own;
    const std::size_t bytes = std::accumulate(found.begin(), found.end(), std::size_t{0}) * given.type.size();
    try {
        if (!found.empty()) {
            if (overlap(given.in, given.out)) given.in = own = {given.in.begin(), given.in.end()};
            given.out = {out.resize(bytes).data, bytes};
        }
    } catch (const std::exception&) {
        // The other ranks have gone on to the data.
        comm.at.job().fail(
            {errc::limit_exceeded, text("world rank ", comm.at.world_rank(), " has no memory for the ", bytes,
                                        " bytes of ", name)});
        comm.at.job().refuse(comm.site(name));
    }
    collective_calls::run(comm, given);
    return found;
}

}  // namespace weft::detail
