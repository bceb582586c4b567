// What a file holds after collective writes, and what collective reads bring, in every layout of ranks.
#include "file/shares.hpp"

#include <random>

using namespace test;
using weft::file_mode;
using weft::shape;

namespace {

// Runs that cut a file at random, each for one rank or for none, and each rank's in an order of its own.
struct random_deal {
    random_deal(std::uint64_t seed, const comm& on, std::size_t size) {
        std::mt19937_64 random(seed);
        const std::size_t longest = std::array<std::size_t, 4>{3, 200, 9000, 400'000}[seed % 4];
        const auto owners = static_cast<std::uint64_t>(on.size()) + random() % 2;
        std::vector<shape::run> own;
        std::size_t at = longest < 1000 ? mebibyte - 300 * longest : random() % 5000;
        for (int runs = 0; runs < 1500 && at < size; ++runs) {
            const shape::run next{at, std::min(1 + random() % longest, size - at)};
            const auto owner = static_cast<int>(random() % owners);
            if (owner == on.rank()) own.push_back(next);
            if (owner < on.size()) written.push_back(next);
            at += next.length;
        }
        if (seed / 4 % 2 == 1) std::shuffle(own.begin(), own.end(), random);
        shape::sizes offsets;
        shape::sizes lengths;
        for (const shape::run& each : own) offsets.push_back(each.offset), lengths.push_back(each.length);
        where = shape::runs(offsets, lengths);
    }

    shape where;
    std::vector<shape::run> written;  // by all ranks
};

}  // namespace

TEST_SUITE("ranks") {
    TEST_CASE(
        "file: random shares are written as a model says, holes keep their bytes, and reads bring them "
        "back") {
        const bytes before = pattern(2 * mebibyte + 77, 1);
        const bytes after = pattern(before.size(), 2);
        on_every_rank([&](comm& world) {
            const folder here(world);
            weft::file data(world, here / "data", file_mode::update);
            for (std::uint64_t seed = 0; seed < 8; ++seed) {
                CAPTURE(seed);
                if (world.rank() == 0) data.write_at(0, before);
                data.sync();
                const random_deal deal(seed, world, before.size());
                const bytes own = selected(after, deal.where);
                const bool blocks = (seed + static_cast<std::uint64_t>(world.rank())) % 3 != 0;
                blocks ? data.write_all(own, deal.where) : void(data.iwrite_all(own, deal.where).wait());

                bytes expected = before;
                for (const auto [offset, length] : deal.written)
                    std::memcpy(&expected[offset], &after[offset], length);
                if (world.rank() == world.size() - 1) CHECK(same(contents(here / "data"), expected));

                const shape other = random_deal(seed + 9, world, before.size()).where;
                bytes read(other.size());
                blocks ? data.read_all(read, other) : void(data.iread_all(read, other).wait());
                CHECK(same(read, selected(expected, other)));
            }
            world.barrier();
        });
    }

    TEST_CASE("file: more small pieces than its buffers hold are written, and read in other pieces") {
        const bytes whole = pattern(11 * mebibyte, 3);
        on_every_rank([&](comm& world) {
            const folder here(world);
            weft::file data(world, here / "data", file_mode::replace);
            const shape out = dealt(world, whole.size() / 1024, 1024);
            data.write_all(selected(whole, out), out);
            data.commit();
            if (world.rank() == 0) CHECK(same(contents(here / "data"), whole));

            const shape in = shape::strided(whole.size() / 2000, 200, 2000)
                                 .shifted(50 * static_cast<std::size_t>(world.rank()));
            bytes read(in.size());
            weft::file(world, here / "data", file_mode::read).read_all(read, in);
            CHECK(same(read, selected(whole, in)));
        });
    }

    TEST_CASE(
        "file: an array with ghost cells goes out by its inner cells, after a header, and comes back "
        "transposed") {
        on_every_rank([](comm& world) {
            const folder here(world);
            const auto ranks = static_cast<std::size_t>(world.size());
            const auto rank = static_cast<std::size_t>(world.rank());
            const std::size_t rows = 40;
            const std::size_t width = 7;
            const auto value = [&](std::size_t row, std::size_t column) {
                return static_cast<double>(row * 1000 + rank * width + column);
            };
            std::vector<double> field((rows + 2) * (width + 2), -1);
            for (std::size_t i = 0; i < rows * width; ++i)
                field[(i / width + 1) * (width + 2) + i % width + 1] = value(i / width, i % width);

            weft::file data(world, here / "data", file_mode::update);
            const shape own = shape::subarray({rows, ranks * width}, {0, rank * width}, {rows, width});
            data.write_all(weft::subarray(field, {rows + 2, width + 2}, {1, 1}, {rows, width}), own, 13);
            CHECK(data.size() == 13 + rows * ranks * width * sizeof(double));

            const shape columns =
                shape::strided(rows, 1, ranks * width).repeated(width, 1).shifted(rank * width);
            std::vector<double> read(2 * rows * width, -1);
            const weft::any_buffer untyped(read.data(), read.size(), weft::datatype::of<double>());
            data.read_all(weft::lay_out(untyped, shape::strided(rows * width, 1, 2)), columns, 13);
            for (std::size_t i = 0; i < rows * width; ++i)
                CHECK((read[2 * i] == value(i % rows, i / rows) && read[2 * i + 1] == -1));
        });
    }

    TEST_CASE("file: where writes overlap, each byte gets one rank's value") {
        on_every_rank([](comm& world) {
            const folder here(world);
            weft::file data(world, here / "data", file_mode::update);
            for (const std::size_t length : {24, 100'000}) {
                const std::size_t pieces = 300'000 / length;
                const shape own = shape::strided(pieces, length, length + 8);
                data.write_all(bytes(own.size(), static_cast<unsigned char>(1 + world.rank())), own);
                bytes read(own.size());
                data.read_all(read, own);
                CHECK(std::ranges::all_of(read, [&](int each) { return each >= 1 && each <= world.size(); }));
                data.resize(0);
            }
        });
    }

    TEST_CASE("file: pieces spread over 16 TiB cost what their data does, and ranks may have nothing") {
        on_every_rank([](comm& world) {
            const folder here(world);
            weft::file data(world, here / "data", file_mode::update);
            data.write_all(bytes(), shape());
            CHECK(data.read_some_all(weft::any_buffer(), shape()) == 0);
            CHECK(data.size() == 0);
            const bool idle = world.rank() == 1;
            const shape own = shape::strided(idle ? 0 : 255, 5, std::size_t{64} << 30)
                                  .shifted(100 + 5 * static_cast<std::size_t>(world.rank()));
            const bytes out = pattern(own.size(), static_cast<std::uint64_t>(world.rank()));
            data.write_all(out, own, std::uint64_t{5} << 30);
            bytes in(out.size());
            data.read_all(in, own, std::uint64_t{5} << 30);
            CHECK(same(in, out));
            std::ranges::fill(in, 0);
            CHECK(data.read_at(std::uint64_t{5} << 30, in, own) == in.size());
            CHECK(same(in, out));
        });
    }

    TEST_CASE(
        "file: appends come in rank order, after all that was written, on a communicator of any order") {
        on_every_rank([](comm& world) {
            const folder here(world);
            comm mixed = world.split(0, world.rank() % 2 * 1000 - world.rank());
            weft::file log(mixed, here / "log", file_mode::update);
            if (mixed.rank() == mixed.size() - 1) log.write_at(0, -1);
            std::vector<int> expected{-1};
            for (int round = 0; round < 2; ++round) {
                const std::vector own(static_cast<std::size_t>(mixed.rank()), mixed.rank());
                std::uint64_t offset = 0;
                if (round == 0) offset = log.append_all(own);
                if (round == 1) log.iappend_all(own, &offset).wait();
                for (int rank = 0; rank < mixed.size(); ++rank) {
                    if (rank == mixed.rank()) CHECK(offset == expected.size() * sizeof(int));
                    expected.insert(expected.end(), static_cast<std::size_t>(rank), rank);
                }
            }
            std::vector<int> read(expected.size() + 9);
            read.resize(log.read_at(0, read));
            CHECK(read == expected);
        });
    }

    TEST_CASE("file: a short file fails read_all on every rank, and the other reads say how much they got") {
        on_every_rank([](comm& world) {
            const folder here(world);
            weft::file data(world, here / "data", file_mode::update);
            std::vector<int> numbers(1000);
            std::iota(numbers.begin(), numbers.end(), 0);
            if (world.rank() == 0) data.write_at(0, numbers);
            data.resize(999 * sizeof(int) + 2);

            const shape own = dealt(world, 1000, 1);
            std::vector<int> read(own.size(), -1);
            CHECK(reason_of([&] { data.read_all(read, own); }) == std::errc::no_message_available);
            CHECK(failure_of([&] { data.iread_all(read, own).wait(); }).says("too short: it has 3998 bytes"));

            const bool last = 999 % world.size() == world.rank();
            const std::size_t present = own.size() - (last ? 1 : 0);
            CHECK(data.read_some_all(read, own) == present);
            CHECK(data.iread_some_all(read, own).wait().count<int>() == present);
            CHECK(data.read_at(0, read, own) == present);
            for (int i = 0; i < std::ssize(read); ++i)
                CHECK(read[static_cast<std::size_t>(i)] ==
                      (std::cmp_less(i, present) ? i * world.size() + world.rank() : -1));

            std::array three{-1, -1, -1};
            CHECK(data.read_some_all(three, shape::indexed({7, 5000, 3})) == 1);
            CHECK(three == std::array{7, -1, -1});
            CHECK(data.read_at(1 << 20, three) == 0);
        });
    }

    TEST_CASE("file: ranks that disagree, or pass bad arguments, all get the error, and the file goes on") {
        on_every_rank([](comm& world) {
            const folder here(world);
            const bool odd = world.rank() == world.size() - 1;
            const auto open = [&](const char* name, file_mode mode) {
                return failure_of([&] { weft::file(world, here / name, mode); });
            };
            CHECK(open(odd ? "b" : "a", file_mode::update).says("another path or mode than rank"));
            CHECK(open("a", odd ? file_mode::replace : file_mode::update) == weft::errc::mismatch);
            CHECK(here.entries() == 0);
            world.barrier();

            weft::file data(world, here / "a", file_mode::update);
            const shape own = dealt(world, 100, 1);
            bytes buffer(own.size(), 7);
            CHECK(failure_of([&] { data.resize(odd ? 1 : 2); }) == weft::errc::mismatch);
            CHECK(failure_of([&] { odd ? data.sync() : data.write_all(buffer, own); }) ==
                  weft::errc::mismatch);
            CHECK(failure_of([&] {
                      (odd ? data.iread_all(buffer, own) : data.iwrite_all(buffer, own)).wait();
                  }) == weft::errc::mismatch);
            CHECK(failure_of([&] { data.write_all(buffer, odd ? shape() : own); }).says("the shape names 0"));
            CHECK(failure_of([&] { data.write_all(buffer, own, odd ? INT64_MAX - 5 : 0); }) ==
                  weft::errc::invalid_argument);
            CHECK(failure_of([&] { data.resize(UINT64_MAX); }) == weft::errc::invalid_argument);
            CHECK(failure_of([&] { data.read_at(UINT64_MAX, buffer); }) == weft::errc::invalid_argument);
            data.write_all(buffer, own);
            CHECK(same(contents(here / "a"), bytes(100, 7)));

            const weft::file moved = std::move(data);
            // NOLINTNEXTLINE(bugprone-use-after-move,clang-analyzer-cplusplus.Move)
            CHECK(failure_of([&] { data.write_all(buffer, own); }).says("moved from"));
            world.barrier();
        });
    }
}
