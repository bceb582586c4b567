// A breadth-first search of a graph whose vertices are dealt out among the ranks. In each level, one exchange
// tells the owners of the frontier's neighbours, which cannot know who will write to them.
//   breadth_first [endpoints in this process]
#include <weft/core.hpp>

#include <array>
#include <cstdio>
#include <map>
#include <queue>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using vertex = std::uint32_t;

constexpr vertex vertices = 200'000;
constexpr vertex start = 1;
constexpr int unreached = -1;

// Two pseudorandom edges from each vertex, which leave a fifth of them out of reach.
std::array<vertex, 2> successors(vertex of) {
    const auto scatter = [](std::uint64_t seed) {
        seed *= 0x9e37'79b9'7f4a'7c15;
        return static_cast<vertex>(((seed ^ seed >> 31) * 0xbf58'476d'1ce4'e5b9 >> 32) % vertices);
    };
    return {scatter(2 * std::uint64_t{of}), scatter(2 * std::uint64_t{of} + 1)};
}

// Vertex v is number v / ranks of rank v % ranks. Returns the depths of this rank's.
std::vector<int> search(weft::comm& world) {
    const auto ranks = static_cast<vertex>(world.size());
    const auto owner = [&](vertex of) { return static_cast<int>(of % ranks); };
    std::vector<int> depths(vertices / ranks + 1, unreached);

    std::map<int, std::vector<vertex>> found;
    if (world.rank() == 0) found[owner(start)] = {start};
    for (int depth = 0; world.allreduce(!found.empty(), std::logical_or{}); ++depth) {
        for (const auto& [source, candidates] : world.exchange(std::exchange(found, {}))) {
            for (const vertex each : candidates) {
                if (depths[each / ranks] != unreached) continue;
                depths[each / ranks] = depth;
                for (const vertex next : successors(each)) found[owner(next)].push_back(next);
            }
        }
    }
    return depths;
}

std::vector<int> search_serially() {
    std::vector<int> depths(vertices, unreached);
    depths[start] = 0;
    for (std::queue<vertex> open({start}); !open.empty(); open.pop()) {
        for (const vertex next : successors(open.front()))
            if (depths[next] == unreached) depths[next] = depths[open.front()] + 1, open.push(next);
    }
    return depths;
}

}  // namespace

int main(int argc, char** argv) {
    const std::vector<int> expected = search_serially();
    weft::endpoint_set endpoints(argc > 1 ? std::stoi(argv[1]) : 4);
    endpoints.run([&](weft::agent& me) {
        weft::comm& world = me.world();
        const std::vector<int> depths = search(world);

        int reached = 0;
        int deepest = 0;
        for (vertex each = world.rank(); each < vertices; each += world.size()) {
            const int depth = depths[each / world.size()];
            if (depth != expected[each]) throw std::runtime_error("a wrong depth");
            reached += depth != unreached ? 1 : 0;
            deepest = std::max(deepest, depth);
        }
        reached = world.allreduce(reached, std::plus{});
        deepest = world.allreduce(deepest, weft::max);
        if (world.rank() == 0)
            std::printf("breadth_first: %d vertices, down to depth %d\n", reached, deepest);
    });
}
