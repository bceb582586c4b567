#include "support/harness.hpp"

#include "support/simulated_job.hpp"

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <ctime>
#include <fstream>
#include <iterator>
#include <sstream>

namespace test {

namespace {

std::vector<int> layout() {
    const char* const given = std::getenv("WEFT_TEST_LAYOUT");  // NOLINT(concurrency-mt-unsafe)
    std::istringstream text(given != nullptr ? given : "4");
    return {std::istream_iterator<int>(text), {}};
}

void run_and_close(endpoint_set&& endpoints, const std::function<void(comm&)>& body) {
    endpoints.run([&](agent& me) { body(me.world()); });
    endpoints.close();
}

std::optional<hosts> simulated_hosts() {
    const char* const given = std::getenv("WEFT_TEST_HOSTS");  // NOLINT(concurrency-mt-unsafe)
    if (given == nullptr) return std::nullopt;
    return std::string_view(given) == "one" ? hosts::one : hosts::one_each;
}

}  // namespace

bool shares_memory() {
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    return std::getenv("UCX_TLS") == nullptr && simulated_hosts() != hosts::one_each;
}

int own_count() { return layout().at(weft::bootstrap::detect().rank); }

void on_every_rank(const std::function<void(comm&)>& body, weft::options settings) {
    if (!simulated_hosts()) return run_and_close(endpoint_set(own_count(), settings), body);
    simulate_job(layout(), *simulated_hosts(), [&](const simulated_process& own) {
        run_and_close(make_set<profile>(own, settings), body);
    });
}

void on_a_pair(const std::function<void(comm&, int, bool)>& body) {
    on_every_rank([&](comm& world) {
        const int last = world.size() - 1;
        if (world.rank() == 0 || world.rank() == last) body(world, last - world.rank(), world.rank() == 0);
    });
}

void on_threads(int count, const std::function<void(comm&)>& body) {
    endpoint_set endpoints(weft::bootstrap{}, count);
    endpoints.run([&](agent& me) { body(me.world()); });
}

bytes pattern(std::size_t size, std::uint64_t seed) {
    bytes made(size);
    for (std::size_t at = 0; at < size; at += 8) {
        const std::uint64_t word = (at + 1) * 0x9e37'79b9'7f4a'7c15 + (seed + 1) * 0xd6e8'feb8'6659'fd93;
        std::memcpy(&made[at], &word, std::min<std::size_t>(8, size - at));
    }
    return made;
}

doctest::String toString(const failure& of) {  // NOLINT(readability-identifier-naming)
    return (of.code.message() + ": " + of.what).c_str();
}

failure failure_of(const std::function<void()>& call) {
    try {
        call();
    } catch (const weft::error& thrown) {
        return {thrown.code(), thrown.what()};
    }
    return {};
}

std::size_t resident_bytes() {
    std::size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return pages * static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
}

std::chrono::nanoseconds processor_time_of_this_thread() {
    timespec now{};
    ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

}  // namespace test
