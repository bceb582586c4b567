// weft::membership on real sockets: among threads, among processes that are killed, and in the roles that
// tests/project/membership gives to this program. It is one file because Asio is slow to compile.
#include "support/forked.hpp"

#include <weft/membership.hpp>
#include <weft/window.hpp>

#include <sys/resource.h>

#include <barrier>
#include <filesystem>
#include <fstream>
#include <random>

// NOLINTBEGIN(concurrency-mt-unsafe)
namespace test {
namespace {

using numbers = std::vector<int>;

const weft::bootstrap lone_process{};

// Several reads long. ThreadSanitizer would take longer to tag a megabyte than members wait for each other.
#ifdef WEFT_SANITIZED
constexpr int long_share = 70'000;
#else
constexpr int long_share = 1'000'000;
#endif

// Each thread is a process of one job.
void on_founders(int count, const std::function<void(weft::membership&, int founder)>& body) {
    std::barrier meeting(count);
    std::vector<std::vector<std::byte>> board(static_cast<std::size_t>(count));
    std::vector<std::jthread> threads;
    for (int rank = 0; rank < count; ++rank) {
        threads.emplace_back([&, rank] {
            weft::membership group({rank, count, [&](std::span<const std::byte> own) {
                                        board[static_cast<std::size_t>(rank)].assign(own.begin(), own.end());
                                        meeting.arrive_and_wait();
                                        auto all = board;
                                        meeting.arrive_and_wait();
                                        return all;
                                    }});
            body(group, rank);
        });
    }
}

numbers gather_numbers(const weft::bootstrap& processes, int own) {
    numbers all;
    for (const auto& each : processes.allgather(std::vector(1, static_cast<std::byte>(own))))
        all.push_back(std::to_integer<int>(each.at(0)));
    return all;
}

bool refused_saying(const failure& got, const char* words) {
    CAPTURE(got.what);
    CHECK(got.says(words));
    return got == weft::errc::bootstrap_failed;
}

// A plain socket to the first member of an address that the test has made.
class stranger {
public:
    explicit stranger(const std::string& address) {
        const auto first = weft::detail::membership::group_address::parse(address).contacts.front();
        const auto target = weft::detail::membership::endpoint_of(first.host, first.port);
        CHECK(::connect(socket_, target.data(), static_cast<socklen_t>(target.size())) == 0);
    }
    stranger(stranger&&) = delete;
    ~stranger() { ::close(socket_); }

    // False once the other side has hung up.
    bool say(std::span<const std::byte> words) const {
        return ::send(socket_, words.data(), words.size(), MSG_NOSIGNAL) > 0;
    }

private:
    int socket_ = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
};

std::string this_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

std::vector<std::string> in_role(const std::string& name) {
    return {this_program(), "--test-suite=member_role", "--test-case=" + name, "--minimal", "--no-intro",
            "--no-colors"};
}

std::ptrdiff_t entries_in(const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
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

TEST_SUITE_BEGIN("membership");

TEST_CASE("founders have one address, and an allgather of any lengths") {
    std::vector<std::string> addresses(6);
    on_founders(6, [&](weft::membership& group, int founder) {
        addresses[static_cast<std::size_t>(founder)] = group.address();
        CHECK(group.processes().rank == founder);
        const auto share = [](int rank) {
            return std::vector(rank == 4 ? long_share : rank, static_cast<std::byte>(rank));
        };
        for (int rank = 0; const auto& each : group.processes().allgather(share(founder)))
            CHECK((each == share(rank++)));
        CHECK(gather_numbers(group.processes(), 9 - founder) == numbers{9, 8, 7, 6, 5, 4});
    });
    CHECK(std::ranges::count(addresses, addresses[0]) == 6);
    CHECK(addresses[0].starts_with("127.0.0.1:"));
    CHECK(weft::membership(lone_process).address().substr(32) !=
          weft::membership(lone_process).address().substr(32));
}

TEST_CASE("a job joins another in order, by an address that has outlived process 0") {
    std::string address;
    std::jthread joiners;
    on_founders(3, [&](weft::membership& group, int founder) {
        if (founder == 0) return;
        const std::string old_address = group.address();
        const weft::bootstrap old_processes = group.processes();
        CHECK(refused_saying(failure_of([&] { gather_numbers(group.processes(), 0); }), "process"));
        CHECK(group.shrink(20s) == numbers{0});
        CHECK(refused_saying(failure_of([&] { gather_numbers(old_processes, 0); }), "has changed"));
        if (founder == 1) {
            address = group.address();
            joiners = std::jthread(on_founders, 3, [&, old_address](weft::membership& own, int joiner) {
                own.join(" " + old_address + "\n", 20s);
                CHECK(own.processes().rank == 2 + joiner);
                CHECK(own.address().ends_with(address.substr(address.find('@'))));
                CHECK(gather_numbers(own.processes(), 10 + joiner) == numbers{1, 2, 10, 11, 12});
            });
        }
        group.admit(20s);
        CHECK(gather_numbers(group.processes(), founder) == numbers{1, 2, 10, 11, 12});
    });
}

TEST_CASE("a call that fails does so in all processes, and changes nothing") {
    weft::membership other(lone_process);
    const std::string ended = weft::membership(lone_process).address();
    std::string forged = other.address();
    forged.back() = forged.back() == '0' ? '1' : '0';
    on_founders(3, [&](weft::membership& group, int founder) {
        const std::string address = group.address();
        const auto check = [&](const char* words, const std::function<void()>& call) {
            const failure got = failure_of(call);
            CHECK(refused_saying(got, words));
            for (const std::string& each : {address, forged, ended})
                CHECK(!got.says(each.substr(each.find('@') + 1, 8)));
            CHECK(group.address() == address);
            CHECK(gather_numbers(group.processes(), founder) == numbers{0, 1, 2});
        };
        check("limit has passed", [&] { group.admit(50ms); });
        check("limit has passed", [&] { group.admit(-1s); });
        check("limit has passed", [&] { group.join(other.address(), 200ms); });
        check("nothing listens", [&] { group.join(ended, 1h); });
        check("does not accept its secret", [&] { group.join(forged, 1h); });
        check("that of this group", [&] { group.join(address, 1h); });
        check("not a whole line", [&] { group.join(founder == 1 ? forged + "0" : forged, 1h); });
        check("different groups", [&] { group.join(founder == 1 ? forged : ended, 1h); });
        check("command is empty", [&] { group.spawn({}, 1h); });
        check("No such file", [&] { group.spawn({"/no/such/program"}, 1h); });
        check("exited with status 3", [&] {
            group.spawn({"sh", "-c", "exit 3"}, weft::membership::seconds::max());
        });
        CHECK(failure_of([&] { group.shrink(weft::membership::seconds(std::nan(""))); }) ==
              weft::errc::invalid_argument);
    });
    CHECK(refused_saying(failure_of([&] { other.admit(100ms); }), "nobody has come"));
}

TEST_CASE("a party that waits to be admitted can shrink with all its members, and then wait again") {
    weft::membership host(lone_process);
    on_founders(3, [&](weft::membership& group, int founder) {
        const failure got = failure_of([&] { group.join(host.address(), founder == 2 ? 200ms : 1h); });
        CHECK(refused_saying(got, founder == 2 ? "limit has passed" : "has called shrink"));
        CHECK(group.shrink(20s).empty());
        std::jthread late;
        if (founder == 0) late = std::jthread([&] { std::this_thread::sleep_for(1100ms), host.admit(20s); });
        group.join(host.address(), 20s);
        CHECK(group.processes().rank == 1 + founder);
    });
}

TEST_CASE("a copy of processes() is refused after a change or the end, also where it has one process") {
    std::optional<weft::membership> group(std::in_place, lone_process);
    const weft::bootstrap old = group->processes();
    const std::jthread joiner([line = group->address()] { weft::membership(lone_process).join(line, 20s); });
    group->admit(20s);
    CHECK(refused_saying(failure_of([&] { weft::endpoint_set(old, 1); }), "has changed"));
    CHECK(refused_saying(failure_of([&] { weft::membership{old}; }), "has changed"));
    group.reset();
    CHECK(refused_saying(failure_of([&] { weft::endpoint_set(old, 1); }), "has ended"));
}

TEST_CASE("strangers that stay silent, talk rubbish or flood hold nobody up, and take few descriptors") {
    namespace protocol = weft::detail::membership;
    weft::membership group(lone_process);
    const auto before = entries_in("/proc/self/fd");
    std::deque<stranger> silent;
    for (int i = 0; i < 200; ++i) silent.emplace_back(group.address());

    const auto target = protocol::group_address::parse(group.address());
    const bytes rubbish = pattern(1 << 16, 1);
    const protocol::bytes keyless = protocol::frame_writer({1, 2}, target.contacts[0].id, 3).opening();
    const protocol::bytes recorded = protocol::frame_writer(target.key, target.contacts[0].id, 3).opening();
    for (const protocol::bytes& opening : {protocol::bytes(1), keyless, recorded}) {
        const stranger talker(group.address());
        for (talker.say(opening); talker.say(std::as_bytes(std::span(rubbish)));) {
        }
    }
    CHECK(entries_in("/proc/self/fd") <= before + 200 + 34);

    const std::jthread joiner([&] { weft::membership(lone_process).join(group.address(), 20s); });
    group.admit(20s);
    CHECK(group.processes().size == 2);
}

TEST_CASE("one that is late for shrink is told that it is out, even after the others have ended") {
    std::barrier all_done(3);
    on_founders(3, [&](weft::membership& group, int founder) {
        if (founder != 0) CHECK(group.shrink(2s) == numbers{0});
        all_done.arrive_and_wait();
        if (founder != 0) return;
        CHECK(refused_saying(failure_of([&] { group.shrink(20s); }), "left out"));
        CHECK(refused_saying(failure_of([&] { group.admit(20s); }), "left out"));
    });
}

TEST_SUITE_END();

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
        const numbers left = group.shrink(2s);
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
                   group.spawn({"sleep", "60"}, 100ms);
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
