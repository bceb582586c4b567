#include "support/harness.hpp"

#include <weft/layout.hpp>

#include <random>

namespace test {

TEST_SUITE_BEGIN("ranks");

TEST_CASE("a claimed message of any size goes to its own receive, and the next to another") {
    on_a_pair([](comm& world, int other, bool /*first*/) {
        for (const std::size_t size : sizes) {
            const bytes one = pattern(size, 1);
            const bytes two = pattern(size, 2);
            std::array sends{world.isend(one, other, 3), world.isend(two, other, 3)};
            weft::message claimed = world.claim(weft::any_source, weft::any_tag);
            CHECK((claimed.status().source == other && claimed.status().tag == 3));
            CHECK(claimed.status().bytes == size);
            bytes in(size);
            world.recv(in, other, 3);
            CHECK((in == two));
            const weft::any_buffer erased(in.data(), in.size(), weft::datatype(1));
            CHECK(world.irecv(erased, std::move(claimed)).wait().bytes == size);
            CHECK((in == one));
            weft::wait_all(sends);
        }
    });
}

TEST_CASE("a claimed message goes into a layout or a resized vector, or is truncated") {
    for (const bool checking : {false, true}) {
        on_every_rank(
            [](comm& world) {
                const int to = (world.rank() + 1) % world.size();
                const int from = (world.rank() + world.size() - 1) % world.size();
                const std::vector out{1, 2, 3};
                CHECK_FALSE(world.try_claim(from, 9));
                std::array sends{world.isend(out, to), world.isend(out, to), world.isend(out, to)};

                std::vector<int> in(6);
                world.recv(weft::strided(in, 3, 1, 2), world.claim(from));
                CHECK((in == std::vector{1, 0, 2, 0, 3, 0}));

                std::optional<weft::message> tried;
                while (!tried) tried = world.try_claim(from);
                CHECK(world.recv_resize(in, std::move(*tried)).source == from);
                CHECK((in == out));

                int lone = 0;
                CHECK(failure_of([&] { world.recv(lone, world.claim(from)); }) == weft::errc::truncated);
                weft::wait_all(sends);
            },
            {.checking = checking});
    }
}

TEST_CASE("a claim passes a flood that waits for credit") {
    on_a_pair([](comm& world, int other, bool /*first*/) {
        const bytes out = pattern(1000, 1);
        std::vector<weft::request> sends;
        for (int left = 800; left >= 0; --left) sends.push_back(world.isend(out, other, left == 0 ? 1 : 0));
        bytes in;
        world.recv_resize(in, world.claim(other, 1));
        for (int left = 800; left > 0; --left) world.recv(in, world.claim(other));
        weft::wait_all(sends);
    });
}

TEST_CASE("a message that is dropped on another thread goes to the receive that waits for it") {
    on_a_pair([](comm& world, int other, bool /*first*/) {
        const bytes out = pattern(100'000, 1);
        weft::request sending = world.issend(out, other);
        weft::message claimed = world.claim(other);
        bytes in;
        weft::request receiving = world.irecv_resize(in, other);
        std::thread([&] { claimed = {}; }).join();
        receiving.wait(), sending.wait();
        CHECK((in == out));
    });
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("alone");

TEST_CASE("claims that are dropped in any order leave messages in the order of their arrival") {
    on_threads(1, [](comm& world) {
        std::mt19937 random(7);
        std::map<int, int> unmatched;  // the tag of each serial
        std::vector<std::pair<int, weft::message>> claims;
        for (int serial = 0; serial < 4000; ++serial) {
            // Wildcards come late, so that their index is built while there are claims.
            const int tag =
                serial > 200 && random() % 2 == 0 ? weft::any_tag : static_cast<int>(random() % 3);
            const int source = serial > 400 && random() % 2 == 0 ? weft::any_source : 0;
            const auto action = random() % 4;
            if (action == 0) {
                world.send(serial, 0, unmatched[serial] = static_cast<int>(random() % 3));
                world.try_probe(0, 99);
            } else if (action == 1 && !claims.empty()) {
                const auto dropped = claims.begin() + static_cast<std::ptrdiff_t>(random() % claims.size());
                unmatched[dropped->first] = dropped->second.status().tag;
                claims.erase(dropped);
            } else {
                const auto oldest = std::ranges::find_if(
                    unmatched, [&](const auto& each) { return tag == weft::any_tag || each.second == tag; });
                std::optional<weft::message> claimed = world.try_claim(source, tag);
                REQUIRE(claimed.has_value() == (oldest != unmatched.end()));
                if (!claimed) continue;
                int got = -1;
                if (random() % 3 == 0) {
                    world.recv(got, std::move(*claimed));
                    REQUIRE(got == oldest->first);
                } else {
                    claims.emplace_back(oldest->first, std::move(*claimed));
                }
                unmatched.erase(oldest);
            }
        }
    });
}

TEST_CASE("a hundred thousand claims are dropped last to first, and keep their order" *
          doctest::test_suite("long")) {
    on_threads(1, [](comm& world) {
        constexpr int count = 100'000;
        std::vector<weft::message> claims;
        for (int serial = 0; serial < count; ++serial) {
            world.give(std::vector{serial}, 0);
            claims.push_back(world.claim(0));
        }
        while (!claims.empty()) claims.pop_back();
        int in_order = 0;
        for (int serial = 0, got = -1; serial < count; ++serial)
            world.recv(got, 0), in_order += got == serial ? 1 : 0;
        CHECK(in_order == count);
    });
}

TEST_CASE("a claim from no_rank is received at once, and one that is misused loses nothing") {
    on_threads(1, [](comm& world) {
        std::vector in{5};
        CHECK(world.recv(in, world.claim(weft::no_rank)).source == weft::no_rank);
        CHECK(world.recv_resize(in, *world.try_claim(weft::no_rank)).bytes == 0);
        CHECK(in.empty());
        CHECK(failure_of([&] { world.recv(in, weft::message()); }).says("empty"));
        CHECK(failure_of([&] { (void)world.claim(1); }) == weft::errc::invalid_argument);

        comm other = world.dup();
        world.send(8, 0);
        int got = 0;
        CHECK(failure_of([&] { other.recv(got, world.claim(0)); }).says("another comm"));
        world.recv(got, 0);
        CHECK(got == 8);
    });
}

TEST_CASE("agents of one endpoint claim each message once") {
    endpoint_set endpoints(weft::bootstrap{}, 1, {.thread_level = weft::thread_level::multiple});
    std::atomic<std::size_t> total = 0;
    const auto work = [&] {
        agent me(endpoints[0]);
        for (std::size_t size = 0; size < 100; ++size) {
            const bytes out(size * 50);
            weft::request sending = me.world().isend(out, 0);
            weft::message claimed = me.world().claim(0);
            bytes in(claimed.status().bytes);
            total += me.world().recv(in, std::move(claimed)).bytes;
        }
    };
    std::thread second(work);
    work();
    second.join();
    CHECK(total == 2 * 50 * 4950);
}

TEST_CASE("a claim that is kept shows in a deadlock's report, and may outlive its set") {
    weft::message kept;
    const failure stuck = failure_of([&] {
        endpoint_set endpoints(weft::bootstrap{}, 2);
        endpoints.run([&](agent& me) {
            if (me.world().rank() == 0) return me.world().ssend(1, 1, 4);
            kept = me.world().claim(0, 4);
            (void)me.world().claim(0, 4);
        });
    });
    CHECK(stuck == weft::errc::deadlock);
    CHECK(stuck.says("waits in claim on world for tag 4 from rank 0"));
    CHECK(stuck.says("has not received tag 4 from rank 0"));
    CHECK(stuck.says("(4 bytes, claimed)"));
    CHECK(kept.status().tag == 4);
}

TEST_SUITE_END();

}  // namespace test
