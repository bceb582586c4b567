// A manager with a coroutine for each worker. A task whose worker is too slow goes to another.
//   manager_workers [endpoints in this process]
#include <weft/executor.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <cstdio>
#include <deque>
#include <numeric>
#include <string>

namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;

constexpr long stop = 0;

// The timer cancels the receive. Racing the two with `||` could consume a message and still report a timeout.
asio::awaitable<bool> receive_within(weft::comm& world, long& answer, int from,
                                     std::chrono::milliseconds limit) {
    const auto cancel = std::make_shared<asio::cancellation_signal>();
    asio::steady_timer timer(weft::this_thread::executor(), limit);
    timer.async_wait([cancel](boost::system::error_code stopped) {
        if (!stopped) cancel->emit(asio::cancellation_type::total);
    });
    boost::system::error_code failure;
    auto token =
        asio::bind_cancellation_slot(cancel->slot(), asio::redirect_error(asio::use_awaitable, failure));
    co_await weft::async_recv(world, answer, from, 0, token);
    if (failure && failure != asio::error::operation_aborted) throw boost::system::system_error(failure);
    co_return !failure;
}

asio::awaitable<void> supervise(weft::comm& world, int worker, std::deque<long>& tasks, long& sum) {
    while (!tasks.empty()) {
        const long task = tasks.front();
        tasks.pop_front();
        co_await weft::async_send(world, task, worker, 0, asio::use_awaitable);
        long answer = 0;
        const bool in_time = co_await receive_within(world, answer, worker, 100ms);
        if (in_time) {
            sum += answer;
        } else {
            tasks.push_back(task);
            co_await weft::async_recv(world, answer, worker, 0, asio::use_awaitable);  // and drop it
        }
    }
    co_await weft::async_send(world, stop, worker, 0, asio::use_awaitable);
}

asio::awaitable<void> work(weft::comm& world) {
    asio::steady_timer busy(weft::this_thread::executor());
    for (bool stalls = world.rank() == 1;; stalls = false) {
        long task = 0;
        co_await weft::async_recv(world, task, 0, 0, asio::use_awaitable);
        if (task == stop) co_return;
        busy.expires_after(stalls ? 300ms : 5ms);
        co_await busy.async_wait(asio::use_awaitable);
        const long answer = task * task;
        co_await weft::async_send(world, answer, 0, 0, asio::use_awaitable);
    }
}

}  // namespace

int main(int argc, char** argv) {
    weft::endpoint_set endpoints(argc > 1 ? std::stoi(argv[1]) : 4);
    endpoints.run([](weft::agent& me) {
        weft::comm& world = me.world();
        const weft::executor own = weft::this_thread::executor();
        const auto rethrow = [](const std::exception_ptr& failure) {
            if (failure) std::rethrow_exception(failure);
        };
        if (world.rank() != 0) {
            asio::co_spawn(own, work(world), rethrow);
            return own.run();
        }
        std::deque<long> tasks(100);
        std::iota(tasks.begin(), tasks.end(), 1);
        long sum = 0;
        for (int worker = 1; worker < world.size(); ++worker)
            asio::co_spawn(own, supervise(world, worker, tasks, sum), rethrow);
        own.run();
        std::printf("manager_workers: the squares of 1 to 100 add up to %ld\n", sum);
        if (sum != 338'350) throw std::runtime_error("a task was lost, or counted twice");
    });
}
