// A failure on its way through real processes, some of which compute.
#include "support/forked.hpp"

namespace test {

// Of eight, processes 0 and 3 are no neighbours. The rest make no call until process 3 has ended.
TEST_CASE("a failure reaches a waiting process while all others compute" * doctest::test_suite("faults")) {
    for (const bool over_tcp : {false, true}) {
        std::array<int, 2> gate{};
        REQUIRE(::pipe(gate.data()) == 0);
        forked_job job(8, [&](const weft::bootstrap& others) {
            if (over_tcp) ::setenv("UCX_TLS", "tcp,self", 1);  // NOLINT(concurrency-mt-unsafe)
            weft::endpoint_set endpoints(others, 1);
            const weft::agent me(endpoints[0]);
            others.allgather({});
            int value = 0;
            if (others.rank == 0) me.world().abort("it gave up");
            if (others.rank == 0 || others.rank == 3) me.world().recv(value, 1);
            if (::read(gate[0], &value, 1) == 1) me.world().barrier();
        });
        job.await_endings(2);
        CHECK(::write(gate[1], "123456", 6) == 6);
        for (const auto& report : job.finish()) {
            CHECK(report.status == 0);
            CHECK_MESSAGE(report.ended_with.says("it gave up"), report.ended_with.what);
        }
        for (const int end : gate) ::close(end);
    }
}

}  // namespace test
