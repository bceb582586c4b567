// Windows over the caller's memory, given at once or attached later.
#include "support/harness.hpp"
#include "support/window_kinds.hpp"

namespace test {
TEST_SUITE_BEGIN("ranks");

TEST_CASE("a window over the caller's memory keeps its contents, and takes puts and gets of every size") {
    on_every_rank([](weft::comm& world) {
        const int last = world.size() - 1;
        bytes memory = pattern(world.rank() == last ? sizes.back() + 1 : 0, 1);
        weft::window<unsigned char> window(world, std::span(memory).subspan(memory.empty() ? 0 : 1));
        CHECK((window.size(0) == 0 && window.size(last) == sizes.back()));
        CHECK((window.local().size() == window.size(world.rank()) && window.direct(0).empty()));
        if (world.rank() == last) CHECK(window.direct(last).data() == &memory[1]);
        if (world.rank() == last) window.put(bytes(), 0, 0), window.get(std::span<unsigned char>(), 0, 0);
        if (world.rank() == 0) {
            bytes got(9);
            window.get(got, last, 0);
            CHECK(std::ranges::equal(got, std::span<const unsigned char>(pattern(10, 1)).subspan(1)));
            for (int turn = 0; const std::size_t size : sizes) {
                const std::size_t offset = sizes.back() - size;
                got = pattern(size, size);
                ++turn % 2 == 0 ? window.put(got, last, offset) : void(window.iput(got, last, offset).wait());
                const bytes sent = std::exchange(got, bytes(size));
                window.flush(last);
                turn % 2 == 0 ? void(window.iget(got, last, offset).wait()) : window.get(got, last, offset);
                CHECK((got == sent));
            }
            CHECK(failure_of([&] { window.put(got, last, 1); }) == weft::errc::out_of_bounds);
        }
        window.sync();
        if (world.rank() == last)
            CHECK((bytes(memory.begin() + 1, memory.end()) == pattern(sizes.back(), sizes.back())));
    });
}

TEST_CASE("atomics, signals and waits work in each kind of window") {
    on_every_heap(64, [](weft::comm& world, test_heap& heap) {
        weft::window<std::byte>& window = heap.window;
        const int next = (world.rank() + 1) % world.size();
        for (int i = 0; i < 20; ++i) window.fetch_add(1L, 0, heap.start(0));
        if (world.rank() == 0)
            window.wait_until<long>(heap.start(0), [&](long seen) { return seen == 20L * world.size(); });

        std::uint64_t count = 0;
        weft::window<std::uint64_t> own_signals(world, std::span(&count, 1));
        weft::window<std::uint64_t> signals(world, 1);
        for (weft::window<std::uint64_t>* each : {&own_signals, &signals}) {
            const std::size_t offset = each == &signals ? 8 : 16;
            window.put_signal(next, next, heap.start(next) + offset, *each, 0);
            each->wait_until(0, [](std::uint64_t seen) { return seen == 1; });
            CHECK(window.load<int>(world.rank(), heap.start(world.rank()) + offset) == world.rank());
        }
        own_signals.sync();
    });
}

TEST_CASE("a dynamic window refuses what is not attached, and writes none of it") {
    on_every_rank([](weft::comm& world) {
        weft::window<std::byte> window(world, weft::dynamic_memory);
        std::vector<long> memory(30000);
        const std::span all(memory);
        std::vector<std::size_t> starts(world.size());
        world.allgather(window.attach(all.first(10000)), starts);
        window.attach(all.subspan(10000, 10000));  // which adjoins
        window.attach(all.last(2));
        window.attach(all.first(0));
        window.detach(all.data());  // the empty one
        CHECK(failure_of([&] { window.attach(all.subspan(19999, 2)); }).says("overlaps"));
        CHECK(failure_of([&] { window.detach(&all[1]); }) == weft::errc::invalid_argument);
        CHECK((window.size(0) == 0 && window.local().empty()));
        window.sync();

        const int to = (world.rank() + world.size() / 2) % world.size();
        const std::size_t at = starts[to];
        const std::size_t gap = at + 8 * 20000;
        std::array two{1L, 2L};
        const std::vector<std::function<void()>> outside{
            [&] { window.put(two, to, gap - 8); },
            [&] { window.put(std::vector(20001, 1L), to, at); },
            [&] {
                window.put(two, to, at, weft::shape::indexed({0, 20000}));
            },
            [&] { window.put(two, to, 0); },
            [&] { window.put(two, to, SIZE_MAX - 8); },
            [&] { window.get(two, to, at - 1); },
            [&] { window.iget(two, to, gap).wait(); },
            [&] { window.fetch_add(1L, to, gap); },
            [&] { window.accumulate(1L, to, gap, std::plus{}); },
            [&] { window.accumulate(1L, to, at + (1UL << 48), std::plus{}); },
            [&] { window.fetch_accumulate(two, two, to, gap - 8, std::plus{}); },
        };
        for (const auto& call : outside)
            CHECK(failure_of([&] { call(), window.flush(); }) == weft::errc::out_of_bounds);
        window.sync();
        CHECK(std::ranges::count(memory, 0) == 30000);
        window.sync();

        window.put(two, to, at + 8 * 9999);
        window.put(two, to, 0, weft::shape::indexed({at / 8 + 29999, at / 8}));
        window.sync();
        CHECK((memory[9999] == 1 && memory[10000] == 2 && memory[29999] == 1 && memory[0] == 2));
        window.detach(all.data());
        window.sync();
        CHECK(failure_of([&] { window.load<long>(to, at); }).says("has attached"));
        CHECK(window.load<long>(to, at + 8 * 10000) == 2);
        window.sync();
    });
}

TEST_CASE("memory is its owner's again once the window is destroyed, though others go on") {
    on_every_rank([](weft::comm& world) {
        auto memory = std::make_unique<std::array<int, 1000>>();
        std::optional<weft::window<int>> window(std::in_place, world, *memory);
        if (world.rank() == 0) {
            window->wait_until(0, [&](int arrived) { return arrived == world.size() - 1; });
            window.reset();
            memory.reset();
        } else {
            window->fetch_add(1, 0, 0);
            const failure got = failure_of([&] {
                for (;;) window->accumulate(std::array<int, 999>{}, 0, 1, std::plus{}), window->flush();
            });
            CHECK((got == weft::errc::out_of_bounds && got.says("destroyed")));
        }
        world.barrier();
    });
}

TEST_CASE("a window refuses another constructor on some rank, and an any_buffer of another type") {
    on_every_rank([](weft::comm& world) {
        std::array<int, 2> own{};
        CHECK(failure_of([&] {
                  world.rank() == 0 ? weft::window<int>(world, own) : weft::window<int>(world, 2);
              }) == weft::errc::mismatch);
        weft::window<int> window(world, weft::any_buffer(own.data(), 2, weft::datatype::of<int>()));
        const int seven = 7;
        window.put(weft::any_const_buffer(&seven, 1, weft::datatype::of<int>()),
                   (world.rank() + 1) % world.size(), 1);
        CHECK(failure_of([&] {
                  window.put(weft::any_const_buffer(&seven, 1, weft::datatype::of<float>()), 0, 0);
              }) == weft::errc::invalid_argument);
        CHECK(failure_of([&] { window.attach(own); }).says("dynamic_memory"));
        window.sync();
        CHECK((own == std::array{0, 7}));
    });
}

TEST_SUITE_END();

TEST_CASE("detach returns though other memory is always being read" * doctest::test_suite("alone")) {
    endpoint_set endpoints(weft::bootstrap{}, 1, {.thread_level = weft::thread_level::multiple});
    agent me(endpoints[0]);
    weft::window<std::byte> window(me.world(), weft::dynamic_memory);
    bytes busy(4 << 20);
    const std::size_t start = window.attach(busy);
    std::atomic<int> reading = 0;
    std::array<std::jthread, 4> readers;
    for (std::jthread& each : readers) {
        each = std::jthread([&](const std::stop_token& stop) {
            const agent reader(endpoints[0]);
            bytes copy(busy.size());
            for (++reading; !stop.stop_requested();) window.get(copy, 0, start);
        });
    }
    while (reading < std::ssize(readers)) std::this_thread::yield();
    std::array<long, 1> idle{};
    const std::size_t gone = window.attach(idle);
    window.detach(idle.data());
    CHECK(failure_of([&] { window.load<long>(0, gone); }) == weft::errc::out_of_bounds);
    for (std::jthread& each : readers) each.request_stop();
}

}  // namespace test
