// How the programs check themselves.
#pragma once

#include <weft/error.hpp>

#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

using ints = std::vector<int>;

// It ends the process, so that no rank is left waiting for one that failed.
inline void expect(bool holds, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    if (holds) return;
    std::fprintf(stderr, "%s:%d: this does not hold\n", file, line);
    std::_Exit(1);
}

bool throws(weft::errc code, auto call, std::string_view words = "") {
    try {
        call();
    } catch (const weft::error& failure) {
        if (failure.code() == code && std::string_view(failure.what()).find(words) != words.npos) return true;
        std::fprintf(stderr, "%s: %s\n", failure.code().message().c_str(), failure.what());
    }
    return false;
}
