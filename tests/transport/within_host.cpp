// Between processes of one host: copies by the kernel, and who gets the rings.
#include "support/forked.hpp"
#include "support/internals.hpp"
#include "support/simulated_job.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <latch>

namespace test {
namespace {

void on_simulated_host(int processes, const std::function<void(weft::comm&)>& body) {
    simulate_job(std::vector(static_cast<std::size_t>(processes), 1), hosts::one,
                 [&](const simulated_process& own) {
                     auto endpoints = make_set(own);
                     endpoints.run([&](weft::agent& me) { body(me.world()); });
                     endpoints.close();
                 });
}

weft::detail::host_route& route_to_other(const weft::comm& world) {
    return static_cast<weft::detail::host_route&>(*core_of(world).peer(1 - world.rank()).way);
}

void flush_link(const weft::comm& world) {
    while (core_of(world).link()->pending() > 0) weft::this_thread::progress();
}

// Its receive will then invite the sender at once.
void await_announcement(weft::comm& world) {
    world.probe(0);
    flush_link(world);
}

bool has_ring_to(const weft::comm& world, int rank) {
    return core_of(world).peer(rank).way->outgoing() == weft::transport::shared_memory;
}

void trade_words(weft::comm& world, int other, int count) {
    for (int i = 0, in = 0; i < count; ++i) {
        world.sendrecv(i, other, in, other);
        if (in != i) std::abort();
    }
}

void open_both_rings(weft::comm& world) {
    const int other = 1 - world.rank();
    for (int own = 0, theirs = 0; own == 0 || theirs == 0;) {
        own = has_ring_to(world, other) ? 1 : 0;
        world.sendrecv(own, other, theirs, other);
    }
    flush_link(world);
}

// For this thread.
void forbid_system_call(unsigned number) {
    std::array<sock_filter, 4> rules{{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    }};
    const sock_fprog program{rules.size(), rules.data()};
    if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
        throw std::runtime_error("there is no seccomp");
}

// Several at once and both ways, often enough for the kernel and the ring to have their turns.
bool long_messages_arrive(weft::comm& world) {
    const int other = 1 - world.rank();
    bool intact = true;
    for (const std::size_t size : {32768, 100001, 2200003}) {
        const bytes out = pattern(size, size);
        for (int round = 0; round < 4; ++round) {
            std::array in{bytes(size), bytes(size)};
            std::array requests{world.irecv(in[0], other), world.irecv(in[1], other), world.isend(out, other),
                                world.isend(out, other)};
            weft::wait_all(requests);
            intact &= in[0] == out && in[1] == out;
        }
    }
    return intact;
}

const doctest::skip without_kernel_copies(!weft::detail::memory_permit().show().reachable());

}  // namespace

TEST_CASE("memory is reached only while it shows its word" * doctest::test_suite("alone") *
          without_kernel_copies) {
    weft::detail::memory_permit permit;
    weft::detail::process_memory shown = permit.show();
    CHECK(shown.reachable());
    CHECK(!weft::detail::process_memory{shown.id, shown.word_address, shown.word + 1}.reachable());
    permit.revoke();
    CHECK(!shown.reachable());
}

TEST_CASE("either process copies a long message alone while the other computes" *
          doctest::test_suite("alone") * without_kernel_copies) {
    const bytes sent = pattern(2500003, 1);
    for (const int computes : {0, 1}) {
        std::latch over(1);
        on_simulated_host(2, [&](weft::comm& world) {
            open_both_rings(world);
            bytes got(sent.size());
            if (world.rank() == 1) await_announcement(world);
            weft::request own = world.rank() == 0 ? world.isend(sent, 1) : world.irecv(got, 0);
            if (world.rank() == computes) over.wait();
            own.wait();
            if (world.rank() != computes) over.count_down();
            CHECK((world.rank() == 0 || got == sent));
        });
    }
}

TEST_CASE("the kernel writes nothing beyond a buffer that truncates" * doctest::test_suite("alone") *
          without_kernel_copies) {
    on_simulated_host(2, [](weft::comm& world) {
        open_both_rings(world);
        bytes sent = pattern(300000, 1);
        if (world.rank() == 0) return void(world.send(sent, 1));
        await_announcement(world);
        bytes got(sent.size());
        CHECK(failure_of([&] { world.recv(std::span(got).first(100001), 0); }) == weft::errc::truncated);
        std::fill(sent.begin() + 100001, sent.end(), 0);
        CHECK(got == sent);
        CHECK(route_to_other(world).copies().received == 1);
    });
}

TEST_CASE("long messages arrive whichever call the kernel forbids, to whom and when" *
          doctest::test_suite("alone")) {
    for (const unsigned call : {SYS_process_vm_readv, SYS_process_vm_writev})
        for (const bool from_the_start : {true, false})
            on_simulated_host(2, [&](weft::comm& world) {
                open_both_rings(world);
                bytes data(40000);
                if (!from_the_start) world.sendrecv(bytes(data), 1 - world.rank(), data, 1 - world.rank());
                if (world.rank() == 0) forbid_system_call(call);
                CHECK(long_messages_arrive(world));
            });
}

TEST_CASE("a write that the kernel refuses goes through the ring" * doctest::test_suite("alone") *
          without_kernel_copies) {
    const bytes sent = pattern(300000, 1);
    std::latch refused(1);
    on_simulated_host(2, [&](weft::comm& world) {
        open_both_rings(world);
        bytes got(sent.size());
        world.rank() == 0 ? forbid_system_call(SYS_process_vm_writev) : await_announcement(world);
        weft::request own = world.rank() == 0 ? world.isend(sent, 1) : world.irecv(got, 0);
        while (world.rank() == 0 && route_to_other(world).copies().received == 0)
            weft::this_thread::progress();
        world.rank() == 0 ? refused.count_down() : refused.wait();
        own.wait();
        CHECK((world.rank() == 0 || got == sent));
    });
}

TEST_CASE("no byte lands in a buffer after its receive has failed, though the sender goes on" *
          doctest::test_suite("alone") * without_kernel_copies) {
    const bytes sent = pattern(300000, 1);
    bytes got(sent.size());
    std::latch halted(1);
    std::latch tried(1);
    failure_of([&] {
        on_simulated_host(2, [&](weft::comm& world) {
            open_both_rings(world);
            if (world.rank() == 1) await_announcement(world);
            weft::request own = world.rank() == 0 ? world.isend(sent, 1) : world.irecv(got, 0);
            if (world.rank() == 0) {
                halted.wait();
                for (int i = 0; i < 10; ++i) core_of(world).poll(weft::detail::effort::thorough);
                CHECK(route_to_other(world).copies().sent == 1);
                tried.count_down();
            } else {
                core_of(world).job().halt({weft::errc::aborted, "on purpose"});  // which tells nobody yet
                const auto tell = std::exchange(core_of(world).job().on_failure, nullptr);
                CHECK(failure_of([&] { own.wait(); }) == weft::errc::aborted);
                halted.count_down();
                tried.wait();
                tell();
            }
        });
    });
    CHECK(got == bytes(sent.size()));
}

TEST_CASE("a process that is killed while it writes does not hold up the receiver" *
          doctest::test_suite("faults")) {
    forked_job job(2, [](const weft::bootstrap& others) {
        weft::endpoint_set endpoints(others, 1);
        const weft::agent me(endpoints[0]);
        weft::comm& world = me.world();
        open_both_rings(world);
        bytes data(1 << 20);
        if (world.rank() == 1) await_announcement(world);
        weft::request own = world.rank() == 0 ? world.isend(data, 1) : world.irecv(data, 0);
        if (world.rank() == 0) {
            auto& board = route_to_other(world).their_board();
            board.writing.lock();
            board.claim(1);
        }
        others.allgather({});
        world.rank() == 0 ? void(::pause()) : void(own.wait());
    });
    job.await_exchanges(2);
    job.kill(0);
    CHECK(job.finish()[1].ended_with == weft::errc::peer_failed);
}

TEST_CASE("rings pass from idle channels to busy ones" * doctest::test_suite("alone")) {
    constexpr int early = 16;
    on_simulated_host(early + 3, [](weft::comm& world) {
        const auto serve = [&](int first, int last, int count) {
            for (int other = first; other <= last; ++other)
                if (world.rank() == 0 || world.rank() == other)
                    trade_words(world, other - world.rank(), count);
        };
        serve(1, early, 40);
        const auto before = core_of(world).traffic();
        serve(early + 1, early + 2, 4000);
        // Each word that goes through a ring is a line of it. All others went over the link.
        for (int other = early + 1; other <= early + 2; ++other)
            if (world.rank() == 0 || world.rank() == other)
                CHECK(core_of(world).peer(other - world.rank()).out.position() > 2000);
        int rings = 0;
        for (int other = 0; other < world.size(); ++other) rings += has_ring_to(world, other) ? 1 : 0;
        CHECK(rings <= 16);
        CHECK(core_of(world).traffic().sent >= before.sent);
        CHECK(core_of(world).traffic().received >= before.received);
        serve(1, early, 40);  // those that have lost theirs still deliver, in order
    });
}

}  // namespace test
