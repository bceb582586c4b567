#include "support/harness.hpp"

#include <weft/counters.hpp>
#include <weft/layout.hpp>
#include <weft/partitioned.hpp>

#include <random>

namespace test {

namespace {

using weft::partitioned_recv;
using weft::partitioned_send;

template <class T>
std::span<T> part_of(std::vector<T>& whole, std::size_t parts, std::size_t part) {
    return std::span(whole).subspan(part * (whole.size() / parts), whole.size() / parts);
}

void await_part(partitioned_recv& receive, std::size_t part) {
    while (!receive.arrived(part)) {
    }
}

// Two plain threads fill the parts in a random order, while a third checks each part as it arrives.
void fill_in_rounds(comm& world, int to, int from, std::size_t size, std::size_t sent_parts,
                    std::size_t received_parts) {
    bytes out(size);
    bytes in(size);
    partitioned_send send(world, weft::any_const_buffer(out.data(), size, weft::datatype(1)), sent_parts, to,
                          5);
    partitioned_recv receive(world, weft::any_buffer(in.data(), size, weft::datatype(1)), received_parts,
                             from, 5);
    std::vector<std::size_t> order(sent_parts);
    std::iota(order.begin(), order.end(), 0);
    std::mt19937 random(world.rank());
    for (std::uint64_t round = 0; round < 3; ++round) {
        bytes expected = pattern(size, round);
        std::shuffle(order.begin(), order.end(), random);
        std::array requests{send.start(), receive.start()};
        std::atomic<std::size_t> next = 0;
        const auto fill = [&] {
            for (std::size_t i = 0; (i = next++) < sent_parts; send.ready(order[i]))
                std::ranges::copy(part_of(expected, sent_parts, order[i]),
                                  part_of(out, sent_parts, order[i]).begin());
        };
        const std::jthread one(fill);
        const std::jthread two(fill);
        const std::jthread checker([&] {
            for (std::size_t part = 0; part < received_parts; ++part) {
                await_part(receive, part);
                CHECK(std::ranges::equal(part_of(in, received_parts, part),
                                         part_of(expected, received_parts, part)));
            }
        });
        weft::wait_all(requests);
        const weft::status got = requests[1].wait();
        CHECK((got.source == from && got.tag == 5 && got.bytes == size));
    }
}

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("plain threads fill a partitioned message in any order, and the sides cut it as they like") {
    using weft::options;
    for (const options& settings :
         {options{}, options{.thread_level = weft::thread_level::multiple, .checking = true}}) {
        on_every_rank(
            [](comm& world) {
                const int to = (world.rank() + 1) % world.size();
                const int from = (world.rank() + world.size() - 1) % world.size();
                fill_in_rounds(world, to, from, 0, 3, 2);
                fill_in_rounds(world, to, from, 2100, 300, 7);
                fill_in_rounds(world, to, from, 600'000, 4, 75);
                fill_in_rounds(world, world.rank(), world.rank(), 66, 33, 1);
            },
            settings);
    }
}

TEST_CASE("a part arrives before the others are ready, while the receiver's agent is outside weft") {
    on_a_pair([](comm& world, int other, bool /*first*/) {
        for (const std::size_t size : {16, 2'400'000}) {
            const bytes out = pattern(size, 1);
            bytes in(size);
            partitioned_send send(world, out, 2, other);
            partitioned_recv receive(world, in, 2, other);
            std::array requests{send.start(), receive.start()};
            send.ready(1);
            std::thread([&] { await_part(receive, 1); }).join();
            CHECK_FALSE(receive.arrived(0));
            CHECK(in.back() == out.back());
            int token = 0;
            world.sendrecv(0, other, token, other);
            send.ready(0);
            weft::wait_all(requests);
            CHECK((in == out && receive.arrived(0)));
        }
    });
}

TEST_CASE("partitioned messages match in order and apart from others, even if one is never used") {
    on_a_pair([](comm& world, int other, bool /*first*/) {
        std::array out{1, 2, 3};
        std::array<int, 3> in{};
        weft::request plain = world.irecv(in[0], other, weft::any_tag);
        (void)partitioned_recv(world, in[0], 1, other);
        (void)partitioned_send(world, out[0], 1, other);
        std::array sends{partitioned_send(world, out[1], 1, other),
                         partitioned_send(world, out[2], 1, other)};
        std::array receives{partitioned_recv(world, in[1], 1, other),
                            partitioned_recv(world, in[2], 1, weft::any_source, weft::any_tag)};
        for (const std::size_t i : {1, 0}) {
            std::array requests{sends[i].start(), receives[i].start()};
            sends[i].ready(0);
            weft::wait_all(requests);
        }
        world.send(1, other);
        plain.wait();
        CHECK((in == out));
    });
}

TEST_CASE("a partitioned sender may be rounds ahead, and either buffer may be a layout") {
    on_every_rank([](comm& world) {
        std::vector<int> out(12);
        std::vector<int> in(18);
        if (world.size() == 1) return;
        if (world.rank() == 0) {
            partitioned_send send(world, weft::strided(out, 6, 1, 2), 3, world.size() - 1);
            for (int round = 0; round < 200; ++round) {
                std::iota(out.begin(), out.end(), round);
                weft::request sending = send.start();
                for (const std::size_t part : {2, 0, 1}) send.ready(part);
            }
        } else if (world.rank() == world.size() - 1) {
            partitioned_recv receive(world, weft::strided(in, 6, 1, 3), 2, 0);
            for (int round = 0; round < 200; ++round) {
                receive.start().wait();
                for (int i = 0; i < 6; ++i) REQUIRE(in[3 * static_cast<std::size_t>(i)] == round + 2 * i);
            }
        }
    });
}

TEST_CASE("partitioned messages of different sizes fail on both sides, and the job goes on") {
    on_a_pair([](comm& world, int other, bool /*first*/) {
        const bytes out(8);
        bytes in(12);
        partitioned_send send(world, out, 2, other);
        partitioned_recv receive(world, in, 2, other);
        for (int round = 0; round < 2; ++round) {
            std::array requests{send.start(), receive.start()};
            CHECK(failure_of([&] { await_part(receive, 0); }) == weft::errc::mismatch);
            for (weft::request& each : requests)
                CHECK(
                    failure_of([&] { each.wait(); }).says("a send of 8 bytes has met a receive of 12 bytes"));
        }
        int token = 0;
        world.sendrecv(0, other, token, other);
    });
}

TEST_CASE("a part that a plain thread has yet to make ready is no deadlock, whatever the agents wait for") {
    on_a_pair([](comm& world, int other, bool first) {
        int value = 4;
        if (world.size() == 1) return;
        if (!first) return partitioned_recv(world, value, 1, other).start().wait(), world.send(value, other);
        partitioned_send send(world, value, 1, other);
        weft::request sending = send.start();
        const std::jthread late([&] { std::this_thread::sleep_for(400ms), send.ready(0); });
        int echo = 0;
        world.recv(echo, other);
        CHECK(echo == 4);
    });
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("alone");

TEST_CASE("between threads, parts leave while the sender's agent never calls weft") {
    std::atomic<bool> seen = false;
    on_threads(2, [&](comm& world) {
        std::vector values{1, 2, 3};
        if (world.rank() == 1) {
            partitioned_recv receive(world, values, 3, 0);
            weft::request receiving = receive.start();
            await_part(receive, 0), await_part(receive, 2);
            return seen = true, seen.notify_all();
        }
        partitioned_send send(world, values, 3, 1);
        weft::request sending = send.start();
        std::thread([&] { send.ready(0), send.ready(2), seen.wait(false), send.ready(1); }).join();
    });
}

TEST_CASE("partitioned messages refuse misuse, and go on") {
    on_threads(1, [](comm& world) {
        std::vector<int> out(6, 1);
        std::vector<int> in(6);
        CHECK(failure_of([&] {
                  partitioned_send(world, out, 4, 0);
              }).says("6 elements do not make 4 equal parts"));
        CHECK(failure_of([&] { partitioned_recv(world, in, 0, 0); }) == weft::errc::invalid_argument);
        CHECK(failure_of([&] { partitioned_recv(world, in, SIZE_MAX, 0); }) == weft::errc::limit_exceeded);
        CHECK(failure_of([&] { partitioned_send(world, out, 2, 1); }) == weft::errc::invalid_argument);
        CHECK(failure_of([&] { partitioned_send(world, out, 2, 0, weft::any_tag); }).says("wildcard"));

        partitioned_send moved(world, out, 2, 0);
        partitioned_send send = std::move(moved);
        partitioned_recv receive(world, in, 3, 0);
        // NOLINTNEXTLINE(bugprone-use-after-move)
        CHECK(failure_of([&] { moved.ready(0); }).says("moved from"));
        CHECK(failure_of([&] { send.ready(0); }).says("before start()"));
        CHECK(failure_of([&] { receive.arrived(0); }).says("before start()"));
        std::thread([&] {
            CHECK(failure_of([&] { (void)send.start(); }) == weft::errc::not_attached);
        }).join();

        std::array requests{send.start(), receive.start()};
        send.ready(0);
        CHECK(failure_of([&] { send.ready(0); }).says("part 0 is ready a second time"));
        CHECK(failure_of([&] { send.ready(2); }).says("part 2 is not among the 2"));
        CHECK(failure_of([&] { receive.arrived(3); }) == weft::errc::invalid_argument);
        CHECK(failure_of([&] { (void)send.start(); }).says("not complete"));
        CHECK(failure_of([&] { (void)receive.start(); }).says("not complete"));
        send.ready(1);
        weft::wait_all(requests);
        CHECK((in == out));
        CHECK(failure_of([&] { send.ready(1); }) == weft::errc::invalid_argument);
    });
}

TEST_CASE("a partitioned message may have no parts, or be for no_rank") {
    on_threads(2, [](comm& world) {
        std::vector<int> values;
        partitioned_send none(world, values, 0, 1 - world.rank());
        partitioned_recv nothing(world, values, 0, 1 - world.rank());
        std::array<int, 2> pair{};
        partitioned_send send(world, pair, 2, weft::no_rank);
        partitioned_recv receive(world, pair, 2, weft::no_rank);
        for (int round = 0; round < 2; ++round) {
            std::array requests{none.start(), nothing.start(), send.start(), receive.start()};
            CHECK(receive.arrived(1));
            send.ready(0), send.ready(1);
            weft::wait_all(requests);
            CHECK(requests[3].wait().source == weft::no_rank);
        }
    });
}

TEST_CASE("once all parts are ready, a partitioned message that cannot arrive is a deadlock") {
    const failure stuck = failure_of([] {
        on_threads(2, [](comm& world) {
            int value = 0;
            if (world.rank() == 1) return void(world.recv(value, 0, 3));
            partitioned_send send(world, value, 1, 1, 3);
            weft::request sending = send.start();
            const std::jthread late([&] { std::this_thread::sleep_for(150ms), send.ready(0); });
            sending.wait();
        });
    });
    CHECK(stuck == weft::errc::deadlock);
    CHECK(stuck.says("wait (partitioned_send) on world (partitioned) for tag 3 to be received by rank 1"));
    CHECK(stuck.says("which sent tag 3 on world (partitioned)"));
}

TEST_CASE("a partitioned send that is destroyed amid a round fails the job, and so ends a spin on arrived") {
    const failure ended = failure_of([] {
        on_threads(2, [](comm& world) {
            int value = 0;
            weft::request round;
            if (world.rank() == 0) {
                round = partitioned_send(world, value, 1, 1).start();
                return void(round.wait());
            }
            partitioned_recv receive(world, value, 1, 0);
            round = receive.start();
            std::thread([&] { CHECK(failure_of([&] { await_part(receive, 0); }).code); }).join();
            round.wait();
        });
    });
    CHECK(ended.says("destroyed before all its parts were ready"));
}

TEST_CASE("dropping a round's request fails the job if a part is missing, and waits if none is") {
    for (const std::size_t ready : {0, 1, 2}) {
        const std::array out{1, 2};
        std::array in{0, 0};
        const failure ended = failure_of([&] {
            on_threads(2, [&](comm& world) {
                if (world.rank() == 1) return void(partitioned_recv(world, in, 1, 0).start().wait());
                partitioned_send send(world, out, 2, 1);
                const weft::request forgotten = send.start();
                for (std::size_t part = 0; part < ready; ++part) send.ready(part);
            });
        });
        CHECK((ready == 2 ? in == out
                          : ended.says("its request was destroyed before all its parts were ready")));
    }
}

TEST_CASE("with checking, the elements of a partitioned message must fit") {
    endpoint_set endpoints(weft::bootstrap{}, 1, {.checking = true});
    agent me(endpoints[0]);
    const float out = 1;
    int in = 0;
    const partitioned_send send(me.world(), out, 1, 0);
    CHECK(failure_of([&] {
              partitioned_recv(me.world(), in, 1, 0).start().wait();
          }).says("floats does not fit"));
}

TEST_CASE("an observer sees each claimed receive, give and partitioned round once") {
    weft::basic_endpoint_set<weft::counting_profile> endpoints(weft::bootstrap{}, 1);
    weft::basic_agent<weft::counting_profile> me(endpoints[0]);
    std::vector<int> in;
    me.world().give(std::vector<int>(4), 0);
    me.world().recv_resize(in, me.world().claim(0));
    const std::vector<int> out(4);
    weft::basic_partitioned_send send(me.world(), out, 1, 0);
    weft::basic_partitioned_recv receive(me.world(), in, 2, 0);
    std::array requests{send.start(), receive.start()};
    send.ready(0);
    weft::wait_all(requests);
    for (const char* const call : {"give", "recv_resize", "partitioned_send", "partitioned_recv"})
        CHECK((endpoints[0].observer().by_call[call] == weft::counters::total{1, 16}));
}

TEST_SUITE_END();

}  // namespace test
