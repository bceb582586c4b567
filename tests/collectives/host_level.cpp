// Communicators that have been used enough for the processes of a host to meet in mapped memory.
#include "collectives/properties.hpp"
#include "support/internals.hpp"
#include "support/simulated_job.hpp"

#include <cmath>

namespace test {
namespace {

void use_often(comm& on) {
    for (unsigned i = 0; i <= weft::detail::host_agreement::calls_before; ++i) on.barrier();
}

void on_simulated(const std::vector<int>& counts, hosts placed, const std::function<void(comm&)>& body) {
    simulate_job(counts, placed, [&](const simulated_process& own) {
        auto endpoints = make_set<profile>(own);
        endpoints.run([&](agent& me) { body(me.world()); });
        endpoints.close();
    });
}

void check_that_bits_stay(comm& world) {
    for (const std::size_t count : {1, 7, 500}) {
        comm fresh = world.dup();
        std::vector<double> in(count);
        for (std::size_t i = 0; i < count; ++i) in[i] = std::sin(world.rank() * 1.7 + double(i));
        std::vector<double> first(count);
        std::vector<double> first_at_root(count);
        fresh.allreduce(in, first, std::plus{});
        fresh.reduce(in, first_at_root, std::plus{}, 1);
        use_often(fresh);
        std::vector<double> later = in;
        fresh.allreduce(later, later, std::plus{});
        CHECK((later == first));
        fresh.reduce(in, later, std::plus{}, 1);
        CHECK((world.rank() != 1 || later == first_at_root));
        fresh.broadcast(later, 0);
        CHECK((later == first));
    }
}

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("a sum has the same bits in a communicator's first call and in its later ones") {
    on_every_rank(check_that_bits_stay);
}

TEST_CASE("small collectives on one host send nothing, but to wake a sleeper" *
          needs(profile::tuned_collectives)) {
    on_every_rank(
        [](comm& world) {
            use_often(world);
            std::vector<int> ones(1000, 1);
            std::vector<int> sum(1000);
            const auto before = core_of(world).traffic().sent;
            for (int i = 0; i < 30; ++i) {
                world.barrier();
                world.allreduce(ones, sum, std::plus{});
                world.ibroadcast(sum, i % world.size()).wait();
            }
            CHECK(sum.back() == world.size());
            CHECK((!shares_memory() || core_of(world).traffic().sent == before));
        },
        {.waiting = weft::wait_policy::spin});
}

TEST_CASE("the last rank to arrive wakes all that sleep") {
    on_every_rank(
        [](comm& world) {
            use_often(world);
            // One that missed its wake-up would sleep until its next look, 250 ms after its first.
            auto quickest = std::chrono::steady_clock::duration::max();
            for (int round = 0; round < 6; ++round) {
                if (world.rank() == round % world.size()) std::this_thread::sleep_for(10ms);
                const auto last = world.allreduce(std::chrono::steady_clock::now(), weft::max);
                quickest =
                    std::min(quickest, world.allreduce(std::chrono::steady_clock::now() - last, weft::max));
            }
            CHECK(quickest < 150ms);
        },
        {.waiting = weft::wait_policy::sleep});
}

TEST_CASE("a mismatch is found however often the communicator has been used") {
    const unsigned agreeing = weft::detail::host_agreement::calls_before;
    for (const auto& [calls, odd_count] : {std::pair(agreeing, 2), {agreeing + 1, 2}, {agreeing + 1, 1500}}) {
        const auto disagree = [calls = calls, odd_count = odd_count](comm& world) {
            for (unsigned i = 0; i < calls; ++i) world.barrier();
            std::vector<int> data(world.rank() == world.size() - 1 ? odd_count : 1);
            const failure got = failure_of([&] { world.allreduce(data, data, std::plus{}); });
            CHECK_MESSAGE((got == weft::errc::mismatch && got.says("calls allreduce of 1 int with plus")),
                          got.what);
        };
        const failure ended = failure_of([&] { on_every_rank(disagree); });
        CHECK((!ended.code || ended == weft::errc::mismatch));
    }
}

TEST_CASE("a deadlock report names the rank that left out a late collective") {
    const failure ended = failure_of([] {
        on_every_rank([](comm& world) {
            use_often(world);
            if (world.rank() != 0) world.barrier();
        });
    });
    CHECK_MESSAGE((ended == weft::errc::deadlock && ended.says("in barrier on world for rank 0")),
                  ended.what);
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("alone");

TEST_CASE("processes form a tree of cards, with the same results where they cannot map it" *
          needs(profile::network)) {
    for (const hosts placed : {hosts::one, hosts::one_each}) {
        for (const std::vector<int>& counts : {std::vector(11, 1), {10, 1, 2}}) {
            on_simulated(counts, placed, [](comm& world) {
                check_that_bits_stay(world);
                try_every_collective(world, 3, 3);
            });
        }
    }
}

TEST_CASE("communicators work beyond those that a rank maps memory for" * needs(profile::network)) {
    on_simulated({1, 1}, hosts::one, [](comm& world) {
        std::vector<comm> many;
        for (int i = 0; i < 70; ++i) use_often(many.emplace_back(world.dup()));
        for (comm& each : many) CHECK(each.allreduce(1, std::plus{}) == 2);
        const std::atomic<int>& exposed = world.endpoint().core().collectives.exposed_cards;
        CHECK(exposed == (world.rank() == 0 && profile::tuned_collectives ? 64 : 0));
        many.clear();
        core_of(world).take_in();
        CHECK(exposed <= 1);  // that of the world
    });
}

TEST_SUITE_END();

}  // namespace test
