// How the processes of a job find each other.
#pragma once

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

    // PMIx, else PMI-1, else this process alone. May be called repeatedly. Throws where a launcher
    // started several processes and offers neither.
    static bootstrap detect();
};

}  // namespace weft

#ifndef WEFT_SEPARATE_COMPILATION
#include <weft/detail/bootstrap/detect.hpp>
#endif
