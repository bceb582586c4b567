// The one-way time of a vector that two threads give to and fro. Arguments pick cases.
#include "cpus.hpp"
#include "stopwatch.hpp"

#include <weft/core.hpp>

int main(int argc, char** argv) {
    weft::endpoint_set(2).run([&](weft::agent& me) {
        weft::comm& world = me.world();
        bench::bind_to(bench::nth_cpu(static_cast<std::size_t>(world.rank())));
        bench::stopwatch watch(world.rank(), {argv + 1, argv + argc},
                               [&](double value) { return world.broadcast(value, 0), value; });
        const auto time = [&](const char* name, std::size_t bytes) {
            std::vector<char> data(world.rank() == 0 ? bytes : 0, 1);
            watch.measure(name, 2, [&] {
                if (world.rank() == 1) world.recv_resize(data, 0);
                world.give(std::move(data), 1 - world.rank());
                if (world.rank() == 0) world.recv_resize(data, 1);
            });
            bench::require(world.rank() == 1 || (data.size() == bytes && data.back() == 1), name);
        };
        time("give_64KiB", 64 << 10);
        time("give_64MiB", 64 << 20);
    });
}
