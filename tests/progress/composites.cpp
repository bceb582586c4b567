// Operations that a library makes of others.
#include "support/harness.hpp"

#include <weft/composite.hpp>

using namespace test;

namespace {

// Starts each request when the one before has ended.
class in_turn final : public weft::composite {
public:
    using steps = std::vector<std::function<weft::request()>>;

    static weft::request start(comm& on, steps all) {
        return on.compose("in_turn", std::make_shared<in_turn>(std::move(all)));
    }

    explicit in_turn(steps all) : steps_(std::move(all)) {}

    void advance(std::vector<weft::request*>& awaited) override {
        if (next_ < steps_.size()) awaited.push_back(&(pending_ = steps_[next_++]()));
    }
    weft::status result() override { return pending_.wait(); }

private:
    steps steps_;
    std::size_t next_ = 0;
    weft::request pending_;
};

}  // namespace

TEST_CASE("a composite advances while its rank waits for something else" * doctest::test_suite("ranks")) {
    on_every_rank([](comm& world) {
        comm own = world.dup();
        int count = 1;
        const auto add_up = [&] { return own.iallreduce(count, count, std::plus{}); };
        weft::request squared = in_turn::start(own, {add_up, add_up});
        if (world.rank() == 0) squared.wait();
        world.barrier();
        squared.wait();
        CHECK(count == world.size() * world.size());
    });
}

TEST_SUITE("alone") {
    TEST_CASE("an event wakes a composite's sleeping rank, which is no deadlock meanwhile") {
        weft::event later;
        const std::jthread setter([&] { std::this_thread::sleep_for(500ms), later.set(); });
        on_threads(1, [&](comm& world) {
            const int out = 7;
            const weft::request send =
                in_turn::start(world, {[&] { return later.next(); }, [&] { return world.isend(out, 0); }});
            int in = 0;
            world.recv(in, 0);
            CHECK(in == out);
        });
    }

    TEST_CASE("composites that end in order cost nothing until their turn") {
        struct counted final : weft::composite {
            explicit counted(int& total) : looks(total) {}
            void advance(std::vector<weft::request*>& awaited) override {
                if (pending.operation() != nullptr) return;
                pending = weft::make_request([this, left = 3]() mutable { return ++looks, --left == 0; });
                awaited.push_back(&pending);
            }
            weft::status result() override { return {}; }
            bool ends_in_order() const noexcept override { return true; }

            int& looks;
            weft::request pending;
        };
        on_threads(1, [](comm& world) {
            int looks = 0;
            std::vector<weft::request> all(100);
            for (weft::request& each : all) each = world.compose("counted", std::make_shared<counted>(looks));
            all[9].wait();
            CHECK(looks < 40);
        });
    }

    TEST_CASE("a step may destroy a pending request, while the operations after it end") {
        on_threads(1, [](comm& world) {
            int token = 0;
            weft::request later;
            const auto drop = [&] {
                world.give(std::vector{1}, 0, 2);
                (void)weft::make_request([&] { return later.done(); });
                CHECK(failure_of([&] { world.barrier(); }).says("must not wait"));
                return weft::request();
            };
            weft::request first = in_turn::start(world, {[&] { return world.irecv(token, 0, 1); }, drop});
            later = in_turn::start(world, {[&] { return world.irecv(token, 0, 2); }});
            world.send(1, 0, 1);
            first.wait();
            CHECK(later.done());
        });
    }

    TEST_CASE("a composite outlasts a step that throws while a request is pending") {
        on_threads(1, [](comm& world) {
            const auto throws = [&world, kept = std::vector{7}]() -> weft::request {
                try {
                    const weft::request pending = world.issend(kept[0], 0);
                    throw std::runtime_error("no way");
                } catch (const std::runtime_error&) {
                    CHECK(kept.at(0) == 7);
                    throw;
                }
            };
            const auto inner = [&] { return in_turn::start(world, {throws}); };
            CHECK(failure_of([&] { in_turn::start(world, {inner}).wait(); }) == weft::errc::aborted);
        });
    }

    TEST_CASE("a composite that awaits another endpoint's request ends the job") {
        endpoint_set endpoints(weft::bootstrap{}, 2);
        agent one(endpoints[0]);
        agent two(endpoints[1]);
        int value = 0;
        weft::request mixed = in_turn::start(one.world(), {[&] { return two.world().irecv(value, 0); }});
        CHECK(failure_of([&] { mixed.wait(); }).says("a request of another endpoint"));
    }

    TEST_CASE("what a composite's result throws fails its request alone") {
        on_threads(1, [](comm& world) {
            char small = 0;
            weft::request receive = in_turn::start(world, {[&] { return world.irecv(small, 0); }});
            world.send(1.0, 0);
            CHECK(failure_of([&] { receive.wait(); }) == weft::errc::truncated);
            CHECK(failure_of([&] { world.compose("nothing", nullptr).wait(); }) ==
                  weft::errc::invalid_argument);
            world.barrier();
        });
    }

    TEST_CASE("a step that throws ends the job, and with it composites within composites") {
        on_threads(2, [](comm& world) {
            if (world.rank() == 1) return;
            const auto inner = [&] { return in_turn::start(world, {[&] { return world.ibarrier(); }}); };
            weft::request outer = in_turn::start(world, {inner});
            CHECK(!outer.wait_for(1ms));
            weft::request thrower =
                in_turn::start(world, {[]() -> weft::request { throw std::runtime_error("no way"); }});
            CHECK(failure_of([&] { outer.wait(); }).says("no way"));
            CHECK(failure_of([&] { thrower.wait(); }) == weft::errc::aborted);
        });
    }
}
