// The sending side of an endpoint: flow control, and whatever waits for room in a channel.
//
// A sender holds credit for each destination, and spends it on messages that the receiver may have to
// buffer. Without credit it announces a message and keeps the data until that is matched. So a flood
// takes bounded memory at the receiver, and yet no message whose receive is posted is ever held up.
#pragma once

#include <weft/detail/list.hpp>
#include <weft/messaging/bundle.hpp>
#include <weft/messaging/stream.hpp>
#include <weft/messaging/transfer.hpp>
#include <weft/transport/switchboard.hpp>

#include <list>
#include <memory>
#include <unordered_map>

namespace weft::detail {

// For each sender: some 3,800 small messages, or 8 of the largest that a neighbour may buffer.
inline constexpr std::size_t credit_window = 512 << 10;
inline constexpr std::size_t largest_buffered = 60 << 10;

constexpr std::size_t charge_for(std::size_t bytes) noexcept { return bytes + 128; }

struct peer : channel, list_hook<peer> {
    struct notice {
        packet_header header;
        byte_vector payload;
    };

    std::size_t quick_below = 0;  // smaller messages may go straight into the ring
    std::size_t credit = credit_window;
    std::size_t owed = 0;  // credit that this endpoint has yet to give back
    unsigned burst = 0;    // sends over the link since the last round

    // What waits for room, most urgent first.
    std::list<notice> notices;
    list<transfer> sends;
    std::list<std::shared_ptr<stream>> streams;
};

template <bool Network>
class outbox {
public:
    using switchboard = detail::switchboard<peer, Network>;

    // Sends that have left this outbox go on `underway`.
    outbox(station& own, switchboard& board, list<transfer>& underway) noexcept
        : own_(own), board_(board), underway_(underway) {}

    [[gnu::always_inline]] bool try_send(int rank, const packet_header& label, byte_view data) {
        peer* const to = board_.cached(rank);
        if (to == nullptr || data.size() >= to->quick_below || to->credit < charge_for(data.size()))
            return false;
        std::byte* const slot = to->out.reserve(data.size());
        if (slot == nullptr) return false;
        copy_bytes(slot, data.data(), data.size());
        to->credit -= charge_for(data.size());
        board_.publish(*to, {0, static_cast<std::uint16_t>(data.size()), packet_kind::eager, label.check,
                             label.source, label.tag, label.context});
        return true;
    }

    void send(peer& to, send_op& op) {
        list<transfer>::remove(op);
        to.sends.push_back(op);
        to.quick_below = 0;
        op.queued = true;
        stall(to);
        if (!on_link(to) || !holds(++to.burst) || !bundle::admits(op)) pump_sends(to);
    }

    // Lets go of the sends that wait only for company.
    void release(peer& to) {
        if (to.burst > unheld_sends) pump_sends(to);
    }

    // Sends a packet of the protocol's own. These keep their order, and pass messages that wait.
    void notify(peer& to, packet_header header, byte_view lead = {}, const region& data = {},
                std::size_t offset = 0, std::size_t count = 0) {
        header.size = static_cast<std::uint16_t>(lead.size() + count);
        const auto fill = [&](std::byte* payload) {
            copy_bytes(payload, lead.data(), lead.size());
            data.read(offset, {payload + lead.size(), count});
        };
        if (std::byte* const slot = to.notices.empty() ? board_.reserve(to, header.size) : nullptr) {
            fill(slot);
            board_.commit(to, header);
        } else {
            fill(to.notices.emplace_back(peer::notice{header, byte_vector(header.size)}).payload.data());
            stall(to);
        }
    }

    // A message from this peer takes no room here any more.
    [[gnu::always_inline]] void refund(peer& from, std::size_t charge) {
        if ((from.owed += charge) >= credit_window / 4) [[unlikely]]
            return_credit(from);
    }

    void carry(peer& to, std::shared_ptr<stream> outgoing) {
        board_.trunk()->consider_ring(to, true);
        to.streams.push_back(std::move(outgoing));
        stall(to);
    }

    // The announced send that a peer has cleared.
    send_op& redeem(const peer& from, std::uint64_t ticket) {
        const auto found = announced_.find(ticket);
        expect(found != announced_.end() && found->second->destination == from.rank,
               "it clears an unknown message");
        return *announced_.extract(found).mapped();
    }

    list<shipment>& shipments() noexcept { return shipments_; }

    bool stalled() const noexcept { return !stalled_.empty(); }

    [[gnu::noinline]] bool pump() {
        bool advanced = false;
        stalled_.for_each([&](peer& to) {
            to.burst = 0;
            advanced |= pump_notices(to);
            advanced |= pump_sends(to);
            if constexpr (Network) advanced |= pump_streams(to);
            if (to.notices.empty() && to.sends.empty() && to.streams.empty()) list<peer>::remove(to);
        });
        return advanced;
    }

    void arm() noexcept { stalled_.for_each(switchboard::await_room); }

    // Once the link has shut.
    void drop_shipments() noexcept {
        while (!shipments_.empty()) delete &shipments_.pop_front();
    }

    // Moves the sends that wait here to `underway`, and forgets all else.
    void surrender() noexcept {
        announced_.clear();
        while (!stalled_.empty()) {
            peer& to = stalled_.pop_front();
            while (!to.sends.empty()) underway_.push_back(to.sends.pop_front());
            to.notices.clear();
            to.streams.clear();
        }
    }

private:
    // A round's share for one peer.
    static constexpr int fragments_per_round = 16;

    // The first sends of a burst leave at once, and the rest in bundles or with the next round.
    static constexpr unsigned unheld_sends = 8;
    static constexpr unsigned sends_per_bundle = 64;

    static bool holds(unsigned burst) noexcept {
        return burst > unheld_sends && burst % sends_per_bundle != 0;
    }
    static bool on_link(const peer& to) noexcept {
        return switchboard::is_remote(to) && to.out.get() == nullptr;
    }

    void stall(peer& to) noexcept {
        if (!list<peer>::linked(to)) stalled_.push_back(to);
    }

    [[gnu::noinline]] void return_credit(peer& to) {
        notify(to, {.kind = packet_kind::credit, .context = std::exchange(to.owed, 0)});
    }

    bool pump_notices(peer& to) {
        bool advanced = false;
        for (; !to.notices.empty(); to.notices.pop_front(), advanced = true) {
            const auto& [header, payload] = to.notices.front();
            std::byte* const slot = board_.reserve(to, payload.size());
            if (slot == nullptr) break;
            copy_bytes(slot, payload.data(), payload.size());
            board_.commit(to, header);
        }
        return advanced;
    }

    bool pump_sends(peer& to) {
        bool advanced = false;
        while (!to.sends.empty()) {
            const bool bundled = on_link(to) && dispatch_bundle(to);
            if (!bundled && !dispatch(to, static_cast<send_op&>(to.sends.front()))) return advanced;
            advanced = true;
        }
        if (to.out.get() != nullptr) to.quick_below = to.out.max_payload() + 1;
        return advanced;
    }

    // False if it has to wait.
    bool dispatch(peer& to, send_op& op) {
        if (const crew::gate gate = gate_of(op.group); gate != crew::gate::open) [[unlikely]] {
            if (gate == crew::gate::closed) return false;
            op.spoil(op.group->fault());
            op.settle();
            return true;
        }
        const std::size_t bytes = op.buffer.size;
        const bool paid = !op.synchronous && bytes <= largest_buffered && to.credit >= charge_for(bytes);
        const bool eager = paid && bytes <= board_.max_payload(to);
        packet_header header = op.header;
        header.size = static_cast<std::uint16_t>(eager ? bytes : sizeof(announcement));
        std::byte* const slot = board_.reserve(to, header.size);
        if (slot == nullptr) return false;

        op.queued = false;
        underway_.push_back(to.sends.pop_front());
        if (eager) {
            op.buffer.read(0, {slot, bytes});
            to.credit -= charge_for(bytes);
            if (board_.commit(to, header, &op)) op.settle();
        } else {
            const announcement offer = announce(to, op, paid);
            std::memcpy(slot, &offer, sizeof offer);
            header.kind = packet_kind::announce;
            board_.commit(to, header);
        }
        return true;
    }

    // False unless the first two sends, at least, have left in one packet.
    [[gnu::noinline]] bool dispatch_bundle(peer& to) {
        if (!board_.trunk()->has_room(to)) return false;
        std::size_t size = 0;
        std::size_t charge = 0;
        std::size_t count = to.sends.count_while([&](const transfer& each) {
            const auto& op = static_cast<const send_op&>(each);
            const bool fits = bundle::admits(op) && size + bundle::room_for(op) <= trunk::max_payload &&
                              charge + charge_for(op.buffer.size) <= to.credit;
            size += fits ? bundle::room_for(op) : 0;
            charge += fits ? charge_for(op.buffer.size) : 0;
            return fits;
        });
        std::byte* slot = count > 1 ? board_.reserve(to, size) : nullptr;
        if (slot == nullptr) return false;

        send_op* first = nullptr;
        for (send_op** last = &first; count > 0; --count) {
            auto& op = static_cast<send_op&>(to.sends.pop_front());
            underway_.push_back(op);
            op.queued = false;
            bundle::pack(op, std::exchange(slot, slot + bundle::room_for(op)));
            *std::exchange(last, &op.follower) = &op;
        }
        to.credit -= charge;
        if (board_.commit(to, {.size = static_cast<std::uint16_t>(size), .kind = packet_kind::bundle}, first))
            first->complete();
        return true;
    }

    announcement announce(peer& to, send_op& op, bool paid) {
        const std::size_t bytes = op.buffer.size;
        if (switchboard::is_remote(to)) {
            announced_.emplace(++tickets_, &op);
            return {.bytes = bytes, .ticket = tickets_};
        }
        op.pack_if_sparse();
        const std::size_t charge = paid ? charge_for(bytes) : 0;
        to.credit -= charge;
        const std::byte* const start = op.buffer.contiguous() ? op.buffer.data : nullptr;
        return {bytes, reinterpret_cast<std::uint64_t>(&op), reinterpret_cast<std::uint64_t>(start), charge};
    }

    bool pump_streams(peer& to) {
        int sent = 0;
        while (!to.streams.empty() && sent < fragments_per_round) {
            if (to.streams.front()->exhausted()) {
                to.streams.pop_front();
            } else if (send_fragment(to, to.streams.front())) {
                ++sent;
            } else {
                break;
            }
        }
        return sent > 0;
    }

    // Through the channel where that is a ring or one packet will do, and else as bulk.
    bool send_fragment(peer& to, const std::shared_ptr<stream>& of) {
        const std::size_t in_packet =
            (board_.max_payload(to) - sizeof(fragment_label)) / cache_line * cache_line;
        const bool bulk = to.out.get() == nullptr && of->bytes > in_packet;
        std::byte* const slot = board_.reserve(to, bulk ? 0 : sizeof(fragment_label) + in_packet);
        if (slot == nullptr) return false;
        const auto [offset, size] = of->claim(bulk ? of->longest_fragment : in_packet);
        shipment* const piece = size > 0 ? shipment::begin(shipments_, own_, of, size) : nullptr;
        if (piece == nullptr) return false;

        const fragment_label label{of->ticket, offset};
        bool gone = false;
        if (bulk) {
            gone = board_.trunk()->send_bulk(to, label, piece->outgoing(offset), piece);
        } else {
            std::memcpy(slot, &label, sizeof label);
            of->read(offset, {slot + sizeof label, size}, to.remote->filler);
            const auto payload = static_cast<std::uint16_t>(sizeof label + size);
            gone = board_.commit(to, {.size = payload, .kind = packet_kind::fragment}, piece);
        }
        if (gone) piece->complete();
        return true;
    }

    station& own_;
    switchboard& board_;
    list<transfer>& underway_;
    list<peer> stalled_;
    list<shipment> shipments_;
    std::unordered_map<std::uint64_t, send_op*> announced_;  // to other processes
    std::uint64_t tickets_ = 0;
};

}  // namespace weft::detail
