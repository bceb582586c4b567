// A collective within one process, once its ranks have met: shares of work that any thread may do.
//
// A rank starts on its own share and then takes from the others. So the collective ends even if a rank does
// nothing after its call, and no rank waits for one that has lost its core.
#pragma once

#include <weft/detail/collectives/algorithm.hpp>

namespace weft::detail {

// One rank's view, used again for each collective. Its group and lent threads work through it too.
class shared_work final : public task {
public:
    explicit shared_work(job_state& job) noexcept : job_(job) {}

    void open(const team_buffers& here, const algorithm& how, const call& what) noexcept {
        here_ = here;
        how_ = &how;
        call_ = &what;
        const std::size_t grain = what.op ? tile_for(what.element) : 1;
        unit_ = divide_up(range_task::unit, grain) * grain;
        shares_ = here.size();
        if (how.shares == sharing::by_slice) {
            const std::size_t least = divide_up(least_slice(shares_), what.element) * what.element;
            shares_ = static_cast<int>(
                std::clamp<std::size_t>(what.agreed / least, 1, static_cast<std::size_t>(shares_)));
            slices_ = blocks::split(what.agreed, shares_, least);
        }
        exhausted_.store(0, std::memory_order_relaxed);  // published by the next line
        workers_ -= closed;
    }

    // Once this returns, no thread looks at the call any more.
    void close() noexcept {
        for (int none = 0; !workers_.compare_exchange_weak(none, closed); none = 0) std::this_thread::yield();
    }

    bool work(end from) noexcept override {
        const job_state::access access(job_);
        if (!access) return false;
        bool worked = false;
        if (workers_++ >= 0) job_.guard([&] { worked = claim_and_work(from); });
        --workers_;
        return worked;
    }

    // Once the team is released.
    const size_dispute* dispute() const noexcept { return here_.members->dispute(here_.phase); }

    bool exhausted() const noexcept { return exhausted_.load(std::memory_order_relaxed) >= shares_; }
    bool worth_sharing() const noexcept { return std::max(call_->agreed, call_->share) > unit_; }

private:
    static constexpr int closed = INT_MIN / 2;

    // A slice is that much of every rank's buffers, so among more ranks a shorter one is worth a claim.
    static std::size_t least_slice(int ranks) noexcept {
        return std::clamp(std::bit_floor(range_task::unit / static_cast<std::size_t>(ranks)),
                          signature::largest_uncut, tile_bytes);
    }

    team::share& share(int index) const noexcept { return here_.members->share_of(here_.phase, index); }

    std::size_t bytes_in(int index) const noexcept {
        return how_->shares == sharing::by_slice ? slices_.bytes(index) : here_[index].share;
    }

    // An empty share has one too, in which its counts are compared.
    std::size_t units_in(int index) const noexcept {
        return std::max<std::size_t>(divide_up(bytes_in(index), unit_), 1);
    }

    // Relaxed: `exhausted_` only saves looking at shares again.
    bool claim_and_work(end from) {
        for (int passed = exhausted_.load(std::memory_order_relaxed); passed < shares_; ++passed) {
            if (here_.members->released(here_.phase)) break;
            const int index = (here_.own + passed) % shares_;
            const std::size_t units = units_in(index);
            const auto [first, count] =
                share(index).units.claim(units, range_task::most_units, passed == 0 ? from : end::back);
            if (count == 0) {
                exhausted_.store(passed + 1, std::memory_order_relaxed);
                continue;
            }
            const std::size_t start = how_->shares == sharing::by_slice ? slices_.offset(index) : 0;
            const std::size_t size = std::min(count * unit_, bytes_in(index) - first * unit_);
            how_->work(here_, *call_, index, start + first * unit_, size);
            if (share(index).units.count_done(count) == units)
                here_.members->finish_part(here_.phase, index, shares_);
            return true;
        }
        return false;
    }

    job_state& job_;
    team_buffers here_;
    const algorithm* how_ = nullptr;
    const call* call_ = nullptr;
    std::size_t unit_ = 0;
    int shares_ = 0;
    blocks slices_;
    std::atomic<int> exhausted_{0};
    std::atomic<int> workers_{closed};
};

}  // namespace weft::detail
