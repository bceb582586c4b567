// The routes to other processes.
//
// Packets go over the link with a sequence number. Once a channel within one host has carried a few, its
// writer offers a ring in memory that the link maps, and from then on the link only wakes the reader.
// An endpoint has few rings, so a busy channel takes the place of one that has been idle meanwhile.
#pragma once

#include <weft/detail/base/hash_map.hpp>
#include <weft/detail/base/search.hpp>
#include <weft/detail/base/termination.hpp>
#include <weft/detail/transport/channel.hpp>
#include <weft/detail/transport/copy_board.hpp>
#include <weft/detail/transport/link.hpp>
#include <weft/detail/transport/process_memory.hpp>
#include <weft/detail/transport/ring_filler.hpp>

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
        return drop_if(accepted, [&](const accepted_ring& each) {
            const ring_reader reader(*each.memory, shared_ring_shape);
            if (reader.peek() == nullptr) return false;
            if (static_cast<std::int32_t>(*each.delivered - each.memory->follows) < 0) return false;
            reading.push_back(each.from);
            each.from->in = reader;
            return true;
        });
    }

    void arm(wait_set& wakeups) {
        for (const accepted_ring& each : accepted) each.memory->watched = false;
        for (channel* from : reading) from->in.get()->watched = false;
        link->arm(wakeups);
    }

    // A ring counts in lines. Whatever the link has not finished counts as in flight.
    traffic_count traffic() const noexcept {
        traffic_count total = packets + copies + retired + traffic_count{link->pending(), 0};
        for (const channel* to : writing) total.sent += to->out.position();
        for (const channel* from : reading) total.received += from->in.position();
        return total;
    }

    const std::unique_ptr<detail::link> link;
    traffic_count packets;       // over the link
    traffic_count copies;        // by the kernel, on either side: begun and ended
    traffic_count retired;       // the lines of rings that are no more
    std::uint64_t searches = 0;  // for an idle ring; the clock by which idleness is told
    memory_permit permit;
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
            if (early_.find(delivered_) == nullptr) return;
            waited = early_.take(delivered_);
        }
    }

    void wake_reader() final {
        channel_.out.get()->watched = true;
        signal(packet_kind::wake_up);
    }
    void wake_writer() final { signal(packet_kind::wake_up); }

protected:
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
        expect(early_.find(number) == nullptr, "it came twice");
        early_[number].assign(packet.begin(), packet.end());
    }

    std::byte* draft_ = nullptr;
    hash_map<std::uint32_t, byte_vector> early_;  // packets that overtook others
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
    bool direct() const noexcept override { return on_ring() && flushed() && !crowded_; }

    void await_room() noexcept override {
        if (on_ring()) channel_.out.get()->writer_waits = true;
    }

    std::byte* reserve(std::size_t payload) override {
        if (on_ring()) return flushed() ? reserve_in_ring(payload) : nullptr;
        want_ring(1);
        return network_route::reserve(payload);
    }

    bool commit(const packet_header& header, completion* done) override {
        if (!on_ring()) return network_route::commit(header, done);
        channel_.publish(header);
        return true;
    }

    void expect_stream() override { want_ring(packets_before_ring); }

    void fill(std::byte* to, const std::byte* from, std::size_t size) noexcept override {
        filler_.copy(to, from, size);
    }

    // For copies by the kernel. Each board is there while its ring is.
    copy_board& own_board() const noexcept { return board_behind(channel_.out); }
    copy_board& their_board() const noexcept { return board_behind(channel_.in); }
    const process_memory& memory() const noexcept { return memory_; }
    traffic_count& copies() const noexcept { return network_.copies; }

    bool may_read() noexcept {
        if (!reachable_) reachable_ = memory_.reachable();
        return *reachable_ && own_board().refused_from == UINT64_MAX;
    }

    // It asks each time, since a write cannot be taken back.
    bool may_write() noexcept { return reachable_ != false && *(reachable_ = memory_.reachable()); }

private:
    // How a ring was last seen in a search for an idle one.
    struct activity {
        std::uint32_t position = 0;
        std::uint64_t moved_at = 0;
        std::uint64_t searched_at = 0;  // on behalf of this channel, while it had no ring
        bool reclaimed = false;
    };

    // Setting a ring up costs as much as some 500 packets, and collectives alone rarely stop at 16.
    static constexpr std::int64_t packets_before_ring = 16;
    static constexpr std::int64_t packets_between_tries = 512;
    // An offer that is declined has cost as much, so the next come later and later.
    static constexpr std::int64_t most_packets_between_tries = 16 * packets_between_tries;
    static constexpr std::size_t board_offset = divide_up(shared_ring_shape.bytes(), apart) * apart;
    // In each direction. Bounds the shared memory of an endpoint at 4.3 MiB, and its idle round.
    static constexpr std::size_t most_rings = 16;

    static transport carrier(const ring_end& end) noexcept {
        return end.get() != nullptr ? transport::shared_memory : transport::network;
    }
    // Once a packet has been refused, all wait for ample room, or short ones would keep taking a long one's.
    std::byte* reserve_in_ring(std::size_t payload) noexcept {
        std::byte* const slot = channel_.out.reserve(crowded_ ? 2 * safe_payload() : payload);
        crowded_ = slot == nullptr;
        if (crowded_) channel_.quick_below = 0;
        return slot;
    }

    bool on_ring() const noexcept { return channel_.out.get() != nullptr; }

    static host_route& of(const channel& each) noexcept { return static_cast<host_route&>(*each.way); }

    static copy_board& board_behind(const ring_end& end) noexcept {
        return *reinterpret_cast<copy_board*>(reinterpret_cast<std::byte*>(end.get()) + board_offset);
    }

    void want_ring(std::int64_t packets) {
        if (!own_ring_ && (until_try_ -= packets) < 0) offer_ring();
    }

    // Of the `rings` that `fit` and have carried nothing since this channel last searched, the longest idle.
    host_route* find_idle(const std::vector<channel*>& rings, auto channel::*end, activity host_route::*side,
                          auto fits) {
        const std::uint64_t now = ++network_.searches;
        const std::uint64_t since = std::exchange((this->*side).searched_at, now);
        host_route* idle = nullptr;
        for (channel* each : rings) {
            activity& seen = of(*each).*side;
            const std::uint32_t position = (each->*end).position();
            if (seen.moved_at == 0 || seen.position != position) seen = {position, now};
            const bool older =
                idle == nullptr ? seen.moved_at <= since : seen.moved_at < (idle->*side).moved_at;
            if (older && fits(of(*each))) idle = &of(*each);
        }
        return idle;
    }

    // Nothing is left in its ring, so later packets cannot overtake any, and no copy needs its board.
    bool may_retire() const noexcept {
        return on_ring() && channel_.out.get()->head == channel_.out.position() && own_board().users == 0;
    }

    [[gnu::cold]] void offer_ring() {
        until_try_ = between_tries_;
        if (network_.writing.size() == most_rings) {
            host_route* const idle = find_idle(network_.writing, &channel::out, &host_route::written_,
                                               std::mem_fn(&host_route::may_retire));
            if (idle == nullptr) return;
            idle->retire_ring();
        }
        own_ring_ = link_.expose(board_offset + sizeof(copy_board));
        if (!own_ring_) return;
        network_.writing.push_back(&channel_);
        written_ = {};
        std::memset(own_ring_->bytes.data(), 0, own_ring_->bytes.size());
        ring& made = *new (own_ring_->bytes.data()) ring;
        new (own_ring_->bytes.data() + board_offset) copy_board;
        made.proof = static_cast<std::uint64_t>(clock::now().time_since_epoch().count());
        made.watched = true;
        signal(packet_kind::offer_ring,
               wire_writer().value(made.proof).value(network_.permit.show()).rest(own_ring_->key).view());
    }

    [[gnu::cold]] void retire_ring() {
        network_.retired.sent += channel_.out.position();
        channel_.out = {};
        channel_.quick_below = 0;
        drop_own_ring();
        signal(packet_kind::retire_ring);
    }

    void drop_own_ring() noexcept {
        drop(network_.writing, &channel_);
        own_ring_.reset();
    }

    void negotiate(packet_kind kind, wire_reader payload) override {
        switch (kind) {
            case packet_kind::offer_ring:
                if (!accept_ring(payload)) signal(packet_kind::decline_ring);
                return;
            case packet_kind::accept_ring:
            case packet_kind::decline_ring: return on_answer(kind == packet_kind::accept_ring, payload);
            case packet_kind::reclaim_ring: return may_retire() ? retire_ring() : void();
            case packet_kind::retire_ring: return drop_their_ring();
            default: return;
        }
    }

    [[gnu::cold]] void on_answer(bool accepted, wire_reader payload) {
        expect(own_ring_ && !on_ring(), "it answers for a ring that is not on offer");
        between_tries_ =
            accepted ? packets_between_tries : std::min(2 * between_tries_, most_packets_between_tries);
        if (!accepted) return drop_own_ring();
        memory_ = payload.value<process_memory>();
        ring& own = *reinterpret_cast<ring*>(own_ring_->bytes.data());
        own.follows = sent_;
        channel_.out = ring_writer(own, shared_ring_shape);
    }

    // A reclaimed ring stays until its writer makes progress, so there may be up to twice as many meanwhile.
    [[gnu::cold]] bool accept_ring(wire_reader offer) {
        expect(!their_ring_, "it offers a second ring");
        std::vector<channel*> held = network_.reading;
        for (const network::accepted_ring& each : network_.accepted) held.push_back(each.from);
        if (held.size() >= most_rings) {
            host_route* const idle = find_idle(held, &channel::in, &host_route::read_,
                                               [](const host_route& each) { return !each.read_.reclaimed; });
            if (idle == nullptr || held.size() == 2 * most_rings) return false;
            idle->read_.reclaimed = true;
            idle->signal(packet_kind::reclaim_ring);
        }
        const auto proof = offer.value<std::uint64_t>();
        memory_ = offer.value<process_memory>();
        their_ring_ = link_.reach(channel_.rank, offer.rest());
        auto* const theirs = reinterpret_cast<ring*>(their_ring_->mapped);
        if (theirs == nullptr || theirs->proof != proof) return drop_their_ring(), false;
        network_.accepted.push_back({&channel_, theirs, &delivered_});
        read_ = {};
        signal(packet_kind::accept_ring, raw(network_.permit.show()));
        return true;
    }

    [[gnu::cold]] void drop_their_ring() {
        expect(their_ring_ != nullptr, "it retires a ring that is not there");
        drop_if(network_.accepted,
                [&](const network::accepted_ring& each) { return each.from == &channel_; });
        drop(network_.reading, &channel_);
        network_.retired.received += channel_.in.position();
        channel_.in = {};
        std::exchange(their_ring_, nullptr)->release();
    }

    std::int64_t until_try_ = packets_before_ring - 1;
    std::int64_t between_tries_ = packets_between_tries;
    activity written_;
    activity read_;
    process_memory memory_;
    std::optional<bool> reachable_;
    std::unique_ptr<exposed_memory> own_ring_;
    std::shared_ptr<remote_memory> their_ring_;
    ring_filler filler_;
    bool crowded_ = false;
};

}  // namespace weft::detail
