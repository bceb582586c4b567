// A sample sort, all but the step that moves the records, which is each contender's own.
//
// A rank deals its records into a bucket for each rank, the buckets move, and each rank sorts what it has
// got: first the keys with their addresses, and then the records into that order. Every sort allocates
// afresh.
#pragma once

#include "stopwatch.hpp"

#include <cstdint>
#include <memory>
#include <numeric>
#include <random>
#include <span>
#include <vector>

namespace bench {

// Allocating one does not write to it.
template <std::size_t Words>
struct record {
    record() {}  // NOLINT(modernize-use-equals-default)

    std::uint64_t key() const { return words[0]; }

    std::array<std::uint64_t, Words> words;
};

// `Rank` has `rank`, `size`, allgather(), sum() and from_rank_zero(), and
// move(counts, deal, use), which calls deal(buckets) with room for the counts, and then use(runs that came).
template <class Record, class Rank>
std::vector<Record> sample_sort(const Rank& self, const std::vector<Record>& own) {
    constexpr std::size_t samples_each = 256;
    const auto ranks = static_cast<std::size_t>(self.size);
    std::vector<std::uint64_t> chosen(samples_each);
    std::vector<std::uint64_t> samples(samples_each * ranks);
    for (std::size_t i = 0; i < samples_each; ++i) chosen[i] = own[i * own.size() / samples_each].key();
    self.allgather(chosen, samples);
    std::ranges::sort(samples);
    std::vector<std::uint64_t> splitters;
    for (std::size_t i = 1; i < ranks; ++i) splitters.push_back(samples[i * samples_each]);

    std::vector<int> homes(own.size());
    std::vector<int> counts(ranks);
    for (std::size_t i = 0; i < own.size(); ++i)
        ++counts[homes[i] = int(std::ranges::upper_bound(splitters, own[i].key()) - splitters.begin())];

    std::vector<Record> sorted;
    const auto deal = [&](std::vector<Record*> next) {
        for (std::size_t i = 0; i < own.size(); ++i) *next[homes[i]]++ = own[i];
    };
    const auto use = [&](const std::vector<std::span<const Record>>& runs) {
        std::vector<std::pair<std::uint64_t, const Record*>> order;
        order.reserve(
            std::transform_reduce(runs.begin(), runs.end(), std::size_t{0}, std::plus{}, std::ranges::size));
        for (const auto& run : runs)
            for (const Record& each : run) order.emplace_back(each.key(), &each);
        std::sort(order.begin(), order.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
        sorted.reserve(order.size());
        for (const auto& each : order) sorted.push_back(*each.second);
    };
    self.template move<Record>(counts, deal, use);
    return sorted;
}

template <std::size_t Words>
void time_sort(const auto& self, stopwatch& watch, const char* name, std::size_t bytes) {
    if (!watch.wanted(name)) return;
    std::vector<record<Words>> own(bytes / sizeof(record<Words>));
    std::mt19937_64 random(self.rank);
    for (auto& each : own) each.words.fill(random());
    const auto total = [&](const auto& records) {
        std::uint64_t sum = 0;
        for (const auto& each : records) sum += each.words.back();
        return self.sum(sum);
    };
    {
        const auto sorted = sample_sort(self, own);
        require(total(sorted) == total(own) && std::ranges::is_sorted(sorted, {}, &record<Words>::key), name);
    }
    watch.measure(name, 1, [&] { sample_sort(self, own); });
}

// The cases are named for the size of a record.
void time_sorts(const auto& self, const cases& chosen) {
    stopwatch watch(self.rank, chosen, [&](double value) { return self.from_rank_zero(value); });
    time_sort<1>(self, watch, "sort_8B", 2 << 20);
    time_sort<16>(self, watch, "sort_128B", 32 << 20);
    time_sort<128>(self, watch, "sort_1KiB", 32 << 20);
}

}  // namespace bench
