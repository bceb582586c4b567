// What a receive may ask for, and what it reports.
#pragma once

#include <climits>
#include <cstddef>

namespace weft {

// Far from -1, so that `rank - 1` on rank 0 is an error and not a wildcard.
inline constexpr int any_source = INT_MIN;
inline constexpr int any_tag = INT_MIN + 1;
inline constexpr int no_rank = INT_MIN + 2;  // a send to it, or a receive from it, completes at once

// A message's sender, tag and size. A finished send reports the same as its receive.
struct status {
    int source = no_rank;
    int tag = any_tag;
    std::size_t bytes = 0;

    template <class T>
    std::size_t count() const noexcept {
        return bytes / sizeof(T);
    }
};

}  // namespace weft
