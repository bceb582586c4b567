// The routes to other processes.
//
// Packets go over the link with a sequence number. Once a channel within one host has carried a few, its
// writer offers a ring in memory that the link maps, and from then on the link only wakes the reader.
#pragma once

#include <weft/detail/base/termination.hpp>
#include <weft/detail/transport/channel.hpp>
#include <weft/detail/transport/link.hpp>
#include <weft/detail/transport/ring_filler.hpp>

#include <map>

namespace weft::detail {

// Fragments of 16 KiB keep both cores copying, and 256 KiB of them stay in the second-level cache.
inline constexpr ring_shape shared_ring_shape{.lines = 4096, .max_payload = (16 << 10) + 40};

// What an endpoint's routes to other processes have in common.
struct network {
    struct accepted_ring {
        channel* from;
        ring* memory;
        const std::uint32_t* delivered;  // by the link
    };

    explicit network(std::unique_ptr<detail::link> own) noexcept : link(std::move(own)) {}

    // Starts to read each accepted ring whose writer has moved to it, after all that it sent before.
    bool open_rings() {
        return std::erase_if(accepted, [&](const accepted_ring& each) {
                   const ring_reader reader(*each.memory, shared_ring_shape);
                   if (reader.peek() == nullptr) return false;
                   if (static_cast<std::int32_t>(*each.delivered - each.memory->follows) < 0) return false;
                   reading.push_back(each.from);
                   each.from->in = reader;
                   return true;
               }) != 0;
    }

    void arm(wait_set& wakeups) {
        for (const accepted_ring& each : accepted) each.memory->watched = false;
        for (channel* from : reading) from->in.get()->watched = false;
        link->arm(wakeups);
    }

    // A ring counts in lines. Whatever the link has not finished counts as in flight.
    traffic_count traffic() const noexcept {
        traffic_count total{packets.sent + link->pending(), packets.received};
        for (const channel* to : writing) total.sent += to->out.position();
        for (const channel* from : reading) total.received += from->in.position();
        return total;
    }

    const std::unique_ptr<detail::link> link;
    traffic_count packets;          // over the link
    std::vector<channel*> writing;  // a ring of ours is on offer or in use
    std::vector<accepted_ring> accepted;
    std::vector<channel*> reading;
};

class network_route : public route {
public:
    static constexpr std::size_t longest_payload = link::max_packet - sizeof(packet_header);

    network_route(channel& of, network& over) noexcept : channel_(of), network_(over), link_(*over.link) {}

    transport outgoing() const noexcept override { return transport::network; }
    transport incoming() const noexcept override { return transport::network; }
    std::size_t max_payload() const noexcept override { return longest_payload; }
    std::size_t safe_payload() const noexcept override { return longest_payload; }

    std::byte* reserve(std::size_t payload) override {
        return link_.pending(channel_.rank) < most_pending ? draft(payload) : nullptr;
    }

    bool commit(const packet_header& header, completion* done) override { return send(header, done); }
    bool flushed() const noexcept final { return link_.pending(channel_.rank) == 0; }

    void receive(byte_view packet, packet_sink deliver) final {
        ++network_.packets.received;
        const std::uint32_t number = wire_reader(packet).value<packet_header>().stamp;
        if (number != delivered_) [[unlikely]]
            return keep_early(number, packet);
        for (byte_vector waited;; packet = waited) {
            ++delivered_;
            wire_reader reader(packet);
            const auto header = reader.value<packet_header>();
            const bool own = header.kind >= packet_kind::offer_ring && header.kind <= packet_kind::wake_up;
            own ? negotiate(header.kind, reader) : deliver(header, reader.rest());
            if (early_.empty() || !early_.contains(delivered_)) return;
            waited = std::move(early_.extract(delivered_).mapped());
        }
    }

    void wake_reader() final {
        channel_.out.get()->watched = true;
        signal(packet_kind::wake_up);
    }
    void wake_writer() final { signal(packet_kind::wake_up); }

protected:
    // An offer that is not taken gets no answer, and the channel stays on the link.
    virtual void negotiate(packet_kind /*kind*/, wire_reader /*payload*/) {}

    [[gnu::noinline]] void signal(packet_kind kind, byte_view payload = {}) {
        copy_bytes(draft(payload.size()), payload.data(), payload.size());
        if (!send({.size = static_cast<std::uint16_t>(payload.size()), .kind = kind}, nullptr))
            channel_.quick_below = 0;
    }

    channel& channel_;
    network& network_;
    link& link_;
    std::uint32_t sent_ = 0;
    std::uint32_t delivered_ = 0;

private:
    // UCX queues without bound, so beyond this many sends wait in weft, where they take no copy.
    static constexpr std::size_t most_pending = 8;

    std::byte* draft(std::size_t payload) {
        draft_ = link_.draft(sizeof(packet_header) + payload);
        return draft_ + sizeof(packet_header);
    }

    bool send(packet_header header, completion* done) {
        header.stamp = sent_++;
        std::memcpy(draft_, &header, sizeof header);
        ++network_.packets.sent;
        return link_.send(channel_.rank, sizeof header + header.size, done);
    }

    [[gnu::cold]] void keep_early(std::uint32_t number, byte_view packet) {
        expect(early_.try_emplace(number, packet.begin(), packet.end()).second, "it came twice");
    }

    std::byte* draft_ = nullptr;
    std::map<std::uint32_t, byte_vector> early_;  // packets that overtook others
};

// To another process of this host.
class host_route final : public network_route {
public:
    using network_route::network_route;

    transport outgoing() const noexcept override { return carrier(channel_.out); }
    transport incoming() const noexcept override { return carrier(channel_.in); }
    std::size_t max_payload() const noexcept override { return on_ring() ? safe_payload() : longest_payload; }
    std::size_t safe_payload() const noexcept override { return shared_ring_shape.max_payload; }

    // A packet in the ring must not depend on this endpoint's progress, as it would if the packets before it,
    // or its wake-up, queued behind others for the link. A wake-up that is the first to find the reader's
    // queue full is not needed: what fills the queue wakes the reader.
    bool direct() const noexcept override { return on_ring() && flushed(); }

    void await_room() noexcept override {
        if (on_ring()) channel_.out.get()->writer_waits = true;
    }

    std::byte* reserve(std::size_t payload) override {
        if (on_ring()) return flushed() ? channel_.out.reserve(payload) : nullptr;
        if (sent_ >= packets_before_ring) expect_stream();
        return network_route::reserve(payload);
    }

    bool commit(const packet_header& header, completion* done) override {
        if (!on_ring()) return network_route::commit(header, done);
        channel_.publish(header);
        return true;
    }

    void expect_stream() override {
        if (!std::exchange(offered_, true) && network_.writing.size() < most_rings) offer_ring();
    }

    void fill(std::byte* to, const std::byte* from, std::size_t size) noexcept override {
        filler_.copy(to, from, size);
    }

private:
    // Setting a ring up costs as much as some 500 packets, and collectives alone rarely stop at 16.
    static constexpr std::uint32_t packets_before_ring = 16;
    // In each direction. Bounds the shared memory of an endpoint at 4.3 MiB, and its idle round.
    static constexpr std::size_t most_rings = 16;

    static transport carrier(const ring_end& end) noexcept {
        return end.get() != nullptr ? transport::shared_memory : transport::network;
    }
    bool on_ring() const noexcept { return channel_.out.get() != nullptr; }

    [[gnu::cold]] void offer_ring() {
        own_ring_ = link_.expose(shared_ring_shape.bytes());
        if (!own_ring_) return;
        network_.writing.push_back(&channel_);
        std::memset(own_ring_->bytes.data(), 0, own_ring_->bytes.size());
        ring& made = *new (own_ring_->bytes.data()) ring;
        made.proof = static_cast<std::uint64_t>(clock::now().time_since_epoch().count());
        made.watched = true;
        signal(packet_kind::offer_ring, wire_writer().value(made.proof).rest(own_ring_->key).view());
    }

    void negotiate(packet_kind kind, wire_reader payload) override {
        if (kind == packet_kind::offer_ring) accept_ring(payload);
        if (kind != packet_kind::accept_ring) return;
        expect(own_ring_ && !on_ring(), "it accepts a ring that is not on offer");
        ring& own = *reinterpret_cast<ring*>(own_ring_->bytes.data());
        own.follows = sent_;
        channel_.out = ring_writer(own, shared_ring_shape);
    }

    [[gnu::cold]] void accept_ring(wire_reader offer) {
        expect(!their_ring_, "it offers a second ring");
        if (network_.accepted.size() + network_.reading.size() == most_rings) return;
        const auto proof = offer.value<std::uint64_t>();
        their_ring_ = link_.reach(channel_.rank, offer.rest());
        auto* const theirs = reinterpret_cast<ring*>(their_ring_->mapped);
        if (theirs == nullptr || theirs->proof != proof) return;
        network_.accepted.push_back({&channel_, theirs, &delivered_});
        signal(packet_kind::accept_ring);
    }

    bool offered_ = false;
    std::unique_ptr<exposed_memory> own_ring_;
    std::shared_ptr<remote_memory> their_ring_;
    ring_filler filler_;
};

}  // namespace weft::detail
