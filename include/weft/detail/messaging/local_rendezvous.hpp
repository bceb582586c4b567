// Moves an announced message within a process: one copy, from buffer to buffer.
//
// If the receiver does not come for one that may be buffered, the sender copies it aside and ends the send.
// Deciding each message between them would cost two more hops. So the receiver only shows that it is copying,
// and looks whether the sender contests any message; the sender contests, and waits until the receiver is not
// copying.
#pragma once

#include <weft/detail/messaging/peer.hpp>

#include <weft/detail/transport/router.hpp>

namespace weft::detail {

// The sender, the receiver, their groups and lent threads all claim portions of it. None is needed.
class cooperative_copy final : public range_task, mail {
public:
    // From here up, two cores win back the 0.5 µs that it takes to bring the sender in.
    static constexpr std::size_t smallest = 2 * unit;

    cooperative_copy(send_op& from, receive_op& to, std::size_t bytes) noexcept
        : range_task(to.owner->job(), bytes),
          from_(from),
          to_(to),
          source_(from.buffer),
          target_(to.buffer),
          bytes_(bytes) {}

    // Has the sender join in, at its next round.
    void invite(std::shared_ptr<task> self, copy_queue& queue, end from) noexcept {
        invitation_ = {std::move(self), &queue, from};
        from_.owner->post(*this);
    }

private:
    struct invitation {
        std::shared_ptr<task> copy;
        copy_queue* queue = nullptr;
        end from = end::front;
    };

    void run(std::size_t offset, std::size_t size) override {
        copy_portion(target_, offset, source_, offset, size, bytes_);
    }

    void finish() noexcept override {
        to_.owner->post(to_);
        from_.owner->post(from_);
    }

    void deliver() noexcept override {
        const invitation taken = std::move(invitation_);
        try {
            taken.queue->emplace_back(taken.copy, taken.from);
        } catch (const std::bad_alloc&) {  // the receiver does it all
        }
    }

    send_op& from_;
    receive_op& to_;
    const region source_;
    const region target_;
    const std::size_t bytes_;
    invitation invitation_;
};

// A ticket is the address of the send or, if that may be buffered, of its claim.
class local_rendezvous final : public rendezvous {
public:
    local_rendezvous(poll_set& own, const local_endpoints& process, lent_threads& lent) noexcept
        : shown_(own), own_(own.owner), process_(process), lent_(lent) {}

    std::size_t most_buffered(const peer& /*to*/) const noexcept override { return largest_buffered; }

    void announce(send_op& op, announcement& offer) override {
        pack_if_sparse(op);
        op.copies = &copies_;
        offer.start = reinterpret_cast<std::uint64_t>(op.buffer.contiguous() ? op.buffer.data : nullptr);
        offer.ticket = reinterpret_cast<std::uint64_t>(&op);
        if (offer.terms == buffering::never) return;
        auto* const made = new claim(*this, op);
        (offer.terms == buffering::paid ? paid_ : other_claims_).push_back(*made);
        offer.ticket = reinterpret_cast<std::uint64_t>(made);
    }

    bool release(peer& /*to*/, send_op& op, std::size_t charge) override {
        claim& own = claim_of(op.ticket);
        own.late_charge = charge;
        list<claim>::remove(own);
        paid_.push_back(own);
        return true;
    }

    void fetch(peer& from, receive_op& op, const announcement& offer, std::size_t bytes) override {
        if (bytes < cooperative_copy::smallest) {
            if (try_copy(from, offer, op.buffer, bytes)) op.unlink_and_finish();
        } else if (const job_state::access access(own_.job()); access) {
            share(send_of(offer.ticket), op, bytes);
        }
    }

    // False if the job has halted.
    bool try_copy(peer& from, const announcement& offer, const region& into, std::size_t bytes) override {
        const job_state::access access(own_.job());
        if (!access) return false;
        const poll_set& source = *process_.find(from.rank);
        shown_.copying_in = true;
        const region data = take_data(offer, source.contested != 0);
        if (data.contiguous()) prefetch_start(data.data, bytes);
        copy_portion(into, 0, data, 0, bytes, bytes);
        tell(from, offer.terms == buffering::never ? static_cast<mail&>(send_of(offer.ticket))
                                                   : claim_of(offer.ticket));
        shown_.copying_in.store(false, std::memory_order_release);  // pairs with claim::contest()
        return true;
    }

    bool try_take_vector(peer& from, const announcement& offer, any_vector into) override {
        const job_state::access access(own_.job());
        if (!access || offer.terms != buffering::never) return false;
        send_op& send = send_of(offer.ticket);
        const any_vector given = send.given();
        if (given.calls != into.calls) return false;
        into.calls->move(into.address, given.address);
        tell(from, send);
        return true;
    }

    void on_packet(peer& /*from*/, const packet_header& header, byte_view /*payload*/) override {
        reinterpret_cast<mail*>(header.context)->deliver();  // NOLINT(performance-no-int-to-ptr)
    }

    // Whether sends wait for their receivers that need not.
    bool has_deferred() const noexcept { return !paid_.empty(); }

    // Ends those sends, once no receiver has taken anything for a while.
    [[gnu::noinline]] bool do_deferred(bool hurry) {
        if (!hurry && idle_rounds_ < rounds_before_buffering) return ++idle_rounds_, false;
        while (!paid_.empty()) {
            if (!paid_.front().contest()) break;
            claim& first = paid_.pop_front();
            other_claims_.push_back(first);
            if (first.set_aside()) idle_rounds_ = rounds_before_buffering;
        }
        return true;
    }

    bool copying() const noexcept { return !copies_.empty(); }

    void clear() noexcept {
        copies_.clear();
        for (list<claim>* claims : {&paid_, &other_claims_})
            while (!claims->empty()) delete &claims->pop_front();
    }

    [[gnu::noinline]] bool copy() noexcept {
        for (; !copies_.empty(); copies_.pop_front())
            if (copies_.front().first->work(copies_.front().second)) return true;
        return false;
    }

private:
    static_assert(largest_buffered < cooperative_copy::smallest);

    // A little more than a wait spins. A receiver that is at work comes sooner, and copies the message just
    // once.
    static constexpr int rounds_before_buffering = 256;

    // Decides which side reads a send's buffer. It is the sender's, and delivered once the receiver is done.
    struct claim final : mail, list_hook<claim>, recycled {
        claim(local_rendezvous& at, send_op& op) noexcept : owner(at), to(*op.to), send(&op) {}

        // True once any copy that the receiver began without asking has ended, and been heard of here.
        bool contest() noexcept {
            if (!std::exchange(contested, true)) ++owner.shown_.contested;
            return !owner.process_.find(to.rank)->copying_in && !owner.own_.has_mail() &&
                   (to.in.get() == nullptr || to.in.peek() == nullptr);
        }

        // False if the receiver was first.
        bool set_aside() {
            if (decided) return false;
            pack(send->buffer, 0, aside.allocate(send->buffer.size));
            if (decided.exchange(true)) return false;
            std::exchange(send, nullptr)->deliver();
            return true;
        }

        void deliver() noexcept override {
            owner.idle_rounds_ = 0;
            if (contested) --owner.shown_.contested;
            to.credit.regain(late_charge);
            if (send != nullptr) send->deliver();
            list<claim>::remove(*this);
            delete this;
        }

        std::atomic<bool> decided{false};
        bool contested = false;
        local_rendezvous& owner;
        peer& to;
        send_op* send;
        std::size_t late_charge = 0;  // paid after the announcement, so the receiver does not return it
        small_buffer<0> aside;
    };

    // NOLINTBEGIN(performance-no-int-to-ptr)
    static send_op& send_of(std::uint64_t ticket) noexcept { return *reinterpret_cast<send_op*>(ticket); }
    static claim& claim_of(std::uint64_t ticket) noexcept { return *reinterpret_cast<claim*>(ticket); }

    // For the receiver: where the data is, and now stays.
    static region take_data(const announcement& offer, bool contested) noexcept {
        claim* const shared = offer.terms != buffering::never ? &claim_of(offer.ticket) : nullptr;
        if (contested && shared != nullptr && shared->decided.exchange(true))
            return {shared->aside.data(), offer.bytes};
        if (offer.start != 0) return {reinterpret_cast<std::byte*>(offer.start), offer.bytes};
        return (shared != nullptr ? *shared->send : send_of(offer.ticket)).buffer;
    }
    // NOLINTEND(performance-no-int-to-ptr)

    // That the receiver is done. A packet is the cheaper way to say so, but mail never has to wait for room.
    [[gnu::always_inline]] void tell(peer& from, mail& sender) {
        if (from.out.get() != nullptr && from.out.reserve(0) != nullptr)
            from.publish({.kind = packet_kind::copied, .context = reinterpret_cast<std::uint64_t>(&sender)});
        else
            process_.find(from.rank)->owner.post(sender);
    }

    // A receiver that read such a buffer would fetch a cache line for each few bytes, and take it from a core
    // that is about to write there: ten times the cost of packing. Long messages go without, to spare memory.
    static void pack_if_sparse(send_op& op) {
        constexpr std::size_t most_packed = 1 << 20;
        const region memory = op.buffer;
        if (memory.contiguous() || memory.layout->mean_run() >= cache_line || memory.size > most_packed)
            return;
        op.packed = std::make_unique_for_overwrite<std::byte[]>(memory.size);
        op.buffer = {op.packed.get(), memory.size};
        pack(memory, 0, {op.packed.get(), memory.size});
    }

    [[gnu::noinline]] void share(send_op& from, receive_op& to, std::size_t bytes) {
        const auto copy = std::make_shared<cooperative_copy>(from, to, bytes);
        // Once another thread can finish the copy, the send and its group may be gone at any moment.
        const std::shared_ptr<group_call> senders =
            from.group != nullptr ? from.group->shared_from_this() : nullptr;
        const bool sender_is_lower = from.owner->world_rank() < own_.world_rank();
        copies_.emplace_back(copy, sender_is_lower ? end::back : end::front);
        if (from.owner != &own_) copy->invite(copy, *from.copies, sender_is_lower ? end::front : end::back);
        offer(senders.get(), copy);
        offer(to.group, copy);
        lent_.offer(copy);
    }

    poll_set& shown_;
    engine& own_;
    const local_endpoints& process_;
    lent_threads& lent_;
    copy_queue copies_;
    list<claim> paid_;  // and not looked at since
    list<claim> other_claims_;
    int idle_rounds_ = 0;
};

}  // namespace weft::detail
