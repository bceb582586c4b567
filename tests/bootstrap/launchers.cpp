#include "support/harness.hpp"

#include <weft/detail/bootstrap/pmi1.hpp>

namespace test {

TEST_CASE("the launcher's allgather carries any length, again and again" * doctest::test_suite("ranks")) {
    const weft::bootstrap job = weft::bootstrap::detect();
    for (const std::size_t size : {0, 1, 247, 248, 20000}) {
        const auto all =
            job.allgather(std::as_bytes(std::span<const unsigned char>(pattern(size + job.rank, job.rank))));
        REQUIRE(std::ssize(all) == job.size);
        for (int rank = 0; rank < job.size; ++rank) {
            CHECK(std::ranges::equal(all[rank], pattern(size + rank, rank), {},
                                     std::to_integer<unsigned char>));
        }
    }
}

TEST_CASE("a lookup is answered while another thread waits in the launcher's barrier" *
          doctest::test_suite("ranks")) {
    const weft::bootstrap job = weft::bootstrap::detect();
    if (job.size == 1) return;
    const auto value = [](int rank, int index) {
        return weft::detail::byte_vector(300 * index + 1, static_cast<std::byte>(rank));
    };
    const auto lookup = job.publish(std::vector{value(job.rank, 0), value(job.rank, 1)});
    const auto look = [&] {
        for (int i = 0; i < 20; ++i) CHECK(lookup(i % job.size, i / 10) == value(i % job.size, i / 10));
    };
    for (int round = 0; round < 5; ++round) {
        endpoint_set endpoints(job, 1);
        std::jthread next_round;
        const auto begin = [&] { next_round = std::jthread([&] { job.allgather({}); }); };
        if (job.rank == 0) begin(), std::this_thread::sleep_for(round * 1ms), look();
        endpoints.run([](weft::agent& me) { me.world().barrier(); });
        if (job.rank != 0) begin();
        look();
    }
}

TEST_CASE("processes meet if only some can publish, or if they have renumbered their job" *
          doctest::test_suite("ranks")) {
    const weft::bootstrap job = weft::bootstrap::detect();
    weft::bootstrap mixed = job;
    if (job.rank == 0) mixed.publish = nullptr;
    weft::bootstrap reversed = job;
    reversed.rank = job.size - 1 - job.rank;
    reversed.allgather = [&](std::span<const std::byte> own) {
        auto all = job.allgather(own);
        std::ranges::reverse(all);
        return all;
    };
    for (const weft::bootstrap& each : {mixed, reversed}) {
        endpoint_set(each, 1).run([&](weft::agent& me) {
            CHECK(me.world().rank() == each.rank);
            CHECK(me.world().allreduce(1, std::plus{}) == job.size);
        });
    }
}

TEST_SUITE_BEGIN("alone");

// NOLINTBEGIN(concurrency-mt-unsafe)
TEST_CASE("several processes without a usable launcher never run as several jobs") {
    using variables = std::vector<std::pair<const char*, const char*>>;
    for (const variables& set :
         {variables{{"PMI_PORT", "127.0.0.1:1"}}, variables{{"SLURM_STEP_NUM_TASKS", "4"}},
          variables{{"PMI_FD", "x"}}, variables{{"PMI_FD", "999"}},
          variables{{"PMI_FD", "999"}, {"PMI_RANK", "0"}, {"PMI_SIZE", "2"}}}) {
        for (const auto& [name, value] : set) ::setenv(name, value, 1);
        CHECK(failure_of([] { weft::endpoint_set(1); }) == weft::errc::bootstrap_failed);
        for (const auto& [name, value] : set) ::unsetenv(name);
    }
    ::setenv("SLURM_NTASKS", "4", 1);  // batch scripts have this too
    CHECK(weft::bootstrap::detect().size == 1);
    ::unsetenv("SLURM_NTASKS");
}
// NOLINTEND(concurrency-mt-unsafe)

TEST_CASE("PMI-1 replies are read by name") {
    using weft::detail::pmi1_reply;
    CHECK(pmi1_reply("rc=0 kvsname_max=9 kvsname=n cmd=my_kvsname", "my_kvsname")["kvsname"] == "n");
    for (const char* line : {"", "cmd=other value=00", "cmd=get_result rc=-1 value=00", "cmd=get_result",
                             "cmd=get_result value=0", "cmd=get_result value=zz"}) {
        weft::detail::byte_vector decoded;
        CHECK(failure_of([&] { pmi1_reply(line, "get_result").decode_value(decoded); }) ==
              weft::errc::bootstrap_failed);
    }
}

TEST_CASE("a caller's bootstrap is checked") {
    CHECK(failure_of([] { weft::endpoint_set({2, 2, {}}, 1); }) == weft::errc::invalid_argument);
    CHECK(failure_of([] { weft::endpoint_set({0, 2, {}}, 1); }) == weft::errc::invalid_argument);
}

TEST_SUITE_END();
}  // namespace test
