// What an endpoint knows about another that it exchanges messages with.
#pragma once

#include <weft/detail/messaging/backlog.hpp>
#include <weft/detail/messaging/credit.hpp>
#include <weft/detail/transport/channel.hpp>

namespace weft::detail {

// For each sender. A receiver may owe a quarter of it, which leaves 512 KiB.
inline constexpr std::size_t credit_window = 684 << 10;
inline constexpr std::size_t largest_buffered = 60 << 10;

struct peer;

// Whether an announced send may end before its receive is posted.
enum class buffering : std::uint32_t { never, once_paid, paid };

// The payload of packet_kind::announce, the request to send.
struct announcement {
    std::uint64_t bytes = 0;
    std::uint64_t ticket = 0;  // the sender's name for it
    std::uint64_t start = 0;   // the address of its data, if the receiver may copy it from there in one piece
    std::uint32_t charge = 0;  // credit that goes back once it is received
    buffering terms = buffering::never;
    datatype type{};  // of its elements, if the sender checks
};
static_assert(sizeof(announcement) <= ring_shape::one_line);

// How the data of an announced message gets from its sender's buffer to its receiver's.
class rendezvous {
public:
    // The longest message that may be buffered after it has been announced.
    virtual std::size_t most_buffered(const peer& to) const noexcept = 0;

    // Fills in the ticket and the start.
    virtual void announce(send_op&, announcement&) = 0;

    // Lets the data of an announced send go: for `charge` of credit, or for none once it has been cleared.
    // False, with nothing done, while there is no room.
    virtual bool release(peer& to, send_op&, std::size_t charge) = 0;

    // Moves the first `bytes` of it into a receive that is underway, and finishes both.
    virtual void fetch(peer& from, receive_op&, const announcement&, std::size_t bytes) = 0;

    // Copies it at once, and finishes its send. False, with nothing done, where that cannot be.
    virtual bool try_copy(peer& from, const announcement&, const region& into, std::size_t bytes) = 0;

    // The same for a message that was given, and a vector of its type, which gets the allocation itself.
    virtual bool try_take_vector(peer& /*from*/, const announcement&, any_vector /*into*/) { return false; }

    virtual void on_packet(peer& from, const packet_header&, byte_view payload) = 0;

protected:
    ~rendezvous() = default;
};

struct peer : channel, list_hook<peer> {
    struct control_packet {
        packet_header header;
        byte_vector payload;
    };

    bool has_sends() const noexcept {
        return !sends.empty() || !internal_sends.empty() || !cleared.empty() || !unpaid.empty();
    }

    credit_account<credit_window> credit;
    detail::rendezvous* rendezvous = nullptr;  // the one that suits its route
    unsigned burst = 0;                        // sends over the link since the last round

    // What waits for room or for credit, most urgent first.
    std::list<control_packet> controls;
    list<transfer> cleared;  // announced and matched, and one packet will do
    list<transfer> unpaid;   // announced, and buffering::once_paid
    list<transfer> internal_sends;
    list<transfer> sends;
    backlog held;
};

}  // namespace weft::detail
