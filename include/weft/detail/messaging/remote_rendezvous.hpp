// Moves an announced message between processes.
//
// The receiver clears it, naming the lanes that it listens on. The sender then streams fragments over its
// own lanes. A lane is an endpoint that a member of the operation's agent group drives meanwhile.
//
// Within a host, kernel_rendezvous takes the messages that it copies faster.
//
// Data that fits one packet goes in one: when it is cleared, or before that if credit comes back.
#pragma once

#include <weft/detail/base/hash_map.hpp>
#include <weft/detail/messaging/kernel_rendezvous.hpp>
#include <weft/detail/messaging/outbox.hpp>
#include <weft/detail/messaging/stream.hpp>
#include <weft/detail/transport/router.hpp>

namespace weft::detail {

class remote_rendezvous final : public rendezvous {
public:
    // `all` has that of each endpoint in `process`.
    remote_rendezvous(engine& own, router<peer>& channels, outbox& out, const local_endpoints& process,
                      const std::vector<remote_rendezvous*>& all) noexcept
        : own_(own), router_(channels), out_(out), process_(process), all_(all) {}

    std::size_t most_buffered(const peer& to) const noexcept override { return to.way->safe_payload(); }

    void announce(send_op& op, announcement& offer) override {
        announced_[offer.ticket = ++tickets_] = &op;
        if (op.buffer.contiguous() && op.group == nullptr)
            offer.start = reinterpret_cast<std::uint64_t>(op.buffer.data);
    }

    bool release(peer& to, send_op& op, std::size_t charge) override {
        std::byte* const slot = to.way->reserve(op.buffer.size);
        if (slot == nullptr) return false;
        announced_.erase(op.ticket);
        pack(op.buffer, 0, {slot, op.buffer.size});
        const packet_header header{.size = static_cast<std::uint16_t>(op.buffer.size),
                                   .kind = packet_kind::data,
                                   .check = static_cast<std::uint8_t>(charge != 0),
                                   .context = op.ticket};
        if (to.way->commit(header, &op)) op.complete();
        return true;
    }

    void fetch(peer& from, receive_op& op, const announcement& offer, std::size_t bytes) override {
        if (bytes > most_buffered(from)) {
            // Where both sides have as much to copy, the ring is faster while the data fits their caches.
            constexpr std::size_t largest_cached = 1 << 20;
            const bool exchanging = !announced_.empty();
            copy_choice* const choice =
                exchanging && bytes <= largest_cached ? nullptr : kernel_.choice_for(from, op, offer, bytes);
            if (choice == nullptr || !choice->next_by_kernel() ||
                !kernel_.invite(from, op, offer, bytes, *choice, exchanging))
                clear_stream(from, op, offer.ticket, bytes, choice);
            return;
        }
        const half* const found = halves_.find({from.rank, offer.ticket});
        if (found == nullptr) {
            halves_[{from.rank, offer.ticket}] = {&op, bytes};
            return out_.send_control(from, {.kind = packet_kind::clear},
                                     read_only(raw(clearance{offer.ticket, 0, bytes})));
        }
        expect(found->receive == nullptr, "it announces a message twice");
        join(from, op, bytes, halves_.take({from.rank, offer.ticket}).data, true);
    }

    bool try_copy(peer& /*from*/, const announcement& /*offer*/, const region& /*into*/,
                  std::size_t /*bytes*/) override {
        return false;
    }

    void on_packet(peer& from, const packet_header& header, byte_view payload) override {
        if (header.kind == packet_kind::clear) return on_clear(from, wire_reader(payload));
        if (header.kind == packet_kind::invite) return on_invite(from, wire_reader(payload));
        if (header.kind == packet_kind::data) return on_data(from, header, payload);
        expect(header.kind == packet_kind::fragment, "it is of no known kind");
        const fragment::parsed<std::uint64_t> part{wire_reader(payload)};
        const std::shared_ptr<stream> incoming = admit({part.lead, part.offset}, part.bytes.size());
        if (stream_piece* const piece = stream_piece::begin(pieces_, own_, incoming, part.bytes.size())) {
            copy_portion(incoming->buffer, part.offset, read_only(part.bytes), 0, part.bytes.size(),
                         incoming->bytes);
            piece->complete();
        }
        if (incoming->choice != nullptr && incoming->exhausted() && &incoming->owner == &own_)
            incoming->choice->note_ring(incoming->start, incoming->bytes);
    }

    void on_bulk(const link::bulk& held) {
        ++router_.network()->packets.received;
        stream_piece* const piece =
            stream_piece::begin(pieces_, own_, admit(held.label, held.size), held.size);
        if (piece == nullptr) raise(errc::aborted, "the job has halted");
        if (router_.network()->link->fetch(held, piece->incoming(held.label.offset), piece))
            piece->complete();
    }

    bool busy() const noexcept { return !outbound_.empty() || kernel_.busy(); }

    // A bounded number for each peer, of its oldest stream.
    [[gnu::noinline]] bool advance() {
        bool advanced = kernel_.advance([this](peer& other, const kernel_rendezvous::share& done,
                                               bool copied) { end_copy(other, done, copied); });
        outbound_.remove_if([&](outflow& each) {
            for (int sent = 0; !each.streams.empty() && sent < fragments_per_round;)
                if (each.streams.front()->exhausted())
                    each.streams.pop_front();
                else if (send_fragment(*each.to, each.streams.front()))
                    ++sent, advanced = true;
                else
                    break;
            return each.streams.empty();
        });
        return advanced;
    }

    void arm() const noexcept {
        for (const outflow& each : outbound_) each.to->way->await_room();
        kernel_.arm();
    }

    // Once the link has shut.
    void stop() noexcept {
        if (router_.network() != nullptr) router_.network()->permit.revoke();
        kernel_.stop();
        while (!pieces_.empty()) delete &pieces_.pop_front();
    }

    [[gnu::cold]] void clear() noexcept {
        announced_.clear();
        halves_.clear();
        outbound_.clear();
        const std::scoped_lock lock(mutex_);
        inbound_.clear();
    }

private:
    // The payload of packet_kind::clear, the clear to send. The receiver's lanes follow.
    struct clearance {
        std::uint64_t sender_ticket;
        std::uint64_t receiver_ticket;  // starts with its endpoint's index, so that a lane can find it
        std::uint64_t bytes;
    };

    // Whichever came first for a message of one packet: its receive, or its data.
    struct half {
        receive_op* receive = nullptr;
        std::size_t bytes = 0;
        byte_vector data{};
    };

    struct outflow {
        peer* to;
        std::list<std::shared_ptr<stream>> streams;
    };

    class lane_order final : public mail {
    public:
        lane_order(remote_rendezvous& lane, int to, std::shared_ptr<stream> outgoing) noexcept
            : lane_(lane), to_(to), stream_(std::move(outgoing)) {}

        void deliver() noexcept override {
            job_state& job = lane_.own_.job();
            if (!job.halted()) job.guard([&] { lane_.carry(lane_.router_.peer(to_), stream_); });
            delete this;
        }

    private:
        remote_rendezvous& lane_;
        int to_;
        std::shared_ptr<stream> stream_;
    };

    static constexpr unsigned index_shift = 44;
    static constexpr int fragments_per_round = 16;
    // Each bulk fragment costs a round trip, which several in flight hide. Lanes need smaller ones to share,
    // and over tcp those cost none.
    static constexpr std::size_t lone_fragment = 1 << 20;
    static constexpr std::size_t striped_fragment = link::eager_bulk;
    static constexpr std::size_t smallest_striped = 4 * striped_fragment;
    static constexpr std::size_t most_lanes = 64;

    static std::span<engine* const> lanes_of(const transfer& op, std::size_t bytes) noexcept {
        if (op.group == nullptr || bytes < smallest_striped) return {};
        return std::span(op.group->lanes()).first(std::min(op.group->lanes().size(), most_lanes));
    }

    std::uint64_t index_of(const engine& endpoint) const noexcept {
        return static_cast<std::uint64_t>(endpoint.world_rank() - process_.first_rank);
    }

    void clear_stream(peer& from, transfer& op, std::uint64_t ticket, std::size_t bytes,
                      copy_choice* choice) {
        const clearance reply{ticket, index_of(own_) << index_shift | ++tickets_, bytes};
        auto incoming = std::make_shared<stream>(op, bytes, reply.receiver_ticket);
        incoming->choice = choice;
        if (choice != nullptr) incoming->start = clock::now();
        {
            const std::scoped_lock lock(mutex_);
            inbound_[reply.receiver_ticket] = std::move(incoming);
        }
        wire_writer packet;
        packet.value(reply);
        for (const engine* lane : lanes_of(op, bytes)) packet.value(lane->world_rank());
        out_.send_control(from, {.kind = packet_kind::clear}, read_only(packet.view()));
    }

    void on_invite(peer& from, wire_reader packet) {
        const auto terms = packet.value<kernel_rendezvous::invitation>();
        send_op* const* const found = announced_.find(terms.ticket);
        expect(found != nullptr && (*found)->to == &from, "it invites to an unknown message");
        kernel_.accept(from, **found, terms);
    }

    // A send that the kernel has failed stays announced, and may have gone through the ring by now.
    void end_copy(peer& other, const kernel_rendezvous::share& done, bool copied) {
        if (done.choice == nullptr) {
            if (copied && announced_.erase(done.terms.ticket)) done.op->deliver();
        } else if (copied) {
            done.choice->note_kernel(done.start, done.terms.bytes, done.terms.portion < done.terms.bytes);
            done.op->deliver();
        } else {
            clear_stream(other, *done.op, done.terms.ticket, done.terms.bytes, nullptr);
        }
    }

    void on_data(peer& from, const packet_header& header, byte_view data) {
        const bool paid = header.check != 0;
        const std::pair key(from.rank, header.context);
        const half* const found = halves_.find(key);
        expect(found == nullptr ? paid : found->receive != nullptr, "nobody has asked for its data");
        if (found == nullptr) return halves_[key].data.assign(data.begin(), data.end());
        const half waiting = halves_.take(key);
        join(from, *waiting.receive, waiting.bytes, data, paid);
    }

    void join(peer& from, receive_op& op, std::size_t bytes, byte_view data, bool paid) {
        unpack(op.buffer, 0, wire_reader(data).take(bytes));
        op.unlink_and_finish();
        if (paid) out_.refund(from, charge_for(data.size()));
    }

    void on_clear(peer& from, wire_reader packet) {
        const auto reply = packet.value<clearance>();
        send_op* const* const found = announced_.find(reply.sender_ticket);
        const bool one_packet = reply.bytes <= most_buffered(from);
        if (found == nullptr && one_packet) return;  // its data has crossed this packet
        expect(found != nullptr && (*found)->to == &from, "it clears an unknown message");
        send_op& op = **found;
        announced_.erase(reply.sender_ticket);
        expect(reply.bytes <= op.buffer.size, "it clears more than was announced");
        if (one_packet) {
            op.buffer.size = reply.bytes;
            return out_.send_cleared(from, op);
        }

        const std::span<engine* const> ours = lanes_of(op, reply.bytes);
        const bool alone = ours.empty() && packet.empty() && !router_.network()->link->emulates_access();
        const std::size_t longest = alone ? lone_fragment : striped_fragment;
        const auto outgoing = std::make_shared<stream>(op, reply.bytes, reply.receiver_ticket, longest);
        carry(from, outgoing);

        for (std::size_t i = 0; i < ours.size() || !packet.empty(); ++i) {
            const int to = packet.empty() ? from.rank : packet.value<int>();
            expect(to >= 0 && to < process_.world_size && process_.find(to) == nullptr,
                   "it names an unknown lane");
            engine& lane = i < ours.size() ? *ours[i] : own_;
            lane.post(*new lane_order(*all_[index_of(lane)], to, outgoing));
        }
    }

    [[gnu::noinline]] void carry(peer& to, const std::shared_ptr<stream>& outgoing) {
        to.way->expect_stream();
        for (outflow& each : outbound_)
            if (each.to == &to) return each.streams.push_back(outgoing);
        outbound_.push_back({&to, {outgoing}});
    }

    // Through the channel where that is a ring or one packet will do, and else as bulk.
    bool send_fragment(peer& to, const std::shared_ptr<stream>& of) {
        const byte_view lead = raw(of->ticket);
        const std::size_t in_packet = fragment::capacity(to.way->max_payload(), lead);
        const bool bulk = to.way->outgoing() == transport::network && of->bytes > in_packet;
        std::byte* const slot = to.way->reserve(bulk ? 0 : fragment::payload_size(lead, in_packet));
        if (slot == nullptr) return false;
        const auto [offset, size] = of->claim(bulk ? of->longest_fragment : in_packet);
        stream_piece* const piece = size > 0 ? stream_piece::begin(pieces_, own_, of, size) : nullptr;
        if (piece == nullptr) return false;

        bool gone = false;
        if (bulk) {
            ++router_.network()->packets.sent;
            gone = router_.network()->link->send_bulk(to.rank, {of->ticket, offset}, piece->outgoing(offset),
                                                      piece);
        } else {
            std::byte* const bytes = fragment::start(slot, lead, offset);
            of->buffer.contiguous() ? to.way->fill(bytes, of->buffer.data + offset, size)
                                    : pack(of->buffer, offset, {bytes, size});
            const auto payload = static_cast<std::uint16_t>(fragment::payload_size(lead, size));
            gone = to.way->commit({.size = payload, .kind = packet_kind::fragment}, piece);
        }
        if (gone) piece->complete();
        return true;
    }

    // The stream that a fragment belongs to, at whichever endpoint of this process.
    std::shared_ptr<stream> admit(const fragment_label& label, std::size_t size) {
        expect(label.ticket >> index_shift < all_.size(), "a fragment is for an unknown endpoint");
        remote_rendezvous& owner = *all_[label.ticket >> index_shift];
        const std::scoped_lock lock(owner.mutex_);
        const auto* const found = owner.inbound_.find(label.ticket);
        expect(found != nullptr, "a fragment is of an unknown message");
        std::shared_ptr<stream> incoming = *found;
        if (incoming->admit(label.offset, size)) owner.inbound_.erase(label.ticket);
        return incoming;
    }

    engine& own_;
    router<peer>& router_;
    outbox& out_;
    const local_endpoints& process_;
    const std::vector<remote_rendezvous*>& all_;
    std::uint64_t tickets_ = 0;
    kernel_rendezvous kernel_{own_.world_rank()};
    std::list<outflow> outbound_;
    list<stream_piece> pieces_;
    hash_map<std::uint64_t, send_op*> announced_;
    hash_map<std::pair<int, std::uint64_t>, half> halves_;  // by sender and ticket
    std::mutex mutex_;                                      // against lanes
    hash_map<std::uint64_t, std::shared_ptr<stream>> inbound_;
};

}  // namespace weft::detail
