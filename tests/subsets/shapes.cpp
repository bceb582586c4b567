#include "support/harness.hpp"
#include "support/random_shapes.hpp"

#include <weft/layout.hpp>

namespace test {
namespace {

using weft::shape;

// The elements that for_each_run names. No two of its runs are adjacent.
shape::sizes walked_indexes(const shape& of, std::size_t first, std::size_t count) {
    shape::sizes indexes;
    of.for_each_run(first, count, [&](shape::run each) {
        CHECK((each.length > 0 && (indexes.empty() || each.offset != indexes.back() + 1)));
        for (std::size_t i = 0; i < each.length; ++i) indexes.push_back(each.offset + i);
    });
    return indexes;
}

template <class T>
void check_copies(const modelled_shape& from, const modelled_shape& to) {
    const std::size_t count = from.indexes.size();
    std::vector<T> source(from.shape.extent());
    weft::copy(pattern(source.size() * sizeof(T), count), source);
    std::vector<T> packed(count);
    std::vector<T> expected(to.shape.extent());
    CHECK(weft::copy(weft::lay_out(source, from.shape), packed) == count * sizeof(T));
    bool in_order = true;
    for (std::size_t i = 0; i < count; ++i) {
        in_order = in_order && packed[i] == source[from.indexes[i]];
        expected[to.indexes[i]] = packed[i];
    }
    std::vector<T> unpacked(expected.size());
    std::vector<T> direct(expected.size());
    weft::copy(packed, weft::lay_out(unpacked, to.shape));
    weft::copy(weft::lay_out(source, from.shape), weft::lay_out(direct, to.shape));
    CHECK((in_order && unpacked == expected && direct == expected));
}

}  // namespace

TEST_SUITE_BEGIN("alone");

TEST_CASE("a random shape agrees with the list of its elements") {
    for (unsigned seed = 0; seed < 3000; ++seed) {
        CAPTURE(seed);
        random_shapes random(seed);
        const auto [made, indexes] = random.any(4);
        REQUIRE(made.size() == indexes.size());
        CHECK((walked_indexes(made, 0, made.size()) == indexes));
        const std::size_t first = random.up_to(made.size());
        const std::size_t count = random.up_to(made.size() - first);
        CHECK(
            std::ranges::equal(walked_indexes(made, first, count), std::span(indexes).subspan(first, count)));
        CHECK(made.lowest() == (indexes.empty() ? 0 : std::ranges::min(indexes)));
        CHECK(made.extent() == (indexes.empty() ? 0 : std::ranges::max(indexes) + 1));
        CHECK(made.ascending() ==
              (std::ranges::adjacent_find(indexes, std::greater_equal{}) == indexes.end()));
        CHECK(made.contiguous() == (made.ascending() && made.extent() - made.lowest() == made.size()));
    }
}

TEST_CASE("copy packs, unpacks, and goes from any layout to any other") {
    for (unsigned seed = 0; seed < 300; ++seed) {
        CAPTURE(seed);
        random_shapes random(seed);
        const modelled_shape from = random.any(3);
        const modelled_shape to = random.distinct(from.indexes.size());
        check_copies<char>(from, to);
        check_copies<int>(from, to);
        check_copies<std::array<long, 2>>(from, to);
        if (seed % 10 == 0) check_copies<std::array<char, 600>>(from, to);
    }
    std::array numbers{1, 2, 3, 4};
    weft::copy(std::span(numbers).first(3), std::span(numbers).subspan(1));
    CHECK((numbers == std::array{1, 1, 2, 3}));
    CHECK(failure_of([&] { weft::copy(numbers, weft::strided(numbers, 2, 1, 2)); }).says("16 bytes"));
}

TEST_CASE("repeats take no memory, and any of their elements is found at once") {
    const shape cell = shape::runs({5, 0}, {2, 3});
    const std::size_t before = allocations_of_this_thread();
    const shape row = cell.repeated(1000000, 8).shifted(1).scaled(1);
    const shape column = shape::strided(1000, 1, 64).scaled(8).slice(80, 800);
    CHECK(allocations_of_this_thread() == before);
    const shape cube = row.repeated(1000000, 9000000).repeated(1000, 10000000000000);
    CHECK(allocations_of_this_thread() <= before + 4);
    CHECK((column.size() == 800 && cube.size() == 5000000000000000));

    const std::size_t last = 999 * 10000000000000 + 999999 * 9000000UL + 999999 * 8 + 1;
    CHECK((walked_indexes(cube, cube.size() - 4, 2) == shape::sizes{last + 6, last}));
    CHECK(cube.slice(1, cube.size() - 5).extent() == last + 6);
    int visits = 0;
    cube.for_each_run([&](shape::run /*each*/) { return ++visits < 3; });
    CHECK(visits == 3);
    CHECK(shape::subarray({1 << 20, 1 << 20, 1 << 20}, {1, 1, 1}, {1 << 19, 1 << 19, 2}).size() == 1UL << 39);
}

TEST_CASE("a shape that overflows, or a part that leaves it, is refused") {
    const shape pair = shape::indexed({2, 0});
    const shape half = shape::strided(1, SIZE_MAX / 2 + 1, 0);
    const std::vector<std::function<void()>> calls{
        [&] { shape::runs({1}, {}); },
        [&] { shape::runs({SIZE_MAX}, {1}); },
        [&] { shape::joined(std::vector(2, half)); },
        [&] { pair.repeated(SIZE_MAX, 0); },
        [&] { pair.repeated(2, SIZE_MAX - 2); },
        [&] { pair.shifted(SIZE_MAX - 2); },
        [&] { pair.scaled(SIZE_MAX / 2); },
        [&] { pair.slice(1, 2); },
        [&] { pair.slice(3, SIZE_MAX); },
        [&] { pair.for_each_run(2, 1, [](shape::run /*each*/) {}); },
    };
    for (const auto& call : calls) CHECK(failure_of(call) == weft::errc::invalid_argument);

    shape deep = pair;
    CHECK(failure_of([&] {
              for (;;) deep = shape::joined({deep, pair});
          }) == weft::errc::limit_exceeded);
    CHECK(walked_indexes(deep.slice(1, deep.size() - 1), 0, 1999).size() == 1999);
}

TEST_SUITE_END();

TEST_CASE("a message goes from any random shape to any other" * doctest::test_suite("ranks")) {
    on_a_pair([](weft::comm& world, int other, bool first) {
        for (unsigned seed = 0; seed < 60; ++seed) {
            random_shapes random(seed);
            const modelled_shape from = random.any(3).repeated(seed % 20 == 0 ? 150 : 1, 11);
            const modelled_shape to = random.distinct(from.indexes.size());
            std::vector<std::size_t> memory((first ? from : to).shape.extent());
            if (first) {
                std::iota(memory.begin(), memory.end(), 1);
                world.send(weft::lay_out(memory, from.shape), other);
                continue;
            }
            std::vector<std::size_t> expected = memory;
            for (std::size_t i = 0; i < to.indexes.size(); ++i) expected[to.indexes[i]] = from.indexes[i] + 1;
            world.recv(weft::lay_out(memory, to.shape), other);
            CHECK((memory == expected));
        }
    });
}

}  // namespace test
