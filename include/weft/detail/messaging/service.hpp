// How the layers above plug into an endpoint.
#pragma once

#include <weft/detail/base/list.hpp>
#include <weft/detail/base/wire.hpp>
#include <weft/detail/transport/packet.hpp>

namespace weft::detail {

class wait_set;

// Work that advances in each round of its endpoint while it is listed there.
class progress_hook : public list_hook<progress_hook> {
public:
    // True if it advanced. It may take itself off the list, and no other.
    virtual bool advance() = 0;

    // Before a sleep: adds any wake-ups that are not its endpoint's.
    virtual void arm(wait_set& /*wakeups*/) {}

    // The same on a thread that is no agent, where none of the user's code may run.
    virtual bool advance_for_helper() { return false; }

    // The job is over, and nobody touches a buffer any more. Fails its operations and leaves the list.
    virtual void abandon(const cause& why) noexcept = 0;

protected:
    ~progress_hook() = default;
};

// Takes the packets of a protocol of its own.
class service {
public:
    enum slot : std::uint8_t { active_messages, windows, slots };

    // A packet's `check` is its service in the upper half, and what that makes of it in the lower.
    static constexpr packet_header header(slot to, std::uint8_t verb, std::uint64_t context, int source = 0,
                                          int tag = 0) noexcept {
        return {0, 0, packet_kind::service, static_cast<std::uint8_t>(to << 4 | verb), source, tag, context};
    }
    static constexpr std::size_t slot_of(const packet_header& header) noexcept { return header.check >> 4; }
    static constexpr int verb_of(const packet_header& header) noexcept { return header.check & 15; }

    service() = default;
    service(service&&) = delete;
    virtual ~service() = default;

    // Only queues or copies: users' code runs in run().
    virtual void on_packet(int world_source, const packet_header&, byte_view payload) = 0;

    // What it holds that the user has never taken, in words; empty if nothing.
    virtual std::string unreceived() const { return {}; }

    // At the end of a round, if it has asked to. True if it advanced.
    virtual bool run() { return false; }
};

}  // namespace weft::detail
