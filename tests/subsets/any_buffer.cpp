// Buffers and reductions whose type is known only at run time.
#include "support/harness.hpp"

#include <weft/window.hpp>

#include <numeric>

namespace test {
namespace {

// Adds 32-bit numbers, and counts its calls.
void add_words(void* calls, void* out, const void* left, const void* right, std::size_t size) {
    ++*static_cast<std::atomic<int>*>(calls);
    for (std::size_t i = 0; i < size / 4; ++i)
        static_cast<int*>(out)[i] = static_cast<const int*>(left)[i] + static_cast<const int*>(right)[i];
}

constexpr weft::datatype word = weft::datatype::of<int>();

}  // namespace

static_assert(weft::datatype::of<long>() == weft::datatype::of<const long long>());
static_assert(weft::datatype::of<long>() != weft::datatype::of<double>());
static_assert(weft::datatype::of<char>() == weft::datatype());
static_assert(weft::datatype::of<failure>() == weft::datatype(sizeof(failure), "failure"));
static_assert(weft::datatype::of<std::pair<int, int>>() == weft::datatype(8, "pair"));

TEST_SUITE_BEGIN("ranks");

TEST_CASE("buffers of a run-time type meet typed ones in messages, layouts and windows") {
    on_every_rank([](comm& world) {
        const int next = (world.rank() + 1) % world.size();
        std::vector<int> out(3000);
        std::iota(out.begin(), out.end(), 0);
        std::vector<int> in(out.size());
        world.sendrecv(weft::any_const_buffer(out.data(), out.size(), word), next, in, weft::any_source);
        CHECK(in == out);

        weft::request receiving =
            world.irecv(weft::lay_out(weft::any_buffer(in.data(), 9, word), weft::shape::strided(3, 1, 4)),
                        weft::any_source, 1);
        world.send(std::array{-1, -2, -3}, next, 1);
        CHECK(receiving.wait().count<int>() == 3);
        CHECK((in[0] == -1 && in[1] == 1 && in[4] == -2 && in[8] == -3));

        weft::window<std::byte> heap(world, 16);
        heap.put(weft::any_const_buffer(&out[5], 2, word), next, 4, weft::shape::strided(2, 1, 2));
        heap.sync();
        std::array<int, 4> seen{};
        heap.get(seen, world.rank(), 0);
        CHECK(seen == std::array{0, 5, 0, 6});
        heap.sync();
    });
}

TEST_CASE("a run-time reduction serves small and large collectives, on either kind of buffer") {
    std::atomic<int> calls = 0;
    const weft::any_reduction add(word, add_words, &calls);
    on_every_rank([&](comm& world) {
        for (const std::size_t count : {1, 5, 40000}) {
            std::vector<int> values(count, 1);
            const weft::any_buffer all(values.data(), count, word);
            world.rank() % 2 == 0 ? world.allreduce(all, all, add) : world.allreduce(values, values, add);
            CHECK(values == std::vector(count, world.size()));
            world.iscan(all, all, weft::reproducible(add)).wait();
            CHECK(values == std::vector(count, world.size() * (world.rank() + 1)));
        }
    });
    CHECK((calls > 0 || own_count() == 0));
}

TEST_SUITE_END();

TEST_CASE("descriptors that make no sense, or do not fit each other, are refused" *
          doctest::test_suite("alone")) {
    const auto refused = [](const std::function<void()>& call, const char* words) {
        const failure got = failure_of(call);
        CHECK_MESSAGE((got == weft::errc::invalid_argument && got.says(words)), got.what);
    };
    double value = 0;
    refused([] { weft::datatype(0); }, "0 bytes");
    refused([] { weft::any_buffer(nullptr, 1, word); }, "null pointer");
    refused([&] { weft::any_buffer(&value, SIZE_MAX / 2, word); }, "overflows");
    refused([] { weft::any_reduction(word, nullptr); }, "null");
    on_threads(1, [&](comm& world) {
        const weft::any_buffer number(&value, 1, weft::datatype::of<double>());
        refused([&] { world.allreduce(number, number, weft::any_reduction(word, add_words)); },
                "another datatype");
        refused([&] { world.allgather(number, weft::any_buffer(&value, 2, word)); }, "different datatypes");
    });
}

}  // namespace test
