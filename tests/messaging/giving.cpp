#include "support/harness.hpp"

#include <weft/layout.hpp>

namespace test {

namespace {

// Its constructor writes nothing, so a long vector of them takes no memory.
struct untouched_block {
    untouched_block() {}  // NOLINT(modernize-use-equals-default)
    std::array<char, 1 << 20> contents;
};
using untouched_mebibytes = std::vector<untouched_block>;

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("given messages of any size keep their order among sends, and go into any buffer") {
    for (const bool checking : {false, true}) {
        on_every_rank(
            [](comm& world) {
                const int to = (world.rank() + 1) % world.size();
                const int from = (world.rank() + world.size() - 1) % world.size();
                for (const std::size_t size : {0, 8, 1025, 40'000, 300'001}) {
                    const bytes sent = pattern(size, 2);
                    world.give(pattern(size, 1), to);
                    weft::request sending = world.isend(sent, to);
                    for (const int seed : {3, 4, 5}) world.give(pattern(size, seed), to);

                    bytes in;
                    for (const int seed : {1, 2}) {
                        CHECK(world.recv_resize(in, from).bytes == size);
                        CHECK((in == pattern(size, seed)));
                    }
                    world.recv(in, from);
                    CHECK((in == pattern(size, 3)));
                    std::vector<std::byte> retyped;
                    world.recv_resize(retyped, from);
                    CHECK(std::ranges::equal(
                        retyped, std::as_bytes(std::span<const unsigned char>(pattern(size, 4)))));
                    bytes spread(2 * size);
                    world.recv(weft::strided(spread, size, 1, 2), from);
                    CHECK((size == 0 || spread[2 * size - 2] == pattern(size, 5).back()));
                }
            },
            {.checking = checking});
    }
}

TEST_CASE("gives need no receive, and close() frees those that never get one") {
    on_a_pair([](comm& world, int other, bool /*first*/) {
        for (int serial = 0; serial < 7000; ++serial) world.give(std::vector{serial}, other);
        world.give(bytes(100'000), other, 1);
        std::vector<int> in;
        for (int serial = 0; serial < 7000; ++serial) {
            world.recv_resize(in, other);
            REQUIRE((in == std::vector{serial}));
        }
    });
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("alone");

TEST_CASE("between threads the vector itself changes hands, without its sender's progress") {
    constexpr int count = 500;
    std::vector<const int*> addresses(count);
    std::atomic<int> stage = 0;
    on_threads(2, [&](comm& world) {
        std::vector<int> data;
        if (world.rank() == 0) {
            stage.wait(0);
            for (int size = 1; const int*& address : addresses) {
                address = (data = std::vector<int>(size++, 7)).data();
                world.give(std::move(data), 1);
                CHECK(data.empty());  // NOLINT(bugprone-use-after-move): that is its contract
            }
            stage = 2, stage.notify_all();
            return stage.wait(2);
        }
        weft::request posted = world.irecv_resize(data, 0);
        stage = 1, stage.notify_all();
        stage.wait(1);
        for (std::size_t i = 0; i < count; ++i) {
            const weft::status got = i == 0       ? posted.wait()
                                     : i % 2 == 0 ? world.recv_resize(data, 0)
                                                  : world.recv_resize(data, world.claim(0));
            CHECK((data.data() == addresses[i] && data.size() == i + 1 && got.count<int>() == i + 1));
        }
        stage = 3, stage.notify_all();
    });
}

TEST_CASE("a give that is refused leaves its vector alone") {
    on_threads(1, [](comm& world) {
        std::vector data{1, 2};
        CHECK(failure_of([&] { world.give(std::move(data), 1); }) == weft::errc::invalid_argument);
        CHECK(failure_of([&] { world.give(std::move(data), 0, -1); }) == weft::errc::invalid_argument);
        std::thread([&] {
            CHECK(failure_of([&] { world.give(std::move(data), 0); }) == weft::errc::not_attached);
        }).join();
        CHECK(data.size() == 2);
        world.give(std::move(data), weft::no_rank);
        CHECK(data.empty());  // NOLINT(bugprone-use-after-move): that is its contract
    });
}

TEST_CASE("give waits beyond 1 GiB or one message, and a report says for whom") {
    int given = 0;
    const failure stuck = failure_of([&] {
        on_threads(2, [&](comm& world) {
            untouched_mebibytes in;
            if (world.rank() == 1) return void(world.recv_resize(in, 0, 0));
            for (const std::size_t size : {1100, 1000, 24, 1}) {
                world.give(untouched_mebibytes(size), 1, given);
                ++given;
            }
        });
    });
    CHECK(given == 3);
    CHECK(stuck == weft::errc::deadlock);
    CHECK(stuck.says("waits in give on world for tag 1 to be received by rank 1"));
}

TEST_CASE("with checking, a given message's elements must fit its receive") {
    endpoint_set endpoints(weft::bootstrap{}, 1, {.checking = true});
    agent me(endpoints[0]);
    me.world().give(std::vector{1.0F}, 0);
    std::vector<int> in;
    CHECK(failure_of([&] { me.world().recv_resize(in, 0); }) == weft::errc::mismatch);
}

TEST_SUITE_END();

}  // namespace test
