#include "support/forked.hpp"

#include <sys/resource.h>

#include <cstdlib>
#include <random>

namespace test {
namespace {

// Traffic of many kinds, until it fails. Then it checks that the buffers stay as they were given back.
void work_until_failure(weft::comm& world, unsigned seed) {
    std::vector<int> data(300000);
    std::vector<int> in(data.size());
    const failure got = failure_of([&] {
        for (std::mt19937 script(seed);;) {
            const auto part = std::span(data).first(script() % 2 == 0 ? 2 : data.size());
            const int shift = 1 + static_cast<int>(script() % (world.size() - 1));
            switch (script() % 3) {
                case 0: world.allreduce(part, part, weft::max); break;
                case 1:
                    world.sendrecv(part, (world.rank() + shift) % world.size(), in,
                                   (world.rank() + world.size() - shift) % world.size());
                    break;
                default:
                    weft::agent_group group(2);
                    std::array requests{world.ibroadcast(part, shift, group[0]),
                                        world.ibroadcast(part, shift, group[1])};
                    weft::wait_all(requests);
            }
        }
    });
    std::ranges::fill(in, 9);
    std::this_thread::sleep_for(20ms);
    if (std::ranges::count(in, 9) != std::ssize(in)) std::abort();
    throw weft::error(weft::errc{got.code.value()}, got.what);
}

void kill_one_of_three(unsigned seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const int victim = static_cast<int>(random() % 3);
    forked_job job(3, [&](const weft::bootstrap& others) {
        if (seed % 2 == 1) ::setenv("UCX_TLS", "tcp,self", 1);  // NOLINT(concurrency-mt-unsafe)
        weft::endpoint_set endpoints(others, 2);
        if (seed % 5 == 4 && others.rank == victim) ::pause();  // the others are in close() by then
        if (seed % 5 != 4) endpoints.run([&](weft::agent& me) { work_until_failure(me.world(), seed); });
        endpoints.close();
    });
    job.await_first_exchange();
    std::this_thread::sleep_for(random() % 3 == 0 ? random() % 2000 * 1us : random() % 200 * 1000us);
    const auto killed_at = std::chrono::steady_clock::now();
    job.kill(victim);
    for (int rank = 0; const auto& report : job.finish()) {
        if (rank++ == victim) continue;
        CHECK(report.status == 0);
        CHECK(report.ended_with == weft::errc::peer_failed);
        CHECK_MESSAGE(report.ended_with.says("process " + std::to_string(victim)), report.ended_with.what);
        CHECK(report.ended_at - killed_at < 5s);
    }
}

}  // namespace

TEST_SUITE_BEGIN("faults");

TEST_CASE("a killed process is named to the others within 5 s") {
    for (unsigned seed = 0; seed < 10; ++seed) kill_one_of_three(seed);
}

TEST_CASE("2x16 over tcp with few file descriptors works, or names the limit") {
    for (const rlim_t most : {1024, 200, 40}) {
        forked_job job(2, [&](const weft::bootstrap& others) {
            ::setenv("UCX_TLS", "tcp,self", 1);  // NOLINT(concurrency-mt-unsafe)
            const rlimit limit{most, most};
            ::setrlimit(RLIMIT_NOFILE, &limit);
            weft::endpoint_set endpoints(others, 16);
            endpoints.run([](weft::agent& me) {
                std::vector<int> data(3200);
                me.world().alltoall(data, data);
            });
            endpoints.close();
        });
        for (const auto& report : job.finish()) {
            CHECK(report.status == 0);
            CHECK_MESSAGE((most == 1024 ? !report.ended_with.code : report.ended_with.says("ulimit -n")),
                          report.ended_with.what);
        }
    }
}

TEST_CASE("an allgather that fails, or mixes up the ranks, is a bootstrap failure") {
    forked_job job(2, [](weft::bootstrap others) {
        others.allgather = [rank = others.rank](std::span<const std::byte>) {
            return rank == 0 ? throw std::runtime_error("no route") : std::vector<std::vector<std::byte>>(2);
        };
        weft::endpoint_set(others, 1);
    });
    for (const auto& report : job.finish()) CHECK(report.ended_with == weft::errc::bootstrap_failed);
}

TEST_SUITE_END();

TEST_CASE("200 kills at random moments" * doctest::test_suite("long")) {
    for (unsigned seed = 0; seed < 200; ++seed) kill_one_of_three(seed);
}

}  // namespace test
