#include "support/harness.hpp"

#include <weft/layout.hpp>

namespace test {

namespace {

void on_a_checked_pair(const std::function<void(comm&, int other, bool first)>& body) {
    on_every_rank(
        [&](comm& world) {
            const int last = world.size() - 1;
            if (world.rank() == 0 || world.rank() == last)
                body(world, last - world.rank(), world.rank() == 0);
        },
        {.checking = true});
}

// What running or closing two checked endpoints of this process throws.
failure failure_when_checked(const std::function<void(comm&)>& body) {
    return failure_of([&] {
        endpoint_set endpoints(weft::bootstrap{}, 2, {.checking = true});
        endpoints.run([&](agent& me) { body(me.world()); });
        endpoints.close();
    });
}

struct checked_point {
    double x, y;
};
struct checked_range {
    long first, last;
};

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("with checking, no send is buffered, and collectives work as ever") {
    on_a_checked_pair([](comm& world, int other, bool /*first*/) {
        for (const int to : {other, world.rank()}) {
            for (const std::size_t size : {0, 8, 5000}) {
                const bytes out = pattern(size, 1);
                bytes in(size);
                weft::agent_group group(1);
                std::array sends{world.isend(out, to), world.isend(out, to, 0, group[0])};
                CHECK_FALSE((sends[0].wait_for(5ms) || sends[1].wait_for(5ms)));
                int token = 0;
                world.sendrecv(0, other, token, other, 1);
                world.recv(in, to), world.recv(in, to);
                weft::wait_all(sends);
                CHECK((in == out));
            }
        }
    });
    on_every_rank([](comm& world) { CHECK(world.allreduce(1, std::plus{}) == world.size()); },
                  {.checking = true});
}

TEST_CASE("with checking, a message's elements must fit its receive") {
    on_a_checked_pair([](comm& world, int other, bool first) {
        const auto pass = [&](const auto& out, auto&& in) {
            return failure_of([&] { first ? world.send(out, other) : void(world.recv(in, other)); });
        };
        const auto refused = [&](const failure& got, const std::string& words) {
            CHECK_MESSAGE((first ? !got.code : got == weft::errc::mismatch && got.says(words)), got.what);
        };
        std::vector<double> doubles(20000);
        std::vector<long> longs(20000);
        refused(pass(1.0, longs[0]), "a message of doubles does not fit a buffer of longs");
        refused(pass(longs, doubles), "a message of longs does not fit a buffer of doubles");
        refused(pass(weft::strided(doubles, 4, 1, 2), weft::strided(longs, 4, 1, 3)), "doubles");
        refused(pass(std::array{1, 2}, longs), "ints");
        refused(pass(checked_point{}, checked_range{}), "another class");
        std::vector<float> resized;
        refused(
            failure_of([&] { first ? world.send(doubles, other) : void(world.recv_resize(resized, other)); }),
            "floats");

        CHECK_FALSE(pass(doubles, doubles).code);
        CHECK_FALSE(pass(bytes(16), doubles).code);
        CHECK_FALSE(pass(1.0, bytes(8)).code);
        CHECK_FALSE(pass(checked_point{}, doubles).code);
        CHECK_FALSE(pass(std::vector<std::array<double, 2>>(1), checked_point{}).code);
        CHECK_FALSE(pass(std::vector<int>(), doubles).code);
    });
}

TEST_CASE("with checking, a send fails if its buffer changes while it is pending") {
    on_a_checked_pair([](comm& world, int other, bool first) {
        std::vector<int> data(100000);
        const auto change = [&](auto&& buffer, int index) {
            int token = 0;
            if (!first) return world.recv(token, other, 1), world.recv(data, other), failure{};
            weft::request sending = world.isend(buffer, other);
            ++data[index];
            world.send(token, other, 1);
            return failure_of([&] { sending.wait(); });
        };
        for (const failure& got :
             {change(data[0], 0), change(data, 99999), change(weft::strided(data, 9, 1, 2), 4)})
            CHECK((got == weft::errc::mismatch && got.says("buffer changed")) == first);
        CHECK_FALSE(change(weft::strided(data, 9, 1, 2), 3).code);
    });
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("alone");

TEST_CASE("with checking, a changed buffer fails the job if the send's request is dropped") {
    for (const bool ends_first : {false, true}) {
        const failure got = failure_when_checked([&](comm& world) {
            int value = 0;
            if (world.rank() == 1) return world.recv(value, 0, 1), void(world.recv(value, 0));
            weft::request dropped = world.isend(value, 1);
            ++value;
            world.send(0, 1, 1);
            while (ends_first && !dropped.test()) {
            }
        });
        CHECK_MESSAGE((got == weft::errc::mismatch && got.says("buffer changed")), got.what);
    }
}

TEST_CASE("with checking, two ranks that both send first are deadlocked") {
    const failure got = failure_when_checked([](comm& world) {
        int value = 0;
        world.send(value, 1 - world.rank());
        world.recv(value, 1 - world.rank());
    });
    CHECK_MESSAGE(got == weft::errc::deadlock, got.what);
}

TEST_CASE("with checking, close() reports a send that is still pending") {
    const int value = 0;
    weft::request pending;
    const failure got = failure_when_checked([&](comm& world) {
        if (world.rank() == 0) pending = world.isend(value, 1, 77);
    });
    CHECK_MESSAGE((got == weft::errc::mismatch && got.says("never received") && got.says("77")), got.what);
    CHECK(pending.done());
}

TEST_SUITE_END();

}  // namespace test
