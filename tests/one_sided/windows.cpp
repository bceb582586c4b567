// Each promise of the memory model is a litmus test here.
#include "support/harness.hpp"

#include <weft/window.hpp>

#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <thread>

namespace test {
TEST_SUITE_BEGIN("ranks");

TEST_CASE("a window starts zeroed, and puts and gets of every size reach every rank") {
    on_every_rank([](weft::comm& world) {
        weft::window<unsigned char> memory(world, sizes.back() + world.rank());
        CHECK(std::ranges::count(memory.local(), 0) == std::ssize(memory.local()));
        memory.sync();
        for (int shift = 0; const std::size_t size : sizes) {
            const int to = (world.rank() + ++shift) % world.size();
            const std::size_t offset = memory.size(to) - size;
            bytes data = pattern(size, to);
            shift % 2 == 0 ? memory.put(data, to, offset) : void(memory.iput(data, to, offset).wait());
            std::ranges::fill(data, 0);  // the source may be reused at once
            memory.sync();
            CHECK(std::ranges::equal(memory.local().last(size), pattern(size, world.rank())));
            shift % 2 == 0 ? void(memory.iget(data, to, offset).wait()) : memory.get(data, to, offset);
            CHECK((data == pattern(size, to)));
            memory.sync();
        }
        for (int rank = 0; rank < world.size(); ++rank) {
            const int first = world.endpoint().process().world_rank(0);
            const bool in_process = rank >= first && rank < first + world.endpoint().process().size();
            CHECK(memory.direct(rank).size() == (in_process || shares_memory() ? memory.size(rank) : 0));
        }
    });
}

TEST_CASE("atomics on one word, from its own process and from others, lose no update") {
    on_every_rank([](weft::comm& world) {
        weft::window<std::int64_t> words(world, world.rank() == 0 ? 5 : 0);
        std::int64_t tickets = 0;
        std::int64_t swapped_out = 0;
        for (int i = 0; i < 200; ++i) {
            tickets += words.fetch_add(1, 0, 0);
            words.accumulate(std::int64_t{2}, 0, 1, std::plus{});
            for (auto seen = words.load(0, 1), was = seen;
                 (was = words.compare_exchange(seen, seen - 1, 0, 1)) != seen;)
                seen = was;
            swapped_out += words.exchange(3, 0, 2);
            words.fetch_xor(1 << world.rank(), 0, 3);
        }
        words.fetch_or(3 << 2 * world.rank(), 0, 4);
        words.fetch_and(~(2 << 2 * world.rank()), 0, 4);
        words.sync();
        const std::int64_t total = 200L * world.size();
        CHECK(world.allreduce(tickets, std::plus{}) == total * (total - 1) / 2);
        CHECK(world.allreduce(swapped_out, std::plus{}) == 3 * (total - 1));
        CHECK((words.load(0, 1) == total && words.load(0, 3) == 0 &&
               words.load(0, 4) == ((1 << 2 * world.size()) - 1) / 3));
    });
}

TEST_CASE("a lock made of atomics orders puts, gets and plain accesses") {
    on_every_rank([](weft::comm& world) {
        weft::window<int> lock(world, 1);
        weft::window<int> counter(world, 1);
        for (int i = 0; i < 60; ++i) {
            while (lock.compare_exchange(0, 1, world.size() - 1, 0) != 0) {
            }
            if (const std::span<int> direct = counter.direct(0); !direct.empty() && i % 2 == 0) {
                ++direct[0];
            } else {
                int value = 0;
                counter.get(value, 0, 0);
                counter.put(value + 1, 0, 0);
                counter.flush(0);
            }
            lock.store(0, world.size() - 1, 0);
        }
        counter.sync();
        CHECK(counter.load(0, 0) == 60 * world.size());
    });
}

TEST_CASE("data is seen before the signal or the flag that follows it") {
    on_every_rank([](weft::comm& world) {
        const int next = (world.rank() + 1) % world.size();
        const int previous = (world.rank() + world.size() - 1) % world.size();
        weft::window<unsigned char> memory(world, sizes.back());
        weft::window<std::uint64_t> signals(world, 2);
        for (std::uint64_t round = 1; round <= 2 * sizes.size(); ++round) {
            const bytes data = pattern(sizes[round % sizes.size()], round);
            if (round % 2 == 0) {
                memory.put_signal(data, next, 0, signals, 0);
            } else {
                memory.put(data, next, 0);
                memory.flush();
                signals.fetch_add(1, next, 0);
            }
            CHECK(signals.wait_until(0, [&](auto seen) { return seen >= round; }) == round);
            CHECK(std::ranges::equal(memory.local().first(data.size()), data));
            signals.store(round, previous, 1);
            signals.wait_until(1, [&](auto seen) { return seen == round; });
        }
    });
}

TEST_CASE("single accumulates of every width all land, and need no flush to leave") {
    on_every_rank([](weft::comm& world) {
        weft::window<std::byte> heap(world, 24);
        weft::window<int> arrivals(world, 1);
        for (int i = 1; i <= 3000; ++i) {
            const int to = i % world.size();
            heap.accumulate(std::int64_t{-1}, to, 0, std::plus{});
            heap.accumulate(0.5, to, 8, std::plus{});
            heap.accumulate(i, to, 16, weft::max);
        }
        heap.sync();
        std::int64_t count = 0;
        double half = 0;
        std::array<int, 2> highest{};
        heap.get(count, 0, 0), heap.get(half, 0, 8), heap.get(highest, 0, 16);
        const int own = 3000 / world.size() * world.size();
        CHECK((count == -own && half == own / 2.0 && highest == std::array{own, 0}));

        arrivals.accumulate(1, (world.rank() + 1) % world.size(), 0, std::plus{});
        CHECK(arrivals.wait_until(0, [](int seen) { return seen != 0; }) == 1);
    });
}

TEST_CASE("each kind of update wakes a rank that has gone to sleep in wait_until") {
    on_every_rank([](weft::comm& world) {
        weft::window<int> data(world, 1);
        weft::window<std::uint64_t> flags(world, 1);
        const std::uint64_t one = 1;
        const std::array<std::function<void()>, 4> updates{
            [&] { flags.store(1, 0, 0); }, [&] { flags.fetch_add(1, 0, 0); },
            [&] { flags.accumulate(one, 0, 0, std::plus{}); }, [&] { data.put_signal(7, 0, 0, flags, 0); }};
        for (std::uint64_t round = 1; const auto& update : updates) {
            if (world.rank() == 1) std::this_thread::sleep_for(20ms), update(), world.recv(round, 0);
            if (world.rank() == 0)
                world.send(round = flags.wait_until(0, [&](auto seen) { return seen == round; }) + 1, 1);
        }
        CHECK(data.local()[0] == (world.rank() == 0 ? 7 : 0));
    });
}

TEST_CASE("of two ranks that each store and then load, at least one sees the other") {
    on_every_rank([](weft::comm& world) {
        weft::window<int> flags(world, 1);
        const int other = world.size() - 1 - world.rank();
        for (int round = 1; round <= 100; ++round) {
            flags.store(round, world.rank(), 0);
            const int missed = flags.load(other, 0) != round && (world.rank() == 0 || other == 0) ? 1 : 0;
            CHECK(world.allreduce(missed, std::plus{}) < 2);
        }
    });
}

TEST_CASE("accumulating with min or max lets a NaN win, and tells the zeros apart") {
    on_every_rank([](weft::comm& world) {
        weft::window<double> cells(world, 3);
        const double own = world.rank() == 1 ? std::numeric_limits<double>::quiet_NaN() : 1.0;
        cells.accumulate(own, 0, 0, weft::max);
        cells.accumulate(own, 0, 1, weft::min);
        cells.accumulate(-0.0, 0, 2, weft::min);
        cells.sync();
        std::array<double, 3> got{};
        cells.get(got, 0, 0);
        CHECK((std::isnan(got[0]) && std::isnan(got[1]) && std::signbit(got[2])));
        cells.sync();
    });
}

TEST_CASE("a raw heap takes any type, and accumulates long buffers with each operation") {
    on_every_rank([](weft::comm& world) {
        weft::window<std::byte> heap(world, 800016);
        const std::vector<double> ones(100000, 1.0);
        heap.accumulate(ones, 1, 16, std::plus{});
        heap.accumulate(static_cast<std::int16_t>(-world.rank()), 1, 0, weft::min);
        heap.accumulate(static_cast<std::uint8_t>(1U << world.rank()), 1, 2, std::bit_or{});
        heap.accumulate(static_cast<float>(world.rank()), 1, 4, weft::max);
        heap.fetch_add(std::int32_t{-1}, 1, 8);
        heap.sync();
        struct {
            std::int16_t least;
            std::uint8_t bits;
            float most;
        } got{};
        std::vector<double> sums(ones.size());
        heap.get(got, 1, 0);
        heap.get(sums, 1, 16);
        CHECK((got.least == 1 - world.size() && got.bits == (1U << world.size()) - 1 &&
               got.most == float(world.size() - 1)));
        CHECK((heap.load<std::int32_t>(1, 8) == -world.size() &&
               std::ranges::count(sums, world.size()) == 100000));
    });
}

TEST_CASE("an access out of bounds or misaligned is refused at its origin, and writes nothing") {
    on_every_rank([](weft::comm& world) {
        weft::window<std::int64_t> words(world, 4);
        weft::window<std::byte> heap(world, 16);
        weft::window<std::uint64_t> signals(world, 1);
        const int to = (world.rank() + world.size() / 2) % world.size();
        std::array<std::int64_t, 2> two{1, 2};
        const std::vector<std::function<void()>> outside{
            [&] { words.put(two, to, 3); },
            [&] { words.get(two, to, SIZE_MAX / 8 + 1); },
            [&] { words.fetch_add(1, to, 4); },
            [&] { words.accumulate(two, to, SIZE_MAX, std::plus{}); },
            [&] { words.put(two, to, 0, weft::shape::strided(2, 1, 4)); },
            [&] { words.put_signal(two, to, 0, signals, 1); },
            [&] { heap.put(two, to, 1); },
        };
        for (const auto& call : outside) CHECK(failure_of(call) == weft::errc::out_of_bounds);
        CHECK(failure_of([&] { heap.store(std::int64_t{1}, to, 4); }).says("misaligned"));
        CHECK(heap.compare_exchange(std::int64_t{1}, 2, to, 3, weft::unaligned) == 0);
        CHECK(failure_of([&] { words.put(two, world.size(), 0); }) == weft::errc::invalid_argument);
        words.put(two, weft::no_rank, 99);
        words.sync();
        heap.sync();
        CHECK((std::ranges::count(words.local(), 0) == 4 &&
               std::ranges::count(heap.local(), std::byte{}) == 16));
    });
}

TEST_CASE("a window that one rank cannot allocate fails on all") {
    on_every_rank([](weft::comm& world) {
        for (const std::size_t count : {SIZE_MAX / 2, std::size_t{1} << 44}) {
            const failure got = failure_of([&] { weft::window<int>(world, world.rank() == 1 ? count : 1); });
            CHECK((got == weft::errc::limit_exceeded && got.says("rank 1")));
        }
        CHECK(weft::window<int>(world, 1).size(0) == 1);
    });
}

TEST_CASE("a window's memory stays while others use it, and it may outlive its set") {
    std::vector<weft::window<int>> kept;
    std::mutex mutex;
    on_every_rank([&](weft::comm& world) {
        for (int round = 0; round < 10; ++round) {
            auto memory = std::make_unique<weft::window<int>>(world, 10000 * world.size());
            if (world.rank() == 0) memory.reset();
            world.barrier();
            if (world.rank() == 0) continue;
            memory->store(round, 0, world.rank());
            CHECK(memory->load(0, world.rank()) == round);
            memory->put(std::vector(10000, 1), 0, 10000 * world.rank());  // and is dropped without a flush
        }
        weft::window<int> last(world, 1);
        last.local()[0] = 4;
        const std::scoped_lock lock(mutex);
        kept.push_back(std::move(last));
    });
    for (weft::window<int>& each : kept) CHECK(each.local()[0] == 4);
}

TEST_CASE("a rank that computes is reached in its process, or if its progress is asynchronous") {
    weft::endpoint_set endpoints(own_count(), {weft::thread_level::multiple});
    std::jthread lent;
    if (endpoints.process_count() > 1)
        lent = std::jthread([&](const std::stop_token& stop) { endpoints.lend(stop); });
    endpoints.run([](weft::agent& me) {
        weft::window<int> memory(me.world(), 2);
        if (me.world().rank() == 0) {
            while (std::atomic_ref(memory.local()[0]) != me.world().size() - 1)
                std::this_thread::sleep_for(200us);
        } else {
            int value = 1;
            memory.get(value, 0, 1);
            CHECK(value == 0);
            memory.fetch_add(1, 0, 0);
        }
    });
}

TEST_CASE("an abort ends the waits in a window") {
    weft::endpoint_set endpoints(own_count());
    const auto body = [](weft::agent& me) {
        weft::window<int> memory(me.world(), 1);
        if (me.world().rank() == 0) {
            memory.wait_until(0, [&](int arrived) { return arrived == me.world().size() - 1; });
            return me.world().abort("enough");
        }
        const failure got = failure_of([&] {
            memory.fetch_add(1, 0, 0);
            while (me.world().rank() % 2 == 0) memory.load(0, 0);
            memory.wait_until(0, [](int /*value*/) { return false; });
        });
        CHECK(got == weft::errc::aborted);
    };
    // No call reports the abort in a process that has only rank 0, so run() does.
    const bool unreported = endpoints.size() == 1 && endpoints[0].world().rank() == 0;
    const failure ended = failure_of([&] { endpoints.run(body); });
    CHECK((unreported || (endpoints.size() == 0 && ended.code) ? ended == weft::errc::aborted : !ended.code));
}

TEST_SUITE_END();
}  // namespace test
