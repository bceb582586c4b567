// How the processes of a job find each other: by exchanges that a launcher, or the program, provides.
#pragma once

#include <weft/detail/api/decomposition.hpp>
#include <weft/error.hpp>

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

namespace weft {

struct bootstrap {
    int rank = 0;
    int size = 1;
    // Every process passes its bytes, of any length, and gets everyone's, in rank order.
    std::function<std::vector<std::vector<std::byte>>(std::span<const std::byte>)> allgather{};

    // Gives one of the values that a process has published. An endpoint set calls it from any thread for as
    // long as it is open, so it must not wait for that process, or for an allgather that is under way.
    using lookup = std::function<std::vector<std::byte>(int rank, int index)>;
    // Optional. Every process passes its values, and it returns once all can be looked up. A process then
    // fetches only the addresses that it uses. Unless all processes have it, the allgather carries them all.
    std::function<lookup(std::span<const std::vector<std::byte>>)> publish{};

    // detect() gives these under a launcher, for runtimes on top of weft. The first tells which of the job's
    // programs this process runs, from 0. The second has the launcher kill every process, and exit with the
    // status; the caller then ends its own process, if it is still there.
    std::function<int()> program{};
    std::function<void(int status)> end_job{};

    // Optional. All processes call it, or none. From then on each may end by itself: an exit waits for
    // nobody, and weft does not have the launcher end the job for one that is lost.
    std::function<void()> disband{};

    // Optional, and local. Throws if these are no longer the job's processes. An endpoint set calls it first,
    // also in a job of one process, which has no allgather to tell it so.
    std::function<void()> verify{};

    // The job of the innermost launcher, by PMI-1 or PMIx; else this process alone, as is one that a rank has
    // started. May be called repeatedly, but if one process calls it all must, since they then wait for each
    // other when they exit. Throws where a launcher started several processes and offers neither protocol,
    // or where MPI has taken the channel.
    static bootstrap detect();
};

template <>
struct detail::bound_members<bootstrap> : members<&bootstrap::rank, &bootstrap::size, &bootstrap::allgather> {
};

}  // namespace weft
