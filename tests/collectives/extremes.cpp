// weft::min and weft::max, where `<` alone would let the layout decide.
#include "support/harness.hpp"

#include <bit>
#include <cmath>
#include <limits>

namespace test {
namespace {

template <class T>
void reduce_with_one_nan(comm& world, int holder, std::size_t count, auto op) {
    const auto ranks = static_cast<std::size_t>(world.size());
    const T own = world.rank() == holder ? std::numeric_limits<T>::quiet_NaN() : T(10 * world.rank());
    const std::vector<T> in(count * ranks, own);
    std::vector<T> out(in.size());
    const auto nans = [&] {
        const auto found = std::ranges::count_if(out, [](T each) { return std::isnan(each); });
        std::ranges::fill(out, T{});
        return static_cast<std::size_t>(found);
    };
    world.allreduce(in, out, op);
    CHECK(nans() == in.size());
    world.reduce(in, out, op, 1);
    CHECK(nans() == (world.rank() == 1 ? in.size() : 0));
    world.scan(in, out, op);
    CHECK(nans() == (world.rank() >= holder ? in.size() : 0));
    world.exscan(in, out, op);
    CHECK(nans() == (world.rank() > holder ? in.size() : 0));
    world.reduce_scatter(in, std::span(out).first(count), op);
    CHECK(nans() == count);
}

}  // namespace

static_assert(weft::min(2, 1.5) == 1.5 && weft::max(1, 2L) == 2);

TEST_SUITE_BEGIN("ranks");

TEST_CASE("the least or the greatest of values with a NaN is NaN, in every reduction") {
    on_every_rank([](comm& world) {
        for (int holder = 0; holder < world.size(); ++holder) {
            reduce_with_one_nan<double>(world, holder, 1, weft::max);
            reduce_with_one_nan<float>(world, holder, 70, weft::min);
            reduce_with_one_nan<long double>(world, holder, 1, weft::reproducible(weft::min));

            const double own =
                world.rank() >= holder ? std::nan(std::to_string(world.rank() + 1).c_str()) : 1;
            CHECK(std::bit_cast<std::uint64_t>(world.allreduce(own, weft::max)) % 1024 == holder + 1U);
            CHECK(world.allreduce(std::pair(own, world.rank()), weft::min).second == holder);
        }
    });
}

TEST_CASE("-0.0 is less than +0.0, whichever rank has it") {
    on_every_rank([](comm& world) {
        for (int holder = 0; holder < world.size(); ++holder) {
            const double zero = world.rank() == holder ? -0.0 : 0.0;
            CHECK(std::signbit(world.allreduce(zero, weft::min)));
            CHECK_FALSE(std::signbit(world.allreduce(-zero, weft::max)));
        }
    });
}

TEST_CASE("a std::array is reduced element by element, unless the operation is for whole arrays") {
    on_every_rank([](comm& world) {
        using two = std::array<int, 2>;
        const int last = world.size() - 1;
        const two own{world.rank(), last - world.rank()};
        CHECK(world.allreduce(own, weft::min) == two{0, 0});
        CHECK(world.allreduce(own, weft::reproducible(weft::max)) == two{last, last});
        CHECK(world.allreduce(two{1, 2}, std::plus{}) == two{world.size(), 2 * world.size()});
        CHECK(world.allreduce(own, [](int a, int b) { return std::min(a, b); }) == two{0, 0});

        CHECK(world.allreduce(own, [](const two& a, const two& b) { return std::min(a, b); }) ==
              two{0, last});
        CHECK(world.allreduce(own, [](auto a, auto b) { return a[1] < b[1] ? a : b; }) == two{last, 0});
        CHECK(world.allreduce(std::pair(own[0], own[1]), weft::min) == std::pair(0, last));
    });
}

TEST_SUITE_END();

}  // namespace test
