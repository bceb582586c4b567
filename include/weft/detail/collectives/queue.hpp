// One rank's collectives on one communicator. They run one at a time, in the order of their calls.
//
// A call first arrives at its team, if there is one. Then it ends on the cards, or runs a schedule. Which one
// depends only on what all ranks know alike: the sizes, the rank map and the profile.
#pragma once

#include <weft/detail/collectives/runner.hpp>

namespace weft::detail {

// What an endpoint's communicators share.
struct collective_resources {
    call_history history;
    std::unique_ptr<runner> spare_runner;
    std::uint64_t next_serial = 3;  // after those of world(), process() and leaders()
};

class collective_queue final : progress_hook {
public:
    enum class attempt { declined, arrived, done };

    collective_queue(endpoint_core& at, collective_resources& resources, rank_map& ranks, int rank)
        : at_(at),
          resources_(resources),
          ranks_(ranks),
          rank_(rank),
          has_cards_(ranks.local_team && ranks.in_one_process()) {
        if (ranks.local_team) member_.emplace(*ranks.local_team, ranks.local_index(rank));
    }

    // It lists itself last, since an endpoint without hooks lets receives take their short cut.
    [[gnu::noinline]] void start(collective_op& op) noexcept {
        queue_.push_back(op);
        if (&queue_.front() == &op && !at_.job().halted()) at_.job().guard([&] { advance(); });
        if (!queue_.empty()) at_.add_hook(*this);
    }

    // Ranks that the running call is known to wait for.
    [[gnu::cold]] std::vector<int> late_ranks() const {
        std::vector<int> late;
        if (member_ && !queue_.empty()) member_->add_late(late, ranks_.local_ranks);
        if (runner_) runner_->add_late(late);
        return late;
    }

    bool has_cards() const noexcept { return has_cards_; }

    bool fits_cards(const call& what) const noexcept {
        return has_cards_ && what.agreed <= card_slot::capacity && !what.op.is_reproducible();
    }

    // A blocking call's short cut, for a holder that may spin and a call that fits the cards: no operation
    // and no schedule. If the others are late or differ, the call goes on as an operation that has arrived.
    [[gnu::always_inline]] attempt try_on_cards(collective kind, const call& what,
                                                const card_plan& plan) noexcept {
        if (!queue_.empty() || at_.job().halted()) return attempt::declined;
        try {
            const signature own(kind, what);
            member_->arrive(own, plan);
            const team::phase_view all = member_->view();
            if (all.soon_unanimous(own)) {
                member_->conclude(all, plan);
                ++finished_;
                return attempt::done;
            }
        } catch (...) {
            at_.job().fail_with_current_exception();
        }
        return attempt::arrived;
    }

private:
    [[gnu::noinline]] bool advance() override {
        collective_op& op = queue_.front();
        if (runner_) return run(op);
        if (!op.arrived) return begin(op);
        return member_->view().complete() && after_arrival(op);
    }

    [[gnu::cold]] void abandon(const cause& why) noexcept override {
        list<progress_hook>::remove(*this);
        runner_.reset();
        // This object may be gone as soon as one of them has failed.
        list<collective_op> failing;
        while (!queue_.empty()) failing.push_back(queue_.pop_front());
        while (!failing.empty()) {
            collective_op& op = failing.pop_front();
            const std::shared_ptr<void> self = std::move(op.comm);
            op.fail(op.site().failure(why.code, why.text));
        }
    }

    std::optional<card_plan> cards_for(const collective_op& op) const noexcept {
        if (op.how.on_card == nullptr || !fits_cards(op.what)) return std::nullopt;
        return op.how.on_card(op.what, rank_).with(op.what.op);
    }

    bool begin(collective_op& op) {
        if (const group_call::gate gate = gate_of(op.group); gate != group_call::gate::open) {
            if (gate == group_call::gate::closed) return false;
            op.set_error(op.group->fault());
            return dequeue(op);  // no other rank knows of it, so it has no number
        }
        call& what = op.what;
        if (what.stage_input) {
            op.staged_input = std::make_unique<scratch_arena>();
            std::byte* const copy = op.staged_input->take(what.in.size());
            copy_bytes(copy, what.in.data(), what.in.size());
            what.in = {copy, what.in.size()};
        }
        own_ = {op.sign(), finished_ + 1};
        if (!has_cards_) resources_.history.add(ranks_.context + 1, rank_, own_);
        if (!member_) return plan_and_run(op);
        op.arrived = true;
        const std::optional<card_plan> cards = cards_for(op);
        cards ? member_->arrive(own_.call, *cards) : member_->arrive_with_buffers(own_.call, what);
        return true;
    }

    // Ranks of one process all see a mismatch alike, and can go on. Those of another would wait for ever.
    bool after_arrival(collective_op& op) {
        const std::optional<card_plan> cards = cards_for(op);
        const card_plan data = cards.value_or(card_plan{});
        if (const team::phase_view all = member_->view(); all.unanimous(op.sign())) [[likely]] {
            member_->conclude(all, data);
        } else if (const auto conflict = member_->reconcile(data, ranks_.local_ranks)) {
            if (!ranks_.in_one_process()) refuse(op.site(), errc::mismatch, *conflict);
            op.set_error(op.site().failure(errc::mismatch, *conflict));
            return finish(op);
        }
        return cards ? finish(op) : plan_and_run(op);
    }

    bool plan_and_run(collective_op& op) {
        const call& what = op.what;
        const bool tuned = member_ && !what.op.is_reproducible();
        if (tuned && ranks_.in_one_process() && op.how.work != nullptr &&
            (!what.op || what.in.empty() || fits_tile(what.element))) {
            prepare(op, true).together(step::kind::share);
        } else if (tuned && !ranks_.in_one_process() && op.how.across != nullptr && !ranks_.starts.empty()) {
            const job_state::access access(at_.job());  // planning reads the other ranks' counts
            if (!access) return false;
            plan_across(op, {member_->buffers(), ranks_.starts, ranks_.own_process, ranks_.widest});
        } else {
            op.how.portable(prepare(op, false), what);
        }
        run(op);
        return true;
    }

    void plan_across(collective_op& op, const hierarchy& ranks) {
        plan& steps = prepare(op, true);
        const bool led = op.how.led && ranks.slices_for(op.what.agreed) == 1;
        if (led && ranks.here.own != 0) return steps.together(step::kind::follow);
        op.how.across(steps, op.what, ranks);
        steps.together(led ? step::kind::release : step::kind::sync);
    }

    [[gnu::noinline]] plan& prepare(collective_op& op, bool foreign_buffers) {
        runner_ = resources_.spare_runner ? std::move(resources_.spare_runner)
                                          : std::make_unique<runner>(at_, resources_.history);
        return runner_->prepare({&op, member_ ? &*member_ : nullptr, foreign_buffers},
                                {name_of(op.how.kind), &ranks_, rank_, own_, op.group});
    }

    [[gnu::noinline]] bool run(collective_op& op) {
        const runner::state state = runner_->run();
        if (state != runner::state::finished) return state == runner::state::advanced;
        resources_.spare_runner = std::move(runner_);
        return finish(op);
    }

    bool finish(collective_op& op) noexcept {
        ++finished_;
        return dequeue(op);
    }

    // The operation may hold the last reference to this object, and its request may drop the other at once.
    [[gnu::noinline]] bool dequeue(collective_op& op) noexcept {
        list<collective_op>::remove(op);
        if (queue_.empty() && list<progress_hook>::linked(*this)) list<progress_hook>::remove(*this);
        const std::shared_ptr<void> self = std::move(op.comm);
        op.finish();
        return true;
    }

    endpoint_core& at_;
    collective_resources& resources_;
    const rank_map& ranks_;
    const int rank_;
    const bool has_cards_;
    std::uint32_t finished_ = 0;
    label own_;  // of the latest call that came through begin()
    std::optional<team_member> member_;
    list<collective_op> queue_;
    std::unique_ptr<runner> runner_;  // while the first in the queue runs its schedule
};

}  // namespace weft::detail
