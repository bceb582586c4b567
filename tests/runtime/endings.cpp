// No failure of a job goes unheard, however the program leaves.
#include "support/forked.hpp"

#include <weft/cartesian.hpp>
#include <weft/window.hpp>

#include <fcntl.h>

namespace {

using namespace test;

// What a forked process writes to its standard error.
std::string errors_of(const std::function<void()>& body) {
    std::array<int, 2> ends{};
    REQUIRE(::pipe2(ends.data(), O_NONBLOCK) == 0);
    forked_job(1, [&](const weft::bootstrap& /*alone*/) { ::dup2(ends[1], STDERR_FILENO), body(); }).finish();
    std::string written(4096, 0);
    written.resize(std::max<ssize_t>(::read(ends[0], written.data(), written.size()), 0));
    ::close(ends[0]), ::close(ends[1]);
    return written;
}

}  // namespace

TEST_CASE("an abort that is a rank's last call is thrown in every process" * doctest::test_suite("ranks")) {
    const failure ending = failure_of([] {
        on_every_rank([](comm& world) {
            if (world.rank() == 0) world.abort("verification failed");
        });
    });
    CHECK((ending == weft::errc::aborted && ending.says("world rank 0 aborted: verification failed")));
}

TEST_CASE("fail() ends the job and does not return" * doctest::test_suite("ranks")) {
    const failure ending = failure_of([] {
        on_every_rank([](comm& world) {
            if (world.rank() == 0) world.fail("no input");
            world.barrier();
        });
    });
    CHECK((ending == weft::errc::aborted && ending.says("world rank 0 aborted: no input")));
}

TEST_CASE("ranks that disagree about a constructor, or about allgatherv's counts, get a mismatch" *
          doctest::test_suite("ranks")) {
    const auto ending_of = [](const std::function<void(comm&, bool last)>& body) {
        return failure_of([&] {
            on_every_rank(
                [&](comm& world) { body(world, world.rank() == world.size() - 1), world.barrier(); });
        });
    };
    CHECK(ending_of([](comm& world, bool last) {
              last ? void(weft::window<long>(world, 1)) : void(weft::window<double>(world, 1));
          }).says("different element types"));
    CHECK(ending_of([](comm& world, bool last) {
              weft::cartesian(world, {0}, {last});
          }).says("different dimensions, periods"));
    CHECK(ending_of([](comm& world, bool last) {
              std::vector<std::size_t> counts(world.size(), 2);
              if (last) --counts[0], ++counts[1];
              std::vector<int> in(counts[world.rank()]), out(2 * counts.size());
              world.allgatherv(in, out, counts);
          }).says("with other counts"));
}

TEST_CASE("run() does not throw a failure that a call has reported" * doctest::test_suite("alone")) {
    on_threads(1, [](comm& world) {
        int value = 0;
        weft::request pending = world.irecv(value, 0);
        world.abort("enough");
        std::error_code code;
        pending.wait(code);
        CHECK(code == weft::errc::aborted);
    });
    const failure unheard = failure_of([] {
        on_threads(1, [](comm& world) {
            int value = 0;
            const weft::request dropped = world.irecv(value, 0);
            world.abort("enough");
        });
    });
    CHECK(unheard.says("enough"));
}

TEST_CASE("errors call a communicator by its name" * doctest::test_suite("alone")) {
    on_threads(1, [](comm& world) {
        comm rows = world.dup();
        rows.set_name("rows");
        CHECK(failure_of([&] { rows.send(1, 5); }).says("send on world rank 0 in \"rows\": rank 5"));
        CHECK(failure_of([&] { world.send(1, 5); }).says("send on world rank 0: rank 5"));
        char small = 0;
        rows.send(1, 0);
        CHECK(failure_of([&] { rows.recv(small, 0); }).says("in \"rows\""));
    });
}

TEST_SUITE_BEGIN("faults");

TEST_CASE("a failure that nothing can throw any more is printed") {
    const auto abort_and_leave = [](bool closes) {
        endpoint_set endpoints(weft::bootstrap{}, 1);
        endpoints[0].world().abort("verification failed");
        if (closes) endpoints.close();
    };
    CHECK(errors_of([&] { abort_and_leave(false); }) == "weft: world rank 0 aborted: verification failed\n");
    CHECK(errors_of([&] { abort_and_leave(true); }) == "weft: world rank 0 aborted: verification failed\n");
    CHECK(errors_of([] {
              failure_of([] { on_threads(1, [](comm& world) { world.fail("heard"); }); });
          }).empty());
}

TEST_CASE("a mismatch that only the set's destructor finds makes the status fail") {
    for (const bool posts : {false, true}) {
        forked_job job(1, [&](const weft::bootstrap& alone) {
            ::dup2(::open("/dev/null", O_WRONLY), STDERR_FILENO);
            endpoint_set(alone, 1, {.checking = true}).run([&](agent& me) {
                if (posts) me.world().post(1, 0, 5);
            });
            std::quick_exit(0);
        });
        CHECK(WEXITSTATUS(job.finish()[0].status) == int{posts});
    }
}

TEST_CASE("a forked child leaves its parent's set alone") {
    forked_job job(2, [](const weft::bootstrap& others) {
        std::optional<endpoint_set> endpoints(std::in_place, others, 1);
        const pid_t child = ::fork();
        if (child == 0) ::alarm(20), endpoints.reset(), ::_exit(7);
        int status = 0;
        if (::waitpid(child, &status, 0) != child || WEXITSTATUS(status) != 7) std::abort();
        endpoints->run([](agent& me) { me.world().barrier(); });
    });
    for (const auto& report : job.finish()) CHECK((report.status == 0 && !report.ended_with.code));
}

TEST_CASE("a truncation that nobody waits for is printed") {
    const auto truncate = [](bool waits) {
        on_threads(1, [&](comm& world) {
            char small = 0;
            weft::request receiving = world.irecv(small, 0);
            world.send(1.0, 0);
            while (!receiving.test()) {
            }
            if (std::error_code ignored; waits) receiving.wait(ignored);
        });
    };
    CHECK(errors_of([&] {
              truncate(false);
          }).ends_with("buffer of 1 bytes (its request was destroyed without wait())\n"));
    CHECK(errors_of([&] { truncate(true); }).empty());
}

TEST_CASE("a rank that leaves by pthread_exit fails the job") {
    forked_job job(1, [](const weft::bootstrap& /*alone*/) {
        on_threads(2, [](comm& world) { world.rank() == 1 ? ::pthread_exit(nullptr) : world.barrier(); });
    });
    CHECK(job.finish()[0].ended_with.says("world rank 1 left by pthread_exit"));
}

TEST_CASE("an error that cannot be caught is named as the process terminates") {
    const std::string written = errors_of([] {
        endpoint_set endpoints(weft::bootstrap{}, 1);
        [&]() noexcept { endpoints[0].world().barrier(); }();
    });
    CHECK(written.find("the calling thread is no agent of this endpoint") != std::string::npos);
}

TEST_CASE("with a stall limit, a stopped process is named") {
    forked_job job(5, [](const weft::bootstrap& others) {
        endpoint_set endpoints(others, 1, {.stall_limit = others.rank == 2 ? 60s : 2s});
        endpoints.run([&](agent& me) {
            me.world().barrier();
            if (others.rank == 2) std::this_thread::sleep_for(100ms), ::raise(SIGSTOP);
            me.world().barrier();
        });
    });
    job.await_endings(4);
    job.kill(2);
    const auto reports = job.finish();
    for (const int survivor : {0, 1, 3, 4}) {
        const failure& ending = reports[survivor].ended_with;
        CHECK_MESSAGE(
            (ending == weft::errc::deadlock && ending.says("rank 2 is silent: process 2 (world rank 2, on")),
            ending.what);
    }
}

TEST_CASE("close() reports ranks that each took itself for the root of their last broadcast") {
    forked_job job(2, [](const weft::bootstrap& others) {
        endpoint_set endpoints(others, 1);
        endpoints.run([](agent& me) {
            int value = 0;
            me.world().broadcast(value, me.world().rank());
        });
        endpoints.close();
    });
    for (const auto& report : job.finish()) {
        const failure& ending = report.ended_with;
        CHECK_MESSAGE((ending == weft::errc::mismatch && ending.says("root 0") && ending.says("root 1")),
                      ending.what);
    }
}

TEST_CASE("a process that leaves its set while others need it is named") {
    forked_job job(3, [](const weft::bootstrap& others) {
        endpoint_set endpoints(others, 2);
        if (others.rank == 1) return endpoints.close();
        endpoints.run([](agent& me) { me.world().barrier(); });
    });
    for (const auto& [status, ending, when] : job.finish())
        CHECK((ending == weft::errc::deadlock &&
               ending.says("ranks 2 and 3 have left: process 1 (world ranks 2 to 3")));
}

TEST_SUITE_END();
