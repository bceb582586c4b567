// The portable schedules on a simulated network, which counts rounds and bytes.
#include "collectives/trial.hpp"
#include "support/harness.hpp"

#include <weft/detail/collectives/algorithms.hpp>
#include <weft/detail/collectives/runner.hpp>

#include <bit>
#include <deque>
#include <random>
#include <unordered_map>

namespace test {
namespace {

using weft::detail::step;

struct cost {
    std::size_t rounds = 0;  // the longest chain of messages
    std::size_t bytes = 0;   // the most that one rank sends or receives
};

// Ranks run in random order. A message moves only once both sides have posted, as under rendezvous.
class network {
public:
    struct rank {
        weft::detail::plan steps;
        weft::detail::call what;
        weft::detail::offset_table offsets;
        std::size_t next = 0;
        std::size_t pending = 0;
        std::size_t clock = 0;
        std::size_t clock_after_wait = 0;
        std::array<std::size_t, 2> bytes{};
    };

    explicit network(int size) : ranks(size) {}

    cost run() {
        std::mt19937 random(ranks.size());
        for (int i = 0; i < std::ssize(ranks); ++i) ready_.push_back(i);
        while (!ready_.empty()) {
            std::swap(ready_[random() % ready_.size()], ready_.back());
            const int next = ready_.back();
            ready_.pop_back();
            advance(next);
        }
        cost total;
        for (const rank& each : ranks) {
            REQUIRE((each.next == each.steps.steps().size() && each.pending == 0));
            total = {std::max(total.rounds, each.clock_after_wait),
                     std::max({total.bytes, each.bytes[0], each.bytes[1]})};
        }
        return total;
    }

    std::vector<rank> ranks;

private:
    struct posted {
        const step* what;
        std::size_t clock;
    };

    void advance(int index) {
        rank& own = ranks[index];
        for (const auto steps = own.steps.steps(); own.next < steps.size(); ++own.next) {
            const step& now = steps[own.next];
            if (now.what == step::kind::wait) {
                if (own.pending > 0) return;
                own.clock = own.clock_after_wait;
            } else if (now.what == step::kind::send || now.what == step::kind::recv) {
                post(index, now);
            } else {
                weft::detail::sweep({&now, 1}, own.what, 0, now.bytes);
            }
        }
    }

    void post(int index, const step& now) {
        const bool sends = now.what == step::kind::send;
        const auto [from, to] = sends ? std::pair(index, now.peer) : std::pair(now.peer, index);
        ++ranks[index].pending;
        const auto channel = channels_.try_emplace(from * ranks.size() + to).first;
        std::vector<posted>& waiting = channel->second;
        if (waiting.empty() || waiting[0].what->what == now.what)
            return waiting.push_back({&now, ranks[index].clock});

        const posted own{&now, ranks[index].clock};
        const auto [send, receive] = sends ? std::pair(own, waiting[0]) : std::pair(waiting[0], own);
        waiting.erase(waiting.begin());
        if (waiting.empty()) channels_.erase(channel);
        REQUIRE(send.what->bytes == receive.what->bytes);
        std::copy_n(send.what->from, now.bytes, receive.what->to);
        ranks[to].clock_after_wait = std::max(ranks[to].clock_after_wait, send.clock + 1);
        for (const int side : {from, to}) {
            ranks[side].bytes[side == to ? 1 : 0] += now.bytes;
            if (--ranks[side].pending == 0 && side != index) ready_.push_back(side);
        }
    }

    std::unordered_map<std::size_t, std::vector<posted>> channels_;
    std::vector<int> ready_;
};

template <class Collective>
cost simulate(int size, std::size_t count, int root) {
    CAPTURE(size);
    CAPTURE(count);
    INFO(std::string(weft::detail::name_of(Collective::kind)));
    const problem asked{Collective::kind, size, count, root, 1};
    network simulated(size);
    std::deque<trial> trials;
    for (int rank = 0; auto& each : simulated.ranks) {
        const auto given = trials.emplace_back(asked, rank, false).arguments();
        each.what = {{given.in, given.out, given.type.size(), given.root}, given.op};
        Collective::check(
            each.what,
            {{"trial", rank}, rank, size, each.what, given.in_counts, given.out_counts, each.offsets});
        each.steps.begin(rank++, size);
        Collective::portable(each.steps, each.what);
    }
    const cost total = simulated.run();
    CHECK(std::ranges::all_of(trials, &trial::right));
    return total;
}

// The bounds are the textbook ones, in rounds and in elements.
void check_bounds(int size, std::size_t large, bool with_large_blocks) {
    using namespace weft::detail;
    const auto ranks = static_cast<std::size_t>(size);
    const auto log = static_cast<std::size_t>(std::bit_width(ranks - 1));
    const std::size_t pairing = std::has_single_bit(ranks) ? 0 : 1;
    const int root = size / 3;
    const auto within = [](cost got, std::size_t rounds, std::size_t elements) {
        CHECK(got.rounds <= rounds);
        CHECK(got.bytes <= elements * sizeof(affine));
    };
    within(simulate<barrier>(size, 0, 0), log, 0);
    within(simulate<broadcast>(size, 1, root), log, log);
    within(simulate<reduce>(size, 1, root), log, log);
    within(simulate<allreduce>(size, 1, 0), log + pairing, log);
    within(simulate<reduce_scatter>(size, 1, 0), 3 * log,
           log * ranks);  // a reduce, large at 4,096 ranks, and a scatter
    within(simulate<scan>(size, 1, 0), log, log);
    within(simulate<exscan>(size, 1, 0), log, log);
    within(simulate<gather>(size, 1, root), log, ranks - 1);
    within(simulate<scatter>(size, 1, root), log, ranks - 1);
    within(simulate<allgather>(size, 1, 0), log, ranks - 1);
    within(simulate<allgatherv>(size, 2, 0), log, 2 * ranks);
    within(simulate<alltoall>(size, 1, 0), log, log * ranks / 2);
    within(simulate<gatherv>(size, 2, root), 1, 2 * ranks);
    within(simulate<scatterv>(size, 2, root), 1, 2 * ranks);

    within(simulate<broadcast>(size, large, root), 2 * log, 2 * large + ranks);
    within(simulate<reduce>(size, large, root), 2 * log, (2 + pairing) * large + log);
    within(simulate<allreduce>(size, large, 0), 2 * log, (2 + pairing) * large + log);
    within(simulate<gather>(size, 400, root), 1, 400 * (ranks - 1));
    within(simulate<scatter>(size, 400, root), 1, 400 * (ranks - 1));
    if (!with_large_blocks) return;
    within(simulate<reduce_scatter>(size, large, 0), ranks - 1, large * (ranks - 1));
    within(simulate<alltoall>(size, large, 0), ranks - 1, large * (ranks - 1));
    within(simulate<alltoallv>(size, large, 0), ranks - 1, large * (ranks - 1));
    within(simulate<scan>(size, large * ranks, 0), 9 * ranks, large * ranks);
    within(simulate<exscan>(size, large * ranks, 0), 9 * ranks, large * ranks);
}

}  // namespace

TEST_CASE("schedules are right and within their bounds at 1 to 20 ranks" * doctest::test_suite("simulated")) {
    for (int size = 1; size <= 20; ++size) check_bounds(size, 2801, true);
}

// The algorithms that take a round for each rank would need hundreds of gigabytes here.
TEST_CASE("schedules are right and within their bounds at 4,096 ranks" * doctest::test_suite("simulated")) {
    check_bounds(4096, 4096, false);
    check_bounds(1001, 4096, false);
}

}  // namespace test
