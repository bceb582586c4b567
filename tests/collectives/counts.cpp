// What a collective costs at the size of a large node, in counts that a small machine can take.
#include "support/internals.hpp"
#include "support/simulated_job.hpp"

#include <weft/detail/runtime/new_comms.hpp>

#include <cmath>

namespace test {
namespace {

// The most bytes that one rank combines in an allreduce over two processes, in buffers of this size.
double busiest_in_allreduce(int ranks, std::size_t size) {
    std::size_t most = 0;
    simulate_job({ranks, 1}, hosts::one_each, [&](const simulated_process& own) {
        make_set(own).run([&](weft::agent& me) {
            static thread_local std::size_t combined = 0;
            std::vector<long> data(size / sizeof(long), 1);
            me.world().allreduce(data, data, [](long a, long b) { return combined += sizeof(long), a + b; });
            CHECK(data.back() == ranks + 1);
            const std::size_t found = me.world().allreduce(combined, weft::max);
            if (me.world().rank() == 0) most = found;
        });
    });
    return double(most) / double(size);
}

void check_busiest(int ranks) {
    for (const std::size_t size : {8, 4 << 10, 32 << 10}) {
        CAPTURE(ranks);
        CAPTURE(size);
        // Seven for each level of the tree, and one for the other process.
        CHECK(busiest_in_allreduce(ranks, size) <= 1 + 7 * std::ceil(std::log2(ranks) / 3));
    }
}

}  // namespace

TEST_CASE("at 1,024 ranks a process, none combines more than a few buffers" * doctest::test_suite("long")) {
    check_busiest(1024);
}

TEST_SUITE_BEGIN("alone");

TEST_CASE("in an allreduce across processes, no rank combines more than a few buffers" *
          needs(profile::network)) {
    for (const int ranks : {8, 128}) check_busiest(ranks);
}

TEST_CASE("each sleeper is woken once, and whoever is woken can take the rest over") {
    using weft::detail::sleeper_set;
    for (const int ranks : {8, 128, 1024}) {
        std::vector<sleeper_set::word> words(sleeper_set::words_for(ranks));
        const sleeper_set sleepers(words);
        for (int rank = 0; rank < ranks; ++rank) sleepers.add(1, rank);
        CHECK_FALSE(sleepers.any(2));
        std::vector<int> woken(ranks);
        int by_the_first = 0;
        sleepers.wake(1, [&](int helper) {
            ++by_the_first, ++woken[helper];
            sleepers.wake(1, [&](int rank) { ++woken[rank]; });
        });
        CHECK(by_the_first == 1);
        CHECK(woken == std::vector(ranks, 1));
    }
}

TEST_CASE("a tree counts off any number of shares, and only the last is told") {
    weft::detail::count_trees trees(2, 1024);
    for (const int shares : {1024, 1, 8, 9, 128, 65})
        for (int i = 0; i < shares; ++i)
            CHECK(trees.count_off(1, (i + 5) % shares, shares) == (i == shares - 1));
}

TEST_CASE("the ranks of a process share one table in a split") {
    on_threads(128, [](comm& world) {
        using namespace weft::detail;
        const comm_handle own = make_predefined(world.endpoint().core(), predefined::process);
        const auto table = collect_wishes(own.core("split"), "split", {0, 0, world.rank(), 1000});
        const auto address = reinterpret_cast<std::uintptr_t>(table.get());
        CHECK(table->size() == 128);
        CHECK(world.allreduce(address, weft::min) == address);
    });
}

TEST_SUITE_END();

}  // namespace test
