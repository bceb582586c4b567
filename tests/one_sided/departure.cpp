// A blocking call leaves nothing at its sender: the sender here makes no further call until all has arrived.
#include "support/forked.hpp"

#include <weft/detail/base/descriptor.hpp>
#include <weft/window.hpp>

#include <poll.h>

namespace test {
namespace {

using counter = weft::window<std::uint64_t>;

// Each of `calls` adds 1 to the counter at rank 1, or posts to it.
void arrives_unaided(int calls, const std::function<void(weft::comm&, counter&)>& call) {
    for (const std::string route : {"threads", "all", "tcp,self"}) {
        CAPTURE(route);
        CAPTURE(calls);
        const weft::detail::descriptor arrived(::eventfd(0, 0));
        forked_job job(route == "threads" ? 1 : 2, [&](const weft::bootstrap& others) {
            ::setenv("UCX_TLS", route.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
            weft::endpoint_set endpoints(others, 2 / others.size);
            endpoints.run([&](weft::agent& me) {
                weft::comm& world = me.world();
                counter count(world, 1);
                if (world.rank() == 0) {
                    for (int i = 0; i < calls; ++i) call(world, count);
                    pollfd signal{arrived.get(), POLLIN, 0};
                    if (::poll(&signal, 1, 10000) != 1) throw std::runtime_error("some stayed at the sender");
                } else {
                    std::this_thread::sleep_for(10ms);  // so that the channel fills
                    const weft::subscription adding =
                        world.on_message(0, [&](auto, int) { count.fetch_add(1, 1, 0); });
                    count.wait_until(0, [&](std::uint64_t seen) { return std::cmp_equal(seen, calls); });
                    ::eventfd_write(arrived.get(), 1);
                }
            });
            endpoints.close();
        });
        for (const auto& report : job.finish()) {
            CHECK(report.status == 0);
            CHECK(report.ended_with.what == "");
        }
    }
}

}  // namespace

TEST_SUITE_BEGIN("faults");

TEST_CASE("posts arrive while their sender sleeps") {
    arrives_unaided(200, [](weft::comm& world, counter&) { world.post(1, 1, 0); });
    arrives_unaided(1, [](weft::comm& world, counter&) { world.post(bytes(16 << 10), 1, 0); });
    arrives_unaided(1, [](weft::comm& world, counter&) { world.post(bytes(4 << 20), 1, 0); });
}

TEST_CASE("accumulates and signals arrive while their sender sleeps") {
    arrives_unaided(
        200, [](weft::comm&, counter& count) { count.accumulate(std::uint64_t{1}, 1, 0, std::plus{}); });
    arrives_unaided(200, [](weft::comm&, counter& count) {
        count.put_signal(std::span<std::uint64_t>(), 1, 0, count, 0);
    });
}

TEST_SUITE_END();
}  // namespace test
