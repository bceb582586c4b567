// Seeded trials of every collective against the oracle, for any profile.
#pragma once

#include "collectives/trial.hpp"
#include "support/harness.hpp"

#include <deque>
#include <random>

namespace test {

// `script` is the same on all ranks.
inline problem random_problem(std::mt19937& script, int kind, int size) {
    constexpr std::array<std::size_t, 8> counts{0, 1, 2, 5, 20, 400, 3001, 24001};
    return {static_cast<weft::collective>(kind), size, counts[script() % counts.size()],
            static_cast<int>(script() % size), static_cast<std::uint32_t>(script() % 1000)};
}

// Each rank chooses for itself between in place or not, and blocking or not.
template <class Comm>
void try_every_collective(Comm& on, unsigned seed, int laps) {
    std::mt19937 script(seed);
    std::mt19937 own(seed * 1000 + on.rank());
    for (int lap = 0; lap < laps; ++lap) {
        std::deque<trial> trials;
        std::vector<weft::request> requests;
        for (int kind = 0; kind < collective_count; ++kind) {
            trials.emplace_back(random_problem(script, kind, on.size()), on.rank(), own() % 2 == 0);
            requests.push_back(trials.back().call(on, own() % 3 == 0));
        }
        weft::wait_all(requests);
        for (int kind = 0; kind < collective_count; ++kind) {
            CHECK_MESSAGE(trials[kind].right(), "collective ", kind, ", seed ", seed, ", lap ", lap,
                          ", size ", on.size());
        }
    }
}

}  // namespace test
