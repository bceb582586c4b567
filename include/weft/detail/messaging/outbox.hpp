// The sending side of an endpoint: it chooses each message's protocol, and holds what waits for room.
//
// A message that fits a packet goes eagerly, for credit. Any other is announced, and its data stays until it
// is matched. So no message whose receive is posted is ever held up.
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
        if (data.size() >= to.quick_below || !to.credit.covers(charge_for(data.size()))) return false;
        if (data.size() > ring_shape::one_line || !to.out.has_clean_line())
            return try_send_lines(to, data, {label.context, label.source, label.tag}, label.check);
        to.credit.spend(charge_for(data.size()));
        to.out.write_line(eager({label.context, label.source, label.tag}, label.check, data), data.data());
        return !to.reader_may_sleep() || wake_reader(to);
    }

    void send(peer& to, send_op& op) {
        list<transfer>::remove(op);
        to.sends.push_back(op);
        to.quick_below = 0;
        op.queue = this;
        op.to = &to;
        stall(to);
        if (!bundles(to) || !holds(++to.burst) || !bundle::admits(op)) flush_sends(to);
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
        send_control(to, {.kind = packet_kind::credit, .context = to.credit.take_debt()});
    }

    bool stalled() const noexcept { return !stalled_.empty(); }

    [[gnu::noinline]] bool flush() {
        bool advanced = false;
        stalled_.for_each([&](peer& to) {
            to.burst = 0;
            advanced |= flush_controls(to);
            advanced |= flush_sends(to);
            if (to.controls.empty() && to.sends.empty()) list<peer>::remove(to);
        });
        return advanced;
    }

    void arm() noexcept {
        stalled_.for_each([](const peer& to) { to.await_room(); });
    }

    // Moves the sends that wait here to `underway`, and forgets all else.
    void clear() noexcept {
        while (!stalled_.empty()) {
            peer& to = stalled_.pop_front();
            while (!to.sends.empty()) take_first(to);
            to.controls.clear();
        }
    }

private:
    // The first sends of a burst leave at once, and the rest in bundles or with the next round.
    static constexpr unsigned unheld_sends = 8;
    static constexpr unsigned sends_per_bundle = 64;

    static bool holds(unsigned burst) noexcept {
        return burst > unheld_sends && burst % sends_per_bundle != 0;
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

    send_op& take_first(peer& to) noexcept {
        auto& op = static_cast<send_op&>(to.sends.pop_front());
        underway_.push_back(op);
        op.queue = nullptr;
        return op;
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
        while (!to.sends.empty()) {
            if (!(bundles(to) && dispatch_bundle(to)) && !dispatch(to)) return advanced;
            advanced = true;
        }
        if (to.out.get() != nullptr) to.quick_below = to.out.max_payload() + 1;
        return advanced;
    }

    // Sends the first that waits. False if it has to go on waiting.
    bool dispatch(peer& to) {
        auto& op = static_cast<send_op&>(to.sends.front());
        if (const group_call::gate gate = gate_of(op.group); gate != group_call::gate::open) [[unlikely]] {
            if (gate == group_call::gate::closed) return false;
            op.set_error(op.group->fault());
            take_first(to).unlink_and_finish();
            return true;
        }
        const std::size_t bytes = op.buffer.size;
        const bool may_buffer =
            !op.synchronous && bytes <= largest_buffered && to.credit.covers(charge_for(bytes));
        const bool whole = may_buffer && bytes <= to.way->max_payload();
        packet_header header = op.header;
        header.size = static_cast<std::uint16_t>(whole ? bytes : sizeof(announcement));
        std::byte* const slot = to.way->reserve(header.size);
        if (slot == nullptr) return false;

        take_first(to);
        if (whole) {
            pack(op.buffer, 0, {slot, bytes});
            to.credit.spend(charge_for(bytes));
            if (to.way->commit(header, &op)) op.unlink_and_finish();
        } else {
            const announcement offer = to.rendezvous->announce(op, may_buffer);
            to.credit.spend(offer.charge);
            std::memcpy(slot, &offer, sizeof offer);
            header.kind = packet_kind::announce;
            to.way->commit(header);
        }
        return true;
    }

    // False unless the first two sends, at least, have left in one packet.
    [[gnu::noinline]] bool dispatch_bundle(peer& to) {
        if (&to.sends.front() == &to.sends.back() || to.way->reserve(0) == nullptr) return false;
        const std::size_t most = to.way->max_payload();
        std::size_t size = 0;
        std::size_t charge = 0;
        std::size_t count = to.sends.count_while([&](const transfer& each) {
            const auto& op = static_cast<const send_op&>(each);
            const bool fits = bundle::admits(op) && size + bundle::room_for(op) <= most &&
                              to.credit.covers(charge + charge_for(op.buffer.size));
            size += fits ? bundle::room_for(op) : 0;
            charge += fits ? charge_for(op.buffer.size) : 0;
            return fits;
        });
        std::byte* slot = count > 1 ? to.way->reserve(size) : nullptr;
        if (slot == nullptr) return false;

        send_op* first = nullptr;
        for (send_op** last = &first; count > 0; --count) {
            send_op& op = take_first(to);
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
