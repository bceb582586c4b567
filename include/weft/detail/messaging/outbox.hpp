// The sending side of an endpoint: it chooses each message's protocol, and holds what waits for room.
//
// A message that fits a packet goes eagerly, for credit. Any other is announced, and its data stays until it
// is matched. Without credit, the user's messages wait here until the receiver demands them, and all others
// are announced at once. So no message whose receive is posted is ever held up for good.
#pragma once

#include <weft/detail/messaging/bundle.hpp>
#include <weft/detail/messaging/fragment.hpp>
#include <weft/detail/messaging/peer.hpp>

namespace weft::detail {

class outbox final : transfer_queue {
public:
    // Sends that have left this outbox go on `underway`.
    outbox(job_state& job, list<transfer>& underway) noexcept : job_(job), underway_(underway) {}

    // Straight into the ring, if nothing waits before it. `label` gives its envelope. All that is unusual is
    // a tail call, so that the usual case saves no register.
    [[gnu::always_inline]] static bool try_send(peer& to, const packet_header& label, byte_view data) {
        if (data.size() >= to.quick_below) return false;
        if (data.size() > ring_shape::one_line || !to.out.has_clean_line())
            return try_send_lines(to, data, {label.context, label.source, label.tag}, label.check);
        if (!to.credit.covers(least_charge)) return false;
        to.credit.spend(least_charge);
        to.out.write_line(eager({label.context, label.source, label.tag}, label.check, data), data.data());
        return !to.reader_may_sleep() || wake_reader(to);
    }

    void send(peer& to, send_op& op) {
        op.to = &to;
        // Where nothing waits and credit is ample, it need not queue.
        if (to.quick_below != 0 && op.group == nullptr && to.credit.covers(largest_buffered) &&
            transmit(to, op, fits(to, op), true, [] {}))
            return;
        if (use_of(op.context()) != context_use::messages) {
            if (!to.sends.empty()) flush_sends(to);  // it passes only those that cannot leave
            move(op, to.internal_sends);
        } else {
            to.held.note_added(op);
            move(op, to.sends);
        }
        to.quick_below = 0;
        op.queue = this;
        stall(to);
        if (!bundles(to) || !holds(++to.burst) || !bundle::admits(op)) flush_sends(to);
    }

    // For a call that may be this endpoint's last for long: what only waits for company or for a full ring
    // within the process leaves now.
    void hurry(peer& to) {
        if (!to.has_sends()) return;
        to.way->await_room();
        flush_sends(to);
    }

    // For an announced send whose data the receiver has asked for.
    void send_cleared(peer& to, send_op& op) noexcept {
        move(op, to.cleared);
        stall(to);
    }

    // Control packets are copied, keep their order, and pass the messages that wait.
    [[gnu::noinline]] void send_control(peer& to, const packet_header& header, const region& data = {}) {
        write_control(to, header, data.size, [&](std::byte* payload) {
            pack(data, 0, {payload, data.size});
        });
    }

    // `count` bytes of `data` from `first` on, in one control packet or more.
    void send_fragments(peer& to, const packet_header& header, byte_view lead, const region& data,
                        std::size_t first, std::size_t count) {
        const std::size_t most = fragment::capacity(to.way->safe_payload(), lead);
        do {
            const std::size_t size = std::min(most, count);
            write_control(to, header, fragment::payload_size(lead, size), [&](std::byte* payload) {
                pack(data, first, {fragment::start(payload, lead, first), size});
            });
            first += size;
            count -= size;
        } while (count > 0);
    }

    // A message from this peer takes no room here any more.
    [[gnu::always_inline]] void refund(peer& from, std::size_t charge) {
        if (from.credit.owe(charge)) [[unlikely]]
            return_credit(from);
    }

    [[gnu::noinline]] void return_credit(peer& to) {
        send_urgent(to, {.kind = packet_kind::credit, .context = to.credit.take_debt()});
    }

    void demand(peer& from, const envelope& key) { send_urgent(from, about(packet_kind::demand, key)); }

    bool stalled() const noexcept { return !stalled_.empty(); }

    [[gnu::noinline]] bool flush() {
        bool advanced = false;
        stalled_.for_each([&](peer& to) {
            to.burst = 0;
            advanced |= flush_controls(to);
            advanced |= flush_sends(to);
            if (to.controls.empty() && !to.has_sends()) list<peer>::remove(to);
        });
        return advanced;
    }

    void arm() noexcept {
        stalled_.for_each([](const peer& to) { to.way->await_room(); });
    }

    // Moves the sends that wait here to `underway`, and forgets all else.
    void clear() noexcept {
        while (!stalled_.empty()) {
            peer& to = stalled_.pop_front();
            for (list<transfer>* queue : {&to.cleared, &to.unpaid, &to.internal_sends, &to.sends})
                while (!queue->empty()) take_first(to, *queue);
            to.controls.clear();
        }
    }

private:
    enum class outcome { sent, blocked, no_credit };

    // Messages that are announced in any case may overdraw the credit by this much: 1,024 envelopes.
    static constexpr std::int64_t overdraft = 128 << 10;

    // The first sends of a burst leave at once, and the rest in bundles or with the next round.
    static constexpr unsigned unheld_sends = 8;
    static constexpr unsigned sends_per_bundle = 64;

    static bool holds(unsigned burst) noexcept {
        return burst > unheld_sends && burst % sends_per_bundle != 0;
    }

    static void move(transfer& op, list<transfer>& to) noexcept {
        list<transfer>::remove(op);
        to.push_back(op);
    }

    static packet_header about(packet_kind kind, const envelope& key) noexcept {
        return {.kind = kind, .source = key.source, .tag = key.tag, .context = key.context};
    }

    static packet_header eager(const envelope& key, std::uint8_t check, byte_view data) noexcept {
        return {0,
                static_cast<std::uint16_t>(data.size()),
                packet_kind::eager,
                check,
                key.source,
                key.tag,
                key.context};
    }

    [[gnu::noinline]] static bool try_send_lines(peer& to, byte_view data, envelope key, std::uint8_t check) {
        if (!to.credit.covers(charge_for(data.size()))) return false;
        std::byte* const slot = to.out.reserve(data.size());
        if (slot == nullptr) return false;
        copy_bytes(slot, data.data(), data.size());
        to.credit.spend(charge_for(data.size()));
        to.publish(eager(key, check, data));
        return true;
    }

    [[gnu::noinline]] static bool wake_reader(peer& to) { return to.wake_reader(), true; }

    static bool bundles(const peer& to) noexcept { return to.way->outgoing() == transport::network; }

    // A send that waits only for company is let go, and not withdrawn.
    bool withdraw(transfer& op) noexcept override {
        peer& to = *static_cast<send_op&>(op).to;
        if (to.burst > unheld_sends && !job_.halted()) job_.guard([&] { flush_sends(to); });
        if (std::exchange(op.queue, nullptr) == nullptr) return false;
        list<transfer>::remove(op);
        return true;
    }

    void stall(peer& to) noexcept {
        if (!list<peer>::linked(to)) stalled_.push_back(to);
    }

    send_op& take_first(peer& to, list<transfer>& queue) noexcept {
        auto& op = static_cast<send_op&>(queue.front());
        move(op, underway_);
        op.queue = nullptr;
        if (&queue == &to.sends) to.held.note_sent();
        return op;
    }

    // For a call that may be this endpoint's last for long. Within a process it always leaves at once.
    void send_urgent(peer& to, const packet_header& header) {
        send_control(to, header);
        do {
            if (to.controls.empty()) return;
            to.way->await_room();
        } while (flush_controls(to));
    }

    void write_control(peer& to, packet_header header, std::size_t size,
                       function_ref<void(std::byte*)> fill) {
        header.size = static_cast<std::uint16_t>(size);
        if (std::byte* const slot = to.controls.empty() ? to.way->reserve(size) : nullptr) {
            fill(slot);
            to.way->commit(header);
        } else {
            fill(to.controls.emplace_back(peer::control_packet{header, byte_vector(size)}).payload.data());
            stall(to);
        }
    }

    static bool flush_controls(peer& to) {
        bool advanced = false;
        for (; !to.controls.empty(); to.controls.pop_front(), advanced = true) {
            const auto& [header, payload] = to.controls.front();
            std::byte* const slot = to.way->reserve(payload.size());
            if (slot == nullptr) break;
            copy_bytes(slot, payload.data(), payload.size());
            to.way->commit(header);
        }
        return advanced;
    }

    [[gnu::noinline]] bool flush_sends(peer& to) {
        bool advanced = false;
        while (!to.cleared.empty() && release_first(to, to.cleared, 0)) advanced = true;
        while (!to.unpaid.empty() && pay_first(to)) advanced = true;
        advanced |= flush_queue(to, to.internal_sends);
        advanced |= flush_queue(to, to.sends);
        if (to.sends.empty() && !to.held.empty()) {
            to.held.clear();
            send_control(to, {.kind = packet_kind::none_held});
            advanced = true;
        }
        if (!to.has_sends() && to.way->direct()) to.quick_below = to.out.max_payload() + 1;
        return advanced;
    }

    bool pay_first(peer& to) {
        const std::size_t charge = charge_for(to.unpaid.front().buffer.size);
        return to.credit.covers(charge) && release_first(to, to.unpaid, charge);
    }

    bool release_first(peer& to, list<transfer>& queue, std::size_t charge) {
        send_op& op = take_first(to, queue);
        if (to.rendezvous->release(to, op, charge)) return to.credit.spend(charge), true;
        list<transfer>::remove(op);
        queue.push_front(op);
        return false;
    }

    bool flush_queue(peer& to, list<transfer>& queue) {
        const auto tell = [&](const envelope& key) { send_control(to, about(packet_kind::held, key)); };
        bool advanced = false;
        for (; !queue.empty(); advanced = true) {
            if (bundles(to) && dispatch_bundle(to, queue)) continue;
            const outcome first = dispatch(to, queue);
            if (first == outcome::no_credit) advanced |= to.held.report(queue, tell);
            if (first != outcome::sent) break;
        }
        return advanced;
    }

    // Sends the first that waits.
    outcome dispatch(peer& to, list<transfer>& queue) {
        auto& op = static_cast<send_op&>(queue.front());
        if (const group_call::gate gate = gate_of(op.group); gate != group_call::gate::open) [[unlikely]] {
            if (gate == group_call::gate::closed) return outcome::blocked;
            op.set_error(op.group->fault());
            take_first(to, queue).unlink_and_finish();
            return outcome::sent;
        }
        const bool eager = fits(to, op);
        const bool has_credit =
            eager ? to.credit.covers(charge_for(op.buffer.size)) : to.credit.available() > -overdraft;
        if (!has_credit && &queue == &to.sends && !to.held.demanded()) return outcome::no_credit;
        const bool sent = transmit(to, op, eager && has_credit, has_credit, [&] { take_first(to, queue); });
        return sent ? outcome::sent : outcome::blocked;
    }

    static bool fits(const peer& to, const send_op& op) noexcept {
        return !op.synchronous && op.buffer.size <= to.way->max_payload();
    }

    // Sends it whole, or announces it. False while there is no room; otherwise it first calls `on_room`.
    [[gnu::always_inline]] static bool transmit(peer& to, send_op& op, bool whole, bool has_credit,
                                                auto on_room) {
        const std::size_t bytes = op.buffer.size;
        packet_header header = op.header;
        header.size = static_cast<std::uint16_t>(whole ? bytes : sizeof(announcement));
        std::byte* const slot = to.way->reserve(header.size);
        if (slot == nullptr) return false;

        on_room();
        if (whole) {
            pack(op.buffer, 0, {slot, bytes});
            to.credit.spend(charge_for(bytes));
            if (to.way->commit(header, &op)) op.unlink_and_finish();
        } else {
            const announcement offer = announce(to, op, has_credit);
            std::memcpy(slot, &offer, sizeof offer);
            header.kind = packet_kind::announce;
            to.way->commit(header);
        }
        return true;
    }

    static announcement announce(peer& to, send_op& op, bool has_credit) {
        announcement offer{.bytes = op.buffer.size, .type = op.on_announce()};
        if (!op.synchronous && offer.bytes <= to.rendezvous->most_buffered(to))
            offer.terms = to.credit.covers(charge_for(offer.bytes)) ? buffering::paid : buffering::once_paid;
        if (has_credit)
            offer.charge =
                static_cast<std::uint32_t>(charge_for(offer.terms == buffering::paid ? offer.bytes : 0));
        to.rendezvous->announce(op, offer);
        op.ticket = offer.ticket;
        to.credit.spend(offer.charge);
        if (offer.terms == buffering::once_paid) move(op, to.unpaid);
        return offer;
    }

    // False unless the first two sends, at least, have left in one packet.
    [[gnu::noinline]] bool dispatch_bundle(peer& to, list<transfer>& queue) {
        if (&queue.front() == &queue.back() || to.way->reserve(0) == nullptr) return false;
        const std::size_t most = to.way->max_payload();
        std::size_t size = 0;
        std::size_t charge = 0;
        std::size_t count = queue.count_while([&](const transfer& each) {
            const auto& op = static_cast<const send_op&>(each);
            const bool joins = bundle::admits(op) && size + bundle::room_for(op) <= most &&
                               to.credit.covers(charge + charge_for(op.buffer.size));
            size += joins ? bundle::room_for(op) : 0;
            charge += joins ? charge_for(op.buffer.size) : 0;
            return joins;
        });
        std::byte* slot = count > 1 ? to.way->reserve(size) : nullptr;
        if (slot == nullptr) return false;

        send_op* first = nullptr;
        for (send_op** last = &first; count > 0; --count) {
            send_op& op = take_first(to, queue);
            bundle::add(op, std::exchange(slot, slot + bundle::room_for(op)));
            *std::exchange(last, &op.follower) = &op;
        }
        to.credit.spend(charge);
        if (to.way->commit({.size = static_cast<std::uint16_t>(size), .kind = packet_kind::bundle}, first))
            first->complete();
        return true;
    }

    job_state& job_;
    list<transfer>& underway_;
    list<peer> stalled_;
};

}  // namespace weft::detail
