// Runs a schedule on an endpoint.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/collectives/messages.hpp>
#include <weft/detail/collectives/shared_work.hpp>

namespace weft::detail {

struct collective_op : operation, list_hook<collective_op> {
    collective_op(engine& at, const algorithm& chosen) noexcept : operation(&at), how(chosen) {}

    call_site site() const noexcept { return {name_of(how.kind), owner->world_rank(), comm_name}; }
    signature sign() const noexcept { return {how.kind, what}; }

    const algorithm& how;
    call what;
    const named* comm_name = nullptr;
    group_call* group = nullptr;
    bool spins = false;          // its caller blocks, and may spin
    bool arrived = false;        // at its team
    std::shared_ptr<void> comm;  // while a nonblocking call is pending
    owned<scratch_arena> staged_input;
};

// Does a range of fused local steps.
inline void sweep(std::span<const step> steps, const call& of, std::size_t offset, std::size_t size) {
    const immediate doer(of);
    const auto each_step = [&](std::size_t at, std::size_t bytes) {
        for (const step& each : steps)
            each.what == step::kind::copy
                ? immediate::copy(each.to + at, each.from + at, bytes)
                : doer.combine(each.to + at, each.from + at, each.second + at, bytes);
    };
    steps.size() == 1 && steps[0].what == step::kind::copy ? each_step(offset, size)
                                                           : doer.for_each_tile(offset, size, each_step);
}

class sweep_task final : public range_task {
public:
    sweep_task(engine& owner, std::span<const step> steps, const call& of) noexcept
        : range_task(owner.job(), steps[0].bytes, tile_for(of.element)),
          owner_(owner),
          steps_(steps),
          call_(of) {}

    bool done() const noexcept { return done_; }

private:
    void run(std::size_t offset, std::size_t size) override { sweep(steps_, call_, offset, size); }

    void finish() noexcept override {
        done_ = true;
        owner_.notify();
    }

    engine& owner_;
    std::span<const step> steps_;
    const call& call_;
    std::atomic<bool> done_{false};
};

// An endpoint keeps one between collectives, so that small ones allocate nothing.
class runner {
public:
    enum class state { blocked, advanced, finished };

    struct setting {
        collective_op* op = nullptr;
        team_buffers team;
        bool foreign_buffers = false;  // local steps touch other ranks' memory
    };

    runner(endpoint_core& at, const call_history& history) noexcept : at_(at), messages_(at, history) {}
    runner(runner&&) = delete;
    [[gnu::cold]] ~runner() {
        if (started_ && plan_.steps()[next_].what == step::kind::share) work_->close();
    }

    detail::plan& prepare(const setting& next, const call_messages::setting& messages) noexcept {
        on_ = next;
        next_ = 0;
        messages_.prepare(messages);
        plan_.begin(messages.rank, messages.ranks->size);
        return plan_;
    }

    collective_op& op() const noexcept { return *on_.op; }
    std::uint32_t sequence() const noexcept { return messages_.sequence(); }

    void add_late(std::vector<int>& ranks) const { messages_.add_late(ranks); }

    // Goes as far as it can, in a bounded time.
    state run() {
        const std::span<const step> steps = plan_.steps();
        advanced_ = false;
        for (; next_ < steps.size(); ++next_, started_ = false, advanced_ = true)
            if (!take(steps[next_])) return advanced_ ? state::advanced : state::blocked;
        if (!messages_.done()) return advanced_ ? state::advanced : state::blocked;
        plan_.clear();
        return state::finished;
    }

private:
    // True once the step is done.
    [[gnu::always_inline]] bool take(const step& now) {
        switch (now.what) {
            case step::kind::send: return messages_.send(now.peer, {now.from, now.bytes}), true;
            case step::kind::recv: return receive(now), true;
            case step::kind::wait: return messages_.done();
            case step::kind::sync:
                if (begins()) finish_part(on_.team.own, on_.team.size());
                return released();
            case step::kind::share: return share();
            case step::kind::release: return finish_part(0, 1), true;
            case step::kind::follow: return released();
            default: return now.fused || do_local();
        }
    }

    // True the first time for a step that may take several rounds.
    bool begins() noexcept {
        advanced_ |= !started_;
        return !std::exchange(started_, true);
    }

    void finish_part(int index, int count) const noexcept {
        on_.team.members->finish_part(on_.team.phase, index, count);
    }

    bool released() const noexcept {
        return on_.team.members->released(on_.team.phase, on_.team.own, at_.sleepers().wanted());
    }

    void receive(const step& now) {
        const bool awaited = next_ + 1 == plan_.steps().size() || (&now + 1)->what == step::kind::wait;
        messages_.receive(now.peer, {now.to, now.bytes}, on_.op->spins && awaited);
    }

    void offer_to_helpers(const std::shared_ptr<task>& work) const {
        offer(on_.op->group, work);
        at_.process.lent.offer(work);
    }

    bool share() {
        if (!work_) work_ = make_counted<shared_work>(at_.job());
        if (begins()) {
            work_->open(on_.team, on_.op->how, on_.op->what);
            if (work_->worth_sharing()) offer_to_helpers(work_);
        }
        advanced_ |= !work_->exhausted() && work_->work(end::front);
        if (!released()) return false;
        if (const size_dispute* const found = work_->dispute())
            on_.op->set_error(on_.op->site().failure(errc::mismatch, found->words(on_.op->sign())));
        work_->close();  // last, since the destructor would do it again after an exception
        return true;
    }

    // A copy or a combination, with the steps that are fused to it. Long ones become a task.
    bool do_local() {
        if (task_) {
            advanced_ |= task_->work(end::front);
            if (!task_->done()) return false;
            task_.reset();
            return true;
        }
        const std::span<const step> rest = plan_.steps().subspan(next_);
        std::size_t count = 1;
        while (count < rest.size() && rest[count].fused) ++count;
        if (rest[0].bytes > 2 * range_task::unit) {
            task_ = std::make_shared<sweep_task>(at_, rest.first(count), on_.op->what);
            offer_to_helpers(task_);
            advanced_ = true;
            return false;
        }
        std::optional<job_state::access> access;
        if (on_.foreign_buffers && !access.emplace(at_.job())) return false;
        sweep(rest.first(count), on_.op->what, 0, rest[0].bytes);
        return true;
    }

    endpoint_core& at_;
    setting on_;
    detail::plan plan_;
    std::size_t next_ = 0;
    bool started_ = false;   // the next step
    bool advanced_ = false;  // in this round
    call_messages messages_;
    std::shared_ptr<sweep_task> task_;
    std::shared_ptr<shared_work> work_;
};

}  // namespace weft::detail
