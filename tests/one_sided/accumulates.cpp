// Accumulates of every operation and type, in each kind of window.
#include "support/harness.hpp"
#include "support/random_shapes.hpp"
#include "support/window_kinds.hpp"

#include <complex>

namespace test {
namespace {

using weft::accumulate_op;

template <class T>
T sample_scalar(int number) {
    if constexpr (std::is_arithmetic_v<T>)
        return static_cast<T>(number);
    else if constexpr (requires(T z) { z.imag(); })
        return T(number, 1);
    else
        return {static_cast<decltype(T::value)>(number >> 1), 9 - number};
}

template <class T>
T accumulated_by_hand(accumulate_op op, T a, T b) {
    if (op == accumulate_op::no_op) return a;
    if (op == accumulate_op::replace) return b;
    if constexpr (requires { a.index; }) {
        if (op == accumulate_op::min_location)
            return std::pair(a.value, a.index) < std::pair(b.value, b.index) ? a : b;
        return std::pair(-a.value, a.index) < std::pair(-b.value, b.index) ? a : b;
    } else {
        if constexpr (std::is_integral_v<T>) {
            if (op == accumulate_op::logical_and) return a && b;
            if (op == accumulate_op::logical_or) return a || b;
            if (op == accumulate_op::logical_xor) return !a != !b;
            if (op == accumulate_op::bit_and) return a & b;
            if (op == accumulate_op::bit_or) return a | b;
            if (op == accumulate_op::bit_xor) return a ^ b;
        }
        if constexpr (std::is_arithmetic_v<T>) {
            if (op == accumulate_op::min) return std::min(a, b);
            if (op == accumulate_op::max) return std::max(a, b);
        }
        return static_cast<T>(op == accumulate_op::sum ? std::plus{}(a, b) : std::multiplies{}(a, b));
    }
}

// Returns how many operations take the type.
template <class T>
int check_each_operation(test_heap& heap, int to, std::size_t offset) {
    const auto samples = [](auto... numbers) { return std::array{sample_scalar<T>(numbers)...}; };
    const std::array before = samples(6, 0, -3, 2);
    const std::array operands = samples(3, 5, 0, 3);
    int defined = 0;
    for (int code = 0; code <= static_cast<int>(accumulate_op::max_location); ++code) {
        const auto op = static_cast<accumulate_op>(code);
        if (!weft::accumulation{op, weft::scalar_of<T>}.defined()) continue;
        ++defined;
        std::array old = operands;
        std::array<T, 4> after{};
        heap.window.accumulate(before, to, heap.start(to) + offset, accumulate_op::replace);
        heap.window.fetch_accumulate(old, old, to, heap.start(to) + offset, op);
        heap.window
            .ifetch_accumulate(std::span<T>(), after, to, heap.start(to) + offset, accumulate_op::no_op)
            .wait();
        bool right = old == before;
        for (std::size_t i = 0; i < 4; ++i)
            right = right && after[i] == accumulated_by_hand(op, before[i], operands[i]);
        CHECK_MESSAGE(right, "operation ", code, " on scalar ", static_cast<int>(weft::scalar_of<T>));
    }
    return defined;
}

template <class... T>
void check_each_type(test_heap& heap, int to, int operations) {
    for (const std::size_t offset : {0, 3})
        CHECK(((check_each_operation<T>(heap, to, offset) == operations) && ...));
}

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("each accumulate operation gives its result on each type that has it, aligned or not") {
    on_every_rank([](weft::comm& world) {
        for (const heap_kind kind : {heap_kind::allocated, heap_kind::dynamic}) {
            test_heap heap(world, kind, 200);
            if (const int to = world.size() - 1; world.rank() == 0) {
                using weft::value_index;
                check_each_type<signed char, unsigned char, short, unsigned short, int, unsigned, long,
                                unsigned long>(heap, to, 12);
                check_each_type<bool>(heap, to, 5);
                check_each_type<float, double, long double>(heap, to, 6);
                check_each_type<std::complex<float>, std::complex<double>, std::complex<long double>>(heap,
                                                                                                      to, 4);
                check_each_type<value_index<float>, value_index<double>, value_index<long double>,
                                value_index<short>, value_index<int>, value_index<long>>(heap, to, 4);
            }
            heap.window.sync();
        }
    });
}

TEST_CASE("wide, narrow and misaligned elements lose no update, however the ranks reach them") {
    on_every_heap(128, [](weft::comm& world, test_heap& heap) {
        weft::window<std::byte>& window = heap.window;
        const std::size_t at = heap.start(0);
        constexpr int rounds = 40;
        double tickets = 0;
        for (int i = 0; i < rounds; ++i) {
            std::complex<double> old;
            window.fetch_accumulate(std::complex(1.0, -1.0), old, 0, at, std::plus{});
            CHECK(old.real() == -old.imag());
            tickets += old.real();
            window.accumulate(1.L, 0, at + 16, std::plus{});
            window.accumulate(1L, 0, at + 61, std::plus{});
            window.accumulate(std::uint16_t{2}, 0, at + 32, std::plus{});
            for (std::uint16_t seen = 0, was = 0;
                 (was = window.compare_exchange(seen, seen - 1, 0, at + 32)) != seen;)
                seen = was;
            for (std::int8_t seen = 0, was = 0;
                 (was = window.compare_exchange(seen, seen ^ 1, 0, at + 34)) != seen;)
                seen = was;
        }
        window.sync();
        const int total = rounds * world.size();
        long double wide = 0;
        long astride = 0;
        window.get(wide, 0, at + 16), window.get(astride, 0, at + 61);
        CHECK(world.allreduce(tickets, std::plus{}) == total * (total - 1) / 2.0);
        CHECK((wide == total && astride == total));
        CHECK(
            (window.load<std::uint16_t>(0, at + 32) == total && window.load<std::uint16_t>(0, at + 34) == 0));
    });
}

TEST_CASE("accumulates of every form from one rank to one element take effect in order") {
    constexpr std::size_t count = 40000;  // longer than what may wait in a channel
    on_every_heap(8 * count, [](weft::comm& world, test_heap& heap) {
        if (world.rank() != 0) return;
        const int to = world.size() - 1;
        const std::size_t last = heap.start(to) + 8 * (count - 1);
        std::vector<long> old(count);
        weft::request fetching = heap.window.ifetch_accumulate(std::vector(count, 1L), old, to,
                                                               heap.start(to), accumulate_op::replace);
        long expected = 1;
        for (long i = 0; i < 300; ++i) {
            heap.window.accumulate(i, to, last, std::plus{});
            heap.window.accumulate(std::array{0L, 3L}, to, last - 8,
                                   i % 8 == 0 ? accumulate_op::product : accumulate_op::bit_xor);
            heap.window.accumulate(0xffffL, to, last, std::bit_and{});
            expected = (i % 8 == 0 ? (expected + i) * 3 : (expected + i) ^ 3) & 0xffff;
        }
        CHECK(heap.window.load<long>(to, last) == expected);
        fetching.wait();
        CHECK(old.back() == 0);
    });
}

TEST_CASE("puts, gets and accumulates with random shapes agree with the lists of their elements") {
    constexpr std::size_t room = 200000;
    on_every_heap(sizeof(int) * room, [](weft::comm& world, test_heap& heap) {
        if (world.rank() != 0) return;
        const int to = world.size() - 1;
        const std::size_t at = heap.start(to);
        std::vector<int> model(room);
        for (unsigned seed = 0; seed < 20; ++seed) {
            random_shapes random(seed + 20 * static_cast<unsigned>(heap.kind));
            const std::size_t count = seed % 10 == 0 ? 5000 : random.up_to(50);
            const modelled_shape here = random.distinct(count);
            modelled_shape there = random.distinct(count);
            if (seed == 0) there = {weft::shape::runs({9000, 1}, {4500, 500}), weft::shape::sizes(count)};
            for (std::size_t i = 0; seed == 0 && i < count; ++i)
                there.indexes[i] = i < 4500 ? 9000 + i : i - 4499;
            if (there.shape.extent() > room) continue;
            std::vector<int> own(here.shape.extent());
            std::iota(own.begin(), own.end(), seed);
            std::vector<int> old(own.size());
            std::vector<int> expected(own.size());

            heap.window.iput(weft::lay_out(own, here.shape), to, at, there.shape).wait();
            heap.window.flush();
            heap.window.accumulate(weft::lay_out(own, here.shape), to, at, std::plus{}, there.shape);
            const auto as_bytes = [&](std::vector<int>& all) {
                return weft::lay_out(weft::any_buffer(all.data(), all.size() * sizeof(int), {}),
                                     here.shape.scaled(sizeof(int)));
            };
            heap.window.fetch_accumulate(as_bytes(own), as_bytes(old), to, at,
                                         {accumulate_op::sum, weft::scalar::int32},
                                         there.shape.scaled(sizeof(int)));
            for (std::size_t i = 0; i < count; ++i) {
                expected[here.indexes[i]] = 2 * own[here.indexes[i]];
                model[there.indexes[i]] = 3 * own[here.indexes[i]];
            }
            CHECK((old == expected));
            for (const std::size_t index : here.indexes) expected[index] += own[index];
            heap.window.get(weft::lay_out(old, here.shape), to, at, there.shape);
            CHECK((old == expected));
        }
        std::vector<int> all(room);
        heap.window.get(all, to, at);
        CHECK((all == model));
    });
}

TEST_CASE("an accumulate that has no meaning is refused, and one of pairs leaves their padding") {
    on_every_heap(32, [](weft::comm& world, test_heap& heap) {
        weft::window<std::byte>& window = heap.window;
        const int to = (world.rank() + 1) % world.size();
        const std::size_t at = heap.start(to);
        std::array<char, 8> eight{};
        const std::vector<std::function<void()>> calls{
            [&] { window.accumulate(1.0, to, at, accumulate_op::bit_or); },
            [&] { window.accumulate(1, to, at, accumulate_op::min_location); },
            [&] {
                window.accumulate(eight, to, at, {accumulate_op::sum, weft::scalar::none});
            },
            [&] {
                window.accumulate(eight, to, at, {accumulate_op::sum, weft::scalar::complex_double});
            },
            [&] {
                window.accumulate(eight, to, at, {accumulate_op::sum, weft::scalar::int32},
                                  weft::shape::strided(4, 2, 4));
            },
            [&] { window.fetch_accumulate('a', eight, to, at, std::plus{}); },
        };
        for (const auto& call : calls) CHECK(failure_of(call) == weft::errc::invalid_argument);

        bytes seen(24, 7);
        window.put(seen, to, at);
        window.flush();
        window.accumulate(weft::value_index<double>{0, 0}, to, at, accumulate_op::replace);
        window.accumulate(weft::value_index<short>{0, 0}, to, at + 16, accumulate_op::min_location);
        window.flush();
        window.get(seen, to, at);
        CHECK(std::ranges::count(seen, 7) == 4 + 2);
    });
}

TEST_CASE("narrow sums wrap within their elements, and small records are replaced whole") {
    on_every_rank([](comm& world) {
        weft::window<std::uint8_t> bytes(world, 256);
        const std::vector<std::uint8_t> added(150, 200);
        bytes.accumulate(added, 0, 3, std::plus{});
        for (int round = 0; round < 50; ++round) {
            std::array<std::uint8_t, 24> record{};
            record.fill(static_cast<std::uint8_t>(world.rank() + round));
            bytes.fetch_accumulate(record, record, 0, 200, weft::accumulate_op::replace);
            CHECK(std::ranges::count(record, record[0]) == 24);
        }
        bytes.sync();
        if (world.rank() != 0) return;
        for (std::size_t at = 0; at < 200; ++at)
            CHECK(bytes.local()[at] == (at >= 3 && at < 153 ? 200 * world.size() % 256 : 0));
    });
}

TEST_SUITE_END();
}  // namespace test
