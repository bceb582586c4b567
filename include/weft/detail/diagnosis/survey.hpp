// One process's answer to each wave of the overlay: the proof that its ranks can do nothing more.
//
// A rank answers a wave only from a long wait that only another rank can end, and after a round that found
// nothing to do. It gives its traffic, plus a count that grows with all that it does. So if two waves in a
// row have the same sum, no rank has done anything since before the second began, and each has looked for
// work since. If the traffic balances too, nothing is on its way, and none ever will.
//
// That needs a rank's count never to fall, whichever state it answers from.
//
// A wave simply waits for a rank that computes. So it costs nothing until every rank has had a long wait.
#pragma once

#include <weft/detail/messaging/endpoint_core.hpp>
#include <weft/detail/transport/overlay.hpp>

namespace weft::detail {

// For any thread. Each call that returns a sum has completed the answer, and the caller reports it.
class survey {
public:
    using answer = std::optional<wave_sum>;

    survey(process_state& process, const std::vector<endpoint_core*>& endpoints)
        : process_(process), ranks_(endpoints.size()) {
        for (std::size_t i = 0; i < ranks_.size(); ++i) ranks_[i].at = endpoints[i];
    }

    [[gnu::cold]] void next_wave() {
        const std::scoped_lock lock(mutex_);
        sum_ = {};
        answers_ = covered_ = 0;
        reported_ = false;
        for (rank& each : ranks_) {
            covered_ += std::size_t{each.gone != 0};
            if (std::exchange(each.answered, false)) each.at->notify();
        }
    }

    // A number that tells a wait, or a return, from all before it.
    std::uint64_t next_serial() noexcept { return ++serials_; }

    bool asks(const engine& endpoint) {
        const std::scoped_lock lock(mutex_);
        return !reported_ && !rank_of(endpoint).answered;
    }

    // By its sole agent, in the wait with this serial, if the survey asks. `reached` is that wait's.
    [[gnu::cold]] answer add(const engine& endpoint, std::uint64_t serial, function_ref<bool()> reached) {
        rank& own = rank_of(endpoint);
        wave_sum counts = settle(*own.at, serial);
        if (reached()) counts = doubt;
        std::unique_lock lock(mutex_);
        if (reported_) return std::nullopt;
        sum_ = sum_ + counts;
        own.answered = true;
        ++answers_, covered_ += std::size_t{own.gone == 0};
        return try_complete(lock);
    }

    // By an agent that has answered: the last rank that had not may have returned since.
    [[gnu::cold]] answer retry() {
        std::unique_lock lock(mutex_);
        return try_complete(lock);
    }

    // ---- Ranks whose bodies have returned. They count while any body of their run() has not.

    void begin_run() {
        const std::scoped_lock lock(mutex_);
        bodies_ += ranks_.size();
    }

    [[gnu::cold]] void note_return(const engine& endpoint) {
        const std::scoped_lock lock(mutex_);
        if (--bodies_ > 0) return update(rank_of(endpoint), true, 0);
        for (rank& each : ranks_) update(each, false, 0);
    }

    // An agent comes or goes.
    [[gnu::cold]] void note_agents(const engine& endpoint, int change) {
        const std::scoped_lock lock(mutex_);
        update(rank_of(endpoint), rank_of(endpoint).returned, change);
    }

    // It takes no lock, for the sake of a debugger that has stopped the other threads.
    bool has_returned(const engine& endpoint) noexcept { return rank_of(endpoint).returned; }

    // By the thread in close(), which holds all the endpoints, after a round that found nothing to do.
    [[gnu::cold]] answer add_closing() {
        const std::scoped_lock lock(mutex_);
        if (std::exchange(reported_, true)) return std::nullopt;
        if (closing_ == 0) closing_ = next_serial();
        traffic_count sum = activity(closing_ * ranks_.size());
        for (const rank& each : ranks_) sum = sum + each.at->traffic() + activity(each.at->activity());
        return wave_sum{sum};
    }

private:
    struct rank {
        endpoint_core* at = nullptr;
        bool answered = false;
        std::atomic<bool> returned{false};
        int agents = 0;
        std::uint64_t gone = 0;  // a serial, while it has returned and has no agent
    };

    static constexpr wave_sum doubt{.doubts = 1};

    // It counts on both sides, so it changes a wave's sum and not its balance.
    static traffic_count activity(std::uint64_t count) noexcept { return {count, count}; }

    rank& rank_of(const engine& endpoint) noexcept {
        return ranks_[static_cast<std::size_t>(endpoint.world_rank() - process_.endpoints.first_rank)];
    }

    void update(rank& own, bool returned, int agents) noexcept {
        own.returned = returned, own.agents += agents;
        const std::uint64_t gone = returned && own.agents == 0 ? next_serial() : 0;
        if (!own.answered) covered_ += std::size_t{gone != 0} - std::size_t{own.gone != 0};
        own.gone = gone;
        if (gone == 0 || own.answered || covered_ < ranks_.size()) return;
        for (const rank& each : ranks_)
            if (each.answered) each.at->notify();
    }

    // Its counts after a round, unless that found work or other threads may bring some.
    [[gnu::cold]] static wave_sum settle(endpoint_core& at, std::uint64_t serial) noexcept {
        const thread_state* me = &thread_state::get();
        const bool kept = at.held_by(me);
        if (at.level() != thread_level::funneled || at.operations_awaiting_threads != 0 ||
            (!kept && !at.try_hold(me)))
            return doubt;
        const bool idle = !at.drive(me) && at.settled();
        const traffic_count counts = at.traffic() + activity(at.activity() + serial);
        if (!kept) at.release();
        if (!idle) at.notify();
        return idle ? wave_sum{counts} : doubt;
    }

    // The last to answer does so for the ranks that have returned too.
    [[gnu::cold]] answer try_complete(std::unique_lock<std::mutex>& lock) {
        if (reported_ || covered_ < ranks_.size() || answers_ == 0) return std::nullopt;
        reported_ = true;
        wave_sum sum = sum_ + wave_sum{.waiting = 1};
        struct returned_rank {
            endpoint_core* at;
            std::uint64_t gone;
        };
        std::vector<returned_rank> returned;
        for (const rank& each : ranks_)
            if (!each.answered) returned.push_back({each.at, each.gone});
        lock.unlock();  // their handlers may run
        for (const returned_rank& each : returned)
            sum = sum + (each.at->unattended() ? settle(*each.at, each.gone) : doubt);
        // A helper may still be at a portion of a copy. Another set's handler may call on this one.
        if (process_.job.in_access() || background::get().runs_handlers_besides(process_.engines))
            sum = sum + doubt;
        return sum;
    }

    process_state& process_;
    std::mutex mutex_;
    std::vector<rank> ranks_;
    wave_sum sum_;
    std::size_t answers_ = 0;
    std::size_t covered_ = 0;  // ranks that have answered or returned
    std::size_t bodies_ = 0;   // of run(), that have yet to return
    bool reported_ = false;
    std::uint64_t closing_ = 0;  // a serial
    std::atomic<std::uint64_t> serials_{0};
};

}  // namespace weft::detail
