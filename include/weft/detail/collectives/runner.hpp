// Runs a schedule on an endpoint.
#pragma once

#include <weft/detail/collectives/rank_map.hpp>
#include <weft/detail/collectives/shared_work.hpp>
#include <weft/detail/collectives/team_member.hpp>
#include <weft/detail/messaging/endpoint_core.hpp>

namespace weft::detail {

struct collective_op : operation, list_hook<collective_op> {
    collective_op(engine& at, const algorithm& chosen) noexcept : operation(&at), how(chosen) {}

    call_site site() const noexcept { return owner->site(name_of(how.kind)); }

    const algorithm& how;
    call what;
    group_call* group = nullptr;
    bool spins = false;          // its caller blocks, and may spin
    bool arrived = false;        // at its team
    std::shared_ptr<void> comm;  // while a nonblocking call is pending
    std::unique_ptr<scratch_arena> staged_input;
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
        const rank_map* ranks = nullptr;
        team_member* member = nullptr;
        packet_header header;          // of every message
        bool foreign_buffers = false;  // local steps touch other ranks' memory
    };

    explicit runner(endpoint_core& at) noexcept : at_(at) {}
    runner(runner&&) = delete;
    ~runner() {
        if (started_ && plan_.steps()[next_].what == step::kind::share) work_->close();
    }

    detail::plan& prepare(const setting& next) noexcept {
        on_ = next;
        next_ = 0;
        plan_.reset(next.header.source, next.ranks->size);
        return plan_;
    }

    // Goes as far as it can, in a bounded time.
    state run() {
        const std::span<const step> steps = plan_.steps();
        advanced_ = false;
        for (; next_ < steps.size(); ++next_, started_ = false, advanced_ = true)
            if (!take(steps[next_])) return advanced_ ? state::advanced : state::blocked;
        if (!transfers_done()) return advanced_ ? state::advanced : state::blocked;
        plan_.reset(0, 1);
        return state::finished;
    }

private:
    // True once the step is done.
    bool take(const step& now) {
        switch (now.what) {
            case step::kind::send: return send(now), true;
            case step::kind::recv: return receive(now), true;
            case step::kind::wait: return transfers_done();
            case step::kind::sync:
                if (begins()) on_.member->arrive({});
                return on_.member->view().complete();
            case step::kind::share: return share();
            case step::kind::release: return on_.member->release(), true;
            case step::kind::follow: return on_.member->released();
            default: return now.fused || do_local();
        }
    }

    // True the first time for a step that may take several rounds.
    bool begins() noexcept {
        advanced_ |= !started_;
        return !std::exchange(started_, true);
    }

    void send(const step& now) {
        const int to = on_.ranks->world_rank(now.peer);
        if (at_.try_send(to, on_.header, {now.from, now.bytes})) return;
        begin(*sends_.emplace_back(std::make_unique<send_op>(at_, name(), read_only({now.from, now.bytes}),
                                                             on_.header, now.peer, to)));
    }

    void receive(const step& now) {
        const envelope key{on_.header.context, now.peer, 0};
        const bool awaited = next_ + 1 == plan_.steps().size() || (&now + 1)->what == step::kind::wait;
        if (on_.op->spins && awaited &&
            at_.try_receive(on_.ranks->world_rank(now.peer), key, on_.header.check, {now.to, now.bytes}))
            return;
        begin(*receives_.emplace_back(
            std::make_unique<receive_op>(at_, name(), region{now.to, now.bytes}, key, fit{.exact = true})));
    }

    const char* name() const noexcept { return name_of(on_.op->how.kind); }

    void begin(auto& op) {
        if (op.buffer.size >= range_task::unit) op.group = on_.op->group;
        at_.start(op);
    }

    void offer_to_helpers(const std::shared_ptr<task>& work) const {
        offer(on_.op->group, work);
        at_.process.lent.offer(work);
    }

    bool share() {
        if (!work_) work_ = std::make_shared<shared_work>(at_.job());
        if (begins()) {
            work_->open(on_.member->buffers(), on_.op->how, on_.op->what);
            if (work_->worth_sharing()) offer_to_helpers(work_);
        }
        advanced_ |= !work_->exhausted() && work_->work(end::front);
        if (!work_->done()) return false;
        work_->close();
        if (work_->disagreement())
            on_.op->set_error(
                on_.op->site().failure(errc::mismatch, "the ranks' counts for one another differ"));
        return true;
    }

    // A message of another size or call means that the ranks disagree. They cannot recover, so the job ends.
    bool transfers_done() {
        for (; !receives_.empty(); receives_.pop_back()) {
            const receive_op& op = *receives_.back();
            if (!op.done()) return false;
            if (op.failure || op.check != on_.header.check) [[unlikely]]
                disagree(op);
        }
        while (!sends_.empty() && sends_.back()->done()) sends_.pop_back();
        return sends_.empty();
    }

    [[noreturn, gnu::cold]] void disagree(const receive_op& op) const {
        const call_site site = on_.op->site();
        if (op.check != on_.header.check) {
            refuse(site, errc::mismatch, "rank ", op.key.source,
                   " calls another collective, or names another root");
        }
        refuse(site, errc::mismatch, "rank ", op.key.source, " sends ", op.result.bytes, " bytes where ",
               op.buffer.size, " are expected: the ranks give different sizes");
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
    std::vector<std::unique_ptr<send_op>> sends_;
    std::vector<std::unique_ptr<receive_op>> receives_;
    std::shared_ptr<sweep_task> task_;
    std::shared_ptr<shared_work> work_;
};

}  // namespace weft::detail
