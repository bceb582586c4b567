// barrier: dissemination.
#pragma once

#include <weft/detail/collectives/algorithm.hpp>

namespace weft::detail {

struct barrier {
    static constexpr collective kind = collective::barrier;

    static void check(call& /*c*/, const call_checker& /*is*/) noexcept {}

    static void portable(schedule& s, const collective_call& /*c*/) {
        for (int distance = 1; distance < s.size(); distance *= 2) {
            s.send((s.rank() + distance) % s.size(), nullptr, 0);
            s.recv((s.rank() - distance + s.size()) % s.size(), nullptr, 0);
            s.wait();
        }
    }

    static card_plan on_card(const call& /*c*/, int /*rank*/) noexcept { return {}; }
};

// It has a kind of its own, so that it matches no plain barrier, and the ranks' datatypes are compared.
struct exchange_barrier : barrier {
    static constexpr collective kind = unplanned::exchange;
};

}  // namespace weft::detail
