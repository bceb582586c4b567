// Small puts and posts go their own ways, which must keep the order with all others.
#include "support/harness.hpp"

#include <weft/window.hpp>

namespace test {
TEST_SUITE_BEGIN("ranks");

TEST_CASE("a flush covers one put or several, on either side of a packet's size") {
    on_every_rank([](comm& world) {
        constexpr std::size_t most = 40000;
        weft::window<unsigned char> window(world, 3 * most);
        const int next = (world.rank() + 1) % world.size();
        std::uint64_t seed = 0;
        for (const std::size_t size : {0, 8, 16320, 16321, 16384, 32704, 32705, 32768, 40000}) {
            for (const std::size_t puts : {1, 3}) {
                const bytes sent = pattern(size, ++seed);
                for (std::size_t i = 0; i < puts; ++i) window.put(sent, next, i * most);
                window.flush(next);
                world.barrier();
                for (std::size_t i = 0; i < puts; ++i)
                    CHECK(std::ranges::equal(window.local().subspan(i * most, size), sent));
                world.barrier();
            }
        }
    });
}

TEST_CASE("a put within a rank's own part may overlap its source, whatever its size") {
    on_every_rank([](comm& world) {
        weft::window<unsigned char> window(world, 4096);
        for (const std::size_t size : {1, 8, 100, 2048, 2049}) {
            const bytes sent = pattern(size, size);
            window.put(sent, world.rank(), 0);
            window.put(window.local().first(size), world.rank(), 3);
            CHECK(std::ranges::equal(window.local().subspan(3, size), sent));
        }
    });
}

TEST_CASE("an offset that wraps around when counted in bytes reaches nothing") {
    on_every_rank([](comm& world) {
        weft::window<std::uint64_t> window(world, 2);
        std::uint64_t word = 1;
        for (const std::size_t offset : {SIZE_MAX / 8, SIZE_MAX / 8 + 1, SIZE_MAX}) {
            CHECK_THROWS_AS(window.put(word, 0, offset), weft::error);
            CHECK_THROWS_AS(window.get(word, 0, offset), weft::error);
            CHECK_THROWS_AS(window.fetch_add(word, 0, offset), weft::error);
            CHECK_THROWS_AS(window.accumulate(word, 0, offset, std::plus{}), weft::error);
        }
        window.sync();
        CHECK(window.local()[0] + window.local()[1] == 0);
    });
}

TEST_CASE("short posts do not pass long ones that wait for room") {
    on_a_pair([](comm& world, int other, bool first) {
        const auto sent = [](std::size_t number) {
            return pattern(number % 50 == 7 ? 30000 : number % 45, number);
        };
        constexpr std::size_t count = 1000;
        std::size_t got = 0;
        const weft::subscription checks =
            world.on_message(1, [&](std::span<const std::byte> message, int /*source*/) {
                CHECK(std::ranges::equal(message, sent(got++), {}, std::to_integer<unsigned char>));
            });
        const weft::subscription floods = world.on_message(0, [&](auto /*message*/, int source) {
            for (std::size_t i = 0; i < count; ++i) world.post(sent(i), source, 1);
        });
        for (int i = 0, value = 0; i < 40; ++i)
            world.sendrecv(i, other, value, other);  // until there is a ring
        if (first) world.post(0, other, 0), weft::this_thread::progress_until([&] { return got == count; });
        int value = 0;
        world.sendrecv(0, other, value, other);
    });
}

TEST_CASE("a handler outlasts its call if it sets another in its place") {
    on_every_rank([](comm& world) {
        std::vector<std::string> calls;
        weft::subscription current;
        current = world.on_message(0, [&, name = std::string(100, 'a')](auto /*message*/, int /*source*/) {
            current = {};
            current = world.on_message(0, [&](auto /*message*/, int /*source*/) { calls.emplace_back("b"); });
            calls.push_back(name);
        });
        for (int i = 0; i < 2; ++i) world.post(i, world.rank(), 0);
        world.quiesce();
        CHECK((calls == std::vector<std::string>{std::string(100, 'a'), "b"}));
    });
}

TEST_SUITE_END();
}  // namespace test
