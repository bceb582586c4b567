// The receiving side of an endpoint: it matches what arrives, and keeps what comes early.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/search.hpp>
#include <weft/detail/messaging/outbox.hpp>

namespace weft::detail {

// A message that came before its receive: the data, or else the announcement.
struct early_message final : unexpected, list_hook<early_message>, recycled {
    early_message(peer& sender, std::uint8_t digest, const announcement& offered) noexcept
        : from(sender), check(digest), offer(offered) {}

    weft::status status() const noexcept { return {key().source, key().tag, offer.bytes}; }

    peer& from;
    std::uint8_t check;
    announcement offer;
    small_buffer<32> copy;
};

class inbox final : transfer_queue {
public:
    inbox(outbox& out, list<transfer>& underway) noexcept : out_(out), underway_(underway) {}

    bool idle() const noexcept { return matcher_.idle(); }
    bool is_next(const envelope& key) noexcept { return matcher_.is_next(key); }

    // The messages that no receive has taken, oldest first.
    void for_each_unmatched(function_ref<void(const early_message&)> visit) {
        matcher_.for_each_message([&](unexpected& kept) { visit(static_cast<message&>(kept)); });
    }

    [[gnu::always_inline]] void post(receive_op& op) {
        if (matcher_.has_messages() && take_kept(op)) return;
        matcher_.post(op);
        op.queue = this;
    }

    // A receive of an agent group is watched until all the members have called.
    [[gnu::noinline]] void post_gated(receive_op& op) {
        gated_.push_back({&op, nullptr});
        post(op);
    }

    bool withdraw(transfer& posted) noexcept override {
        auto& op = static_cast<receive_op&>(posted);
        if (std::exchange(op.queue, nullptr) == nullptr) return false;
        matcher_.withdraw(op);
        if (op.group != nullptr) gated_.remove_if([&](const gated& each) { return each.op == &op; });
        return true;
    }

    // The message that a receive would take. If there is none, it demands those that senders may hold.
    early_message* find(const envelope& wanted) {
        auto* const kept = static_cast<message*>(matcher_.find(wanted));
        if (kept == nullptr)
            backlogs.demand_if([&](const envelope& key) { return overlap(wanted, key); }, demander{out_});
        return kept;
    }

    // A claimed message is still the inbox's: it is buffered, reported and cleared like any other.
    void claim(early_message& kept) noexcept { matcher_.claim(kept); }

    void take_claimed(receive_op& op, early_message& claimed) {
        matcher::forget(claimed);
        take(op, adopt(claimed));
    }

    [[gnu::cold]] void put_back(early_message& claimed) {
        receive_op* const op = match(claimed.key());
        op != nullptr ? take_claimed(*op, claimed) : matcher_.put_back(claimed);
    }

    [[gnu::always_inline]] void on_eager(peer& from, const packet_header& header, byte_view data) {
        const envelope key{header.context, header.source, header.tag};
        receive_op* const op = match(key);
        if (op == nullptr || op->group != nullptr) [[unlikely]]
            return keep_eager(from, header, data, op);
        unpack(op->buffer, 0, data.first(op->admit(key, data.size(), header.check)));
        op->finish();
        out_.refund(from, charge_for(data.size()));
    }

    void on_announce(peer& from, const packet_header& header, const announcement& offer) {
        expect(offer.terms != buffering::paid || offer.bytes <= largest_buffered,
               "it is too long to be buffered");
        const envelope key{header.context, header.source, header.tag};
        receive_op* const op = match(key);
        if (op == nullptr || op->group != nullptr)
            return place(make_owned<message>(from, header.check, offer), key, op);
        underway_.push_back(*op);
        fetch(from, *op, key, header.check, offer);
        out_.refund(from, offer.charge);
    }

    bool has_deferred() const noexcept {
        return !gated_.empty() || !bufferable_.empty() || backlogs.needs_check(matcher_);
    }

    [[gnu::noinline]] bool do_deferred(bool hurry) {
        bool advanced = false;
        for (auto each = gated_.begin(); each != gated_.end();) {
            if (each->op->group->state() == group_call::gate::closed) {
                ++each;
                continue;
            }
            gated opened = std::move(*each);
            each = gated_.erase(each);
            pass_gate(*opened.op, std::move(opened.parked));
            advanced = true;
        }
        if (!bufferable_.empty() && (hurry || ++rounds_unbuffered_ > rounds_before_buffering))
            advanced |= buffer();
        if (backlogs.needs_check(matcher_)) advanced |= backlogs.check(matcher_, hurry, demander{out_});
        return advanced;
    }

    // Moves the receives that wait here to `underway`, and drops the messages.
    [[gnu::cold]] void clear() noexcept {
        gated_.clear();
        backlogs.clear();
        while (!bufferable_.empty()) bufferable_.pop_front();
        matcher_.drain(
            [&](posted& node) {
                auto& op = static_cast<receive_op&>(node);
                op.queue = nullptr;
                underway_.push_back(op);
            },
            [](unexpected& kept) { delete static_cast<message*>(&kept); });
    }

    peer_backlogs backlogs;

private:
    using message = early_message;

    struct demander {
        outbox& out;
        void operator()(peer& from, const envelope& key) const { out.demand(from, key); }
    };

    struct gated {
        receive_op* op;
        owned<message> parked;  // matched while the gate was closed
    };

    // In a ping-pong the reply often comes a round or two before its receive, which then copies it once.
    static constexpr int rounds_before_buffering = 16;

    [[gnu::always_inline]] receive_op* match(const envelope& key) noexcept {
        auto* const op = static_cast<receive_op*>(matcher_.match(key));
        if (op != nullptr) op->queue = nullptr;
        return op;
    }

    [[gnu::noinline]] void keep_eager(peer& from, const packet_header& header, byte_view data,
                                      receive_op* op) {
        auto kept =
            make_owned<message>(from, header.check,
                                announcement{.bytes = data.size(),
                                             .charge = static_cast<std::uint32_t>(charge_for(data.size()))});
        copy_bytes(kept->copy.allocate(data.size()).data(), data.data(), data.size());
        place(std::move(kept), {header.context, header.source, header.tag}, op);
    }

    // Gives a message to its receive, or files it if it has none.
    [[gnu::noinline]] void place(owned<message> kept, const envelope& key, receive_op* op,
                                 bool first = false) {
        if (op != nullptr) {
            kept->entries[0].key = key;
            return take(*op, std::move(kept));
        }
        message& filed = *kept.release();
        matcher_.keep(filed, key, first);
        if (filed.copy.data() != nullptr || filed.offer.terms != buffering::paid) return;
        if (bufferable_.empty()) rounds_unbuffered_ = 0;
        bufferable_.push_back(filed);
    }

    [[gnu::noinline]] bool take_kept(receive_op& op) {
        auto* const kept = static_cast<message*>(matcher_.find(op.key));
        if (kept == nullptr) return false;
        matcher_.remove(*kept);
        take(op, adopt(*kept));
        return true;
    }

    // For one that has left the matcher.
    static owned<message> adopt(message& kept) noexcept {
        if (list<message>::linked(kept)) list<message>::remove(kept);
        return owned<message>(&kept);
    }

    // For an announced message, and a receive that is underway.
    [[gnu::always_inline]] static void fetch(peer& from, receive_op& op, const envelope& key,
                                             std::uint8_t check, const announcement& offer) {
        if (op.target && from.rendezvous->try_take_vector(from, offer, op.target)) [[unlikely]] {
            op.result = {key.source, key.tag, offer.bytes};
            op.check = check;
            return op.unlink_and_finish();
        }
        from.rendezvous->fetch(from, op, offer, op.admit(key, offer.bytes, check, offer.type));
    }

    [[gnu::noinline]] void take(receive_op& op, owned<message> kept) {
        if (!list<transfer>::linked(op)) underway_.push_back(op);
        if (op.group != nullptr) {
            gated* const watched = first_of(gated_, [&](const gated& each) { return each.op == &op; });
            if (watched != nullptr) return void(watched->parked = std::move(kept));
        }
        if (kept->copy.data() != nullptr) {
            const std::size_t bytes = op.admit(kept->key(), kept->offer.bytes, kept->check, kept->offer.type);
            unpack(op.buffer, 0, {kept->copy.data(), bytes});
            op.unlink_and_finish();
        } else {
            fetch(kept->from, op, kept->key(), kept->check, kept->offer);
        }
        out_.refund(kept->from, kept->offer.charge);
    }

    // If the members disagree, the message that their receive had matched is as if it had just come.
    [[gnu::cold]] void pass_gate(receive_op& op, owned<message> parked) {
        if (op.group->state() == group_call::gate::open) {
            if (parked) take(op, std::move(parked));
            return;
        }
        if (!withdraw(op)) list<transfer>::remove(op);
        op.fail(op.group->fault());
        if (!parked) return;
        const envelope key = parked->key();
        place(std::move(parked), key, match(key), true);
    }

    // Copies the announced messages that were paid for, so that their senders need not wait for a receive.
    bool buffer() {
        while (!bufferable_.empty()) {
            message& kept = bufferable_.pop_front();
            const std::span<std::byte> room = kept.copy.allocate(kept.offer.bytes);
            if (!kept.from.rendezvous->try_copy(kept.from, kept.offer, {room.data(), room.size()},
                                                room.size()))
                kept.copy.reset();
        }
        return true;
    }

    outbox& out_;
    list<transfer>& underway_;
    matcher matcher_;
    std::list<gated> gated_;
    list<message> bufferable_;
    int rounds_unbuffered_ = 0;
};

}  // namespace weft::detail
