#include "support/internals.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace test {

namespace {

using weft::detail::credit_window;

// Lets one rank of a pair wait for the other without making progress.
class side_signal {
public:
    side_signal(comm& world, int other, bool first) {
        static std::atomic<long> made{0};
        std::array<long, 2> name{::getpid(), ++made};
        std::array<long, 2> theirs{};
        world.sendrecv(name, other, theirs, other, 99);
        if (!first) name = theirs;
        path_ = std::filesystem::temp_directory_path() / weft::detail::text("weft-", name[0], "-", name[1]);
    }

    void raise() const { const std::ofstream made(path_); }

    bool await() const {
        const auto deadline = std::chrono::steady_clock::now() + 20s;
        while (!std::filesystem::remove(path_)) {
            if (std::chrono::steady_clock::now() > deadline) return false;
            std::this_thread::sleep_for(1ms);
        }
        return true;
    }

private:
    std::filesystem::path path_;
};

std::size_t unmatched_at(const comm& world) {
    std::size_t count = 0;
    core_of(world).in.for_each_unmatched([&](const auto& /*kept*/) { ++count; });
    return count;
}

// Sends 0, 1, 2, ... and keeps them pending.
struct flood {
    flood(comm& world, int to, long count, const std::function<int(long)>& tag) : values(count) {
        std::iota(values.begin(), values.end(), 0);
        for (const long& each : values) requests.push_back(world.isend(each, to, tag(each)));
    }

    std::vector<long> values;
    std::vector<weft::request> requests;
};

void receive_flood(comm& world, int from, long count) {
    long wrong = 0;
    for (long i = 0, got = 0; i < count; ++i) world.recv(got, from, weft::any_tag), wrong += got == i ? 0 : 1;
    CHECK(wrong == 0);
}

// Those that credit pays for, and the announcements that may overdraw it.
constexpr std::size_t most_unmatched = credit_window / weft::detail::least_charge + 1024;

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("a sender that only sends gets its credit back") {
    on_a_pair([](comm& world, int other, bool first) {
        bytes data = pattern(16 << 10, 0);
        for (int pair = 0; pair < 60; ++pair) {
            if (first) {
                world.send(data, other, 1), world.send(data, other, 2);
                std::this_thread::sleep_for(1ms);
            } else {
                world.recv(data, other, 2), world.recv(data, other, 1);
            }
        }
        CHECK((data == pattern(16 << 10, 0)));
    });
}

TEST_CASE("a blocking send that began without credit is buffered once that is back") {
    on_a_pair([](comm& world, int other, bool first) {
        for (const std::size_t size : {1, 1024, 5000, 16 << 10}) {
            const std::size_t pairs = credit_window / weft::detail::charge_for(size);
            int never = 0;
            if (!first) CHECK_FALSE(world.irecv(never, other, 3).wait_for(100ms));
            bytes in(size);
            std::size_t wrong = 0;
            for (std::size_t i = 0; i < 2 * pairs; ++i) {
                const int tag = 1 + static_cast<int>(i % 2);
                if (first) world.send(pattern(size, i), other, tag);
                if (!first) world.recv(in, other, 3 - tag), wrong += in == pattern(size, i ^ 1) ? 0 : 1;
            }
            CHECK(wrong == 0);
        }
    });
}

TEST_CASE("a send that was announced without credit is buffered once that is back") {
    on_a_pair([](comm& world, int other, bool first) {
        for (const std::size_t size : {8, 2000, 16 << 10}) {
            const std::size_t count = credit_window / weft::detail::charge_for(size) + 10;
            const bytes out = pattern(size, 1);
            const bytes last = pattern(size, 2);
            bytes in(size);
            int token = 0;
            world.sendrecv(0, other, token, other, 5);
            if (first) {
                std::vector<weft::request> requests;
                for (std::size_t i = 0; i < count; ++i) requests.push_back(world.isend(out, other, 1));
                weft::request late = world.isend(last, other, 2);
                world.send(0, other, 3);  // its receive has all of them announced
                late.wait();
                world.send(0, other, 4);
            } else {
                world.recv(token, other, 3);
                for (std::size_t i = 0; i < count; ++i) world.recv(in, other, 1);
                CHECK((in == out));
                world.recv(token, other, 4);
                world.recv(in, other, 2);
                CHECK((in == last));
            }
        }
    });
}

TEST_CASE("a blocking send leaves nothing at its sender") {
    on_a_pair([](comm& world, int other, bool first) {
        for (const auto& [count, size] :
             {std::pair(1, 16 << 10), {200, 8}, {40, 16 << 10}, {3000, 100}, {2, 1 << 20}}) {
            const side_signal received(world, other, first);
            bytes data = pattern(size, 0);
            for (int i = 0; i < count; ++i) first ? world.send(data, other) : void(world.recv(data, other));
            if (first) CHECK(received.await());
            if (!first) received.raise();
        }
    });
}

TEST_CASE("a blocking receive leaves nothing that a synchronous send needs") {
    on_a_pair([](comm& world, int other, bool first) {
        for (const std::size_t size : {0, 8, 100000}) {
            const side_signal sent(world, other, first);
            bytes data(size);
            first ? world.ssend(data, other) : void(world.recv(data, other));
            if (first) sent.raise();
            if (!first) CHECK(sent.await());
        }
    });
}

TEST_CASE("512 KiB are buffered for a thread that computes") {
    on_threads(2, [](comm& world) {
        const bool first = world.rank() == 0;
        for (const std::size_t size : {128, 1000, 1024, 1025, 4096, 16 << 10, 60 << 10}) {
            const side_signal sent(world, 1 - world.rank(), first);
            const std::size_t count = (512 << 10) / size;
            if (first) {
                for (std::size_t i = 0; i < count; ++i) world.send(pattern(size, i), 1);
                sent.raise();
                continue;
            }
            CHECK(sent.await());
            bytes in(size);
            std::size_t wrong = 0;
            for (std::size_t i = 0; i < count; ++i)
                world.recv(in, 0), wrong += in == pattern(size, i) ? 0 : 1;
            CHECK(wrong == 0);
        }
    });
}

TEST_CASE("a flood stays at its sender while collectives pass it, until a receive or a probe needs more") {
    constexpr long count = 20000;
    for (const bool distinct_tags : {false, true}) {
        on_every_rank([&](comm& world) {
            const int last = world.size() - 1;
            comm apart = world.dup();
            std::optional<flood> sent;
            int token = 0;
            if (world.rank() == 0)
                sent.emplace(world, last, count, [&](long i) {
                    return i + 1 == count ? 0 : distinct_tags ? static_cast<int>(i) + 1 : 1;
                });
            weft::request unrelated = apart.irecv(token, 0);
            for (int i = 0; i < 20; ++i) CHECK(world.allreduce(1, std::plus{}) == world.size());
            if (world.rank() == last) {
                CHECK(unmatched_at(world) <= most_unmatched);
                if (distinct_tags) CHECK(world.probe(weft::any_source, 0).source == 0);
                long got = 0;
                world.recv(got, 0, 0);
                CHECK(got == count - 1);
                receive_flood(world, 0, count - 1);
            }
        });
    }
}

TEST_CASE("a flood of synchronous sends stays at its sender too") {
    on_every_rank([](comm& world) {
        const int last = world.size() - 1;
        std::vector<long> values(world.rank() == 0 ? 9000 : 0);
        std::iota(values.begin(), values.end(), 0);
        std::vector<weft::request> requests;
        for (const long& each : values) requests.push_back(world.issend(each, last));
        for (int i = 0; i < 20; ++i) world.barrier();
        if (world.rank() != last) return;
        CHECK(unmatched_at(world) <= most_unmatched + static_cast<std::size_t>(world.size()));
        receive_flood(world, 0, 9000);
    });
}

TEST_CASE("sends whose requests are dropped all arrive, and only cancel() withdraws one") {
    on_a_pair([](comm& world, int other, bool first) {
        for (const long count : {1000, 10000}) {
            if (first) {
                const flood dropped(world, other, count, [](long /*i*/) { return 0; });
            } else {
                std::this_thread::sleep_for(50ms);
                receive_flood(world, other, count);
            }
        }
        const side_signal cancelled(world, other, first);
        if (first) {
            flood sent(world, other, 10000, [](long /*i*/) { return 0; });
            CHECK(sent.requests.back().cancel());
            cancelled.raise();
            world.send(-1L, other);
        } else {
            CHECK(cancelled.await());
            receive_flood(world, other, 9999);
            long next = 0;
            world.recv(next, other);
            CHECK(next == -1);
        }
    });
}

TEST_SUITE_END();

TEST_CASE("300,000 sends that nobody receives yet take little memory at the receiver" *
          doctest::test_suite("resources")) {
    static constexpr long count = 300000;
    on_threads(2, [](comm& world) {
        const std::size_t before = allocations_of_this_thread();
        std::optional<flood> sent;
        if (world.rank() == 0) sent.emplace(world, 1, count, [](long i) { return i + 1 == count ? 2 : 1; });
        world.barrier();
        if (world.rank() == 0) return;
        long got = 0;
        CHECK_FALSE(world.irecv(got, 0, 3).wait_for(50ms));
        CHECK(allocations_of_this_thread() - before < 2 * most_unmatched);
        world.recv(got, 0, 2);
        receive_flood(world, 0, count - 1);
    });
}

TEST_CASE("all pairs of 256 threads exchange a message in under 100 MB" * doctest::test_suite("resources")) {
    const std::size_t before = resident_bytes();
    on_threads(256, [&](comm& world) {
        const int own = world.rank();
        for (int to = 0; to < world.size(); ++to) world.send(own, to);
        world.barrier();
        int wrong = 0;
        for (int from = 0, got = 0; from < world.size(); ++from)
            world.recv(got, from), wrong += got == from ? 0 : 1;
        CHECK(wrong == 0);
        world.barrier();
        if (own == 0) CHECK(resident_bytes() < before + 100'000'000);
        world.barrier();
    });
}

}  // namespace test
