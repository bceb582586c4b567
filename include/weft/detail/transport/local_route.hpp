// The route to another endpoint of this process: a ring each way, made at its first use.
//
// A reader polls the rings that were used lately. It leaves the others alone until their writer rings the
// doorbell, so the cost of an idle round does not grow with the number of peers.
#pragma once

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

    void doorbell(int rank, ring& incoming) {
        incoming.rung = false;
        channel& from = channel_from(rank);
        if (from.in.get() == nullptr) from.in = ring_reader(incoming, local_ring_shape);
        if (std::find(polled_.begin(), polled_.end(), &from) != polled_.end()) return;
        polled_.push_back(&from);
        from.in.mark();
    }

    const std::vector<channel*>& polled() const noexcept { return polled_; }

    void thin_out() noexcept {
        if (polled_.size() > always_polled && clock::now() >= next_thinning_) drop_idle();
    }

    engine& owner;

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
        std::erase_if(polled_, [](const channel* each) {
            return !each->in.get()->watched && each->in.peek() == nullptr;
        });
    }

    std::vector<channel*> polled_;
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

class local_route final : public route {
public:
    local_route(channel& of, int own_rank, poll_set& peer) noexcept
        : channel_(of), own_rank_(own_rank), peer_(peer) {
        of.sleepers = &peer.owner.sleepers();
    }

    transport outgoing() const noexcept override { return transport::in_process; }
    transport incoming() const noexcept override { return transport::in_process; }
    std::size_t max_payload() const noexcept override { return local_ring_shape.max_payload; }
    std::size_t safe_payload() const noexcept override { return local_ring_shape.max_payload; }

    std::byte* reserve(std::size_t payload) override {
        if (!ring_) [[unlikely]] {
            ring_ = std::make_unique<local_ring>(own_rank_, peer_);
            channel_.out = ring_writer(ring_->get(), local_ring_shape);
        }
        return channel_.out.reserve(payload);
    }

    bool commit(const packet_header& header, completion* /*done*/) override {
        channel_.publish(header);
        return true;
    }

    void receive(byte_view /*packet*/, packet_sink /*deliver*/) override {
        expect(false, "it claims to come from this process");
    }

    void wake_reader() override {
        ring_->get().watched = true;
        if (!ring_->get().rung.exchange(true)) peer_.owner.post(*ring_);
    }
    void wake_writer() override { peer_.owner.notify(); }

private:
    channel& channel_;
    const int own_rank_;
    poll_set& peer_;
    std::unique_ptr<local_ring> ring_;
};

}  // namespace weft::detail
