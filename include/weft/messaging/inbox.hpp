// The receiving side of an endpoint: it matches what arrives, and keeps what comes early.
#pragma once

#include <weft/detail/recycler.hpp>
#include <weft/messaging/matcher.hpp>
#include <weft/messaging/outbox.hpp>
#include <weft/messaging/transfer.hpp>

#include <array>
#include <list>
#include <memory>
#include <optional>

namespace weft::detail {

// A message that came before its receive: the data, or else the announcement.
template <bool Wildcards>
struct early_message final : unexpected<Wildcards>, list_hook<early_message<Wildcards>>, recycled {
    early_message(peer& sender, std::uint8_t digest, const announcement& offered) noexcept
        : from(sender), check(digest), offer(offered) {}
    ~early_message() { drop_room(); }

    void drop_room() noexcept {
        if (data != nullptr && data != small.data()) recycler::release(data, offer.bytes);
        data = nullptr;
    }

    std::span<std::byte> make_room() {
        data = offer.bytes <= small.size() ? small.data()
                                           : static_cast<std::byte*>(recycler::allocate(offer.bytes));
        return {data, offer.bytes};
    }

    peer& from;
    std::uint8_t check;
    announcement offer;
    std::byte* data = nullptr;
    std::array<std::byte, 64> small;
};

// `Engine` moves the data of announced messages, with fetch() and fetch_small().
template <class Engine, bool Wildcards, bool Network>
class inbox {
public:
    inbox(Engine& engine, outbox<Network>& out, list<transfer>& underway) noexcept
        : engine_(engine), out_(out), underway_(underway) {}

    bool idle() const noexcept { return matcher_.idle(); }

    [[gnu::always_inline]] void post(receive_op& op) {
        if (matcher_.has_messages() && take_kept(op)) return;
        matcher_.post(op);
        op.unmatched = true;
    }

    // A receive of an agent group is watched until all the members have called.
    [[gnu::noinline]] void post_gated(receive_op& op) {
        gated_.push_back({&op, nullptr});
        post(op);
    }

    bool withdraw(receive_op& op) noexcept {
        if (!std::exchange(op.unmatched, false)) return false;
        matcher_.withdraw(op);
        if (op.group != nullptr) gated_.remove_if([&](const gated& each) { return each.op == &op; });
        return true;
    }

    std::optional<status> probe(const envelope& wanted) {
        const auto* const kept = static_cast<message*>(matcher_.find(wanted));
        if (kept == nullptr) return std::nullopt;
        return status{kept->key().source, kept->key().tag, kept->offer.bytes};
    }

    [[gnu::always_inline]] void on_eager(peer& from, const packet_header& header, byte_view data) {
        const envelope key{header.context, header.source, header.tag};
        receive_op* const op = match(key);
        if (op == nullptr || op->group != nullptr) [[unlikely]]
            return keep_eager(from, header, data, op);
        op->buffer.write(0, data.first(op->admit(key, data.size(), header.check)));
        op->finish();
        out_.refund(from, charge_for(data.size()));
    }

    void on_announce(peer& from, const packet_header& header, const announcement& offer) {
        const envelope key{header.context, header.source, header.tag};
        receive_op* const op = match(key);
        if (op == nullptr || op->group != nullptr) {
            return place(std::make_unique<message>(from, header.check, offer), key, op);
        }
        underway_.push_back(*op);
        engine_.fetch(from, *op, offer, op->admit(key, offer.bytes, header.check));
        out_.refund(from, offer.charge);
    }

    bool has_chores() const noexcept { return !gated_.empty() || !bufferable_.empty(); }

    [[gnu::noinline]] bool do_chores(bool hurry) {
        bool advanced = false;
        for (auto each = gated_.begin(); each != gated_.end();) {
            if (each->op->group->state() == crew::gate::closed) {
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
        return advanced;
    }

    // Moves the receives that wait here to `underway`, and drops the messages.
    void surrender() noexcept {
        gated_.clear();
        while (!bufferable_.empty()) bufferable_.pop_front();
        matcher_.drain(
            [&](posted& node) {
                auto& op = static_cast<receive_op&>(node);
                op.unmatched = false;
                underway_.push_back(op);
            },
            [](unexpected<Wildcards>& kept) { delete static_cast<message*>(&kept); });
    }

private:
    using message = early_message<Wildcards>;

    struct gated {
        receive_op* op;
        std::unique_ptr<message> parked;  // matched while the gate was closed
    };

    // In a ping-pong the reply often comes a round or two before its receive, which then copies it once.
    static constexpr int rounds_before_buffering = 16;

    [[gnu::always_inline]] receive_op* match(const envelope& key) noexcept {
        auto* const op = static_cast<receive_op*>(matcher_.match(key));
        if (op != nullptr) op->unmatched = false;
        return op;
    }

    [[gnu::noinline]] void keep_eager(peer& from, const packet_header& header, byte_view data,
                                      receive_op* op) {
        auto kept = std::make_unique<message>(
            from, header.check, announcement{.bytes = data.size(), .charge = charge_for(data.size())});
        copy_bytes(kept->make_room().data(), data.data(), data.size());
        place(std::move(kept), {header.context, header.source, header.tag}, op);
    }

    // Gives a message to its receive, or files it if it has none.
    void place(std::unique_ptr<message> kept, const envelope& key, receive_op* op, bool first = false) {
        if (op != nullptr) {
            kept->entries[0].key = key;
            return take(*op, std::move(kept));
        }
        message& filed = *kept.release();
        matcher_.keep(filed, key, first);
        if (filed.data != nullptr || filed.offer.charge == 0) return;
        if (bufferable_.empty()) rounds_unbuffered_ = 0;
        bufferable_.push_back(filed);
    }

    [[gnu::noinline]] bool take_kept(receive_op& op) {
        auto* const kept = static_cast<message*>(matcher_.find(op.key));
        if (kept == nullptr) return false;
        matcher_.remove(*kept);
        if (list<message>::linked(*kept)) list<message>::remove(*kept);
        take(op, std::unique_ptr<message>(kept));
        return true;
    }

    void take(receive_op& op, std::unique_ptr<message> kept) {
        if (!list<transfer>::linked(op)) underway_.push_back(op);
        if (op.group != nullptr) {
            const auto watched = std::ranges::find(gated_, &op, &gated::op);
            if (watched != gated_.end()) return void(watched->parked = std::move(kept));
        }
        const std::size_t bytes = op.admit(kept->key(), kept->offer.bytes, kept->check);
        if (kept->data != nullptr) {
            op.buffer.write(0, {kept->data, bytes});
            op.settle();
        } else {
            engine_.fetch(kept->from, op, kept->offer, bytes);
        }
        out_.refund(kept->from, kept->offer.charge);
    }

    // If the members disagree, the message that their receive had matched is as if it had just come.
    void pass_gate(receive_op& op, std::unique_ptr<message> parked) {
        if (op.group->state() == crew::gate::open) {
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
            const std::span<std::byte> room = kept.make_room();
            if (!engine_.fetch_small(kept.from, kept.offer, {room.data(), room.size()}, room.size()))
                kept.drop_room();
        }
        return true;
    }

    Engine& engine_;
    outbox<Network>& out_;
    list<transfer>& underway_;
    matcher<Wildcards> matcher_;
    std::list<gated> gated_;
    list<message> bufferable_;
    int rounds_unbuffered_ = 0;
};

}  // namespace weft::detail
