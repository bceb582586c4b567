#include "support/forked.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <cstdlib>
#include <fstream>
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
    const bool over_tcp = seed % 2 == 1;
    // UCX 1.13 fails an assertion of its own now and then, when a peer dies while a tcp connection is set up.
    const bool connects_first = over_tcp && !weft::detail::ucx::is_at_least(1, 22);
    forked_job job(3, [&](const weft::bootstrap& others) {
        if (over_tcp) ::setenv("UCX_TLS", "tcp,self", 1);  // NOLINT(concurrency-mt-unsafe)
        weft::endpoint_set endpoints(others, 2);
        if (connects_first) {
            endpoints.run([](weft::agent& me) {
                std::vector<int> data(6000);
                for (int i = 0; i < 3; ++i) me.world().alltoall(data, data);
            });
            others.allgather({});
        }
        if (seed % 5 == 4 && others.rank == victim) ::pause();  // the others are in close() by then
        if (seed % 5 != 4) endpoints.run([&](weft::agent& me) { work_until_failure(me.world(), seed); });
        endpoints.close();
    });
    job.await_exchanges(connects_first ? 2 : 1);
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

bool deny_cross_memory_attach() {
    std::array<sock_filter, 5> rules{{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    }};
    const sock_fprog program{rules.size(), rules.data()};
    return ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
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

// As in a container: System V memory is refused, /dev/shm has 64 MB, and no process may read another's
// memory.
TEST_CASE("2x16 with little shared memory and no cross-memory attach works, or names the limit") {
    forked_job container(1, [](const weft::bootstrap& /*alone*/) {
        if (::unshare(CLONE_NEWNS | CLONE_NEWIPC) != 0)
            return void(std::fputs("not run: it needs root\n", stderr));
        const bool confined = ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
                              ::mount("none", "/dev/shm", "tmpfs", 0, "size=64m") == 0 &&
                              (std::ofstream("/proc/sys/kernel/shmall") << 1 << std::flush) &&
                              deny_cross_memory_attach();
        if (!confined) std::abort();
        forked_job job(2, [](const weft::bootstrap& others) {
            weft::endpoint_set endpoints(others, 16);
            endpoints.run([](weft::agent& me) {
                std::vector<int> data(32 * 30000, me.world().rank());
                for (int i = 0; i < 3; ++i) me.world().alltoall(data, data);
                if (data.back() != 31) std::abort();
            });
            endpoints.close();
        });
        for (const auto& [status, ended_with, at] : job.finish()) {
            if (status != 0 || (ended_with.code && ended_with != weft::errc::limit_exceeded))
                throw std::runtime_error("failed: " + ended_with.what);
        }
    });
    const auto report = container.finish()[0];
    CHECK(report.status == 0);
    CHECK_MESSAGE(report.ended_with.what.empty(), report.ended_with.what);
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
