// What an endpoint knows about another that it exchanges messages with.
#pragma once

#include <weft/detail/messaging/credit.hpp>
#include <weft/detail/messaging/transfer.hpp>
#include <weft/detail/transport/channel.hpp>

namespace weft::detail {

// For each sender: some 3,800 small messages, or 8 of the largest that may be buffered.
inline constexpr std::size_t credit_window = 512 << 10;
inline constexpr std::size_t largest_buffered = 60 << 10;

struct peer;

// The payload of packet_kind::announce, the request to send.
struct announcement {
    std::uint64_t bytes = 0;
    std::uint64_t ticket = 0;  // the sender's name for it
    std::uint64_t start = 0;   // in one process, the address of its data if that is contiguous
    std::uint64_t charge = 0;  // credit that was paid, so that the receiver may buffer it
};

// How the data of an announced message gets from its sender's buffer to its receiver's.
class rendezvous {
public:
    // With `may_buffer`, there is credit for the receiver to take it early.
    virtual announcement announce(send_op&, bool may_buffer) = 0;

    // Moves the first `bytes` of it into a receive that is underway, and finishes both.
    virtual void fetch(peer& from, receive_op&, const announcement&, std::size_t bytes) = 0;

    // Copies it at once, and finishes its send. False, with nothing done, where that cannot be.
    virtual bool try_copy(peer& from, const announcement&, const region& into, std::size_t bytes) = 0;

    virtual void on_packet(peer& from, const packet_header&, byte_view payload) = 0;

protected:
    ~rendezvous() = default;
};

struct peer : channel, list_hook<peer> {
    struct control_packet {
        packet_header header;
        byte_vector payload;
    };

    std::size_t quick_below = 0;  // smaller messages may go straight into the ring
    credit_account<credit_window> credit;
    detail::rendezvous* rendezvous = nullptr;  // the one that suits its route
    unsigned burst = 0;                        // sends over the link since the last round

    // What waits for room, most urgent first.
    std::list<control_packet> controls;
    list<transfer> sends;
};

}  // namespace weft::detail
