// Several small messages in one packet, since a link charges by the packet: over tcp, a system call.
#pragma once

#include <weft/detail/base/wire.hpp>
#include <weft/detail/messaging/transfer.hpp>

// The payload is the header and the data of each message in turn.
namespace weft::detail::bundle {

inline constexpr std::size_t largest_message = 1 << 10;

inline bool admits(const send_op& op) noexcept {
    return op.buffer.size <= largest_message && !op.synchronous && op.group == nullptr;
}

inline std::size_t room_for(const send_op& op) noexcept { return sizeof(packet_header) + op.buffer.size; }

inline void add(const send_op& op, std::byte* at) noexcept {
    packet_header header = op.header;
    header.size = static_cast<std::uint16_t>(op.buffer.size);
    std::memcpy(at, &header, sizeof header);
    pack(op.buffer, 0, {at + sizeof header, op.buffer.size});
}

// Calls deliver(header, data) for each message.
void for_each(wire_reader payload, auto deliver) {
    while (!payload.empty()) {
        const auto header = payload.value<packet_header>();
        expect(header.kind == packet_kind::eager, "it bundles something that is no message");
        deliver(header, payload.take(header.size));
    }
}

}  // namespace weft::detail::bundle
