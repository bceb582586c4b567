// An endpoint's ordered channels to other processes.
//
// Packets go over the link with a sequence number. Once a channel within one host has carried a few, its
// writer offers a ring in memory that the link maps, and from then on the link only wakes the reader.
#pragma once

#include <weft/detail/wire.hpp>
#include <weft/transport/channel.hpp>
#include <weft/transport/link.hpp>

#include <cstring>
#include <memory>
#include <new>
#include <vector>

namespace weft::detail {

// Fragments of 16 KiB keep both cores copying, and 256 KiB of them stay in the second-level cache.
inline constexpr ring_shape shared_ring_shape{.lines = 4096, .max_payload = (16 << 10) + 40};

// Packets sent and received. When the job's two sums are equal and stay so, nothing is in flight.
struct traffic_count {
    std::uint64_t sent = 0;
    std::uint64_t received = 0;

    bool operator==(const traffic_count&) const = default;
    traffic_count& operator+=(const traffic_count& other) noexcept {
        sent += other.sent;
        received += other.received;
        return *this;
    }
};

class trunk {
public:
    static constexpr std::size_t max_payload = detail::link::max_packet - sizeof(packet_header);

    explicit trunk(std::unique_ptr<detail::link> network) noexcept : link_(std::move(network)) {}

    detail::link& link() const noexcept { return *link_; }

    // The channels whose incoming ring is in use.
    const std::vector<channel*>& ringed() const noexcept { return ringed_; }

    bool has_room(const channel& to) const noexcept { return link_->pending(to.rank) < most_pending; }

    std::byte* draft(std::size_t payload) {
        draft_ = link_->draft(sizeof(packet_header) + payload);
        return draft_ + sizeof(packet_header);
    }

    // Sends the draft. True if it has left; otherwise `done` is told when.
    bool send(channel& to, packet_header header, completion* done) {
        header.stamp = to.remote->sent++;
        std::memcpy(draft_, &header, sizeof header);
        ++count_.sent;
        return link_->send(to.rank, sizeof header + header.size, done);
    }

    bool send_bulk(channel& to, const fragment_label& label, byte_view data, completion* done) {
        ++count_.sent;
        return link_->send_bulk(to.rank, label, data, done);
    }

    void count_bulk() noexcept { ++count_.received; }

    void nudge(channel& to) { signal(to, packet_kind::nudge, {}); }

    // Offers a ring to a peer that has earned one. `heavy` traffic earns it at once.
    void consider_ring(channel& to, bool heavy) {
        remote_state& state = *to.remote;
        if (state.ring_offered || (!heavy && state.sent < packets_before_ring)) return;
        state.ring_offered = true;
        if (writing_.size() == most_rings || !link_->same_host(to.rank)) return;
        state.own_ring = link_->expose(shared_ring_shape.bytes());
        if (!state.own_ring) return;
        writing_.push_back(&to);
        std::ranges::fill(state.own_ring->bytes, std::byte{});
        ring& made = *new (state.own_ring->bytes.data()) ring;
        made.proof = static_cast<std::uint64_t>(clock::now().time_since_epoch().count());
        made.watched = true;
        signal(to, packet_kind::offer_ring, wire_writer().value(made.proof).rest(state.own_ring->key).view());
    }

    // Hands `deliver` this packet, and those that waited for it, in the order of their sending.
    void receive(channel& from, byte_view packet, auto deliver) {
        ++count_.received;
        remote_state& state = *from.remote;
        const std::uint32_t number = wire_reader(packet).value<packet_header>().stamp;
        if (number != state.delivered) {
            expect(state.early.try_emplace(number, packet.begin(), packet.end()).second, "it came twice");
            return;
        }
        for (byte_vector waited;; packet = waited) {
            ++state.delivered;
            wire_reader reader(packet);
            const auto header = reader.value<packet_header>();
            if (const byte_view payload = reader.rest(); !handle(from, header, payload))
                deliver(header, payload);
            auto next = state.early.extract(state.delivered);
            if (next.empty()) return;
            waited = std::move(next.mapped());
        }
    }

    // Starts to read each accepted ring whose writer has moved to it, after all that it sent before.
    bool open_rings() {
        return std::erase_if(accepted_, [&](channel* from) {
                   const ring_reader reader(their_ring(*from), shared_ring_shape);
                   if (reader.peek() == nullptr) return false;
                   if (static_cast<std::int32_t>(from->remote->delivered - reader.get()->follows) < 0)
                       return false;
                   ringed_.push_back(from);
                   from->in = reader;
                   return true;
               }) != 0;
    }

    void arm(sleep_plan& plan) {
        for (channel* from : accepted_) their_ring(*from).watched = false;
        for (channel* from : ringed_) from->in.get()->watched = false;
        link_->arm(plan);
    }

    // A ring counts in lines, and so modulo 2^32.
    traffic_count count() const noexcept {
        traffic_count total = count_;
        for (const channel* to : writing_) total.sent += to->out.position();
        for (const channel* from : ringed_) total.received += from->in.position();
        return total;
    }

private:
    // UCX queues without bound, so beyond this many sends wait in weft, where they take no copy.
    static constexpr std::size_t most_pending = 8;
    // Setting a ring up costs as much as some 500 packets, and collectives alone rarely stop at 16.
    static constexpr std::uint32_t packets_before_ring = 16;
    // In each direction. Bounds the shared memory of an endpoint at 4.3 MiB, and its idle round.
    static constexpr std::size_t most_rings = 16;

    static ring& their_ring(const channel& from) noexcept {
        return *reinterpret_cast<ring*>(from.remote->their_ring->mapped);
    }

    void signal(channel& to, packet_kind kind, byte_view payload) {
        copy_bytes(draft(payload.size()), payload.data(), payload.size());
        send(to, {.size = static_cast<std::uint16_t>(payload.size()), .kind = kind}, nullptr);
    }

    // True if the packet was the trunk's own.
    bool handle(channel& from, const packet_header& header, byte_view payload) {
        if (header.kind == packet_kind::offer_ring) {
            accept(from, wire_reader(payload));
        } else if (header.kind == packet_kind::accept_ring) {
            expect(from.remote->own_ring && from.out.get() == nullptr,
                   "it accepts a ring that is not on offer");
            ring& own = *reinterpret_cast<ring*>(from.remote->own_ring->bytes.data());
            own.follows = from.remote->sent;
            from.out = ring_writer(own, shared_ring_shape);
        }
        return header.kind >= packet_kind::offer_ring && header.kind <= packet_kind::nudge;
    }

    // An offer that cannot be taken gets no answer, and the channel stays on the link.
    void accept(channel& from, wire_reader offer) {
        expect(!from.remote->their_ring, "it offers a second ring");
        if (accepted_.size() + ringed_.size() == most_rings) return;
        const auto proof = offer.value<std::uint64_t>();
        from.remote->their_ring = link_->reach(from.rank, offer.rest());
        if (from.remote->their_ring->mapped == nullptr || their_ring(from).proof != proof) return;
        accepted_.push_back(&from);
        signal(from, packet_kind::accept_ring, {});
    }

    std::unique_ptr<detail::link> link_;
    std::byte* draft_ = nullptr;
    traffic_count count_;
    std::vector<channel*> writing_;   // a ring of ours is on offer or in use
    std::vector<channel*> accepted_;  // their ring is mapped, and not yet read
    std::vector<channel*> ringed_;
};

}  // namespace weft::detail
