// Which CPU a benchmark's thread runs on.
#pragma once

#include <sched.h>

#include <cstddef>
#include <vector>

namespace bench {

// Listed before main(), since binding a thread narrows what it reports.
inline const cpu_set_t allowed_cpus = []() noexcept {
    cpu_set_t set{};
    sched_getaffinity(0, sizeof set, &set);
    return set;
}();

// Wraps around where there are fewer.
inline int nth_cpu(std::size_t n) {
    std::vector<int> cpus;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET(cpu, &allowed_cpus)) cpus.push_back(cpu);
    }
    return cpus[n % cpus.size()];
}

// For the rest of the calling thread's life. An agent takes a weft::binding instead.
inline void bind_to(int cpu) {
    cpu_set_t set{};
    CPU_SET(cpu, &set);
    sched_setaffinity(0, sizeof set, &set);
}

}  // namespace bench
