// How data that no packet can hold is cut up: for messages, active messages and window accesses alike.
//
// A fragment's payload is a lead that says what the data is for, its offset in the whole, and the bytes.
#pragma once

#include <weft/detail/base/wire.hpp>

namespace weft::detail::fragment {

constexpr std::size_t payload_size(byte_view lead, std::size_t bytes) noexcept {
    return lead.size() + sizeof(std::uint64_t) + bytes;
}

// The bytes that fit a payload. They are whole cache lines, so no number is cut in two.
constexpr std::size_t capacity(std::size_t max_payload, byte_view lead) noexcept {
    return (max_payload - payload_size(lead, 0)) / cache_line * cache_line;
}

// Returns where the bytes go.
inline std::byte* start(std::byte* payload, byte_view lead, std::uint64_t offset) noexcept {
    std::memcpy(payload, lead.data(), lead.size());
    std::memcpy(payload + lead.size(), &offset, sizeof offset);
    return payload + payload_size(lead, 0);
}

template <wire_value Lead>
struct parsed {
    explicit parsed(wire_reader payload)
        : lead(payload.value<Lead>()), offset(payload.value<std::uint64_t>()), bytes(payload.rest()) {}

    Lead lead;
    std::uint64_t offset;
    byte_view bytes;
};

}  // namespace weft::detail::fragment
