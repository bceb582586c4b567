#include "support/harness.hpp"

#include <weft/executor.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/local/connect_pair.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
#include <boost/version.hpp>
#if BOOST_VERSION >= 108600
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/cancel_after.hpp>
#endif

#include <thread>

namespace test {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

asio::awaitable<void> pass_around(weft::comm& world) {
    const int next = (world.rank() + 1) % world.size();
    for (const std::size_t size : sizes) {
        const bytes out = pattern(size, 1);
        bytes in(size);
        if (world.rank() == 0) co_await weft::async_send(world, out, next, 0, asio::use_awaitable);
        const weft::status got =
            co_await weft::async_recv(world, in, weft::any_source, 0, asio::use_awaitable);
        if (world.rank() != 0) co_await weft::async_send(world, std::span(in), next, 0, asio::use_awaitable);
        CHECK((got.bytes == size && in == out));
    }
    int sum = 1;
    co_await weft::async_wait(world.iallreduce(sum, sum, std::plus{}), asio::use_awaitable);
    CHECK(sum == world.size());
}

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("coroutines send, receive and reduce") {
    on_every_rank([](weft::comm& world) {
        const weft::executor own = weft::this_thread::executor();
        std::future<void> ended = asio::co_spawn(own, pass_around(world), asio::use_future);
        own.run();
        ended.get();
    });
}

TEST_CASE("an idle executor sleeps, and wakes for a timer, a socket, a post and a message") {
    on_a_pair([](weft::comm& world, int other, bool first) {
        int value = 0;
        world.sendrecv(0, other, value, other);  // connecting is work, not idling
        if (!first) {
            world.recv(value, other);
            std::this_thread::sleep_for(500ms);
            return world.send(7, other);
        }
        const weft::executor own = weft::this_thread::executor();
        asio::local::stream_protocol::socket near(own);
        asio::local::stream_protocol::socket far(own);
        asio::local::connect_pair(near, far);
        std::string order;
        std::jthread poster;
        asio::steady_timer timer(own, 20ms);
        timer.async_wait([&](error_code) { order += 't', far.send(asio::buffer("x")); });
        near.async_wait(asio::socket_base::wait_read, [&](error_code) {
            order += 's';
            poster = std::jthread([&] {
                std::this_thread::sleep_for(20ms);
                asio::post(own, [&] { order += 'p', world.send(0, other); });
            });
        });
        weft::async_recv(world, value, other, 0, [&](error_code, weft::status) { order += 'm'; });
        const auto before = processor_time_of_this_thread();
        own.run();
        CHECK(processor_time_of_this_thread() - before < 10ms);  // 2% of a core
        CHECK((order == "tspm" && value == 7));
    });
}

TEST_CASE("an adopted io_context drives the endpoints, and leaving the scope cancels the rest") {
    on_every_rank([](weft::comm& world) {
        asio::io_context io;
        int value = 0;
        error_code last;
        {
            const weft::executor_scope adopt(io);
            CHECK(&weft::this_thread::executor().context() == &io);
            std::future<void> ended = asio::co_spawn(io, pass_around(world), asio::use_future);
            io.run();
            ended.get();
            weft::async_recv(world, value, 0, 9, [&](error_code code, weft::status) { last = code; });
        }
        CHECK(&weft::this_thread::executor().context() != &io);
        io.restart();
        io.run();
        CHECK(last == asio::error::operation_aborted);
    });
}

TEST_CASE("an abort reaches a sleeping executor") {
    weft::endpoint_set endpoints(own_count());
    if (endpoints.size() == 0) return;  // the abort may have come already, and run() would throw it
    endpoints.run([](weft::agent& me) {
        int value = 0;
        error_code got;
        weft::async_recv(me.world(), value, 0, 9, [&](error_code code, weft::status) { got = code; });
        if (me.world().rank() != 0) me.world().send(0, 0);
        for (int i = 1; me.world().rank() == 0 && i < me.world().size(); ++i) me.world().recv(value, i);
        asio::steady_timer timer(weft::this_thread::executor(), 20ms);
        if (me.world().rank() == 0) timer.async_wait([&](error_code) { me.world().abort("enough"); });
        weft::this_thread::executor().run();
        CHECK(got == weft::errc::aborted);
    });
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("alone");

TEST_CASE("a million chained handlers never run inline, and the stack stays flat") {
    on_threads(1, [](weft::comm& world) {
        struct chain {
            void operator()(error_code /*code*/) const {
                const auto depth = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
                *extent = {std::min(extent->first, depth), std::max(extent->second, depth)};
                const int before = --*left;
                if (before > 0) weft::async_send(*world, *left, weft::no_rank, 0, *this);
                if (*left != before) FAIL("a handler ran inline");
            }
            weft::comm* world;
            int* left;
            std::pair<std::uintptr_t, std::uintptr_t>* extent;
        };
        int left = 1'000'000;
        std::pair<std::uintptr_t, std::uintptr_t> extent{UINTPTR_MAX, 0};
        weft::async_send(world, left, weft::no_rank, 0, chain{&world, &left, &extent});
        CHECK(left == 1'000'000);
        weft::this_thread::executor().run();
        CHECK((left == 0 && extent.second - extent.first < 4096));
    });
}

TEST_CASE("a handler that stops the io_context is the last to run, and the others wait for the next run") {
    on_threads(1, [](weft::comm& world) {
        asio::io_context io;
        const weft::executor_scope adopt(io);
        int handled = 0;
        for (int i = 0; i < 10; ++i)
            weft::async_wait(world.ibarrier(),
                             [&](error_code, weft::status) { ++handled == 3 ? io.stop() : void(); });
        io.run();
        CHECK(handled == 3);
        io.restart();
        io.run();
        CHECK(handled == 10);
    });
}

#if BOOST_VERSION >= 108600
TEST_CASE("cancel_after ends a receive that is late, and spares the others") {
    on_threads(1, [](weft::comm& world) {
        const auto body = [&]() -> asio::awaitable<void> {
            int value = 0;
            const auto [late, nothing] =
                co_await weft::async_recv(world, value, 0, 0, asio::cancel_after(1ms, asio::as_tuple));
            CHECK(late == asio::error::operation_aborted);
            const int sent = 5;
            co_await weft::async_send(world, sent, 0, 0, asio::cancel_after(1h));
            co_await weft::async_wait(world.irecv(value, 0), asio::cancel_after(1h, asio::use_awaitable));
            CHECK(value == 5);
        };
        const weft::executor own = weft::this_thread::executor();
        std::future<void> ended = asio::co_spawn(own, body, asio::use_future);
        int unsent = 0;
        error_code outcome;
        weft::async_recv(world, unsent, 0, 1,
                         asio::cancel_after(1ms, [&](error_code code, weft::status) { outcome = code; }));
        own.run();
        ended.get();
        CHECK(outcome == asio::error::operation_aborted);
    });
}
#endif

TEST_CASE("handlers wait for the executor, whatever their token") {
    on_threads(1, [](weft::comm& world) {
        const weft::executor own = weft::this_thread::executor();
        asio::thread_pool pool(1);
        std::array<int, 4> got{};
        int calls = 0;
        std::atomic<bool> on_pool{false};
        auto later = weft::async_recv(world, got[3], 0, 0, asio::deferred);
        weft::async_recv(world, got[0], 0, 0, [&](error_code code, weft::status) {
            calls += code == weft::errc::truncated ? 1 : 9;
        });
        std::future<weft::status> future = weft::async_recv(world, got[1], 0, 0, asio::use_future);
        weft::async_recv(world, got[2], 0, 0, asio::bind_executor(pool, [&](error_code, weft::status) {
                             on_pool = pool.get_executor().running_in_this_thread();
                         }));
        std::move(later)([&](error_code, weft::status) { ++calls; });
        world.ssend(0.0, 0);
        for (int i = 1; i < 4; ++i) world.ssend(i, 0);
        CHECK(calls == 0);
        own.poll();
        pool.join();
        CHECK((calls == 2 && on_pool && future.get().bytes == sizeof(int) && got == std::array{0, 1, 2, 3}));
    });
}

TEST_CASE(
    "a cancelled receive reports operation_aborted, from this thread or another, and the message is kept") {
    on_threads(1, [](weft::comm& world) {
        const weft::executor own = weft::this_thread::executor();
        asio::thread_pool pool(1);
        std::array<asio::cancellation_signal, 2> signals;
        std::atomic<int> aborted{0};
        int value = 0;
        const auto count = [&](error_code code, weft::status) {
            aborted += code == asio::error::operation_aborted ? 1 : 0;
        };
        weft::async_recv(world, value, 0, 0, asio::bind_cancellation_slot(signals[0].slot(), count));
        weft::async_recv(world, value, 0, 0,
                         asio::bind_executor(pool, asio::bind_cancellation_slot(signals[1].slot(), count)));
        asio::steady_timer timer(own, 5ms);
        timer.async_wait([&](error_code) {
            signals[0].emit(asio::cancellation_type::terminal);
            asio::post(pool, [&] {
                std::this_thread::sleep_for(5ms), signals[1].emit(asio::cancellation_type::total);
            });
        });
        own.run();
        pool.join();
        CHECK(aborted == 2);
        world.send(1, 0);
        CHECK(world.probe(0).bytes == sizeof(int));
    });
}

TEST_CASE("an executor wakes for an event, and for what another agent completes") {
    weft::endpoint_set endpoints(weft::bootstrap{}, 1, {weft::thread_level::multiple});
    endpoints.run([](weft::agent& me) {
        weft::event ready;
        int value = 0;
        int calls = 0;
        weft::async_wait(ready.next(), [&](error_code, weft::status) { ++calls; });
        weft::async_recv(me.world(), value, 0, 0, [&](error_code, weft::status) { ++calls; });
        const std::jthread other([&] {
            std::this_thread::sleep_for(10ms);
            weft::agent(me.endpoint()).world().ssend(4, 0);
            std::this_thread::sleep_for(10ms);
            ready.set();
        });
        weft::this_thread::executor().run();
        CHECK((calls == 2 && value == 4));
    });
}

TEST_CASE("misusing an executor is refused, and a handler that throws loses no other") {
    on_threads(1, [](weft::comm& world) {
        const weft::executor own = weft::this_thread::executor();
        int value = 0;
        std::jthread([&] { CHECK(failure_of([&] { own.run(); }) == weft::errc::not_attached); }).join();
        CHECK(failure_of([&] { weft::async_send(world, value, 5, 0, [](error_code) {}); }).says("rank 5"));
        weft::async_send(world, value, 0, 0, [&](error_code) { own.poll(); });
        weft::async_recv(world, value, 0, 0, [&](error_code, weft::status) { value = 3; });
        CHECK(failure_of([&] { own.run(); }).says("inside a handler"));
        own.run();
        CHECK(value == 3);
    });
}

TEST_CASE("a thread that leaves withdraws its receives, and destroys their handlers unrun") {
    weft::endpoint_set endpoints(weft::bootstrap{}, 1);
    const auto witness = std::make_shared<int>(0);
    endpoints.run([&](weft::agent& me) {
        weft::async_recv(me.world(), *witness, 0, 0, [witness](error_code, weft::status) { *witness = -1; });
    });
    endpoints.run([](weft::agent& me) {
        me.world().send(1, 0);
        me.world().probe(0);
    });
    CHECK((witness.use_count() == 1 && *witness == 0));
}

TEST_SUITE_END();

TEST_CASE("handlers allocate nothing in the steady state" * doctest::test_suite("resources")) {
    on_threads(1, [](weft::comm& world) {
        const auto traffic = [](weft::comm& on) -> asio::awaitable<void> {
            std::size_t before = 0;
            for (int i = 0, in = 0; i < 2000; ++i) {
                if (i == 1000) before = allocations_of_this_thread();
                co_await weft::async_send(on, i, 0, 0, asio::use_awaitable);
                co_await weft::async_recv(on, in, 0, 0, asio::use_awaitable);
            }
            CHECK(allocations_of_this_thread() == before);
        };
        std::future<void> ended =
            asio::co_spawn(weft::this_thread::executor(), traffic(world), asio::use_future);
        weft::this_thread::executor().run();
        ended.get();
    });
}

}  // namespace test
