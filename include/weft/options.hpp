// The settings of an endpoint set.
#pragma once

#include <weft/detail/api/decomposition.hpp>
#include <weft/profile.hpp>

#include <chrono>
#include <cstddef>
#include <optional>

namespace weft {

// What a thread does while it waits and has nothing to do.
enum class wait_policy {
    adaptive,  // it spins, yields, and soon sleeps
    spin,      // it spins and yields, and never sleeps
    sleep,     // it sleeps after a few microseconds
};

// Where the program leaves one unset, its environment variable applies. A value that cannot be read is
// refused with the variable's name; case and spaces do not matter. Processes may differ in all of them.
struct options {
    weft::thread_level thread_level = weft::thread_level::funneled;

    // WEFT_STALL_LIMIT=30s. An untimed wait that outlasts it fails the job with errc::deadlock. By default
    // none.
    std::optional<std::chrono::milliseconds> stall_limit{};

    // WEFT_CHECK=on. Finds what would fail on another machine, at some cost in speed.
    std::optional<bool> checking{};

    // WEFT_WAIT=spin.
    std::optional<wait_policy> waiting{};

    // WEFT_STACK=64M, for each thread of run(). By default `ulimit -s`, or 256 MiB if that is unlimited.
    std::optional<std::size_t> stack_bytes{};
};

template <>
struct detail::bound_members<options> : members<&options::thread_level> {};

}  // namespace weft
