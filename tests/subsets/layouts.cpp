#include "support/harness.hpp"

#include <weft/cartesian.hpp>
#include <weft/window.hpp>

#include <numeric>
#include <random>

namespace test {
namespace {

// A shape, and the elements that it names, listed the slow way.
struct specimen {
    weft::shape shape;
    std::vector<std::size_t> indexes;
};

// Each has 24 * n elements, within 400 * n.
std::vector<specimen> specimens(std::size_t n) {
    std::vector<specimen> all;
    for (const auto [blocks, length, stride] :
         {std::array<std::size_t, 3>{24 * n, 1, 3}, {8 * n, 3, 7}, {2, 12 * n, 13 * n}, {6 * n, 4, 4}}) {
        specimen& made = all.emplace_back(specimen{weft::shape::strided(blocks, length, stride), {}});
        for (std::size_t i = 0; i < blocks * length; ++i)
            made.indexes.push_back(i / length * stride + i % length);
    }
    using sizes = weft::shape::sizes;
    for (const auto& [origin, lengths] : {std::pair(sizes{0, 1, 2, 1}, sizes{n, 2, 3, 4}),
                                          {{1, 0, 0, 0}, {n, 4, 1, 6}},
                                          {{0, 0, 0, 5}, {2 * n, 2, 6, 1}}}) {
        specimen& made =
            all.emplace_back(specimen{weft::shape::subarray({2 * n, 4, 6, 6}, origin, lengths), {}});
        for (std::size_t i = 0; i < 2 * n * 144; ++i) {
            const sizes at{i / 144, i / 36 % 4, i / 6 % 6, i % 6};
            bool inside = true;
            for (std::size_t d = 0; d < 4; ++d) inside = inside && at[d] - origin[d] < lengths[d];
            if (inside) made.indexes.push_back(i);
        }
    }
    sizes shuffled(24 * n);
    std::iota(shuffled.begin(), shuffled.end(), 5);
    std::shuffle(shuffled.begin(), shuffled.end(), std::mt19937(n));
    all.push_back({weft::shape::indexed(shuffled), shuffled});
    return all;
}

// Calls trial(from, to, source, expected) for pairs of shapes. Source element i holds i + 1.
void for_each_pair(const std::function<void(const weft::shape&, const weft::shape&, const std::vector<int>&,
                                            const std::vector<int>&)>& trial) {
    for (const std::size_t n : {1, 60, 12001}) {
        const std::vector<specimen> all = specimens(n);
        std::vector<int> source(400 * n);
        std::iota(source.begin(), source.end(), 1);
        for (std::size_t i = 0; i < all.size() * all.size(); i += n < 100 ? 1 : 13) {
            const specimen &from = all[i / all.size()], &to = all[i % all.size()];
            std::vector<int> expected(source.size());
            for (std::size_t k = 0; k < 24 * n; ++k) expected[to.indexes[k]] = source[from.indexes[k]];
            trial(from.shape, to.shape, source, expected);
        }
    }
}

// The faces between cells of different processes.
int crossing_faces(weft::cartesian& grid) {
    const weft::comm& process = grid.comm().endpoint().process();
    int own = 0;
    for (int d = 0; d < 2; ++d) {
        const int other = grid.shift(d).destination;
        own += other != weft::no_rank &&
                       (other < process.world_rank(0) || other >= process.world_rank(0) + process.size())
                   ? 1
                   : 0;
    }
    return grid.comm().allreduce(own, std::plus{});
}

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("any layout matches any other in a message, and nothing between its runs is touched") {
    on_a_pair([](weft::comm& world, int other, bool first) {
        for_each_pair([&](const auto& from, const auto& to, const auto& source, const auto& expected) {
            if (first) return void(world.isend(weft::lay_out(source, from), other).wait());
            std::vector<int> target(source.size());
            weft::request receiving = world.irecv(weft::lay_out(target, to), other);
            receiving.wait();
            CHECK((target == expected));
        });
    });
}

TEST_CASE("any layout matches any other in a put and a get") {
    on_every_rank([](weft::comm& world) {
        const int last = world.size() - 1;
        weft::window<int> memory(world, world.rank() == last ? 400 * 12001 + 2 : 0);
        if (world.rank() != 0) return memory.sync();
        for_each_pair([&](const auto& from, const auto& to, const auto& source, const auto& expected) {
            if (source.size() > 100000 && to.in_bytes(1).mean_run() < 100 && memory.direct(last).empty())
                return;  // slow without optimisation; tests/one_sided has long shapes of short runs
            std::vector<int> got(source.size());
            memory.put(got, last, 2);
            memory.flush();
            memory.iput(weft::lay_out(source, from), last, 2, to).wait();
            memory.flush();
            memory.get(got, last, 2);
            CHECK((got == expected));
            std::ranges::fill(got, 0);
            memory.get(weft::lay_out(got, to), last, 2, to);
            CHECK((got == expected));
        });
        memory.sync();
    });
}

TEST_CASE("a grid's coordinates, shifts and sub-grids agree") {
    on_every_rank([](weft::comm& world) {
        weft::cartesian grid(world, {0, 0}, {true, false});
        const std::vector<int> dims = grid.dims();
        const std::vector<int> own = grid.coordinates();
        for (int rank = 0; rank < world.size(); ++rank) CHECK(grid.rank_at(grid.coordinates(rank)) == rank);
        CHECK((grid.coordinates(grid.shift(0, -3).destination) ==
               std::vector{(own[0] + 3 * dims[0] - 3) % dims[0], own[1]}));
        CHECK((grid.shift(1).source == weft::no_rank) == (own[1] == 0));
        CHECK(grid.shift(1, INT_MAX).destination == weft::no_rank);
        weft::cartesian column = grid.sub({true, false});
        CHECK((column.comm().size() == dims[0] && column.comm().rank() == own[0]));
        CHECK(column.comm().allreduce(own[1], std::plus{}) == own[1] * dims[0]);
        CHECK(failure_of([&] { grid.shift(2); }) == weft::errc::invalid_argument);
        CHECK(failure_of([&] {
                  weft::cartesian(world, {world.size() + 1, 0});
              }) == weft::errc::invalid_argument);
    });
}

TEST_CASE("a halo exchange fills each ghost cell from its neighbour, corners too if asked") {
    on_every_rank([](weft::comm& world) {
        for (const bool corners : {false, true}) {
            weft::cartesian grid(world, {0, 0}, {corners, true});
            const int rows = 3 * grid.dims()[0];
            const int columns = 5 * grid.dims()[1];
            std::vector<int> field(7 * 9);
            std::vector<int> expected(field.size());
            for (int i = 0; i < 7 * 9; ++i) {
                const int row = 3 * grid.coordinates()[0] + i / 9 - 2;
                const int column = 5 * grid.coordinates()[1] + i % 9 - 2;
                const int outside = int{i / 9 < 2 || i / 9 >= 5} + int{i % 9 < 2 || i % 9 >= 7};
                if (corners || (outside < 2 && row >= 0 && row < rows))
                    expected[i] = 1 + (row + rows) % rows * 100 + (column + columns) % columns;
                if (outside == 0) field[i] = expected[i];
            }
            grid.exchange_halos(field, {7, 9}, 2, corners);
            CHECK((field == expected));
        }
    });
}

TEST_CASE("halos on several fields overlap, and leave what the dimensions would by taking turns") {
    on_every_rank([](weft::comm& world) {
        for (int trial = 0; trial < 8; ++trial) {
            const bool corners = trial != 7;
            weft::cartesian grid(world, trial < 4 ? std::vector{0, 0, 1} : std::vector{1, 0, 0},
                                 {trial % 2 == 1, trial % 4 == 3, trial % 4 == 2});
            weft::shape::sizes extents;
            for (const int place : grid.coordinates()) extents.push_back(6 + place);
            std::vector<int> first(extents[0] * extents[1] * extents[2]);
            std::iota(first.begin(), first.end(), 1000 * world.rank());
            std::vector<int> expected = first;
            weft::shape::sizes origin(3, 2);
            weft::shape::sizes lengths{extents[0] - 4, extents[1] - 4, extents[2] - 4};
            for (int d = 0; d < 3; ++d) {
                const auto slab = [&, from = origin, size = lengths](std::size_t at) mutable {
                    from[d] = at, size[d] = 2;
                    return weft::subarray(expected, extents, from, size);
                };
                auto cut = slab;
                const auto [low, high] = grid.shift(d);
                grid.comm().sendrecv(cut(2), low, cut(extents[d] - 2), high);
                grid.comm().sendrecv(cut(extents[d] - 4), high, cut(0), low);
                if (corners) origin[d] = 0, lengths[d] = extents[d];
            }

            std::vector<int> second = first;
            std::vector<int> third = first;
            for (int& each : second) each = -each;
            auto halo = grid.make_halo(first, extents, 2, corners);
            CHECK(failure_of([&] { halo.exchange(std::span(third).subspan(1)); }) ==
                  weft::errc::invalid_argument);
            std::array pending{halo.start(), halo.start(second)};
            world.rank() % 2 == 0 ? halo.exchange(third) : void(halo.start(third).wait());
            pending[1].wait();
            pending[0].wait();
            for (int& each : second) each = -each;
            CHECK((first == expected && second == expected && third == expected));
        }
    });
}

TEST_CASE("a halo outlives its grid, and one that was moved from is refused") {
    on_every_rank([](weft::comm& world) {
        std::array field{-1, world.rank(), -1};
        auto grid = std::make_unique<weft::cartesian>(world, std::vector{0}, std::vector{true});
        const auto [below, above] = grid->shift(0);
        auto first = grid->make_halo(field, {3});
        grid.reset();
        auto second = std::move(first);
        second.exchange();
        CHECK((field == std::array{below, world.rank(), above}));
        // NOLINTNEXTLINE(bugprone-use-after-move)
        for (auto* each : {&first, &(second = {})}) {
            CHECK(failure_of([&] { each->exchange(); }).says("moved from"));
            CHECK(failure_of([&] { each->start(field).wait(); }).says("moved from"));
        }
    });
}

TEST_SUITE_END();

TEST_CASE("neighbours whose halos differ both get an error" * doctest::test_suite("alone")) {
    on_threads(2, [](weft::comm& world) {
        weft::cartesian grid(world, {2});
        std::array<int, 6> field{};
        auto halo = grid.make_halo(field, {6}, world.rank() == 0 ? 2 : 1);
        for (const failure& got :
             {failure_of([&] { halo.exchange(); }), failure_of([&] { halo.start().wait(); })}) {
            CHECK(got == (world.rank() == 0 ? weft::errc::mismatch : weft::errc::truncated));
            CHECK(got.says(world.rank() == 0 ? "rank 1 sends 4 bytes for ghosts of 8" : "halos"));
        }
    });
}

TEST_CASE("a halo that a neighbour never starts is a deadlock that names it" *
          doctest::test_suite("diagnosis")) {
    const failure got = failure_of([] {
        on_threads(2, [](weft::comm& world) {
            weft::cartesian grid(world, {2});
            std::array<int, 3> field{};
            auto halo = grid.make_halo(field, {3});
            world.rank() == 0 ? void(halo.start(field).wait()) : world.barrier();
        });
    });
    CHECK((got == weft::errc::deadlock && got.says("halo exchange") && got.says("from rank 1")));
}

TEST_CASE("compact placement cuts fewer faces than row-major order" * doctest::test_suite("grid")) {
    on_every_rank([](weft::comm& world) {
        weft::cartesian compact(world, {8, 8});
        weft::cartesian row_major(world, {8, 8}, {}, weft::grid_order::row_major);
        CHECK(crossing_faces(compact) == 16);
        CHECK(crossing_faces(row_major) == 24);
    });
}

TEST_CASE("dimensions are balanced" * doctest::test_suite("alone")) {
    CHECK((weft::balanced_dims(72, {0, 0}) == std::vector{9, 8}));
    CHECK((weft::balanced_dims(4096, {0, 0, 0}) == std::vector{16, 16, 16}));
    CHECK((weft::balanced_dims(42, {0, 2, 0}) == std::vector{7, 2, 3}));
    CHECK(failure_of([] { weft::balanced_dims(6, {2, 2}); }) == weft::errc::invalid_argument);
    CHECK(failure_of([] { weft::balanced_dims(6, {-2, 0}); }) == weft::errc::invalid_argument);
}

TEST_CASE("a layout that leaves its range or overflows is refused when it is made" *
          doctest::test_suite("alone")) {
    std::vector<int> ten(10);
    CHECK(weft::strided(ten, 3, 2, 4).size() == 6);
    CHECK(weft::strided(ten, 0, 2, SIZE_MAX).size() == 0);
    const std::vector<std::function<void()>> calls{
        [&] { weft::strided(ten, 3, 3, 4); },
        [&] { weft::strided(ten, 3, 1, SIZE_MAX / 2 + 1); },
        [&] { weft::strided(ten, SIZE_MAX / 4, 2, 0); },
        [&] {
            weft::subarray(ten, {2, 5}, {1, 3}, {1, 3});
        },
        [&] {
            weft::subarray(ten, {2, 6}, {0, 0}, {1, 1});
        },
        [&] {
            weft::subarray(ten, {2, 5}, {0}, {1, 1});
        },
        [&] {
            weft::subarray(ten, {SIZE_MAX, 5}, {0, 0}, {1, 1});
        },
        [&] {
            weft::indexed(ten, {0, 10});
        },
        [&] { weft::indexed(ten, {SIZE_MAX}); },
    };
    for (const auto& call : calls) CHECK(failure_of(call) == weft::errc::invalid_argument);
}

}  // namespace test
