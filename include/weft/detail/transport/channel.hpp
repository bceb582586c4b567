// An endpoint's two ordered streams of packets with one peer, and the route that carries them.
#pragma once

#include <weft/detail/api/function_ref.hpp>
#include <weft/detail/api/owned.hpp>
#include <weft/detail/progress/operation.hpp>
#include <weft/detail/transport/ring.hpp>
#include <weft/observer.hpp>

namespace weft::detail {

using packet_sink = function_ref<void(const packet_header&, byte_view payload)>;

// How a channel's packets travel: within this process, within this host, or over the network. It is chosen
// once, when the channel opens. A route that has a ring sets the channel's end of it.
class route {
public:
    route() = default;
    route(route&&) = delete;
    virtual ~route() = default;

    // What carries the packets now, in either direction.
    virtual transport outgoing() const noexcept = 0;
    virtual transport incoming() const noexcept = 0;

    // The longest payload now, and the longest that fits whatever the route moves to later.
    virtual std::size_t max_payload() const noexcept = 0;
    virtual std::size_t safe_payload() const noexcept = 0;

    // Where to write a payload of up to this size, or null while there is no room.
    virtual std::byte* reserve(std::size_t payload) = 0;

    // Before a sleep, if reserve() may have refused: room comes in the next round, or with a wake-up.
    virtual void await_room() noexcept {}

    // Whether a packet may go straight into the ring. The route clears `quick_below` when that ends.
    virtual bool direct() const noexcept { return false; }

    // Sends it. True if the packet needs nothing more from this endpoint; otherwise `done` is told when.
    virtual bool commit(const packet_header&, completion* done = nullptr) = 0;
    virtual bool flushed() const noexcept { return true; }  // no packet needs anything more

    // For long messages: a hint that one is about to go, and the copy of a piece into a reserved payload.
    virtual void expect_stream() {}
    virtual void fill(std::byte* to, const std::byte* from, std::size_t size) noexcept {
        copy_bytes(to, from, size);
    }

    // Hands `deliver` a packet that the link has brought, and those that waited for it, in their order.
    virtual void receive(byte_view packet, packet_sink deliver) = 0;

    // For the other end of a ring, which has asked for it.
    virtual void wake_reader() = 0;
    virtual void wake_writer() {}
};

struct channel {
    // Sends the packet that was reserved in `out`.
    [[gnu::always_inline]] void publish(const packet_header& header) {
        out.publish(header);
        if (reader_may_sleep()) [[unlikely]]
            wake_reader();
    }

    // After a packet. Fenced by the reader, as in wait_queue::notify(), once it has changed either flag.
    [[gnu::always_inline]] bool reader_may_sleep() const noexcept {
        std::atomic_signal_fence(std::memory_order_seq_cst);
        return !out.get()->watched.load(std::memory_order_relaxed) ||
               (sleepers != nullptr && sleepers->wanted());
    }

    [[gnu::noinline]] void wake_reader() {
        if (!out.get()->watched) return way->wake_reader();
        if (sleepers != nullptr) sleepers->notify();
    }

    // Gives back the lines of the packets that `in` has skipped.
    [[gnu::always_inline]] void release() {
        in.release();
        if (writer_may_sleep()) [[unlikely]]
            wake_writer();
    }

    [[gnu::always_inline]] bool writer_may_sleep() const noexcept {
        std::atomic_signal_fence(std::memory_order_seq_cst);  // likewise, by the writer
        return in.get()->writer_waits.load(std::memory_order_relaxed);
    }

    [[gnu::noinline]] void wake_writer() {
        in.get()->writer_waits = false;
        way->wake_writer();
    }

    int rank = -1;    // in the world
    ring_writer out;  // each is unset until its ring exists
    ring_reader in;
    wait_queue* sleepers = nullptr;  // the peer's, if this process can notify them
    owned<route> way;
    std::size_t quick_below = 0;  // smaller messages may go straight into the ring
};

}  // namespace weft::detail
