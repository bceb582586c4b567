// The route to another endpoint of this process.
//
// A channel's first packets go as parcels: heap blocks, by mail. Only a busy one gets a ring. If that stays
// full, parcels take over until the reader has caught up, so a writer never depends on the reader's progress.
//
// A reader polls the rings that were used lately. It leaves the others alone until their writer rings the
// doorbell, so the cost of an idle round does not grow with the number of peers.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/search.hpp>
#include <weft/detail/transport/channel.hpp>

namespace weft::detail {

// 8 KiB holds two windows of 64 small messages. Above 1 KiB, one copy beats two through the ring.
inline constexpr ring_shape local_ring_shape{.lines = 128, .max_payload = 1024};

// The rings that one endpoint polls.
class poll_set {
public:
    explicit poll_set(engine& owner) noexcept : owner(owner) {}

    // The channel from this world rank, opened if need be.
    virtual channel& channel_from(int rank) = 0;

    // Takes what that rank's ring holds, and then this packet.
    virtual void on_parcel(int rank, const packet_header&, byte_view payload) = 0;

    void doorbell(int rank, ring& incoming) {
        incoming.rung = false;
        channel& from = channel_from(rank);
        if (from.in.get() == nullptr) from.in = ring_reader(incoming, local_ring_shape);
        if (any_of(polled_, [&](const channel* each) { return each == &from; })) return;
        polled_.push_back(&from);
        from.in.mark();
    }

    const std::vector<channel*>& polled() const noexcept { return polled_; }

    void thin_out() noexcept {
        if (polled_.size() > always_polled && clock::now() >= next_thinning_) drop_idle();
    }

    engine& owner;

    // For the rendezvous within a process. Other endpoints seldom read the one, and seldom see the other
    // change.
    alignas(apart) std::atomic<bool> copying_in{false};  // from a sender's buffer
    alignas(apart) std::atomic<int> contested{0};        // sends that it may copy aside

protected:
    ~poll_set() = default;

private:
    // Polling an idle ring takes 1 ns and a doorbell 300, so a few are always worth it.
    static constexpr std::size_t always_polled = 16;
    static constexpr clock::duration thinning_interval = 20ms;

    // Stops polling the rings that have been idle since the last time.
    [[gnu::noinline]] void drop_idle() noexcept {
        next_thinning_ = clock::now() + thinning_interval;
        bool any_idle = false;
        for (channel* each : polled_) {
            if (each->in.mark()) continue;
            each->in.get()->watched = false;
            any_idle = true;
        }
        // After the fence, a writer has either seen `watched` cleared, or its packet can be seen here.
        if (!any_idle || !fence_all_threads()) return;
        drop_if(polled_,
                [](const channel* each) { return !each->in.get()->watched && each->in.peek() == nullptr; });
    }

    alignas(apart) std::vector<channel*> polled_;
    clock::time_point next_thinning_;
};

// Made and owned by the writer, which posts it to the reader as its doorbell.
class local_ring final : public mail {
public:
    local_ring(int from, poll_set& to) noexcept : from_(from), to_(to), ring_(*new (memory_.data()) ring) {}

    ring& get() noexcept { return ring_; }
    void deliver() noexcept override {
        to_.owner.job().guard([&] { to_.doorbell(from_, ring_); });
    }

private:
    alignas(apart) std::array<std::byte, local_ring_shape.bytes()> memory_{};
    int from_;
    poll_set& to_;
    ring& ring_;
};

// One packet, which its payload follows. It destroys itself on delivery.
class parcel final : public mail {
public:
    struct address {
        poll_set& to;
        int from;
        std::atomic<std::uint64_t> delivered{0};
    };

    static void release(parcel* gone) noexcept { ::operator delete(gone); }
    using pointer = owned<parcel, release>;

    static pointer make(address& along, std::size_t payload) {
        return pointer(new (::operator new(sizeof(parcel) + payload)) parcel(along));
    }

    std::byte* payload() noexcept { return reinterpret_cast<std::byte*>(this + 1); }

    void deliver() noexcept override {
        const pointer self(this);
        job_state& job = along_.to.owner.job();
        if (job.halted()) return;
        job.guard([&] { along_.to.on_parcel(along_.from, header, {payload(), header.size}); });
        ++along_.delivered;
    }

    packet_header header;

private:
    explicit parcel(address& along) noexcept : along_(along) {}

    address& along_;
};

class local_route final : public route {
public:
    local_route(channel& of, int own_rank, poll_set& peer) noexcept : channel_(of), address_{peer, own_rank} {
        of.sleepers = &peer.owner.sleepers();
    }

    transport outgoing() const noexcept override { return transport::in_process; }
    transport incoming() const noexcept override { return transport::in_process; }
    std::size_t max_payload() const noexcept override { return local_ring_shape.max_payload; }
    std::size_t safe_payload() const noexcept override { return local_ring_shape.max_payload; }

    bool direct() const noexcept override { return ring_ && !overflows_; }
    void await_room() noexcept override { refusals_ = most_refusals; }

    std::byte* reserve(std::size_t payload) override {
        draft_.reset();
        // Its doorbell follows the parcels so far, so the ring need not wait for them.
        if (!ring_ && posted_ == parcels_before_ring) [[unlikely]] {
            ring_ = make_owned<local_ring>(address_.from, address_.to);
            channel_.out = ring_writer(ring_->get(), local_ring_shape);
        }
        overflows_ = overflows_ && address_.delivered != posted_;
        if (std::byte* const slot = direct() ? channel_.out.reserve(payload) : nullptr)
            return refusals_ = 0, slot;
        if (ring_ && refusals_ < most_refusals) return ++refusals_, nullptr;
        return (draft_ = parcel::make(address_, payload))->payload();
    }

    bool commit(const packet_header& header, completion* /*done*/) override {
        draft_ ? post(header) : channel_.publish(header);
        return true;
    }

    void receive(byte_view /*packet*/, packet_sink /*deliver*/) override {
        expect(false, "it claims to come from this process");
    }

    void wake_reader() override {
        ring_->get().watched = true;
        if (!ring_->get().rung.exchange(true)) address_.to.owner.post(*ring_);
    }

private:
    // A ring takes 9 KiB, which a channel that carries less than this is not worth.
    static constexpr std::uint64_t parcels_before_ring = 16;
    // About one for each round. A reader that is at work makes room long before.
    static constexpr unsigned most_refusals = 256;

    void post(const packet_header& header) noexcept {
        const std::uint64_t delivered = address_.delivered;
        if (std::exchange(last_delivered_, delivered) != delivered && overflows_)
            refusals_ = 0;  // it is back
        overflows_ = ring_ != nullptr;
        channel_.quick_below = 0;
        ++posted_;
        draft_->header = header;
        address_.to.owner.post(*draft_.release());
    }

    channel& channel_;
    parcel::address address_;
    owned<local_ring> ring_;
    parcel::pointer draft_;
    std::uint64_t posted_ = 0;
    std::uint64_t last_delivered_ = 0;
    unsigned refusals_ = 0;   // in a row
    bool overflows_ = false;  // a parcel is under way that a packet in the ring would overtake
};

}  // namespace weft::detail
