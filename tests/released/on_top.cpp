// Every call that <weft/weft.hpp> adds, on threads that another translation unit attached.
#include <weft/weft.hpp>

#include "expect.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace asio = boost::asio;

static_assert(std::is_nothrow_move_constructible_v<weft::window<int>> &&
              !std::is_copy_constructible_v<weft::window<int>>);
static_assert(std::is_convertible_v<weft::executor, asio::any_io_executor>);

void layouts(weft::comm& world, int rank) {
    const ints matrix{0, 1, 2, 3, 4, 5, 6, 7, 8};
    ints out(4);
    world.sendrecv(weft::strided(matrix, 3, 1, 3), rank, weft::indexed(out, {3, 1, 0}), rank);
    expect(out == ints{6, 3, 0, 0});
    world.sendrecv(weft::subarray(matrix, {3, 3}, {1, 1}, {2, 2}), rank, out, rank);
    const weft::shape box = weft::shape::subarray({3, 3}, {0, 0}, {1, 2});
    expect(out == ints{4, 5, 7, 8} && box.size() == 2 && box.extent() == 9 &&
           weft::lay_out(matrix, box).size() == 2);
}

void grids(weft::comm& world, int rank) {
    weft::cartesian grid(world, {0, 0}, {true, false}, weft::grid_order::row_major);
    expect(grid.dims() == ints{2, 2} && weft::balanced_dims(12, {0, 0}) == ints{4, 3});
    expect(grid.coordinates() == ints{rank / 2, rank % 2} && grid.coordinates(1) == ints{0, 1});
    const auto [source, destination] = grid.shift(0);
    expect(source == (rank ^ 2) && destination == source && grid.rank_at({0, 2}) == weft::no_rank);
    expect(grid.sub({false, true}).comm().rank() == rank % 2);
    ints field(9, rank);
    grid.exchange_halos(field, {3, 3});
    const int corner = rank % 2 == 0 ? 2 : 0;
    expect(field[1] == source && field[corner] == rank);
    weft::cartesian::halo<int> halo = grid.make_halo(field, {3, 3}, 1, true);
    halo.exchange();
    expect(field[corner] == (rank ^ 3));
}

void windows(weft::comm& world, int rank, int other) {
    weft::window<int> table(world, 8);
    weft::window<std::uint64_t> signals(world, 1);
    const ints pair{1, 2};
    table.put(pair, other, 0, weft::shape::strided(2, 1, 2));
    table.iput(rank, other, 1).wait();
    table.flush(other);
    table.accumulate(5, other, 2, std::plus{});
    table.flush();
    table.put_signal(9, other, 3, signals, 0);
    expect(signals.wait_until(0, [](std::uint64_t count) { return count > 0; }) == 1 &&
           table.local()[3] == 9);
    table.sync();
    ints seen(4);
    table.get(seen, other, 0);
    expect(seen == ints{1, rank, 7, 9} && table.size(other) == 8 &&
           table.direct(rank).data() == table.local().data());
    table.iget(seen, other, 0, weft::shape::indexed({3, 2, 1, 0})).wait();
    expect(seen == ints{9, 7, rank, 1} && throws(weft::errc::out_of_bounds, [&] { table.put(1, other, 8); }));
    table.store(1, other, 4);
    expect(table.exchange(2, other, 4) == 1 && table.compare_exchange(2, 3, other, 4) == 2);
    expect(table.fetch_add(3, other, 4) == 3 && table.fetch_and(3, other, 4) == 6);
    expect(table.fetch_or(6, other, 4) == 2 && table.fetch_xor(3, other, 4) == 6 &&
           table.load(other, 4) == 5);
    weft::window<std::byte> heap(world, 16);
    expect(heap.fetch_add(4L, other, 8) == 0 && heap.load<long>(other, 8) == 4);
    heap.sync();
}

asio::awaitable<int> echo(weft::comm& world, int other) {
    int value = world.rank();
    co_await weft::async_send(world, value, other, 5, asio::use_awaitable);
    const weft::status got = co_await weft::async_recv(world, value, other, 5, asio::use_awaitable);
    co_await weft::async_wait(world.ibarrier(), asio::use_awaitable);
    co_return got.tag == 5 ? value : -1;
}

void executors(weft::comm& world, int other) {
    int result = -1;
    const weft::executor own = weft::this_thread::executor();
    asio::co_spawn(own, echo(world, other), [&](std::exception_ptr, int value) { result = value; });
    own.poll();
    own.run();
    expect(result == other);

    asio::io_context io;
    const weft::executor_scope adopted(io);
    boost::system::error_code code;
    weft::async_recv(world, result, other, 6,
                     [&](boost::system::error_code failure, weft::status) { code = failure; });
    world.send(ints(2), other, 6);
    expect(!code);
    io.run();
    expect(code == weft::errc::truncated);
}

void on_top(weft::agent& me) {
    expect(weft::agent::current() == &me);
    const int rank = me.world().rank();
    layouts(me.world(), rank);
    grids(me.world(), rank);
    windows(me.world(), rank, rank ^ 2);
    executors(me.world(), rank ^ 2);
}
