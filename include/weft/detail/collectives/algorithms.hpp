// The algorithm of each collective.
#pragma once

#include <weft/detail/collectives/allgather.hpp>
#include <weft/detail/collectives/allreduce.hpp>
#include <weft/detail/collectives/alltoall.hpp>
#include <weft/detail/collectives/barrier.hpp>
#include <weft/detail/collectives/broadcast.hpp>
#include <weft/detail/collectives/gather.hpp>
#include <weft/detail/collectives/neighbours.hpp>
#include <weft/detail/collectives/reduce_scatter.hpp>
#include <weft/detail/collectives/scan.hpp>
#include <weft/detail/collectives/scatter.hpp>

namespace weft::detail {

template <class... Collectives>
constexpr algorithm_table table_of() noexcept {
    algorithm_table table{};
    ((table[static_cast<std::size_t>(Collectives::kind)] = algorithm_of<Collectives>()), ...);
    return table;
}

// A profile's plan replaces a schedule, and with it the tuned forms.
inline algorithm_table algorithms_with(const std::array<plan_function, collective_count>& plans) noexcept {
    static constexpr algorithm_table own =
        table_of<barrier, broadcast, reduce, allreduce, reduce_scatter, scan, exscan, gather, scatter,
                 allgather, alltoall, gatherv, scatterv, allgatherv, alltoallv, uneven_reduce_scatter,
                 neighbour_allgather, neighbour_allgatherv, neighbour_alltoall, neighbour_alltoallv,
                 exchange_barrier>();
    algorithm_table table = own;
    for (std::size_t i = 0; i < collective_count; ++i)
        if (plans[i] != nullptr) table[i] = {own[i].kind, own[i].check, plans[i]};
    return table;
}

}  // namespace weft::detail
