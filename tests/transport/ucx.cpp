// What UCX would do to a process if it were left to itself.
#include "support/bare_links.hpp"

#include <weft/window.hpp>

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <fstream>

// NOLINTBEGIN(concurrency-mt-unsafe): a forked process has one thread when it sets its environment
namespace test {
namespace {

void use_tcp() { ::setenv("UCX_TLS", "tcp,self", 1); }

std::size_t mapped_bytes() {
    std::size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    return pages * static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
}

void limit_address_space(std::size_t spare) {
    const rlimit limit{mapped_bytes() + spare, RLIM_INFINITY};
    ::setrlimit(RLIMIT_AS, &limit);
}

// What the processes that are forked meanwhile print, if they call capture().
class captured_output {
public:
    void capture() const { ::dup2(file_.get(), STDOUT_FILENO), ::dup2(file_.get(), STDERR_FILENO); }
    std::string text() const {
        std::string all(1 << 14, '\0');
        all.resize(static_cast<std::size_t>(::pread(file_.get(), all.data(), all.size(), 0)));
        return all;
    }

private:
    weft::detail::descriptor file_{::memfd_create("output", 0)};
};

void all_pairs_exchange(weft::comm& world) {
    const bytes out = pattern(10000, 0);
    bytes in(out.size());
    for (int shift = 1; shift < world.size(); ++shift) {
        world.sendrecv(out, (world.rank() + shift) % world.size(), in,
                       (world.rank() + world.size() - shift) % world.size());
        if (in != out) std::abort();
    }
}

// Runs the case below in a new image of this program, where UCX's library has just been loaded.
int status_after_hangup(const std::function<void()>& prepare) {
    forked_job job(1, [&](const weft::bootstrap& /*alone*/) {
        ::unsetenv("UCX_DEBUG_SIGNO"), ::unsetenv("UCX_HANDLE_ERRORS");
        ::signal(SIGHUP, SIG_DFL);
        prepare();
        ::execl("/proc/self/exe", "tests", "--no-skip", "--no-intro", "--test-case=hangs up", nullptr);
        std::abort();
    });
    return job.finish()[0].status;
}

TEST_CASE("hangs up" * doctest::skip()) {
    if (::signal(SIGBUS, SIG_DFL) != SIG_DFL) ::_exit(2);
    ::raise(SIGHUP);
    ::_exit(1);
}

}  // namespace

TEST_SUITE_BEGIN("faults");

TEST_CASE("signals do what they would without UCX, unless its variables ask for its handlers") {
    CHECK(status_after_hangup([] {}) == W_EXITCODE(0, SIGHUP));
    CHECK(status_after_hangup([] { ::signal(SIGHUP, SIG_IGN); }) == W_EXITCODE(1, 0));  // as under nohup
    CHECK(status_after_hangup([] { ::setenv("UCX_DEBUG_SIGNO", "SIGHUP", 1); }) == W_EXITCODE(1, 0));
    CHECK(status_after_hangup([] { ::setenv("UCX_HANDLE_ERRORS", "bt", 1); }) == W_EXITCODE(2, 0));
}

TEST_CASE("the sender of a long message over tcp is killed while its receiver computes") {
    const auto await_death = [](pid_t process) {
        while (::kill(process, 0) == 0) std::this_thread::sleep_for(1ms);
    };
    forked_job job(2, [&](const weft::bootstrap& others) {
        use_tcp();
        weft::endpoint_set endpoints(others, 1);
        endpoints.run([&](weft::agent& me) {
            weft::comm& world = me.world();
            bytes data(8 << 20);
            pid_t sender = ::getpid();
            world.broadcast(sender, 0);
            if (world.rank() == 0) {
                weft::request sending = world.isend(data, 1);
                world.recv(sender, 1, 1);  // comes after the message was cleared
                for (int i = 0; i < 100; ++i) sending.test();
                ::raise(SIGKILL);
            }
            world.probe(0);
            weft::request receiving = world.irecv(data, 0);
            receiving.test();
            world.send(sender, 0, 1);
            await_death(sender);
            receiving.wait();
        });
    });
    const auto report = job.finish()[1];
    CHECK(report.status == 0);
    CHECK(report.ended_with == weft::errc::peer_failed);
}

TEST_CASE("a link that shuts during a fetch cancels it, even from a peer that it has never sent to") {
    forked_job job(1, [](const weft::bootstrap& /*alone*/) {
        use_tcp();
        bare_links links;
        const weft::detail::byte_vector out(8 << 20, std::byte{1});
        weft::detail::byte_vector in(out.size());
        links.on_bulk = [&](const auto& held) { links.all[1]->fetch(held, in.data(), nullptr); };
        links.all[0]->send_bulk(1, {}, out, nullptr);
        while (links.all[1]->pending() == 0) links.all[0]->poll(links), links.all[1]->poll(links);
        links.all[1]->shut(weft::errc::aborted);
        if (links.all[1]->pending() != 0) std::abort();
        std::ranges::fill(in, std::byte{9});
        for (int i = 0; i < 1000; ++i) links.all[0]->poll(links), links.all[1]->drain();
        links.all[0]->shut(weft::errc::peer_failed);
        links.all.clear();
        if (std::ranges::count(in, std::byte{9}) != std::ssize(in)) std::abort();
    });
    CHECK(job.finish()[0].status == 0);
}

TEST_CASE("2x4 over tcp in a small address space works, or names memory, and prints little") {
    for (const std::size_t spare : {2, 9, 20, 35, 50, 55, 60, 80}) {
        CAPTURE(spare);
        const captured_output output;
        forked_job job(2, [&](const weft::bootstrap& others) {
            use_tcp();
            output.capture();
            limit_address_space(spare << 20);
            weft::endpoint_set endpoints(others, 4);
            endpoints.run([](weft::agent& me) { all_pairs_exchange(me.world()); });
            endpoints.close();
        });
        for (const auto& report : job.finish()) {
            const failure& got = report.ended_with;
            CHECK_MESSAGE(report.status == 0, output.text());
            CHECK_MESSAGE((got.what.empty() || got.says("memory")), got.what);
        }
        CHECK_MESSAGE(output.text().size() < 4000, output.text());
    }
}

TEST_CASE("a link that finds no memory for what arrives says so") {
    const captured_output output;
    forked_job job(1, [&](const weft::bootstrap& /*alone*/) {
        use_tcp();
        output.capture();
        bare_links links;
        links.send(0, 1, 8);
        for (int i = 0; i < 100; ++i) links.all[0]->poll(links);
        std::vector<std::vector<char>> hoard(4000);  // of what the allocator has in reserve
        limit_address_space(256 << 10);
        try {
            for (auto& each : hoard) each.reserve(512 << 10);
        } catch (const std::bad_alloc&) {
        }
        const failure got = failure_of([&] {
            for (;;) links.all[1]->poll(links);
        });
        for (const auto& each : links.all) each->shut(weft::errc::limit_exceeded), each->drain();
        if (got != weft::errc::limit_exceeded || !got.says("memory")) std::abort();
    });
    CHECK(job.finish()[0].status == 0);
    CHECK(output.text() == "");
}

TEST_CASE("processes in user namespaces of their own share memory") {
    forked_job job(2, [](const weft::bootstrap& others) {
        const uid_t user = ::geteuid();
        const gid_t group = ::getegid();
        if (::unshare(CLONE_NEWUSER) != 0) return void(std::fputs("not run: no user namespaces\n", stderr));
        std::ofstream("/proc/self/setgroups") << "deny";
        std::ofstream("/proc/self/uid_map") << "0 " << user << " 1";
        std::ofstream("/proc/self/gid_map") << "0 " << group << " 1";
        weft::endpoint_set endpoints(others, 2);
        endpoints.run([](weft::agent& me) {
            all_pairs_exchange(me.world());
            if (weft::window<int>(me.world(), 1).direct(3 - me.world().rank()).empty()) std::abort();
        });
        endpoints.close();
    });
    for (const auto& report : job.finish()) {
        CHECK(report.status == 0);
        CHECK(report.ended_with.what == "");
    }
}

TEST_CASE("UCX prints nothing, whichever transports it is given") {
    for (const char* transports : {"tcp,self", "sysv,self", "posix,self", "all"}) {
        const captured_output output;
        forked_job job(1, [&](const weft::bootstrap& /*alone*/) {
            ::setenv("UCX_TLS", transports, 1);
            ::setenv("UCX_WARN_INVALID_CONFIG", "n", 1);  // of UCX_NET_DEVICES, where tcp is left out
            output.capture();
            bare_links().all.clear();
            std::fflush(stdout);
        });
        CHECK(job.finish()[0].status == 0);
        CHECK(output.text() == "");
    }
}

TEST_CASE("a destroyed window is unmapped from the other processes too") {
    forked_job job(2, [](const weft::bootstrap& others) {
        weft::endpoint_set endpoints(others, 1);
        endpoints.run([](weft::agent& me) {
            weft::comm& world = me.world();
            constexpr std::size_t large = 16 << 20;
            std::vector<weft::window<char>> kept;
            for (int i = 0; i < 20; ++i) kept.emplace_back(world, 1).put('a', 1 - world.rank(), 0);
            const std::size_t before = mapped_bytes();
            for (int i = 0; i < 3; ++i) weft::window<char>(world, large).put('b', 1 - world.rank(), 0);
            for (int i = 0; i < 100; ++i) world.barrier();
            if (mapped_bytes() >= before + large) throw std::runtime_error("it is still mapped");
        });
        endpoints.close();
    });
    for (const auto& report : job.finish()) {
        CHECK(report.status == 0);
        CHECK(report.ended_with.what == "");
    }
}

TEST_CASE("a sender sleeps while the receiver's queue in shared memory is full") {
    forked_job job(2, [](const weft::bootstrap& others) {
        weft::endpoint_set endpoints(others, 1);
        endpoints.run([](weft::agent& me) {
            weft::comm& world = me.world();
            int value = 0;
            world.barrier();
            if (world.rank() == 1) {
                std::this_thread::sleep_for(100ms);
                world.send(0, 0, 1);  // wakes the sender, and leaves its descriptor readable
                std::this_thread::sleep_for(500ms);
                for (int i = 0; i < 1000; ++i) world.recv(value, 0);
                return;
            }
            world.recv(value, 1, 1);
            const auto before = processor_time_of_this_thread();
            for (int i = 0; i < 1000; ++i) world.send(value, 1);
            const auto used = processor_time_of_this_thread() - before;
            if (used > 100ms) throw std::runtime_error(std::to_string(used / 1ms) + " ms of the processor");
        });
        endpoints.close();
    });
    for (const auto& report : job.finish()) {
        CHECK(report.status == 0);
        CHECK(report.ended_with.what == "");
    }
}

TEST_SUITE_END();
}  // namespace test
// NOLINTEND(concurrency-mt-unsafe)

TEST_CASE("a rank sleeps while its first tcp connection waits for a peer that computes" *
          doctest::test_suite("faults")) {
    using namespace test;
    forked_job job(2, [](const weft::bootstrap& others) {
        ::setenv("UCX_TLS", "tcp,self", 1);  // NOLINT(concurrency-mt-unsafe)
        endpoint_set(others, 2).run([](agent& me) {
            if (me.world().rank() == 0) std::this_thread::sleep_for(1s);
            const auto before = processor_time_of_this_thread();
            me.world().barrier();
            if (processor_time_of_this_thread() - before > 150ms) me.world().fail("it spun");
        });
    });
    for (const auto& report : job.finish())
        CHECK_MESSAGE((report.status == 0 && !report.ended_with.code), report.ended_with.what);
}
