// Seeded random programs, against a sequential model that knows which ranks of each can never go on.
#include "support/internals.hpp"
#include "support/simulated_job.hpp"

#include <deque>
#include <random>

namespace {

using namespace test;

struct statement {
    enum kind { send, long_send, ssend, issend, recv, irecv, probe, wait_all, barrier, post, kinds };

    kind what;
    int peer = 0;
    int tag = 0;
    std::chrono::microseconds delay{};  // before it
};

using rank_program = std::vector<statement>;
using job_program = std::vector<rank_program>;

// A correct one, which half of the time is then spoilt in one place.
job_program random_program(int ranks, std::minstd_rand& random) {
    const auto below = [&](auto limit) { return static_cast<int>(random() % limit); };
    job_program all(ranks);
    for (int steps = 1 + below(12); steps > 0; --steps) {
        const int from = below(ranks), to = (from + 1 + below(ranks - 1)) % ranks, tag = below(3);
        const int choice = below(10);
        if (choice == 0) {
            for (rank_program& each : all) each.push_back({statement::barrier});
        } else if (choice == 1) {
            all[from].push_back({statement::post, to});
        } else {
            all[from].push_back({static_cast<statement::kind>(below(4)), to, tag});
            if (choice == 2) all[to].push_back({statement::probe, from, tag});
            all[to].push_back(
                {choice < 5 ? statement::irecv : statement::recv, from, choice == 9 ? weft::any_tag : tag});
        }
        if (below(4) == 0) all[below(ranks)].push_back({statement::wait_all});
    }
    if (rank_program& spoilt = all[below(ranks)]; below(2) == 0 && !spoilt.empty()) {
        const auto at = spoilt.begin() + below(spoilt.size());
        const int how = below(4);
        if (how == 0) spoilt.erase(at);
        if (how == 1) std::iter_swap(at, spoilt.begin() + below(spoilt.size()));
        if (how == 2) at->tag = below(3);
        if (how == 3) at->peer = below(ranks);
    }
    for (rank_program& each : all) {
        each.push_back({statement::wait_all});
        for (statement& own : each) own.delay = std::chrono::microseconds(below(5) == 0 ? below(3000) : 0);
    }
    return all;
}

class sequential_model {
public:
    explicit sequential_model(const job_program& program) : program_(program), ranks_(program.size()) {
        for (bool advanced = true; advanced;) {
            advanced = false;
            for (int rank = 0; rank < std::ssize(ranks_); ++rank)
                while (!returns(rank) && step(rank)) advanced = true;
        }
    }

    bool returns(int rank) const { return ranks_[rank].next == program_[rank].size(); }
    std::size_t stops_at(int rank) const { return ranks_[rank].next; }

private:
    struct half {
        int source;
        int tag;
        int* pending;  // its owner's count, unless that does not wait for it
    };

    struct state {
        std::size_t next = 0;
        bool started = false;
        int blocking = 0;
        int requests = 0;
        int barriers = 0;
        std::deque<half> messages, receives;
    };

    static auto find(std::deque<half>& among, const half& wanted) {
        return std::find_if(among.begin(), among.end(), [&](const half& each) {
            return each.source == wanted.source &&
                   (each.tag == wanted.tag || std::min(each.tag, wanted.tag) == weft::any_tag);
        });
    }

    static void match(const half& own, std::deque<half>& counterparts, std::deque<half>& otherwise) {
        if (const auto found = find(counterparts, own); found != counterparts.end()) {
            if (found->pending != nullptr) --*found->pending;
            counterparts.erase(found);
            return;
        }
        if (own.pending != nullptr) ++*own.pending;
        otherwise.push_back(own);
    }

    // True if it has started or ended a statement.
    bool step(int rank) {
        state& own = ranks_[rank];
        const auto& [what, peer, tag, delay] = program_[rank][own.next];
        if (!std::exchange(own.started, true)) {
            int* const count =
                what == statement::issend || what == statement::irecv ? &own.requests : &own.blocking;
            if (what <= statement::issend)
                match({rank, tag, what == statement::send ? nullptr : count}, ranks_[peer].receives,
                      ranks_[peer].messages);
            if (what == statement::recv || what == statement::irecv)
                match({peer, tag, count}, own.messages, own.receives);
            own.barriers += int{what == statement::barrier};
            return true;
        }
        const auto late = [&](const state& other) { return other.barriers < own.barriers; };
        if (own.blocking > 0 || (what == statement::wait_all && own.requests > 0) ||
            (what == statement::probe && find(own.messages, {peer, tag, nullptr}) == own.messages.end()) ||
            (what == statement::barrier && std::ranges::any_of(ranks_, late)))
            return false;
        own.started = false;
        return ++own.next, true;
    }

    const job_program& program_;
    std::vector<state> ranks_;
};

struct rank_outcome {
    std::size_t stopped_at = 0;
    failure with;
};

void execute(comm& world, const rank_program& program, rank_outcome& outcome) {
    constexpr std::size_t unbuffered = 70'000;
    const bytes out(unbuffered);
    const auto few = std::span(out).first(8);
    std::deque<bytes> in;
    std::vector<weft::request> requests;
    outcome.with = failure_of([&] {
        for (const auto& [what, peer, tag, delay] : program) {
            std::this_thread::sleep_for(delay);
            if (what == statement::send) world.send(few, peer, tag);
            if (what == statement::long_send) world.send(out, peer, tag);
            if (what == statement::ssend) world.ssend(few, peer, tag);
            if (what == statement::issend) requests.push_back(world.issend(few, peer, tag));
            if (what == statement::recv) world.recv_resize(in.emplace_back(), peer, tag);
            if (what == statement::irecv)
                requests.push_back(world.irecv_resize(in.emplace_back(), peer, tag));
            if (what == statement::probe) world.probe(peer, tag);
            if (what == statement::wait_all) weft::wait_all(requests);
            if (what == statement::barrier) world.barrier();
            if (what == statement::post) world.post(few, peer, 0);
            ++outcome.stopped_at;
        }
    });
}

// Returns whether it deadlocks.
bool check_program(unsigned seed) {
    std::minstd_rand random(seed * 7919 + 1);
    std::vector<int> counts(1 + random() % 4);
    for (int& each : counts) each = static_cast<int>(random() % 4);
    counts[random() % counts.size()] += 2;
    const int ranks = std::accumulate(counts.begin(), counts.end(), 0);
    const job_program program = random_program(ranks, random);
    const weft::options settings{
        .stall_limit = 60s,
        .waiting = static_cast<weft::wait_policy>(random() % 8 == 0 ? 1 : random() % 2 * 2)};
    const auto patience = std::chrono::microseconds(random() % 500);

    std::vector<rank_outcome> outcomes(ranks);
    std::atomic<int> failed_processes{0};
    simulate_job(counts, random() % 2 == 0 ? hosts::one : hosts::one_each, [&](const simulated_process& own) {
        endpoint_set endpoints = make_set<profile>(own, settings);
        for (endpoint& each : endpoints) core_of(each.world()).job().patience = patience;
        std::atomic<bool> heard{false};
        const failure late = failure_of([&] {
            endpoints.run([&](agent& me) {
                rank_outcome& outcome = outcomes[me.world().rank()];
                execute(me.world(), program[me.world().rank()], outcome);
                if (outcome.with.code) heard = true;
            });
            endpoints.close();
        });
        failed_processes += int{heard || late == weft::errc::deadlock};
    });

    const sequential_model model(program);
    bool deadlocks = false;
    for (int rank = 0; rank < ranks; ++rank) {
        const failure& with = outcomes[rank].with;
        INFO("seed ", seed, ", rank ", rank, ": ", with.what);
        CHECK(outcomes[rank].stopped_at == model.stops_at(rank));
        CHECK((model.returns(rank) ? !with.code
                                   : with == weft::errc::deadlock && with.says("no rank can go on")));
        deadlocks |= !model.returns(rank);
    }
    CHECK_MESSAGE(failed_processes == (deadlocks ? std::ssize(counts) : 0), "seed ", seed);
    return deadlocks;
}

// Several jobs run at once, which delays each in ways of its own.
void check_programs(unsigned count) {
    std::atomic<unsigned> next{0}, deadlocks{0};
    {
        std::vector<std::jthread> testers(8);
        for (std::jthread& each : testers) {
            each = std::jthread([&] {
                for (unsigned seed = next++; seed < count; seed = next++)
                    deadlocks += unsigned{check_program(seed)};
            });
        }
    }
    MESSAGE(deadlocks.load(), " of ", count, " programs deadlock");
    CHECK(deadlocks > count / 10);
    CHECK(deadlocks < count / 2);
}

}  // namespace

TEST_CASE("random programs are reported as deadlocked just where they are" *
          doctest::test_suite("diagnosis")) {
    check_programs(400);
}

TEST_CASE("10,000 random programs have no miss and no false alarm" * doctest::test_suite("long")) {
    check_programs(10'000);
}
