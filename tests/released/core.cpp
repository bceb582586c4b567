// Every call of <weft/core.hpp>, on four ranks. The argument is the number of them in this process.
#include <weft/core.hpp>

#include "expect.hpp"

#include <sched.h>

#include <array>
#include <list>
#include <thread>

weft::agent* agent_in_library();
int ranks_counted_in_library(weft::comm& comm, int to);
void on_top(weft::agent& me);

using weft::errc;
using namespace std::chrono_literals;

template <class... T>
constexpr bool move_only = ((std::is_nothrow_move_constructible_v<T> &&
                             std::is_nothrow_move_assignable_v<T> && !std::is_copy_constructible_v<T>)&&...);
template <class... T>
constexpr bool pinned = (!std::is_move_constructible_v<T> && ...);
template <class... T>
constexpr bool aggregates = (std::is_aggregate_v<T> && ...);

static_assert(move_only<weft::comm, weft::request, weft::subscription>);
static_assert(pinned<weft::endpoint_set, weft::endpoint, weft::agent, weft::agent_group, weft::event>);
static_assert(aggregates<weft::options, weft::bootstrap, weft::status, weft::location, weft::binding,
                         weft::observed_operation, weft::collective_call>);
static_assert(weft::status{1, 2, 3}.bytes == 3 && weft::status{}.source == weft::no_rank &&
              weft::status{}.tag == weft::any_tag &&
              weft::options{}.thread_level == weft::thread_level::funneled);
static_assert(weft::any_source == INT_MIN && weft::any_tag == INT_MIN + 1 && weft::no_rank == INT_MIN + 2);
static_assert(std::ranges::equal(
    std::array{errc::invalid_argument, errc::not_attached, errc::thread_level, errc::truncated,
               errc::mismatch, errc::out_of_bounds, errc::cancelled, errc::aborted, errc::peer_failed,
               errc::limit_exceeded, errc::bootstrap_failed, errc::transport_failed},
    std::array{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, {}, [](errc code) { return int(code); }));
static_assert(std::derived_from<weft::error, std::system_error> &&
              std::is_nothrow_copy_constructible_v<weft::error>);
static_assert(std::ranges::random_access_range<weft::endpoint_set> &&
              std::same_as<std::ranges::range_reference_t<weft::endpoint_set>, weft::endpoint&>);
static_assert(std::same_as<weft::comm, weft::basic_comm<weft::default_profile>> &&
              weft::agent_group::max_size == 65536);
static_assert(weft::element<std::pair<double, int>> && !weft::element<int*> && !weft::element<std::string>);
static_assert(weft::buffer<ints> && !weft::buffer<std::list<int>> && !weft::buffer<std::vector<bool>>);
static_assert(!weft::writable<const ints&> && !weft::lasting<ints> && weft::lasting<std::span<int>>);

template <class Comm>
concept never_throws = requires(Comm& comm, weft::request& pending, weft::event& event,
                                std::error_code& code) {
    requires noexcept(comm.rank(), comm.size(), comm.endpoint().world(), comm.abort(std::string_view()));
    requires noexcept(pending.done(), pending.wait(code), event.set(), weft::agent::current());
};
static_assert(never_throws<weft::comm>);

void messages(weft::comm& world, int rank, int next, int before) {
    int value = -1;
    ints many;
    std::array requests{world.isend(rank, next, 1), world.issend(rank, next, 2),
                        world.irecv_resize(many, before, 2)};
    expect(world.probe(before, 1).count<int>() == 1 && world.try_probe(before, 1) &&
           !world.try_probe(before, 9));
    const auto [source, tag, bytes] = world.recv(value, weft::any_source, 1);
    weft::wait_all(requests);
    expect(source == before && tag == 1 && bytes == sizeof(int) && value == before && many == ints{before});

    weft::request pending = world.irecv(value, before);
    world.ssend(7, next);
    expect(pending.wait_for(1h) && pending.test() && pending.done() && pending.wait().tag == 0 && value == 7);
    world.send(ints(3, rank), next);
    expect(world.recv_resize(many, before, weft::any_tag).count<int>() == 3 && many == ints(3, before));
    expect(world.sendrecv(many, before, many, next, 3, 3).tag == 3 && many == ints(3, rank));
    expect(throws(errc::truncated, [&] { world.sendrecv(many, next, value, before); }));
    expect(throws(
        errc::invalid_argument, [&] { world.send(1, 4); }, "send"));
    std::error_code code;
    pending = world.irecv(value, before, 9);
    expect(!pending.test() && pending.cancel());
    pending.wait(code);
    expect(code == errc::cancelled && code.category() == weft::error_category() && weft::request().done());

    const weft::subscription adding =
        world.on_message(4, [&, before](std::span<const std::byte> data, int from) {
            expect(from == before);
            value += *reinterpret_cast<const int*>(data.data());
        });
    value = 0;
    expect(world.try_post(1, next, 4));
    world.post(2, next, 4);
    world.quiesce();
    expect(value == 3);
}

// Makes a collective call and then its nonblocking twin. Each must leave `wanted` in `out`, which starts as
// -1s.
#define BOTH(wanted, call, ...)                                                     \
    for (const bool blocks : {true, false}) {                                       \
        out.assign((wanted).size(), -1);                                            \
        blocks ? world.call(__VA_ARGS__) : void(world.i##call(__VA_ARGS__).wait()); \
        expect(out == (wanted));                                                    \
    }

void collectives(weft::comm& world, int rank) {
    const ints ranks{0, 1, 2, 3}, own{rank}, repeated(rank, rank), uneven{1, 2, 2, 3, 3, 3}, none;
    const std::vector<std::size_t> counts{0, 1, 2, 3}, own_counts(4, rank);
    const std::plus plus;
    ints out;
    world.barrier();
    world.ibarrier().wait();
    BOTH(rank == 1 ? ints{6} : none, reduce, own, out, plus, 1)
    BOTH(ints{3}, allreduce, own, out, weft::max)
    BOTH(ints{4 * rank}, reduce_scatter, ranks, out, plus)
    BOTH(ints{rank * (rank + 1) / 2}, scan, own, out, plus)
    BOTH(ints{rank - 1}, exscan, own, out, weft::max)
    BOTH(rank == 1 ? ranks : none, gather, own, out, 1)
    BOTH(own, scatter, ranks, out, 1)
    BOTH(ranks, allgather, own, out)
    BOTH(ints(4, rank), alltoall, ranks, out)
    BOTH(rank == 1 ? uneven : none, gatherv, repeated, out, counts, 1)
    BOTH(repeated, scatterv, uneven, counts, out, 1)
    BOTH(uneven, allgatherv, repeated, out, counts)
    BOTH(ints(4 * rank, rank), alltoallv, uneven, counts, out, own_counts)
    int first = rank, second = rank;
    world.broadcast(first, 2);
    world.ibroadcast(second, 3).wait();
    expect(first == 2 && second == 3 && world.allreduce(0.5, weft::reproducible(plus)) == 2);
    expect(world.allreduce(std::pair(-rank, rank), weft::min) == std::pair(-3, 3));

    weft::agent_group group(2);
    expect(group.size() == 2 && group[1].index() == 1 && group[0] && !weft::comm::member());
    const std::jthread second_member([&] { world.allreduce(first, first, plus, group[1]); });
    world.allreduce(first, first, plus, group[0]);
    std::array jointly{world.isend(first, rank, 0, group[0]), world.isend(first, rank, 0, group[1])};
    expect(world.recv(second, rank).source == rank && second == 8);

    const weft::comm half = world.split(rank % 2, -rank);
    expect(half.size() == 2 && half.world_rank(0) == 2 + rank % 2 && &half.endpoint() == &world.endpoint());
    expect(world.dup().rank() == rank && world.split_by_host().size() == 4);
    expect(world.subset(rank != 0).has_value() == (rank != 0));
}

void one_process() {
    weft::endpoint_set endpoints(weft::bootstrap{}, 2, {.thread_level = weft::thread_level::funneled});
    weft::endpoint& own = endpoints[0];
    expect(throws(errc::not_attached, [&] { own.world().send(1, 1); }) && weft::agent::current() == nullptr);
    const weft::binding here{{sched_getcpu()}};
    const weft::agent me(own, here);
    expect(me.binding().cpus == here.cpus && own.progress_level() == weft::progress_level::on_call);
    std::jthread([&] { expect(throws(errc::thread_level, [&] { weft::agent second(own); })); }).join();
    own.set_thread_level(weft::thread_level::multiple);
    expect(own.thread_level() == weft::thread_level::multiple &&
           own.progress_level() == weft::progress_level::process);
    {
        const std::jthread lent([&](std::stop_token stop) { endpoints.lend(stop); });
        weft::this_thread::progress_until(
            [&] { return own.progress_level() == weft::progress_level::asynchronous; });
    }
    weft::event event;
    bool ready = false;
    std::array requests{weft::make_request([&] { return ready; }), event.next()};
    event.set();
    expect(weft::wait_any(requests) == 1 && !weft::this_thread::progress());
    ready = true;
    expect(weft::wait_any(requests) == 0 && weft::wait_any(requests) == 2);
    own.world().abort("enough");
    expect(throws(
        errc::aborted, [&] { own.world().barrier(); }, "enough"));
}

int main(int, char** argv) {
    const int count = std::atoi(argv[1]);
    const auto [process, processes, allgather] = weft::bootstrap::detect();
    weft::endpoint_set endpoints(weft::bootstrap{process, processes, allgather}, count);
    expect(endpoints.size() == count && endpoints.world_size() == 4 &&
           endpoints.end() - endpoints.begin() == count);
    expect(endpoints.process_rank() == process && endpoints.process_count() == 4 / count);
    endpoints.run([&](weft::agent& me) {
        const int rank = me.world().rank();
        const weft::location where{rank / count, me.endpoint().index()};
        expect(endpoints.locate(rank) == where && endpoints.world_rank(where) == rank);
        expect(me.process().rank() == where.index &&
               (me.endpoint().leaders() != nullptr) == (where.index == 0));
        expect(agent_in_library() == &me && ranks_counted_in_library(me.world(), rank ^ 2) == 4);
        expect(throws(errc::invalid_argument, [&] { ranks_counted_in_library(me.world(), -1); }));
        messages(me.world(), rank, (rank + 1) % 4, (rank + 3) % 4);
        collectives(me.world(), rank);
        on_top(me);
    });
    endpoints.close();
    one_process();
    expect(throws(
        errc::cancelled,
        [] {
            weft::endpoint_set(weft::bootstrap{}, 1).run([](weft::agent&) {
                throw weft::error(errc::cancelled, "own");
            });
        },
        "own"));
}
