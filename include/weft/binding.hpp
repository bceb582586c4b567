// Where a thread runs.
#pragma once

#include <vector>

namespace weft {

// Where a thread would like to run. A hint: what cannot be had is left out, never an error.
struct binding {
    std::vector<int> cpus;
};

namespace detail {

binding allowed_binding();  // the CPUs that the launcher allowed

}  // namespace detail

}  // namespace weft
