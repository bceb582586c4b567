// weft::membership among processes that are killed and spawned, and the roles that these tests and
// tests/project/membership_* give to this program.
#include "membership/helpers.hpp"
#include "support/forked.hpp"

#include <weft/membership.hpp>
#include <weft/window.hpp>

#include <sys/resource.h>

#include <filesystem>
#include <fstream>
#include <random>

// NOLINTBEGIN(concurrency-mt-unsafe)
namespace test {
namespace {

std::string this_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

std::vector<std::string> in_role(const std::string& name) {
    return {this_program(), "--test-suite=member_role", "--test-case=" + name, "--minimal", "--no-intro",
            "--no-colors"};
}

// In a forked process, where doctest counts nothing.
void insist(bool holds, const std::string& otherwise) {
    if (!holds) throw std::runtime_error(otherwise);
}

void check_all_finish(forked_job& job) {
    for (const auto& report : job.finish()) {
        CHECK(report.status == 0);
        CHECK_MESSAGE(report.ended_with.what.empty(), report.ended_with.what);
    }
}

// One endpoint set, from its start to its end, with traffic of each size and kind. `halfway` runs in one
// thread.
void work_together(
    const weft::membership& group, unsigned seed, const std::function<void()>& halfway = [] {}) {
    weft::endpoint_set endpoints(group.processes(), 2);
    endpoints.run([&](weft::agent& me) {
        weft::comm& world = me.world();
        std::vector<int> out(100'000, world.rank());
        std::vector<int> in(out.size());
        weft::window<int> window(world, out.size());
        std::mt19937 script(seed);
        for (int step = 0; step < 24; ++step) {
            if (step == 12 && world.rank() % 2 == 0) halfway();
            const std::size_t count = std::array<std::size_t, 3>{2, 3000, out.size()}[script() % 3];
            const int shift = 1 + static_cast<int>(script() % (world.size() - 1));
            const int to = (world.rank() + shift) % world.size();
            int expected = (world.rank() + world.size() - shift) % world.size();
            const auto part = std::span(out).first(count), room = std::span(in).first(count);
            switch (script() % 3) {
                case 0: world.sendrecv(part, to, room, expected); break;
                case 1: world.allreduce(part, room, weft::max), expected = world.size() - 1; break;
                default:
                    window.put(part, to, 0), window.sync();
                    window.get(room, to, 0), window.sync();
                    expected = world.rank();
            }
            if (room.back() != expected) std::abort();
        }
    });
    endpoints.close();
}

// Works until a process has died, and then once more without it. Returns who has left.
numbers outlive_a_death(weft::membership& group, unsigned seed) {
    failure_of([&] {
        for (;;) work_together(group, seed);
    });
    numbers left = group.shrink(20s);
    work_together(group, seed);
    return left;
}

void choose_route(bool over_tcp) {
    if (over_tcp) ::setenv("UCX_TLS", "tcp,self", 1);
}

void survive_random_kills(bool over_tcp, unsigned count) {
    for (unsigned seed = 0; seed < count; ++seed) {
        CAPTURE(over_tcp);
        CAPTURE(seed);
        std::mt19937 random(seed);
        const int victim = static_cast<int>(random() % 3);
        forked_job job(3, [&](const weft::bootstrap& founders) {
            choose_route(over_tcp);
            weft::membership group(founders);
            insist(outlive_a_death(group, seed) == numbers{victim}, "others have left");
        });
        job.await_exchanges(2);
        std::this_thread::sleep_for(random() % (seed % 2 == 0 ? 60'000 : 400'000) * 1us);
        job.kill(victim);
        check_all_finish(job);
    }
}

// Two processes take in a third, which dies at its work.
void recover_again_and_again(bool over_tcp, int count) {
    CAPTURE(over_tcp);
    forked_job job(2, [&](const weft::bootstrap& founders) {
        choose_route(over_tcp);
        weft::membership group(founders);
        const auto in_use = [] {
            std::ifstream maps("/proc/self/maps");
            std::ptrdiff_t shared = 0;
            for (std::string line; std::getline(maps, line);)
                shared += line.find(" rw-s ") != line.npos ? 1 : 0;
            return std::array{entries_in("/proc/self/fd"), shared,
                              static_cast<std::ptrdiff_t>(resident_bytes() >> 20)};
        };
        std::array<std::ptrdiff_t, 3> first{};
        for (int round = 0; round < count; ++round) {
            ::alarm(30);
            group.spawn(in_role("dies at work"), 20s);
            failure_of([&] { work_together(group, 1); });
            insist(group.shrink(20s) == numbers{2}, "others have left");
            if (round == 0) first = in_use();
        }
        work_together(group, 1);
        const auto last = in_use();
        const auto change = [&](std::size_t i) { return weft::detail::text(first[i], " to ", last[i]); };
        const std::string story =
            change(0) + " descriptors, " + change(1) + " shared mappings, " + change(2) + " MiB";
        std::fprintf(stderr, "%d recoveries: from %s\n", count, story.c_str());
        insist(last[0] <= first[0] + 4 && last[1] <= first[1] && last[2] <= first[2] + 32, story);
    });
    check_all_finish(job);
}

}  // namespace

TEST_SUITE_BEGIN("recovery");

TEST_CASE("survivors of a kill at a random moment finish") {
    for (const bool over_tcp : {false, true}) survive_random_kills(over_tcp, 4);
}

TEST_CASE("recoveries leave no descriptors or memory behind") {
    for (const bool over_tcp : {false, true}) recover_again_and_again(over_tcp, 3);
}

TEST_CASE("the last of five goes on when each leader dies during the shrink") {
    forked_job job(5, [](const weft::bootstrap& founders) {
        weft::membership group(founders);
        if (founders.rank == 3) ::pause();
        insist(group.shrink(25s) == numbers{0, 1, 2, 3}, "others have left");
    });
    job.await_exchanges(2);
    for (int rank = 0; rank < 4; ++rank) std::this_thread::sleep_for(30ms), job.kill(rank);
    check_all_finish(job);
}

TEST_CASE("a process that was stopped learns that it is out, though the others have ended") {
    forked_job job(2, [](const weft::bootstrap& founders) {
        weft::membership group(founders);
        const pid_t own = ::getpid();
        pid_t stopped = 0;
        std::memcpy(&stopped, founders.allgather(std::as_bytes(std::span(&own, 1)))[1].data(),
                    sizeof stopped);
        if (founders.rank == 1) {
            ::raise(SIGSTOP);
            return insist(failure_of([&] { group.shrink(20s); }).says("left out"), "it has gone on");
        }
        const std::string state = weft::detail::text("/proc/", stopped, "/stat");
        for (std::string line; line.find(") T ") == line.npos;) std::getline(std::ifstream(state), line);
        const numbers left = group.shrink(3s);
        std::destroy_at(&group);
        ::kill(stopped, SIGCONT);
        ::_exit(left == numbers{1} ? 0 : 1);
    });
    check_all_finish(job);
}

TEST_CASE("a spawned command has only the address, and is reaped, and ended if it does not join") {
    forked_job job(1, [](const weft::bootstrap& alone) {
        weft::membership group(alone);
        for (const char* name : {"PMI_FD", "PMIX_NAMESPACE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"})
            ::setenv(name, "9", 1);
        ::dup2(STDERR_FILENO, 9);
        group.spawn(in_role("inherits nothing"), 20s);
        insist(gather_numbers(group.processes(), 1) == numbers{1, 2}, "it has inherited something");
        insist(std::getenv("WEFT_JOIN") == nullptr, "the parent has the variable");
        group.shrink(20s);
        insist(failure_of([&] {
                   group.spawn({"sleep", "60"}, 1s);
               }).says("nobody has come"),
               "it has joined");
        for (siginfo_t any{}; ::waitid(P_ALL, 0, &any, WEXITED | WNOHANG | WNOWAIT) == 0;)
            std::this_thread::sleep_for(1ms);
    });
    check_all_finish(job);
}

TEST_CASE("a spawn that fails at once runs no command") {
    forked_job job(1, [](const weft::bootstrap& alone) {
        weft::membership group(alone);
        ::signal(SIGTERM, SIG_IGN);  // which a command would inherit, and so still be there
        insist(failure_of([&] {
                   group.spawn({"sleep", "1"}, 0s);
               }).says("limit has passed"),
               "it has joined");
        insist(::waitpid(-1, nullptr, WNOHANG) < 0, "it has run");
    });
    check_all_finish(job);
}

TEST_CASE("an interface is named in any case, and one that a founder lacks fails in all") {
    forked_job job(2, [](const weft::bootstrap& founders) {
        ::setenv("WEFT_INTERFACE", " LO\n", 1);
        insist(weft::membership(founders).address().starts_with("127.0.0.1:"), "it listens elsewhere");
        if (founders.rank == 1) ::setenv("WEFT_INTERFACE", "nowhere0", 1);
        insist(failure_of([&] { weft::membership{founders}; }).says("WEFT_INTERFACE=nowhere0"), "no error");
    });
    check_all_finish(job);
}

TEST_SUITE_END();

TEST_SUITE_BEGIN("long");

TEST_CASE("survivors of 200 kills over shared memory finish") { survive_random_kills(false, 200); }
TEST_CASE("survivors of 200 kills over tcp finish") { survive_random_kills(true, 200); }

TEST_CASE("50 recoveries leave no descriptors or memory behind") {
    for (const bool over_tcp : {false, true}) recover_again_and_again(over_tcp, 50);
}

TEST_SUITE_END();

// Each of these is one process of a test.
TEST_SUITE_BEGIN("member_role");

TEST_CASE("dies at work") {
    const weft::membership group;
    work_together(group, 1, [] { ::raise(SIGKILL); });
}

TEST_CASE("inherits nothing") {
    const bool has_descriptor = ::fcntl(9, F_GETFD) >= 0;
    const weft::membership group;
    const bool clean =
        !has_descriptor && std::getenv("WEFT_JOIN") == nullptr && weft::membership().processes().size == 1;
    gather_numbers(group.processes(), clean ? 2 : 0);
}

// Under a launcher. WEFT_TEST_VICTIM is the number of the process that is killed.
TEST_CASE("survives") {
    weft::membership group;
    const int victim = std::stoi(std::getenv("WEFT_TEST_VICTIM"));
    if (group.processes().rank == victim) work_together(group, 1, [] { ::raise(SIGKILL); });
    CHECK(outlive_a_death(group, 1) == numbers{victim});
    std::printf("one of %d has finished\n", group.processes().size);
}

// WEFT_TEST_LAUNCHER is a command without its program.
TEST_CASE("spawns a launcher") {
    weft::membership group;
    std::vector<std::string> command{"sh", "-c", "exec $WEFT_TEST_LAUNCHER \"$@\"", "sh"};
    for (const std::string& each : in_role("works")) command.push_back(each);
    group.spawn(command, 20s);
    work_together(group, 1);
    std::printf("one of %d has finished\n", group.processes().size);
}

TEST_CASE("works") { work_together(weft::membership(), 1); }

// On one of four hosts. It talks to the script through files in WEFT_TEST_FOLDER.
TEST_CASE("is cut off") {
    const std::filesystem::path folder = std::getenv("WEFT_TEST_FOLDER");
    const auto await_file = [&](const char* name) {
        while (!exists(folder / name)) std::this_thread::sleep_for(10ms);
    };
    weft::membership group;
    if (group.processes().size == 1) std::ofstream(folder / "address") << group.address() << '\n';
    while (group.processes().size < 4) group.admit(20s);
    work_together(group, 1);
    std::puts("ready"), std::fflush(stdout);
    await_file("cut");
    const failure got = failure_of([&] { group.shrink(3s); });
    if (!got.code) work_together(group, 1);
    std::printf("%d go on %s\n", got.code ? 0 : group.processes().size, got.what.c_str()),
        std::fflush(stdout);
    await_file("mended");
    if (got.code) std::puts(failure_of([&] { group.shrink(20s); }).what.c_str()), std::fflush(stdout);
    await_file("over");
}

TEST_SUITE_END();

}  // namespace test
// NOLINTEND(concurrency-mt-unsafe)
