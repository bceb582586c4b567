#include "collectives/properties.hpp"
#include "support/internals.hpp"

#include <mutex>
#include <set>
#include <thread>

namespace test {
namespace {

// Member 0 is the calling thread.
void with_members(int size, const std::function<void(weft::agent_group::member)>& body) {
    weft::agent_group group(size);
    std::vector<std::jthread> others;
    for (int i = 1; i < size; ++i) others.emplace_back(body, group[i]);
    body(group[0]);
}

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("every collective is right when ranks use groups of different sizes, or none") {
    on_every_rank([](comm& world) {
        std::mt19937 script(3);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
        for (int i = 0; i < 3 * collective_count; ++i) {
            const trial one(random_problem(script, i % collective_count, world.size()), world.rank(),
                            i % 2 == 0);
            const int members = (world.rank() + i) % 4;
            if (members == 0) one.call(world, true).wait();
            if (members > 0)
                with_members(members,
                             [&](auto who) { one.call(world, (i + who.index()) % 3 != 0, who).wait(); });
            CHECK(one.right());
        }
    });
}

TEST_CASE("a group's message keeps member 0's place, and its buffer is untouched until all have called") {
    on_a_pair([](comm& world, int other, bool first) {
        for (const std::size_t size : {10, 5000, 3000000}) {
            weft::agent_group group(2);
            bytes data(size);
            bytes later = pattern(first ? 3 : 0, 0);
            const auto call = [&](int member) {
                return first ? world.isend(data, other, 0, group[member])
                             : world.irecv(data, other, 0, group[member]);
            };
            weft::request zero = call(0);
            weft::request after = first ? world.isend(later, other) : world.irecv_resize(later, other);
            if (!first) after.wait();
            CHECK_FALSE(zero.wait_for(2ms));
            CHECK((data == bytes(size)));
            if (first) std::ranges::copy(pattern(size, 8), data.begin());
            CHECK(call(1).wait().bytes == size);
            CHECK(zero.wait().bytes == size);
            after.wait();
            CHECK((data == pattern(size, 8) && later.size() == 3));
        }
    });
}

TEST_CASE("a member's wait ends although member 0 does not wait") {
    on_a_pair([](comm& world, int other, bool first) {
        weft::agent_group group(2);
        bytes data = first ? pattern(2000000, 1) : bytes(2000000);
        const auto call = [&](int member) {
            return first ? world.isend(data, other, 0, group[member])
                         : world.irecv(data, other, 0, group[member]);
        };
        std::jthread early([&] { call(1).wait(); });
        if (first) std::this_thread::sleep_for(20ms);  // by when it sleeps soundly
        const weft::request zero = call(0);
        early.join();
        CHECK((zero.done() && data == pattern(2000000, 1)));
    });
}

TEST_CASE("members may mix a standard operation with their own, but not with another") {
    on_every_rank([](comm& world) {
        int value = 1;
        with_members(3, [&](weft::agent_group::member who) {
            const auto reduce_with = [&](auto last) {
                if (who.index() == 0)
                    world.allreduce(
                        value, value, [](int a, int b) { return a + b; }, who);
                if (who.index() == 1) world.allreduce(value, value, std::plus{}, who);
                if (who.index() == 2) world.allreduce(value, value, last, who);
            };
            CHECK(failure_of([&] { reduce_with(weft::max); }) == weft::errc::mismatch);
            reduce_with(std::plus<int>{});
        });
        CHECK(value == world.size());
    });
}

TEST_CASE("members that disagree all get a mismatch, and no message is lost") {
    on_a_pair([](comm& world, int other, bool first) {
        std::array<int, 2> values{};
        if (!first) world.probe(other);
        if (first) world.send(5, other);
        with_members(2, [&](auto who) {
            int& own = values[who.index()];
            CHECK(failure_of([&] {
                      first ? world.send(own, other, 0, who) : void(world.recv(own, other, 0, who));
                  }) == weft::errc::mismatch);
            CHECK(failure_of([&] { world.broadcast(values, who.index(), who); }) == weft::errc::mismatch);
            CHECK(failure_of([&] {
                      world.send(values, who.index() == 1 ? -4 : other, 0, who);
                  }).says("rank -4"));
        });
        if (first) return world.send(6, other);
        for (int& each : values) world.recv(each, other);
        CHECK((values == std::array{5, 6}));
    });
}

TEST_CASE("members with endpoints of their own stripe a large message over them") {
    endpoint_set endpoints(own_count());
    const int last = endpoints.world_size() - 1;
    const bool sends = endpoints.process_rank() == 0;
    if (endpoints.process_count() == 1 ||
        !(sends || endpoints.locate(last).process == endpoints.process_rank()))
        return;
    weft::agent_group group(endpoints.size());
    comm& owner = endpoints[sends ? 0 : endpoints.size() - 1].world();
    const bytes message = pattern(40'000'000, 6);
    bytes in(message.size());
    endpoints.run([&](agent& me) {
        const auto who = group[sends ? me.endpoint().index() : endpoints.size() - 1 - me.endpoint().index()];
        for (int i = 0; i < 3; ++i)
            sends ? owner.send(message, last, 0, who) : void(owner.recv(in, 0, 0, who));
        CHECK((sends || in == message));
        if (sends) CHECK(core_of(me.world()).traffic().sent > 0);
    });
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("alone");

TEST_CASE("members share a large reduction, and get the bits that one thread does") {
    on_threads(2, [](comm& world) {
        std::mutex mutex;
        std::set<std::thread::id> workers;
        std::atomic<bool> shared{false};
        const auto add = [&](double a, double b) {  // rank 0's first thread stalls until another joins in
            while (world.rank() == 0 && !shared) {
                const std::scoped_lock lock(mutex);
                workers.insert(std::this_thread::get_id());
                shared = workers.size() > 1;
            }
            return a + b;
        };
        const std::vector<double> in(400000, 0.1 + world.rank());
        std::vector<double> together(in.size());
        std::vector<double> alone(in.size());
        with_members(world.rank() == 0 ? 2 : 1,
                     [&](auto who) { world.allreduce(in, together, weft::reproducible(add), who); });
        world.allreduce(in, alone, weft::reproducible(std::plus{}));
        CHECK((together == alone && (world.rank() == 1 || shared)));
    });
}

TEST_CASE("an exception unwinds past a group's request that lacks a member") {
    const auto body = [](comm& world) {
        weft::agent_group group(2);
        int value = 0;
        const weft::request receiving = world.irecv(value, 0, 0, group[0]);
        throw std::range_error("early");
    };
    CHECK_THROWS_AS(on_threads(1, body), std::range_error);
}

TEST_CASE("a group's size and its members' indexes are checked") {
    CHECK(failure_of([] { weft::agent_group(0); }) == weft::errc::invalid_argument);
    CHECK(failure_of([] { weft::agent_group(2)[2]; }).says("index 2"));
    CHECK(failure_of([] { weft::agent_group(2)[-1]; }) == weft::errc::invalid_argument);
}

TEST_CASE("members that wait for one that never calls fail when the job does, or the group goes") {
    on_threads(1, [](comm& world) {
        int value = 0;
        weft::request orphan;
        {
            weft::agent_group group(2);
            orphan = world.irecv(value, 0, 0, group[0]);
        }
        CHECK(failure_of([&] { orphan.wait(); }) == weft::errc::cancelled);

        weft::agent_group group(3);
        const std::jthread waiting(
            [&] { CHECK(failure_of([&] { world.barrier(group[1]); }) == weft::errc::aborted); });
        std::this_thread::sleep_for(5ms);
        world.abort("no more");
    });
}

TEST_SUITE_END();
}  // namespace test
