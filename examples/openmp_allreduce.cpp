// A hybrid code with one rank in each process, whose OpenMP threads all join its allreduce.
#include <weft/core.hpp>

#include <omp.h>

#include <cstdio>
#include <optional>

int main() {
    weft::endpoint_set endpoints(1);
    const weft::agent me(endpoints[0]);  // the main thread, which is OpenMP's thread 0
    weft::comm& world = me.world();

    std::vector<double> gradient(2'000'000);
    std::optional<weft::agent_group> team;
#pragma omp parallel
    {
#pragma omp single
        team.emplace(omp_get_num_threads());
#pragma omp for nowait
        for (std::size_t i = 0; i < gradient.size(); ++i) gradient[i] = double(i) * (world.rank() + 1);

        // No barrier is needed: the buffer is left alone until every member has called.
        world.allreduce(gradient, gradient, std::plus{}, (*team)[omp_get_thread_num()]);
    }

    const double weights = world.size() * (world.size() + 1) / 2.0;
    for (std::size_t i = 0; i < gradient.size(); ++i) {
        if (gradient[i] != double(i) * weights) throw std::runtime_error("a wrong sum");
    }
    if (world.rank() == 0) std::printf("openmp_allreduce: %zu sums are right\n", gradient.size());
}
