#include "support/internals.hpp"

#include <cstring>
#include <numeric>
#include <thread>

namespace test {
TEST_SUITE_BEGIN("ranks");

TEST_CASE("messages of every size arrive whole, around a ring, by every kind of call" *
          needs(profile::tags)) {
    on_every_rank([](comm& world) {
        const int next = (world.rank() + 1) % world.size();
        const int previous = (world.rank() + world.size() - 1) % world.size();
        for (int lap = 0; lap < 2; ++lap) {  // by the second, channels between processes have their rings
            for (const std::size_t size : sizes) {
                const bytes out = pattern(size, world.rank());
                const bytes expected = pattern(size, previous);
                bytes in(size);
                weft::request receiving = world.irecv(in, previous, 1);
                world.send(out, next, 1);
                const weft::status got = receiving.wait();
                CHECK((got.source == previous && got.tag == 1 && got.bytes == size && in == expected));

                weft::request sending = world.issend(out, next, INT_MAX);
                world.recv(in = bytes(size), previous, INT_MAX);
                sending.wait();
                CHECK((in == expected));

                world.sendrecv(in = out, next, in, previous);
                CHECK((in == expected));
            }
        }
    });
}

TEST_CASE("a rank can send to itself, and to no_rank") {
    on_every_rank([](comm& world) {
        for (const std::size_t size : sizes) {
            bytes in(size);
            world.sendrecv(pattern(size, 3), world.rank(), in, world.rank());
            CHECK((in == pattern(size, 3)));
        }
        int untouched = 5;
        world.send(1, weft::no_rank);
        CHECK(world.recv(untouched, weft::no_rank).source == weft::no_rank);
        CHECK(world.irecv(untouched, weft::no_rank).done());
        CHECK(world.probe(weft::no_rank).bytes == 0);
        CHECK(untouched == 5);
    });
}

TEST_CASE("a stream of small messages keeps its order, however far the sender is ahead") {
    on_a_pair([](comm& world, int other, bool first) {
        int out_of_order = 0;
        for (int i = 0, got = 0; i < 50000; ++i) {
            if (first) world.send(i, other);
            if (!first) out_of_order += world.recv(got, other).bytes == sizeof got && got == i ? 0 : 1;
        }
        CHECK(out_of_order == 0);
    });
}

TEST_CASE("a burst of sends of mixed sizes arrives whole and in order, beyond the credit too") {
    on_a_pair([](comm& world, int other, bool first) {
        const auto message = [](std::size_t i) { return pattern(i % 199 == 0 ? 70000 : i * 37 % 1100, i); };
        std::vector<bytes> all(3000);
        std::vector<weft::request> requests;
        for (std::size_t i = 0; i < all.size(); ++i) {
            all[i] = first ? message(i) : bytes(message(i).size());
            requests.push_back(first ? world.isend(all[i], other) : world.irecv(all[i], other));
        }
        weft::wait_all(requests);
        int wrong = 0;
        for (std::size_t i = 0; i < all.size(); ++i) wrong += all[i] == message(i) ? 0 : 1;
        CHECK(wrong == 0);
    });
}

TEST_CASE("small sends that have room are not withdrawn with their requests") {
    on_a_pair([](comm& world, int other, bool first) {
        std::vector<int> values(12);
        world.sendrecv(1, other, values[0], other);  // connects
        if (first) {
            std::iota(values.begin(), values.end(), 0);
            for (const int& value : values) const weft::request dropped = world.isend(value, other);
            world.send(-1, other);
        } else {
            int count = 0;
            for (int got = 0; world.recv(got, other), got >= 0;) CHECK(got == count++);
            CHECK(count == 12);
        }
    });
}

TEST_CASE("two ranks can both send a few kilobytes before either receives") {
    on_a_pair([](comm& world, int other, bool /*first*/) {
        for (const std::size_t size : {8, 2000, 16000}) {
            bytes in(size);
            world.send(pattern(size, 1), other);
            world.recv(in, other);
            CHECK((in == pattern(size, 1)));
        }
    });
}

TEST_CASE("a synchronous send waits for its receive" * needs(profile::tags)) {
    on_a_pair([](comm& world, int other, bool first) {
        int value = first ? 7 : 0;
        if (first) {
            weft::request sending = world.issend(value, other, 1);
            CHECK_FALSE(sending.wait_for(30ms));
            world.ssend(0, other, 2);
            sending.wait();
        } else {
            world.recv(value, other, 2);
            world.recv(value, other, 1);
        }
        CHECK(value == 7);
    });
}

TEST_CASE("a message goes to the earliest receive that admits it" *
          needs(profile::wildcards && profile::tags)) {
    on_a_pair([](comm& world, int other, bool first) {
        if (first) {
            world.probe(other, 9);
            for (int i = 1; i <= 5; ++i) world.send(i, other, 4);
            return;
        }
        std::array<int, 5> got{};
        std::array requests{world.irecv(got[0], other, weft::any_tag), world.irecv(got[1], other, 4),
                            world.irecv(got[2], weft::any_source, weft::any_tag),
                            world.irecv(got[3], weft::any_source, 4), world.irecv(got[4], other, 4)};
        world.send(0, other, 9);
        weft::wait_all(requests);
        CHECK((got == std::array{1, 2, 3, 4, 5}));
    });
}

TEST_CASE("messages of unknown sizes from any source are each whole, and in order for each sender" *
          needs(profile::wildcards && profile::tags)) {
    on_every_rank([](comm& world) {
        if (world.rank() != 0) {
            for (const std::size_t size : sizes)
                world.send(pattern(size, world.rank()), 0, static_cast<int>(size % 5));
            return;
        }
        std::vector<std::size_t> seen(world.size());
        bytes in(3);
        for (std::size_t i = 0; i < sizes.size() * (world.size() - 1); ++i) {
            const weft::status probed = world.probe(weft::any_source, weft::any_tag);
            const weft::status got = i % 2 == 0
                                         ? world.recv_resize(in, weft::any_source, weft::any_tag)
                                         : world.irecv_resize(in, weft::any_source, weft::any_tag).wait();
            CHECK((probed.source == got.source && probed.tag == got.tag && probed.bytes == got.bytes));
            CHECK((in == pattern(sizes[seen[got.source]++], got.source)));
        }
        CHECK_FALSE(world.try_probe(weft::any_source, weft::any_tag));
    });
}

TEST_CASE("a message that is too long is truncated, with both sizes, and its sender completes") {
    on_a_pair([](comm& world, int other, bool first) {
        for (const std::size_t size : {100, 5000, 3000000}) {
            if (first) {
                world.send(pattern(size, 0), other);
                world.send(size, other);
                continue;
            }
            bytes in(size, 0xee);
            const failure got = failure_of([&] { world.recv(std::span(in).first(size / 2), other); });
            CHECK(got == weft::errc::truncated);
            CHECK((got.says(std::to_string(size)) && got.says(std::to_string(size / 2))));
            CHECK((bytes(in.begin() + std::ssize(in) / 2, in.end()) == bytes(size / 2, 0xee)));
            std::size_t next = 0;
            world.recv(next, other);
            CHECK(next == size);
        }
    });
}

TEST_CASE("a message that is no whole number of elements is a mismatch") {
    on_a_pair([](comm& world, int other, bool first) {
        if (first) {
            for (const std::size_t size : {13, 4, 13, 16}) world.send(bytes(size), other);
            return;
        }
        std::vector<double> many(4);
        double one = 0;
        CHECK(failure_of([&] { world.recv(many, other); }) == weft::errc::mismatch);
        CHECK(failure_of([&] { world.recv(one, other); }) == weft::errc::mismatch);
        CHECK(failure_of([&] { world.recv_resize(many, other); }) == weft::errc::mismatch);
        CHECK(world.recv(many, other).count<double>() == 2);
    });
}

TEST_CASE("a receive of 10 MB that is cancelled as its send arrives loses nothing" * needs(profile::tags)) {
    on_a_pair([](comm& world, int other, bool first) {
        const bytes message = pattern(10'000'000, 1);
        bytes in(message.size());
        for (int delay = 0; delay < 8; ++delay) {
            int token = 0;
            world.sendrecv(0, other, token, other, 1);
            if (first) {
                world.send(message, other);
                continue;
            }
            in.back() = in.front() = 0;
            weft::request receiving = world.irecv(in, other);
            for (int i = 0; i < delay * delay; ++i) receiving.test();
            if (receiving.cancel()) {
                CHECK(failure_of([&] { receiving.wait(); }) == weft::errc::cancelled);
                world.recv(in, other);
            } else {
                receiving.wait();
            }
            CHECK((in == message));
        }
    });
}

TEST_CASE("destroying a request withdraws its unmatched receive") {
    on_every_rank([](comm& world) {
        int dropped = 0;
        int kept = 0;
        { const weft::request receiving = world.irecv(dropped, world.rank()); }
        world.sendrecv(3, world.rank(), kept, world.rank());
        CHECK((dropped == 0 && kept == 3));
    });
}

TEST_CASE("wait_any returns each request once, and wait_all finishes all before it throws" *
          needs(profile::tags)) {
    on_every_rank([](comm& world) {
        std::array<int, 3> got{};
        std::array<weft::request, 4> requests;
        for (int i = 0; i < 3; ++i) requests[i + 1] = world.irecv(got[i], world.rank(), i);
        for (const int tag : {2, 0, 1}) {
            world.send(tag, world.rank(), tag);
            CHECK(weft::wait_any(requests) == tag + 1);
        }
        CHECK(weft::wait_any(requests) == requests.size());

        requests[0] = world.irecv(got[0], world.rank());
        requests[1] = world.irecv(got[1], world.rank());
        world.send(1.0, world.rank());
        world.send(42, world.rank());
        CHECK(failure_of([&] { weft::wait_all(requests); }) == weft::errc::truncated);
        CHECK(got[1] == 42);
        std::error_code code;
        requests[0].wait(code);
        CHECK(code == weft::errc::truncated);
    });
}

TEST_CASE("every endpoint keeps 32 sends of 128 KiB in flight") {
    on_every_rank([](comm& world) {
        const int to = (world.rank() + world.size() / 2) % world.size();
        const int from = (world.rank() - world.size() / 2 + world.size()) % world.size();
        std::vector<bytes> out;
        std::vector<bytes> in(32, bytes(128 << 10));
        for (int i = 0; i < 32; ++i) out.push_back(pattern(128 << 10, 100 * world.rank() + i));
        for (int round = 0; round < 3; ++round) {
            std::vector<weft::request> requests;
            for (bytes& each : out) requests.push_back(world.isend(each, to));
            for (bytes& each : in) requests.push_back(world.irecv(each = bytes(each.size()), from));
            weft::wait_all(requests);
            for (int i = 0; i < 32; ++i) CHECK((in[i] == pattern(128 << 10, 100 * from + i)));
        }
    });
}

TEST_CASE("a flood is held at its sender, and does not block a message whose receive is posted" *
          needs(profile::tags)) {
    on_a_pair([](comm& world, int other, bool first) {
        std::vector<std::array<int, 250>> values(5000);
        int token = 0;
        if (first) {
            std::vector<weft::request> requests;
            for (int i = 0; auto& each : values) {
                each.back() = i++;
                requests.push_back(world.isend(each, other, 1));
            }
            world.sendrecv(0, other, token, other, 2);
            const auto buffered = std::ranges::count_if(requests, &weft::request::done);
            CHECK(buffered * sizeof values[0] <= weft::detail::credit_window);
            world.send(0, other, 3);
            weft::wait_all(requests);
        } else {
            world.recv(token, other, 2);
            world.sendrecv(0, other, token, other, 2, 3);
            std::size_t kept = 0;
            core_of(world).in.for_each_unmatched(
                [&](const auto& each) { kept += each.copy.data() != nullptr ? each.offer.bytes : 0; });
            CHECK((kept > 0 && kept <= weft::detail::credit_window));
            for (auto& each : values) world.recv(each, other, 1);
            CHECK(std::ranges::all_of(values,
                                      [i = 0](const auto& each) mutable { return each.back() == i++; }));
        }
    });
}

TEST_CASE("bad arguments are refused by name, and the endpoint stays usable" *
          needs(profile::wildcards && profile::tags)) {
    on_every_rank([](comm& world) {
        int value = 0;
        const auto refused = [](const std::function<void()>& call, const std::string& words) {
            const failure got = failure_of(call);
            CHECK(got == weft::errc::invalid_argument);
            CHECK_MESSAGE(got.says(words), got.what);
        };
        refused([&] { world.send(1, -1); }, "rank -1");
        refused([&] { world.recv(value, world.size()); }, "rank " + std::to_string(world.size()));
        refused([&] { world.send(1, 0, -7); }, "tag -7");
        refused([&] { world.send(1, weft::any_source); }, "wildcard");
        refused([&] { world.isend(value, 0, weft::any_tag).wait(); }, "wildcard");
        refused([&] { world.probe(0, -2); }, "probe");
        refused([&] { world.sendrecv(1, world.rank(), value, -3); }, "rank -3");
        refused([&] { world.world_rank(world.size()); }, "world_rank");
        std::jthread([&] {
            CHECK(failure_of([&] { world.send(1, 0); }) == weft::errc::not_attached);
            CHECK(failure_of([&] { world.recv(value, 0); }) == weft::errc::not_attached);
            CHECK(failure_of([&] { world.barrier(); }) == weft::errc::not_attached);
        }).join();
        CHECK(world.allreduce(1, std::plus{}) == world.size());
        CHECK_FALSE(world.try_probe(weft::any_source, weft::any_tag));
    });
}

TEST_SUITE_END();

// The ranks spin, since falling asleep allocates, and the load of the machine decides how often they would.
TEST_CASE("small messages and collectives allocate nothing" * doctest::test_suite("resources")) {
    endpoint_set(weft::bootstrap{}, 2, {.waiting = weft::wait_policy::spin}).run([](agent& me) {
        comm& world = me.world();
        std::array<weft::request, 2> requests;
        std::array<int, 100> values{};
        const auto traffic = [&] {
            int in = 0;
            for (int i = 0; i < 2000; ++i) {
                requests = {world.irecv(in, 1 - world.rank()), world.isend(i, 1 - world.rank())};
                weft::wait_all(requests);
                world.sendrecv(i, 1 - world.rank(), in, 1 - world.rank());
                world.allreduce(values, values, weft::max);
                world.barrier();
            }
        };
        traffic();
        const std::size_t before = allocations_of_this_thread();
        traffic();
        CHECK(allocations_of_this_thread() - before < 200);  // of 10,000 calls
    });
}

TEST_CASE("2^31 + 17 bytes are sent and broadcast intact" * doctest::test_suite("huge")) {
    on_every_rank([](comm& world) {
        bytes data((std::size_t{1} << 31) + 17);
        const bytes tile = pattern(1000003, 5);
        const auto for_each_tile = [&](auto visit) {
            for (std::size_t at = 0; at < data.size(); at += tile.size())
                visit(&data[at], std::min(tile.size(), data.size() - at));
        };
        if (world.rank() == 0) {
            for_each_tile([&](unsigned char* at, std::size_t size) { std::memcpy(at, tile.data(), size); });
            world.send(data, 1);
            std::ranges::fill(data, 0);
        } else {
            CHECK(world.recv(data, 0).bytes == data.size());
        }
        world.broadcast(data, 1);
        for_each_tile(
            [&](unsigned char* at, std::size_t size) { CHECK(std::memcmp(at, tile.data(), size) == 0); });
    });
}

}  // namespace test
