// What weft's own features cost or gain, each beside the plain way of doing the same. Arguments pick cases.
//   features latency    two ranks, in one process or two
//   features helpers    one process, with a core to spare
//   features striping   two processes
#include "cpus.hpp"
#include "stopwatch.hpp"

#include <weft/executor.hpp>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <cmath>
#include <ctime>
#include <latch>
#include <thread>

namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;

// Sends and receives in turn, `left` times in all.
struct callback_chain {
    weft::comm* world;
    long* value;
    long left;

    void operator()(boost::system::error_code failure = {}, weft::status /*got*/ = {}) {
        bench::require(!failure, "callback");
        if (left-- == 0) return;
        const int other = 1 - world->rank();
        left % 2 == other ? weft::async_send(*world, *value, other, 0, *this)
                          : weft::async_recv(*world, *value, other, 0, *this);
    }
};

asio::awaitable<void> coroutine_pingpong(weft::comm& world, long steps) {
    const int other = 1 - world.rank();
    for (long value = 0; steps > 0; --steps) {
        if (other == 1) co_await weft::async_send(world, value, other, 0, asio::use_awaitable);
        co_await weft::async_recv(world, value, other, 0, asio::use_awaitable);
        if (other == 0) co_await weft::async_send(world, value, other, 0, asio::use_awaitable);
    }
}

// One-way times of 8 bytes: one send and one receive.
void latency(weft::comm& world, const bench::cases& chosen) {
    bench::stopwatch watch(world.rank(), chosen,
                           [&](double value) { return world.broadcast(value, 0), value; });
    const weft::executor own = weft::this_thread::executor();
    const int other = 1 - world.rank();
    long value = 0;
    watch.measure("blocking", 2, [&] {
        if (other == 1) world.send(value, other);
        world.recv(value, other);
        if (other == 0) world.send(value, other);
    });
    watch.measure_batches("callback", 2, [&](long steps) {
        callback_chain{&world, &value, 2 * steps}(), own.run();
    });
    watch.measure_batches("coroutine", 2, [&](long steps) {
        asio::co_spawn(own, coroutine_pingpong(world, steps), asio::detached), own.run();
    });

    long left = 0;
    const weft::subscription bounce =
        world.on_message(0, [&](std::span<const std::byte> /*bytes*/, int source) {
            if (--left > 0 || other == 0) world.post(value, source, 0);
        });
    watch.measure_batches("active_message", 2, [&](long steps) {
        left += steps;
        world.barrier();
        if (other == 1) world.post(value, other, 0);
        weft::this_thread::progress_until([&] { return left == 0; });
        world.barrier();
    });
}

// Prints the median of seven, in microseconds. `trial` returns seconds.
void report(const char* name, const std::function<double()>& trial) {
    std::array<double, 7> trials{};
    std::ranges::generate(trials, trial);
    std::ranges::sort(trials);
    std::printf("%s %.1f 0 0\n", name, trials[3] * 1e6);
}

weft::binding nth_cpu(std::size_t n) { return {{bench::nth_cpu(n)}}; }

// Rank 1 starts its side and goes to sleep. Then rank 0 is timed, with this many members.
double with_sleeping_peer(int members,
                          const std::function<weft::request(weft::comm&, weft::agent_group::member)>& start) {
    weft::endpoint_set endpoints(weft::bootstrap{}, 3);
    std::latch started(1 + members);
    std::latch timed(1);
    const std::jthread peer([&] {
        const weft::agent me(endpoints[1]);
        weft::comm pair = *me.world().subset(true);
        weft::request pending = start(pair, {});
        started.count_down();
        timed.wait();
        pending.wait();
    });
    weft::agent_group group(members);
    std::optional<weft::comm> pair;
    const std::jthread helper([&] {
        const weft::agent me(endpoints[2], nth_cpu(1));
        me.world().subset(false);
        if (members == 1) return;
        started.arrive_and_wait();
        start(*pair, group[1]).wait();
    });
    const weft::agent me(endpoints[0], nth_cpu(0));
    pair = me.world().subset(true);
    started.arrive_and_wait();
    const double seconds = bench::seconds_for([&] { start(*pair, group[0]).wait(); });
    timed.count_down();
    return seconds;
}

// One thread is both ranks. It starts a transfer, computes, and is timed while it waits for the rest.
double wait_after_computing(bool lends, std::vector<char>& from, std::vector<char>& to) {
    weft::endpoint_set endpoints(weft::bootstrap{}, 2, {weft::thread_level::multiple});
    const std::jthread lent([&](const std::stop_token& stop) {
        bench::bind_to(bench::nth_cpu(1));
        if (lends) endpoints.lend(stop);
    });
    const weft::agent sender(endpoints[0], nth_cpu(0));
    const weft::agent receiver(endpoints[1]);
    std::array requests{receiver.world().irecv(to, 0), sender.world().isend(from, 1)};
    for (const auto end = std::chrono::steady_clock::now() + 30ms; std::chrono::steady_clock::now() < end;) {
    }
    return bench::seconds_for([&] { weft::wait_all(requests); });
}

// Processor time in half a second of waiting, as microseconds in each second.
double idle_cost(bool in_executor) {
    std::clock_t used = 0;
    weft::endpoint_set(weft::bootstrap{}, 2).run([&](weft::agent& me) {
        int value = 0;
        if (me.world().rank() == 1) return std::this_thread::sleep_for(500ms), me.world().send(1, 0);
        const std::clock_t before = std::clock();
        if (in_executor) weft::async_recv(me.world(), value, 1, 0, asio::detached);
        in_executor ? weft::this_thread::executor().run() : void(me.world().recv(value, 1));
        used = std::clock() - before;
    });
    return 2.0 * double(used) / CLOCKS_PER_SEC;
}

void helpers() {
    std::array<std::vector<char>, 2> bytes{std::vector<char>(64 << 20, 0), std::vector<char>(64 << 20, 1)};
    const auto transfer = [&](weft::comm& pair, auto who) {
        return pair.rank() == 0 ? pair.irecv(bytes[0], 1, 0, who) : pair.isend(bytes[1], 0);
    };
    report("recv_64MiB_1_member", [&] { return with_sleeping_peer(1, transfer); });
    report("recv_64MiB_2_members", [&] { return with_sleeping_peer(2, transfer); });
    bench::require(bytes[0] == bytes[1], "a group's receive");

    const std::vector<double> in(1 << 20, 1);
    std::array<std::vector<double>, 2> out{in, in};
    const auto log_sum = [](double a, double b) { return std::log(std::exp(a) + std::exp(b)); };
    const auto reduce = [&](weft::comm& pair, auto who) {
        return pair.iallreduce(in, out[pair.rank()], log_sum, who);
    };
    report("costly_allreduce_1_member", [&] { return with_sleeping_peer(1, reduce); });
    report("costly_allreduce_2_members", [&] { return with_sleeping_peer(2, reduce); });
    bench::require(out[0] == out[1] && out[0].back() == log_sum(1, 1), "a group's allreduce");

    report("wait_64MiB_alone", [&] { return wait_after_computing(false, bytes[1], bytes[0]); });
    report("wait_64MiB_with_lend", [&] { return wait_after_computing(true, bytes[1], bytes[0]); });
    report("idle_second_in_recv", [] { return idle_cost(false); });
    report("idle_second_in_executor", [] { return idle_cost(true); });
}

void striping() {
    weft::endpoint_set endpoints(2);
    std::vector<char> data(64 << 20, char(endpoints.process_rank()));
    weft::comm& owner = endpoints[0].world();
    for (const int members : {1, 2}) {
        weft::agent_group group(members);
        endpoints.run([&](weft::agent& me) {
            if (me.endpoint().index() >= members) return;
            const auto who = group[me.endpoint().index()];
            const auto transfer = [&] {
                owner.rank() == 0 ? void(owner.recv(data, 2, 0, who)) : owner.send(data, 0, 0, who);
            };
            if (me.world().rank() == 0)
                return report(members == 1 ? "64MiB_1_lane" : "64MiB_2_lanes",
                              [&] { return bench::seconds_for(transfer); });
            for (int i = 0; i < 7; ++i) transfer();
        });
    }
    bench::require(data.back() == 1, "striping");
}

}  // namespace

int main(int argc, char** argv) {
    const std::string mode = argc > 1 ? argv[1] : "";
    if (mode == "latency") {
        weft::endpoint_set(2 / weft::bootstrap::detect().size).run([&](weft::agent& me) {
            latency(me.world(), {argv + 2, argv + argc});
        });
    } else if (mode == "helpers" || mode == "striping") {
        mode == "helpers" ? helpers() : striping();
    } else {
        return std::fputs("usage: features latency|helpers|striping\n", stderr), 2;
    }
}
