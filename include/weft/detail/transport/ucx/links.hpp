// A process's links on UCX: one for the overlay, and one for each endpoint.
#pragma once

#include <weft/detail/api/set_calls.hpp>
#include <weft/detail/transport/ucx/signals.hpp>
#include <weft/detail/transport/ucx/worker.hpp>

namespace weft::detail {

// Only the overlay probes its peers, which is enough to notice any death. UCX's probe crashes on a connection
// whose peer died while it was being set up, and endpoints set theirs up throughout the job.
template <class Unused>
[[gnu::cold]] void make_ucx_links(int processes, int endpoints, std::vector<std::unique_ptr<link>>& links) {
    share_heap_if_short(static_cast<std::size_t>(endpoints) + 1);  // UCX has a thread too
    // The other processes have yet to say how many endpoints they have.
    const auto others = static_cast<std::size_t>(processes - 1);
    const std::size_t neighbours = 2 * static_cast<std::size_t>(std::bit_width(others));
    const std::size_t ranks = others * static_cast<std::size_t>(std::max(endpoints, 1));
    for (const auto& [probes, count, peers] :
         {std::tuple(ucx::keepalive::on, 1, neighbours), std::tuple(ucx::keepalive::off, endpoints, ranks)}) {
        const auto shared = make_counted<const ucx::context>(probes, count, peers);
        for (int i = 0; i < count; ++i) links.push_back(std::make_unique<ucx::worker<Unused>>(shared));
    }
}

}  // namespace weft::detail
