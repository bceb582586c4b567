// Ordered packets between one endpoint and every other, whatever carries them.
#pragma once

#include <weft/progress/station.hpp>
#include <weft/transport/channel.hpp>
#include <weft/transport/local/inlets.hpp>
#include <weft/transport/trunk.hpp>

#include <concepts>
#include <memory>
#include <vector>

namespace weft::detail {

// The endpoints of one process, as each of them sees the others.
struct neighbourhood {
    struct neighbour {
        station* endpoint;
        local_ring::reader* inlet;
    };

    int first_rank = 0;
    int world_size = 0;
    std::vector<neighbour> members;

    const neighbour* find(int rank) const noexcept {
        const auto index = static_cast<std::size_t>(rank - first_rank);
        return index < members.size() ? &members[index] : nullptr;
    }
};

// `Peer` adds the messaging layer's state to a channel. Without `Network`, all peers are neighbours.
template <std::derived_from<channel> Peer, bool Network>
class switchboard final : public local_ring::reader {
public:
    switchboard(station& own, const neighbourhood& process) noexcept : own_(own), process_(process) {}

    void connect(std::unique_ptr<link> network) {
        trunk_ = std::make_unique<detail::trunk>(std::move(network));
    }

    void disconnect() noexcept { trunk_.reset(); }

    // Null in a job of one process.
    detail::trunk* trunk() const noexcept { return Network ? trunk_.get() : nullptr; }

    static bool is_remote(const Peer& peer) noexcept { return Network && peer.neighbour == nullptr; }

    Peer* cached(int rank) const noexcept { return peers_.cached(rank); }

    Peer& peer(int rank) {
        Peer* const known = cached(rank);
        return known != nullptr ? *known : look_up(rank);
    }

    void for_each_peer(auto visit) { peers_.for_each(visit); }

    std::size_t max_payload(const Peer& to) const noexcept {
        if (!is_remote(to)) return local_ring_shape.max_payload;
        return to.out.get() != nullptr ? to.out.max_payload() : trunk::max_payload;
    }

    // Where to write a payload of up to this size, or null while there is no room. commit() sends it.
    std::byte* reserve(Peer& to, std::size_t payload) {
        if (to.out.get() == nullptr) [[unlikely]] {
            if (is_remote(to)) {
                trunk_->consider_ring(to, false);
                return trunk_->has_room(to) ? trunk_->draft(payload) : nullptr;
            }
            to.own_ring = std::make_unique<local_ring>(own_.world_rank(), *process_.find(to.rank)->inlet);
            to.out = ring_writer(to.own_ring->get(), local_ring_shape);
        }
        return to.out.reserve(payload);
    }

    // True if the packet needs nothing more from this endpoint; otherwise `done` is told when.
    bool commit(Peer& to, const packet_header& header, completion* done = nullptr) {
        if (Network && to.out.get() == nullptr) return trunk_->send(to, header, done);
        publish(to, header);
        return true;
    }

    // commit(), for a peer with a ring.
    [[gnu::always_inline]] void publish(Peer& to, const packet_header& header) {
        to.out.publish(header);
        // Fenced by the reader, as in bell::ring(), once it has cleared the flag.
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (!to.out.get()->watched.load(std::memory_order_relaxed)) [[unlikely]]
            return ring_doorbell(to);
        if (!is_remote(to)) to.neighbour->ring();
    }

    // Gives back the lines of the packets skipped so far.
    [[gnu::always_inline]] void release(Peer& from) {
        from.in.release();
        std::atomic_signal_fence(std::memory_order_seq_cst);  // likewise, by the writer
        if (from.in.get()->starved.load(std::memory_order_relaxed)) [[unlikely]]
            feed(from);
    }

    // Calls deliver(peer, header, payload) for a bounded number of packets from each ring, or until false.
    [[gnu::always_inline]] bool poll_rings(auto deliver) {
        bool advanced = false;
        for (Peer* from : inlets_.polled()) advanced |= drain(*from, deliver);
        if (trunk() != nullptr) {
            for (channel* from : trunk_->ringed()) advanced |= drain(static_cast<Peer&>(*from), deliver);
        }
        return advanced;
    }

    void thin_out() noexcept { inlets_.thin_out(); }

    // Has the reader wake this endpoint once there is room.
    static void await_room(Peer& to) noexcept {
        if (to.out.get() != nullptr) to.out.get()->starved = true;
    }

    void doorbell(int from, ring& incoming) noexcept override {
        incoming.rung = false;
        own_.fate().guard([&] {
            Peer& writer = peer(from);
            if (writer.in.get() == nullptr) writer.in = ring_reader(incoming, local_ring_shape);
            inlets_.add(writer);
        });
    }

private:
    // A round's share for one ring, so that a flood from one peer starves no other.
    static constexpr int packets_per_round = 64;

    [[gnu::noinline]] Peer& look_up(int rank) {
        return peers_.get(rank, [&](Peer& added) {
            if (const auto* neighbour = process_.find(rank)) {
                added.neighbour = neighbour->endpoint;
            } else {
                added.remote = std::make_unique<remote_state>();
            }
        });
    }

    [[gnu::always_inline]] bool drain(Peer& from, auto deliver) {
        const packet_header* const header = from.in.peek();
        if (header != nullptr) drain(from, header, deliver);
        return header != nullptr;
    }

    [[gnu::noinline]] void drain(Peer& from, const packet_header* header, auto deliver) {
        int budget = packets_per_round;
        do {
            if (budget < packets_per_round) from.in.fetch_ahead();
            const byte_view payload = from.in.payload(*header);
            if (!deliver(from, *header, payload)) budget = 1;
            from.in.skip(payload.size());
            if (payload.size() > local_ring_shape.max_payload) release(from);  // keeps a long stream moving
        } while (--budget > 0 && (header = from.in.peek()) != nullptr);
        release(from);
    }

    [[gnu::noinline]] void ring_doorbell(Peer& to) {
        ring& outgoing = *to.out.get();
        outgoing.watched = true;
        if (is_remote(to)) return trunk_->nudge(to);
        if (!outgoing.rung.exchange(true)) to.neighbour->post(*to.own_ring);
    }

    [[gnu::noinline]] void feed(Peer& from) {
        from.in.get()->starved = false;
        is_remote(from) ? trunk_->nudge(from) : from.neighbour->ring();
    }

    station& own_;
    const neighbourhood& process_;
    std::unique_ptr<detail::trunk> trunk_;
    inlets<Peer> inlets_;
    peer_table<Peer> peers_;
};

}  // namespace weft::detail
