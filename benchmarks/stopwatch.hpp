// Times a step on all ranks at once. Rank 0 prints "case microseconds hop hop": the median of five batches of
// about 10 ms, then the distance between the cores before and after.
#pragma once

#include "placement.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <set>
#include <stdexcept>
#include <string>

namespace bench {

using cases = std::set<std::string>;

inline double seconds_for(auto&& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline void require(bool right, const char* name) {
    if (!right) throw std::runtime_error(std::string("a wrong result in ") + name);
}

class stopwatch {
public:
    // `from_rank_zero` gives every rank the value that rank 0 passes. No chosen case means all.
    stopwatch(int rank, cases chosen, std::function<double(double)> from_rank_zero)
        : rank_(rank), chosen_(std::move(chosen)), agree_(std::move(from_rank_zero)), probe_(rank) {}

    bool wanted(const char* name) const { return chosen_.empty() || chosen_.contains(name); }

    // `run(n)` does n steps.
    void measure_batches(const char* name, int operations_per_step, auto run) {
        if (!wanted(name)) return;
        const auto seconds = [&](long steps) { return seconds_for([&] { run(steps); }); };
        seconds(2);  // connections and first touches
        long steps = 1;
        while (agree_(std::min(seconds(steps), seconds(steps))) < 0.007) steps *= 2;
        std::array<double, 5> batches{};
        const double hop_before = probe_.hop_ns();
        for (double& batch : batches) batch = seconds(steps) / double(steps * operations_per_step);
        const double hop_after = probe_.hop_ns();
        std::ranges::sort(batches);
        if (rank_ != 0) return;
        std::printf("%s %.4f %.0f %.0f\n", name, batches[2] * 1e6, hop_before, hop_after);
        std::fflush(stdout);
    }

    void measure(const char* name, int operations_per_step, auto step) {
        measure_batches(name, operations_per_step, [&](long steps) {
            for (long i = 0; i < steps; ++i) step();
        });
    }

private:
    int rank_;
    cases chosen_;
    std::function<double(double)> agree_;
    placement_probe probe_;
};

}  // namespace bench
