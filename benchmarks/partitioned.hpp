// Partitioned messages from rank 0 to rank 1, written once for weft and for MPI.
//
// `Message` is made from a buffer and a count of parts, and has start(), ready(part), wait() and
// acknowledge().
#pragma once

#include "stopwatch.hpp"

#include <thread>
#include <vector>

namespace bench {

// A whole round, until the sender knows that it has arrived. One thread makes all parts ready at once.
void partitioned_bursts(int rank, stopwatch& watch, auto make_message) {
    const auto time = [&](const char* name, std::size_t parts, std::size_t part_bytes) {
        if (!watch.wanted(name)) return;
        std::vector<char> data(parts * part_bytes, char(1 - rank));
        auto message = make_message(data, parts);
        watch.measure(name, 1, [&] {
            message.start();
            for (std::size_t part = 0; rank == 0 && part < parts; ++part) message.ready(part);
            message.wait();
            message.acknowledge();
        });
        require(data.front() == 1 && data.back() == 1, name);
    };
    time("4_parts_8B", 4, 8);
    time("64_parts_64B", 64, 64);
    time("4096_parts_64B", 4096, 64);
    time("1024_parts_4KiB", 1024, 4 << 10);
    time("8_parts_64KiB", 8, 64 << 10);
    time("8_parts_1MiB", 8, 1 << 20);
}

// What is left of a round once its last part is ready. Each part takes 100 µs to compute, and the last 3 ms.
// The threads that wait sleep, so that two cores will do.
void partitioned_stragglers(int rank, const stopwatch& watch, auto make_message) {
    using clock = std::chrono::steady_clock;
    constexpr std::size_t parts = 8;
    std::vector<char> data(parts << 20, char(1 - rank));
    auto message = make_message(data, parts);
    clock::time_point last_ready;
    const auto fill = [&] {
        for (std::size_t part = 0; part < parts; ++part) {
            std::this_thread::sleep_for(std::chrono::microseconds(part + 1 < parts ? 100 : 3000));
            last_ready = clock::now();
            message.ready(part);
        }
    };
    const auto time = [&](const char* name, bool agent_waits) {
        if (!watch.wanted(name)) return;
        std::array<double, 21> tails{};
        for (double& tail : tails) {
            message.start();
            std::jthread filler = rank == 0 ? std::jthread(fill) : std::jthread();
            if (rank == 0 && !agent_waits) filler.join();
            message.wait();
            message.acknowledge();
            const clock::time_point end = clock::now();
            filler = {};
            tail = std::chrono::duration<double, std::micro>(end - last_ready).count();
        }
        std::ranges::sort(tails);
        if (rank == 0) std::printf("%s %.4f 0 0\n", name, tails[tails.size() / 2]);
        require(data.front() == 1 && data.back() == 1, name);
    };
    time("late_part_agent_waits", true);
    time("late_part_agent_away", false);
}

}  // namespace bench
