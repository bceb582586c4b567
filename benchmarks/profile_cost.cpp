// What one profile costs, for callgrind. Bit i of DROPPED turns off its ith switch.
//   profile_cost MESSAGES
#include <weft/core.hpp>

#include <malloc.h>

#include <array>
#include <cstdio>
#include <string>

#ifndef DROPPED
#define DROPPED 0
#endif

namespace {

struct chosen_profile : weft::default_profile {
    static constexpr bool network = (DROPPED & 1) == 0;
    static constexpr bool wildcards = (DROPPED & 2) == 0;
    static constexpr bool tags = (DROPPED & 4) == 0;
    static constexpr bool shared_endpoints = (DROPPED & 8) == 0;
    static constexpr bool one_sided = (DROPPED & 16) == 0;
    static constexpr bool tuned_collectives = (DROPPED & 32) == 0;
};

// The peer and the tag are not known to the compiler, as in most programs.
[[gnu::noinline]] long exchange(weft::basic_comm<chosen_profile>& world, int peer, int tag, long messages) {
    long sum = 0;
    for (long i = 0, got = 0; i < messages; ++i, sum += got) {
        world.send(i, peer, tag);
        world.recv(got, peer, tag);
    }
    return sum;
}

std::size_t allocated_bytes() { return ::mallinfo2().uordblks + ::mallinfo2().hblkhd; }

std::size_t resident_bytes() {
    std::size_t kilobytes = 0;
    std::FILE* const listing = std::fopen("/proc/self/smaps_rollup", "r");
    for (std::array<char, 256> line{}; std::fgets(line.data(), line.size(), listing) != nullptr;)
        std::sscanf(line.data(), "Anonymous: %zu", &kilobytes);
    std::fclose(listing);
    return kilobytes << 10;
}

void print_bytes_per_endpoint() {
    constexpr int count = 256;
    const std::size_t allocated = allocated_bytes();
    const std::size_t resident = resident_bytes();
    const weft::basic_endpoint_set<chosen_profile> endpoints(weft::bootstrap{}, count);
    std::printf("%zu %zu\n", (allocated_bytes() - allocated) / count, (resident_bytes() - resident) / count);
}

}  // namespace

int main(int argc, char** argv) {
    const long messages = argc > 1 ? std::stol(argv[1]) : 0;
    print_bytes_per_endpoint();

    weft::basic_endpoint_set<chosen_profile> endpoints(weft::bootstrap{}, 1);
    const weft::basic_agent me(endpoints[0]);
    const long sum = exchange(me.world(), me.world().rank(), me.endpoint().index(), messages);
    return int(me.world().allreduce(sum, std::plus{}) != messages * (messages - 1) / 2);
}
