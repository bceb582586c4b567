// The subset of the library that a program chooses at compile time, and the levels of an endpoint.
#pragma once

#include <concepts>

namespace weft {

enum class thread_level {
    funneled,  // one agent at a time; no locks
    multiple,  // several agents, calling at once; collectives too, on different comms
};

// What it takes for an endpoint's pending work to advance.
enum class progress_level {
    on_call,       // a call by one of its agents
    process,       // a wait by any thread of its process: it has no agent, or its level is multiple
    asynchronous,  // nothing: as `process`, and a thread is inside endpoint_set::lend()
};

struct null_observer {};

// Derive from this and override the switches. Every process of a job uses the same profile.
struct default_profile {
    static constexpr bool network = true;    // false: one process; UCX is not linked
    static constexpr bool wildcards = true;  // any_source and any_tag
    static constexpr bool tags = true;
    static constexpr bool shared_endpoints = true;   // thread_level::multiple
    static constexpr bool one_sided = true;          // windows and active messages
    static constexpr bool tuned_collectives = true;  // false: only those layered on send and recv
    using observer = null_observer;                  // the profiling interface
};

template <class P>
concept profile = std::default_initializable<typename P::observer> && requires {
    P::network;
    P::wildcards;
    P::tags;
    P::shared_endpoints;
    P::one_sided;
    P::tuned_collectives;
};

}  // namespace weft
