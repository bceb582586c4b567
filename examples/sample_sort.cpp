// A distributed sort: samples choose the splitters, and one exchange moves every key to its rank.
//   sample_sort [endpoints in this process]
#include <weft/core.hpp>

#include <algorithm>
#include <cstdio>
#include <map>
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

    std::map<int, keys> outgoing;
    auto from = own.begin();
    for (std::size_t to = 0; to < ranks; ++to) {
        const auto until =
            to + 1 < ranks ? std::lower_bound(from, own.end(), samples[(to + 1) * ranks]) : own.end();
        if (until != from) outgoing[static_cast<int>(to)].assign(from, until);
        from = until;
    }

    // Nobody needs to know the counts, and within a process the vectors change hands.
    keys sorted;
    for (const auto& [source, run] : world.exchange(std::move(outgoing))) {
        const auto middle = sorted.insert(sorted.end(), run.begin(), run.end());
        std::inplace_merge(sorted.begin(), middle, sorted.end());
    }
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
