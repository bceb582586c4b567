#include "support/bare_links.hpp"

#include <weft/detail/transport/ucx/links.hpp>
#include <weft/executor.hpp>
#include <weft/window.hpp>

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <cstdlib>
#include <fstream>
#include <random>

namespace test {
namespace {

// A handler gets only the code, so the text is taken from the next call.
void shift_in_executor(weft::comm& world, std::span<const int> out, int to, std::span<int> in, int from) {
    boost::system::error_code failed;
    const auto note = [&](boost::system::error_code code, auto... /*status*/) {
        if (code) failed = code;
    };
    const weft::executor own = weft::this_thread::executor();
    weft::async_recv(world, in, from, 0, note);
    const failure refused = failure_of([&] { weft::async_send(world, out, to, 0, note); });
    own.run();
    if (failed && failed != weft::errc::peer_failed) std::abort();
    if (failed || refused.code) world.barrier(), std::abort();
}

// Traffic of every kind, until it fails. Then it checks that the buffers stay as they were given back.
void work_until_failure(weft::comm& world, unsigned seed) {
    std::vector<int> data(300000);
    std::vector<int> in(data.size());
    const failure got = failure_of([&] {
        weft::window<int> window(world, data.size());
        const weft::subscription handler = world.on_message(0, [](auto /*bytes*/, int /*source*/) {});
        for (std::mt19937 script(seed);;) {
            const auto part = std::span(data).first(script() % 2 == 0 ? 2 : data.size());
            const int shift = 1 + static_cast<int>(script() % (world.size() - 1));
            const int to = (world.rank() + shift) % world.size();
            const int from = (world.rank() + world.size() - shift) % world.size();
            switch (script() % 6) {
                case 0: world.allreduce(part, part, weft::max); break;
                case 1: world.sendrecv(part, to, in, from); break;
                case 2: shift_in_executor(world, part, to, in, from); break;
                case 3: world.post(part, to, 0), world.quiesce(); break;
                case 4:
                    window.put(part, to, 0), window.sync();
                    window.get(in, from, 0), window.fetch_add(1, to, 0), window.sync();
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
    // Where the others are: constructing their sets, in close(), or at work.
    const bool starting = seed % 5 == 2;
    const bool closing = seed % 5 == 4;
    forked_job job(3, [&](const weft::bootstrap& others) {
        if (over_tcp) ::setenv("UCX_TLS", "tcp,self", 1);  // NOLINT(concurrency-mt-unsafe)
        const auto allgather = [&](std::span<const std::byte> own) {
            auto all = others.allgather(own);
            if (starting && others.rank == victim) ::pause();
            return all;
        };
        weft::endpoint_set endpoints({others.rank, others.size, allgather}, 2);
        if (closing && others.rank == victim) ::pause();
        if (!closing) endpoints.run([&](weft::agent& me) { work_until_failure(me.world(), seed); });
        endpoints.close();
    });
    job.await_exchanges(1);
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

// In a process of its own, so that a crash or an exception shows.
void survives(const std::function<void(bare_links&)>& body) {
    forked_job job(1, [&](const weft::bootstrap& /*alone*/) {
        bare_links links;
        body(links);
    });
    const auto report = job.finish()[0];
    CHECK(report.status == 0);
    CHECK_MESSAGE(report.ended_with.what.empty(), report.ended_with.what);
}

}  // namespace

TEST_SUITE_BEGIN("faults");

TEST_CASE("a key to memory that has gone is a lost peer") {
    survives([](bare_links& links) {
        const weft::detail::byte_vector key = links.all[0]->expose(4096)->key;
        const auto memory = links.all[1]->reach(0, key);
        links.all[1]->poll(links);
        if (memory->mapped != nullptr || links.losses != std::vector{0}) throw std::runtime_error("no loss");
    });
}

TEST_CASE("a link ends while its answer to a dead peer's greeting waits for room") {
    survives([](bare_links& links) {
        links.send(0, 1, weft::detail::link::max_packet);  // so long that UCX greets first
        for (int i = 0; i < 200; ++i) links.send(2, 0, 8);
        for (int i = 0; i < 100; ++i) links.all[1]->poll(links);
        if (links.all[2]->pending() == 0) throw std::runtime_error("there is still room");
        for (const auto& each : links.all) each->shut(weft::errc::peer_failed);
    });
}

TEST_CASE("a killed process is named to the others within 5 s") {
    for (unsigned seed = 0; seed < 16; ++seed) kill_one_of_three(seed);
}

TEST_CASE("2x16 over tcp with few file descriptors works, or names the limit") {
    for (const rlim_t most : {1024, 400, 200, 40}) {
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

// As in a container: no System V memory, 64 MB of /dev/shm, and no reading of another process's memory.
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
