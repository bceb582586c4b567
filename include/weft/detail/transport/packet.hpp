// The unit that transports carry: a header and a payload, in order between two endpoints.
#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::detail {

// Processes compare this at start. It changes with any layout or meaning of bytes that they exchange.
inline constexpr std::uint32_t wire_version = 7;

enum class packet_kind : std::uint8_t {
    // Between endpoints.
    eager,      // a whole message
    bundle,     // several whole messages
    announce,   // the envelope of a message that waits at its sender: the request to send
    clear,      // the receiver has matched an announced message: the clear to send
    invite,     // the receiver, on the same host, has matched it, and both may copy it
    fragment,   // a piece of a cleared message
    data,       // all the data of an announced message, in one packet
    copied,     // the receiver, in the same process, has copied an announced message
    credit,     // room for more eager messages
    held,       // messages with this envelope wait at their sender for credit
    none_held,  // no message does any more
    demand,     // a receive or a probe needs a message that is held
    service,    // a one-sided request or reply, or an active message
    // Between routes.
    offer_ring,
    accept_ring,
    decline_ring,
    reclaim_ring,  // its reader has a better use for the place
    retire_ring,
    wake_up,  // wakes the other side of a ring in shared memory
    // Between processes.
    hello,
    failure,
    wave,
    goodbye,
};

struct packet_header {
    std::uint32_t stamp = 0;  // the transport's own: a position in a ring, or a sequence number
    std::uint16_t size = 0;   // of the payload
    packet_kind kind = packet_kind::eager;
    std::uint8_t check = 0;  // the form of a collective's message, or a service's slot and verb
    std::int32_t source = 0;
    std::int32_t tag = 0;
    std::uint64_t context = 0;
};
static_assert(sizeof(packet_header) == 24);

}  // namespace weft::detail
