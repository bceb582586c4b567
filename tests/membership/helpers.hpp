// What the tests of membership among threads and among processes share.
#pragma once

#include <weft/bootstrap/exchange.hpp>

#include <filesystem>
#include <vector>

namespace test {

using numbers = std::vector<int>;

inline numbers gather_numbers(const weft::bootstrap& processes, int own) {
    numbers all;
    for (const auto& each : processes.allgather(std::vector(1, static_cast<std::byte>(own))))
        all.push_back(std::to_integer<int>(each.at(0)));
    return all;
}

inline std::ptrdiff_t entries_in(const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
}

}  // namespace test
