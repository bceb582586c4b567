// Moves an announced message between processes.
//
// The receiver clears it, naming the lanes that it listens on. The sender then streams fragments over its
// own lanes. A lane is an endpoint that a member of the operation's agent group drives meanwhile.
#pragma once

#include <weft/messaging/outbox.hpp>
#include <weft/messaging/stream.hpp>

#include <algorithm>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

namespace weft::detail {

class remote_rendezvous {
public:
    // Finds this object at another endpoint of the process.
    using locator = remote_rendezvous& (*)(station&);

    remote_rendezvous(port& own, outbox<true>::switchboard& board, outbox<true>& out, locator at) noexcept
        : own_(own), board_(board), out_(out), at_(at) {}

    // The receiver's step: it wants the first `bytes` of the message.
    void clear(peer& from, receive_op& op, const announcement& offer, std::size_t bytes) {
        const auto index = static_cast<std::uint64_t>(own_.world_rank() - own_.shared().process.first_rank);
        const clearance reply{offer.ticket, index << index_shift | ++tickets_, bytes};
        if (bytes > 0) {
            const std::scoped_lock lock(mutex_);
            inbound_.emplace(reply.receiver_ticket,
                             std::make_shared<stream>(op, bytes, reply.receiver_ticket));
        }
        wire_writer packet;
        packet.value(reply);
        for (const station* lane : lanes_of(op, bytes)) packet.value(lane->world_rank());
        out_.notify(from, {.kind = packet_kind::clear}, packet.view());
        if (bytes == 0) op.settle();
    }

    // The sender's step.
    void on_clear(peer& from, wire_reader packet) {
        const auto reply = packet.value<clearance>();
        send_op& op = out_.redeem(from, reply.sender_ticket);
        expect(reply.bytes <= op.buffer.size, "it clears more than was announced");
        if (reply.bytes == 0) return op.settle();

        const std::span<station* const> ours = lanes_of(op, reply.bytes);
        const std::size_t longest = ours.empty() && packet.empty() ? lone_fragment : striped_fragment;
        const auto outgoing = std::make_shared<stream>(op, reply.bytes, reply.receiver_ticket, longest);
        out_.carry(from, outgoing);

        std::vector<int> theirs;
        while (!packet.empty()) theirs.push_back(remote_rank(packet.value<int>()));
        for (std::size_t i = 0; i < std::max(ours.size(), theirs.size()); ++i) {
            station& lane = i < ours.size() ? *ours[i] : own_;
            lane.post(*new lane_order(at_(lane), i < theirs.size() ? theirs[i] : from.rank, outgoing));
        }
    }

    void on_fragment(wire_reader packet) {
        const auto label = packet.value<fragment_label>();
        const byte_view data = packet.rest();
        const std::shared_ptr<stream> incoming = land(label, data.size());
        if (shipment* const piece = shipment::begin(out_.shipments(), own_, incoming, data.size())) {
            incoming->write(label.offset, data);
            piece->complete();
        }
    }

    void on_bulk(const link::bulk& held) {
        board_.trunk()->count_bulk();
        const std::shared_ptr<stream> incoming = land(held.label, held.size);
        shipment* const piece = shipment::begin(out_.shipments(), own_, incoming, held.size);
        if (piece == nullptr) raise(errc::aborted, "the job has halted");
        if (board_.trunk()->link().fetch(held, piece->incoming(held.label.offset), piece)) piece->complete();
    }

    void forget() noexcept {
        const std::scoped_lock lock(mutex_);
        inbound_.clear();
    }

private:
    struct clearance {
        std::uint64_t sender_ticket;
        std::uint64_t receiver_ticket;  // starts with its endpoint's index, so that a lane can find it
        std::uint64_t bytes;
    };

    class lane_order final : public mail {
    public:
        lane_order(remote_rendezvous& lane, int to, std::shared_ptr<stream> outgoing) noexcept
            : lane_(lane), to_(to), stream_(std::move(outgoing)) {}

        void open() noexcept override {
            fate& job = lane_.own_.fate();
            if (!job.halted()) job.guard([&] { lane_.out_.carry(lane_.board_.peer(to_), stream_); });
            delete this;
        }

    private:
        remote_rendezvous& lane_;
        int to_;
        std::shared_ptr<stream> stream_;
    };

    static constexpr unsigned index_shift = 44;
    // Each bulk fragment costs a round trip, which several in flight hide. Lanes need smaller ones to share.
    static constexpr std::size_t lone_fragment = 1 << 20;
    static constexpr std::size_t striped_fragment = 256 << 10;
    static constexpr std::size_t smallest_striped = 4 * striped_fragment;
    static constexpr std::size_t most_lanes = 64;

    static std::span<station* const> lanes_of(const transfer& op, std::size_t bytes) noexcept {
        if (op.group == nullptr || bytes < smallest_striped) return {};
        return std::span(op.group->lanes()).first(std::min(op.group->lanes().size(), most_lanes));
    }

    int remote_rank(int rank) const {
        const neighbourhood& process = own_.shared().process;
        expect(rank >= 0 && rank < process.world_size && process.find(rank) == nullptr,
               "it names an unknown lane");
        return rank;
    }

    // The stream that a fragment belongs to, at whichever endpoint of this process.
    std::shared_ptr<stream> land(const fragment_label& label, std::size_t size) {
        const auto& members = own_.shared().process.members;
        expect(label.ticket >> index_shift < members.size(), "a fragment is for an unknown endpoint");
        remote_rendezvous& owner = at_(*members[label.ticket >> index_shift].endpoint);
        const std::scoped_lock lock(owner.mutex_);
        const auto found = owner.inbound_.find(label.ticket);
        expect(found != owner.inbound_.end(), "a fragment is of an unknown message");
        return found->second->admit(label.offset, size) ? owner.inbound_.extract(found).mapped()
                                                        : found->second;
    }

    port& own_;
    outbox<true>::switchboard& board_;
    outbox<true>& out_;
    locator at_;
    std::uint64_t tickets_ = 0;
    std::mutex mutex_;  // against lanes
    std::unordered_map<std::uint64_t, std::shared_ptr<stream>> inbound_;
};

}  // namespace weft::detail
