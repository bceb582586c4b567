#include "collectives/properties.hpp"

#include <weft/window.hpp>

namespace test {
namespace {

// One lap of every kind of traffic, on a communicator and a window that come and go. Every byte is checked.
void soak_lap(weft::comm& world, unsigned seed) {
    std::mt19937 script(seed);
    weft::comm part = world.split(0, seed % 2 == 0 ? 0 : world.rank() * 7 % 3);
    try_every_collective(part, seed, 1);

    const std::size_t size = sizes[script() % sizes.size()];
    const int shift = static_cast<int>(script() % world.size());
    const int to = (world.rank() + shift) % world.size();
    const bytes out = pattern(size, seed + to);
    const bytes expected = pattern(size, seed + world.rank());

    bytes posted;
    const weft::subscription handler =
        part.on_message(0, [&](std::span<const std::byte> got, int /*source*/) {
            std::ranges::transform(got, std::back_inserter(posted), std::to_integer<unsigned char>);
        });
    part.post(out, (part.rank() + shift) % part.size(), 0);
    part.quiesce();
    const int poster = part.world_rank((part.rank() + part.size() - shift) % part.size());

    bytes in(size);
    weft::agent_group group(2);
    std::array requests{world.irecv(in, weft::any_source, 0, group[0]), world.isend(out, to),
                        world.irecv(in, weft::any_source, 0, group[1])};
    weft::window<unsigned char> memory(world, size);
    memory.put(out, to, 0);
    memory.sync();
    weft::wait_all(requests);
    CHECK((in == expected && std::ranges::equal(memory.local(), expected) &&
           posted == pattern(size, seed + (poster + shift) % world.size())));
}

void soak(std::chrono::seconds length) {
    on_every_rank([&](weft::comm& world) {
        const auto start = std::chrono::steady_clock::now();
        unsigned seed = 0;
        const auto peak_until = [&](auto end) {
            std::size_t peak = 0;
            while (world.allreduce(std::chrono::steady_clock::now() - start, weft::max) < end) {
                soak_lap(world, ++seed);
                peak = std::max(peak, resident_bytes());
            }
            return peak;
        };
        const std::size_t early = peak_until(length / 2);
        const std::size_t late = peak_until(length);
        if (world.rank() == 0) MESSAGE(seed, " laps; peak MiB in each half: ", early >> 20, ", ", late >> 20);
        CHECK(late < early + early / 4);
    });
}

}  // namespace

TEST_CASE("ten minutes of every kind of traffic lose no byte, and memory stays flat" *
          doctest::test_suite("soak")) {
    soak(600s);
}

}  // namespace test
