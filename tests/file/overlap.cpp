// Who does a file's work, and when: nonblocking calls, agent groups, and the requests that the system sees.
#include "file/shares.hpp"
#include "file/system_calls.hpp"
#include "support/simulated_job.hpp"

#include <set>

using namespace test;
using weft::file_mode;
using weft::shape;

namespace {

// Outside weft. The limit only keeps a failure from hanging.
bool comes_true(const std::function<bool()>& reached) {
    for (const auto limit = std::chrono::steady_clock::now() + 20s; !reached();
         std::this_thread::sleep_for(1ms))
        if (std::chrono::steady_clock::now() > limit) return false;
    return true;
}

// What the system is asked to write.
struct write_log {
    std::mutex mutex;
    std::vector<system_call> calls;
    std::set<std::thread::id> threads;
    intercepted watching{[this](system_call& call) {
        const std::scoped_lock lock(mutex);
        if (call.what == system_call::write)
            calls.push_back(call), threads.insert(std::this_thread::get_id());
    }};
};

void on_simulated_processes(int count, const std::function<void(comm&)>& body) {
    simulate_job(std::vector(static_cast<std::size_t>(count), 1), hosts::one,
                 [&](const simulated_process& own) {
                     make_set<profile>(own, {}).run([&](agent& me) { body(me.world()); });
                 });
}

}  // namespace

TEST_SUITE("ranks") {
    TEST_CASE("file: several nonblocking writes of long pieces reach the file while no rank is in weft") {
        const bytes whole = pattern(3 * mebibyte, 6);
        on_every_rank([&](comm& world) {
            const folder here(world);
            weft::file data(world, here / "data", file_mode::update);
            const shape own = dealt(world, 16, mebibyte / 16);
            std::vector<bytes> parts;
            std::vector<weft::request> writes;
            for (std::size_t at = 0; at < whole.size(); at += mebibyte)
                writes.push_back(
                    data.iwrite_all(parts.emplace_back(selected(whole, own.shifted(at))), own, at));
            CHECK(comes_true([&] { return same(contents(here / "data"), whole); }));
            weft::wait_all(writes);
            CHECK(writes[2].wait().bytes == own.size());
            world.barrier();
        });
    }

    TEST_CASE("file: pending calls take effect in order, and outlive the file") {
        on_every_rank([](comm& world) {
            const folder here(world);
            std::optional<weft::file> data(std::in_place, world, here / "data", file_mode::update);
            const std::array own{dealt(world, 3000, 40), dealt(world, 2, 60'000)};
            std::vector<bytes> out;
            std::vector<bytes> in;
            std::vector<weft::request> pending;
            for (unsigned char round = 0; round < 6; ++round) {
                const shape& where = own[round % 2];
                pending.push_back(data->iwrite_all(out.emplace_back(where.size(), round), where));
                pending.push_back(data->iread_all(in.emplace_back(own[0].size(), 99), own[0]));
            }
            data.reset();
            pending.back().wait();
            weft::wait_all(pending);
            for (unsigned char round = 0; round < 6; ++round)
                CHECK(same(in[round], bytes(own[0].size(), round)));
        });
    }

    TEST_CASE("file: a slow write goes on while ranks wait for other things, and is no deadlock") {
        const intercepted slow([](system_call& /*call*/) { std::this_thread::sleep_for(250ms); });
        on_every_rank([](comm& world) {
            const folder here(world);
            weft::file data(world, here / "data", file_mode::update);
            const shape own = dealt(world, 1000, 8);
            const bytes out(own.size(), 5);
            weft::request write = data.iwrite_all(out, own);
            if (world.rank() == world.size() - 1) write.wait();
            world.barrier();
            CHECK(same(contents(here / "data"), bytes(8000, 5)));
            world.barrier();
        });
    }

    TEST_CASE("file: a rank that skips a call is reported as a deadlock") {
        const failure ending = failure_of([] {
            on_every_rank([](comm& world) {
                const folder here(world);
                weft::file data(world, here / "data", file_mode::update);
                const shape one = shape::indexed({0});
                const char byte = 1;
                if (world.rank() == 0) data.write_all(byte, one);
                if (world.rank() == 2) data.iwrite_all(byte, one).wait();
                world.barrier();
            });
        });
        CHECK_MESSAGE((ending == weft::errc::deadlock && ending.says("(write_all) on \"file /")),
                      ending.what);
    }

    TEST_CASE("file: a group writes and reads for its rank, also while member 0 is away") {
        const bytes whole = pattern(2 * mebibyte, 7);
        on_every_rank([&](comm& world) {
            const folder here(world);
            weft::file data(world, here / "data", file_mode::update);
            const shape own = dealt(world, whole.size() / 512, 512);
            const bytes out = selected(whole, own);
            bytes in(out.size());
            if (world.rank() == 1) return data.write_all(out, own), data.read_all(in, own);

            weft::agent_group group(2);
            std::jthread helper([&] {
                CHECK(failure_of([&] { data.write_all(out, own, 1, group[1]); }) == weft::errc::mismatch);
                data.write_all(out, own, 0, group[1]);
                CHECK(data.iread_all(in, own, 0, group[1]).wait().bytes == in.size());
            });
            CHECK(failure_of([&] { data.write_all(out, own, 2, group[0]); }) == weft::errc::mismatch);
            data.write_all(out, own, 0, group[0]);
            const weft::request read = data.iread_all(in, own, 0, group[0]);
            helper.join();
            CHECK((read.done() && same(in, out)));
        });
    }
}

TEST_SUITE("alone") {
    TEST_CASE("file: within a process, even small pieces are written and read while no rank is in weft") {
        const folder here;
        const bytes whole = pattern(3 * mebibyte, 8);
        std::atomic<std::size_t> read = 0;
        const intercepted counting(
            [&](system_call& call) { read += call.what == system_call::read ? call.bytes : 0; });
        on_threads(3, [&](comm& world) {
            weft::file data(world, here / "data", file_mode::update);
            const shape own = dealt(world, whole.size() / 128, 128);
            const bytes out = selected(whole, own);
            bytes in(out.size());
            std::array pending{data.iwrite_all(out, own), data.iread_all(in, own)};
            CHECK(comes_true([&] { return read == whole.size(); }));
            weft::wait_all(pending);
            CHECK(same(in, out));
        });
    }

    TEST_CASE("file: members of a group write at the same time, and all get the reason for a failure") {
        const folder here;
        std::atomic<int> writing = 0;
        const intercepted meeting([&](system_call& call) {
            ++writing;
            CHECK(comes_true([&] { return writing == 3; }));
            call.error = EDQUOT;
        });
        on_threads(1, [&](comm& world) {
            weft::file data(world, here / "data", file_mode::update);
            const bytes out(3 * mebibyte);
            weft::agent_group group(3);
            const auto member = [&](int index) {
                CHECK(reason_of([&] {
                          data.write_all(out, shape::strided(1, out.size(), 0), 0, group[index]);
                      }).value() == EDQUOT);
            };
            const std::array others{std::jthread(member, 1), std::jthread(member, 2)};
            member(0);
        });
    }

    TEST_CASE("file: small pieces become whole aligned blocks, which few processes of a host write") {
        const folder here;
        const auto write = [&](comm& world) {
            const shape own = dealt(world, 9 * mebibyte / 256 - 1, 256);
            weft::file(world, here / "data", file_mode::update).write_all(bytes(own.size()), own, 100);
        };
        for (const bool one_process : {true, false}) {
            write_log log;
            one_process ? on_threads(40, write) : on_simulated_processes(9, write);
            CHECK(log.calls.size() == 9);
            for (const system_call& each : log.calls)
                CHECK((each.offset % mebibyte == 0 || each.offset == 100));
            CHECK(log.threads.size() <= (one_process ? 16 : 4));
        }
    }

    TEST_CASE("file: what another thread writes into the holes meanwhile is kept") {
        const folder here;
        on_threads(2, [&](comm& world) {
            weft::file data(world, here / "data", file_mode::update);
            const shape own = shape::strided(2000, 3, 8).shifted(4 * static_cast<std::size_t>(world.rank()));
            const shape holes = shape::strided(2000, 1, 8).shifted(3 + own.lowest());
            std::jthread other([&] { data.write_at(0, bytes(holes.size(), 1), holes); });
            data.write_all(bytes(own.size(), 1), own);
        });
        CHECK(same(contents(here / "data"), bytes(16'000, 1)));
    }

    TEST_CASE("file: a handler is refused a blocking call, and the file goes on") {
        const folder here;
        on_threads(1, [&](comm& world) {
            weft::file data(world, here / "data", file_mode::update);
            const weft::subscription handler = world.on_message(0, [&](auto&&... /*message*/) {
                CHECK(failure_of([&] { data.sync(); }).says("must not wait"));
            });
            world.post(1, 0, 0);
            world.quiesce();
            data.sync();
        });
    }
}

// Every rank writes the same 64 bytes of memory over and over, so that only weft's own can grow.
TEST_CASE("file: the memory of a write does not grow with its size" * doctest::test_suite("long")) {
    std::atomic<std::size_t> most = 0;
    const intercepted watching(
        [&](system_call& /*call*/) { most = std::max(most.load(), resident_bytes()); });
    on_simulated_processes(2, [&](comm& world) {
        weft::file data(world, "/dev/null", file_mode::update);
        const shape own = dealt(world, 1024 * mebibyte / 64, 64);
        const bytes piece(64);
        const std::size_t before = resident_bytes();
        data.iwrite_all(weft::lay_out(piece, shape::strided(own.size() / 64, 64, 0)), own).wait();
        CHECK(most < before + 2 * 64 * mebibyte);
    });
}
