// A distributed sort: samples choose the splitters, and one alltoallv moves every key to its rank.
//   sample_sort [endpoints in this process]
#include <weft/core.hpp>

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <random>
#include <string>

namespace {

using keys = std::vector<std::uint64_t>;

keys sample_sort(weft::comm& world, keys own) {
    const auto ranks = static_cast<std::size_t>(world.size());
    std::ranges::sort(own);

    keys samples(ranks * ranks);
    const auto own_samples = std::span(samples).subspan(world.rank() * ranks, ranks);
    for (std::size_t i = 0; i < ranks; ++i) own_samples[i] = own[i * own.size() / ranks];
    world.allgather(own_samples, samples);  // in place
    std::ranges::sort(samples);

    std::vector<std::size_t> sending(ranks);
    std::vector<std::size_t> receiving(ranks);
    auto from = own.begin();
    for (std::size_t to = 0; to < ranks; ++to) {
        const auto until =
            to + 1 < ranks ? std::lower_bound(from, own.end(), samples[(to + 1) * ranks]) : own.end();
        sending[to] = until - std::exchange(from, until);
    }
    world.alltoall(sending, receiving);

    keys sorted(std::reduce(receiving.begin(), receiving.end()));
    world.alltoallv(own, sending, sorted, receiving);
    std::ranges::sort(sorted);
    return sorted;
}

}  // namespace

int main(int argc, char** argv) {
    weft::endpoint_set endpoints(argc > 1 ? std::stoi(argv[1]) : 4);
    endpoints.run([](weft::agent& me) {
        weft::comm& world = me.world();
        keys own(250'000);
        std::ranges::generate(own, std::mt19937_64(world.rank()));
        const keys sorted = sample_sort(world, own);

        const auto total = [&](const keys& of) {
            return world.allreduce(std::reduce(of.begin(), of.end()), std::plus{});
        };
        std::uint64_t largest_before = 0;
        world.exscan(sorted.back(), largest_before, weft::max);
        if (total(sorted) != total(own) || largest_before > sorted.front())
            throw std::runtime_error("not sorted");
        if (world.rank() == 0) std::printf("sample_sort: %zu keys in order\n", own.size() * world.size());
    });
}
