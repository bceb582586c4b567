// How the tests of diagnosis see what has ended a job.
#pragma once

#include "support/harness.hpp"

namespace test {

// What ends the job in this process, whichever call throws it.
inline failure ending_of(const std::function<void(comm&)>& body, const weft::options& settings = {}) {
    const auto start = std::chrono::steady_clock::now();
    failure ending = failure_of([&] { on_every_rank(body, settings); });
    CHECK(std::chrono::steady_clock::now() - start < 30s);
    return ending;
}

}  // namespace test

#define CHECK_DEADLOCK(ending, words) \
    CHECK_MESSAGE(((ending) == weft::errc::deadlock && (ending).says(words)), (ending).what)
