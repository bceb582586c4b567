// Shapes that deal a file out among ranks, and what they should move.
#pragma once

#include "support/folder.hpp"

#include <weft/file.hpp>

#include <cstring>

namespace test {

inline constexpr std::size_t mebibyte = 1 << 20;

// Every size-th piece, from the rank-th on.
inline weft::shape dealt(const weft::comm_base& on, std::size_t pieces, std::size_t length) {
    const auto ranks = static_cast<std::size_t>(on.size());
    const auto own = static_cast<std::size_t>(on.rank());
    return weft::shape::strided((pieces + ranks - 1 - own) / ranks, length, ranks * length)
        .shifted(own * length);
}

inline bytes selected(const bytes& from, const weft::shape& where) {
    bytes chosen(where.size());
    weft::copy(weft::lay_out(from, where), chosen);
    return chosen;
}

// As operator==, which doctest would print and sanitizers make slow.
inline bool same(const bytes& a, const bytes& b) {
    return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

// The system's reason for the errc::io_failed that `call` throws; none if it throws nothing.
inline std::error_code reason_of(const std::function<void()>& call) {
    try {
        call();
    } catch (const weft::error& thrown) {
        CHECK_MESSAGE(thrown.code() == weft::errc::io_failed, std::string(thrown.what()));
        CHECK(std::string(thrown.what()).find(thrown.reason().message()) != std::string::npos);
        return thrown.reason();
    }
    return {};
}

}  // namespace test
