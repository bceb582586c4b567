// Runs one test body on every rank of whatever layout this program was launched in.
#pragma once

#include <weft/core.hpp>

#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

namespace test {

using namespace std::chrono_literals;
using bytes = std::vector<unsigned char>;

// The core's tests are built a second time, for the leanest profile.
#ifdef WEFT_TEST_LEANEST
struct profile : weft::default_profile {
    static constexpr bool network = false;
    static constexpr bool wildcards = false;
    static constexpr bool tags = false;
    static constexpr bool shared_endpoints = false;
    static constexpr bool one_sided = false;
    static constexpr bool tuned_collectives = false;
};
#else
using profile = weft::default_profile;
#endif

using comm = weft::basic_comm<profile>;
using endpoint = weft::basic_endpoint<profile>;
using agent = weft::basic_agent<profile>;
using endpoint_set = weft::basic_endpoint_set<profile>;

inline doctest::skip needs(bool switches) { return doctest::skip(!switches); }

// This process's count in WEFT_TEST_LAYOUT, which lists one for each process, as in "3+0+2".
int own_count();

// Whether its processes can map one another's memory.
bool shares_memory();

// Where WEFT_TEST_HOSTS is set, all processes of the layout are simulated in this one.
void on_every_rank(const std::function<void(comm&)>& body, weft::options settings = {});

// On the first and the last rank, which are in different processes if there are several.
void on_a_pair(const std::function<void(comm&, int other, bool first)>& body);

// In this process alone, with this many ranks.
void on_threads(int count, const std::function<void(comm&)>& body);

// Bytes that depend on the seed and on their place.
bytes pattern(std::size_t size, std::uint64_t seed);

struct failure {
    std::error_code code;
    std::string what;

    bool says(const std::string& words) const { return what.find(words) != std::string::npos; }
    bool operator==(weft::errc expected) const { return code == expected; }
};
doctest::String toString(const failure& of);  // NOLINT(readability-identifier-naming): doctest's name

// The weft::error that `call` throws; no code if it throws none.
failure failure_of(const std::function<void()>& call);

// Sizes on both sides of each change of protocol.
inline const std::vector<std::size_t> sizes{0,     1,     8,     40,    41,    1024,  1025,   4096,   16424,
                                            16425, 32808, 32809, 61440, 61441, 65536, 300001, 2500003};

std::size_t allocations_of_this_thread();
std::size_t bytes_allocated_by_this_thread();
std::size_t live_allocations();
std::size_t resident_bytes();
std::chrono::nanoseconds processor_time_of_this_thread();

}  // namespace test
