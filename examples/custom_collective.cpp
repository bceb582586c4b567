// A lean profile that also replaces one collective, without touching the library. It links no UCX.
#include <weft/core.hpp>

#include <atomic>
#include <cstdio>

namespace {

std::atomic<int> chains_planned{0};

struct chain_profile : weft::default_profile {
    static constexpr bool network = false;
    static constexpr bool wildcards = false;
    static constexpr bool tags = false;
    static constexpr bool shared_endpoints = false;
    static constexpr bool one_sided = false;
    static constexpr bool tuned_collectives = false;

    // A broadcast as a pipeline along the ranks. It serves the blocking, nonblocking and group calls alike.
    static void plan(weft::collective_tag<weft::collective::broadcast> /*which*/, weft::schedule& steps,
                     const weft::collective_call& call) {
        constexpr std::size_t segment = 64 << 10;
        ++chains_planned;
        steps.rooted_at(call.root, [&] {
            for (std::size_t at = 0; at < call.out.size(); at += segment) {
                const std::size_t bytes = std::min(segment, call.out.size() - at);
                if (steps.rank() > 0) steps.recv(steps.rank() - 1, &call.out[at], bytes);
                steps.wait();
                if (steps.rank() + 1 < steps.size()) steps.send(steps.rank() + 1, &call.out[at], bytes);
            }
        });
    }
};

}  // namespace

int main() {
    weft::basic_endpoint_set<chain_profile> endpoints(4);
    endpoints.run([](weft::basic_agent<chain_profile>& me) {
        std::vector<int> table(100'000, me.world().rank());
        me.world().broadcast(table, 2);
        if (std::ranges::count(table, 2) != std::ssize(table)) throw std::runtime_error("a wrong table");
    });
    std::printf("custom_collective: %d ranks used the chain\n", chains_planned.load());
    return chains_planned == 4 ? 0 : 1;
}
