// The rings that lead to one endpoint from others in its process.
//
// Rings that were used lately are polled. The others are left alone until their writer rings the
// doorbell, so the cost of an idle round does not grow with the number of peers.
#pragma once

#include <weft/progress/mailbox.hpp>
#include <weft/progress/sleeper.hpp>
#include <weft/transport/ring.hpp>

#include <algorithm>
#include <array>
#include <new>
#include <vector>

namespace weft::detail {

// 8 KiB holds two windows of 64 small messages. Above 1 KiB, one copy beats two through the ring.
inline constexpr ring_shape local_ring_shape{.lines = 128, .max_payload = 1024};

// Made and owned by the writer, which posts it to the reader as its doorbell.
class local_ring final : public mail {
public:
    class reader {
    public:
        virtual void doorbell(int from, ring&) noexcept = 0;

    protected:
        ~reader() = default;
    };

    local_ring(int from, reader& to) noexcept : from_(from), to_(to), ring_(*new (memory_.data()) ring) {}

    ring& get() noexcept { return ring_; }
    void open() noexcept override { to_.doorbell(from_, ring_); }

private:
    alignas(apart) std::array<std::byte, local_ring_shape.bytes()> memory_{};
    int from_;
    reader& to_;
    ring& ring_;
};

// `Peer` has a ring_reader `in`.
template <class Peer>
class inlets {
public:
    void add(Peer& from) {
        if (std::ranges::find(polled_, &from) != polled_.end()) return;
        polled_.push_back(&from);
        positions_.push_back(from.in.position());
    }

    const std::vector<Peer*>& polled() const noexcept { return polled_; }

    // Stops polling the rings that have been idle since the last time.
    void thin_out() noexcept {
        if (polled_.size() <= always_polled || clock::now() < next_thinning_) return;
        next_thinning_ = clock::now() + thinning_interval;
        bool any_idle = false;
        for (std::size_t i = 0; i < polled_.size(); ++i) {
            if (polled_[i]->in.position() != positions_[i]) continue;
            polled_[i]->in.get()->watched = false;
            any_idle = true;
        }
        // After the fence, a writer has either seen `watched` cleared, or its packet can be seen here.
        const bool fenced = any_idle && fence_everyone();
        std::erase_if(polled_, [&](const Peer* each) {
            return fenced && !each->in.get()->watched && each->in.peek() == nullptr;
        });
        positions_.resize(polled_.size());
        std::ranges::transform(polled_, positions_.begin(),
                               [](const Peer* each) { return each->in.position(); });
    }

private:
    // Polling an idle ring takes 1 ns and a doorbell 300, so a few are always worth it.
    static constexpr std::size_t always_polled = 16;
    static constexpr clock::duration thinning_interval = 20ms;

    std::vector<Peer*> polled_;
    std::vector<std::uint32_t> positions_;  // at the last thinning
    clock::time_point next_thinning_;
};

}  // namespace weft::detail
