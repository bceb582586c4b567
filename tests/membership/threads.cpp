// The calls of weft::membership on real sockets, with threads for processes.
#include "membership/helpers.hpp"
#include "support/harness.hpp"

#include <weft/detail/base/descriptor.hpp>
#include <weft/membership.hpp>

#include <barrier>

namespace test {
namespace {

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

bool refused_saying(const failure& got, const char* words) {
    CAPTURE(got.what);
    CHECK(got.says(words));
    return got == weft::errc::bootstrap_failed;
}

auto first_member_at(const std::string& address) {
    const auto first = weft::detail::membership::group_address::parse(address).contacts.front();
    return weft::detail::membership::endpoint_of(first.host, first.port);
}

// Its port stays taken, or whoever listens next on this host might get it.
struct ended_group {
    ended_group() {
        const auto port = first_member_at(address);
        CHECK(::bind(keeper.get(), port.data(), static_cast<socklen_t>(port.size())) == 0);
    }

    std::string address = weft::membership(lone_process).address();
    weft::detail::descriptor keeper{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
};

// A plain socket to the first member of an address that the test has made.
class stranger {
public:
    explicit stranger(const std::string& address) {
        const auto target = first_member_at(address);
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
    const ended_group gone;
    const std::string& ended = gone.address;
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
    CHECK(refused_saying(failure_of([&] { other.admit(1s); }), "nobody has come"));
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
        if (founder != 0) CHECK(group.shrink(3s) == numbers{0});
        all_done.arrive_and_wait();
        if (founder != 0) return;
        CHECK(refused_saying(failure_of([&] { group.shrink(20s); }), "left out"));
        CHECK(refused_saying(failure_of([&] { group.admit(20s); }), "left out"));
    });
}

TEST_SUITE_END();

}  // namespace test
