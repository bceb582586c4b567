// One rank's collectives on one communicator. They run one at a time, in the order of their calls.
//
// A call first arrives at its team and its host's cards, where there are such. Then it ends on the cards, or
// runs a schedule. Which one depends only on what all ranks know alike: the sizes, the rank map and the
// profile.
#pragma once

#include <weft/detail/collectives/host_level.hpp>
#include <weft/detail/collectives/runner.hpp>

namespace weft::detail {

// What an endpoint's communicators share.
struct collective_resources {
    call_history history;
    std::unique_ptr<runner> spare_runner;
    std::atomic<int> exposed_cards{0};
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
          capacity_(ranks.card_capacity),
          wants_host_(ranks.suits_host_cards) {
        if (ranks.local_team) member_.emplace(at, ranks, ranks.local_index(rank));
        if (member_ && ranks.in_one_process()) only_seat_ = &*member_;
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
        if (queue_.empty()) return late;
        if (member_)
            member_->for_each_late(
                [&](int i) { late.push_back(ranks_.local_ranks[static_cast<std::size_t>(i)]); });
        const auto add_process = [&](int process) {
            const auto starts = ranks_.starts.begin() + process;
            for (int rank = starts[0]; rank < starts[1]; ++rank) late.push_back(rank);
        };
        if (host_) host_->for_each_late(add_process);
        if (runner_) runner_->add_late(late);
        return late;
    }

    bool has_cards() const noexcept { return only_seat_ != nullptr; }

    bool fits_cards(const call& what) const noexcept {
        return what.agreed <= capacity_ && !what.op.is_reproducible();
    }

    // A blocking call's short cut, for a holder that may spin and a call that fits the cards: no operation
    // and no schedule. If the others are late or differ, the call goes on as an operation that has arrived.
    [[gnu::always_inline]] attempt try_on_cards(collective kind, const call& what,
                                                const card_plan& plan) noexcept {
        if (!queue_.empty() || at_.job().halted()) return attempt::declined;
        try {
            const signature own(kind, what);
            seat& here = *only_seat_;
            here.arrive(own, plan);
            const card_tree::phase_view all = here.others();
            if (all.soon_unanimous(own)) {
                here.conclude(all, plan);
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
        if (!host_) return member_->met(member_->others()) && after_arrival(op);
        const card_tree::phase_view all = member_ ? host_->all() : host_->others();
        if (!host_->met(all)) return false;
        const std::optional<card_plan> cards = cards_for(op);
        if (!cards || !all.unanimous(op.sign())) return after_arrival(op);
        host_->conclude(all, between_processes(*cards));
        return finish(op);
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
        if (op.how.on_card == nullptr || capacity_ == 0 || !fits_cards(op.what)) return std::nullopt;
        return op.how.on_card(op.what, rank_).with(op.what.op);
    }

    card_plan between_processes(const card_plan& cards) const noexcept {
        return cards.from_card(ranks_.process_of(static_cast<int>(cards.data.source)));
    }

    // Data that comes from one rank is on the cards of its team alone.
    card_plan within_team(const card_plan& cards) const noexcept {
        if (cards.data.op != nullptr) return cards;
        const int source = static_cast<int>(cards.data.source) - ranks_.local_ranks.front();
        return source >= 0 && source < std::ssize(ranks_.local_ranks) ? cards.from_card(source) : card_plan{};
    }

    bool begin(collective_op& op) {
        if (const group_call::gate gate = gate_of(op.group); gate != group_call::gate::open) {
            if (gate == group_call::gate::closed) return false;
            op.set_error(op.group->fault());
            return dequeue(op);  // no other rank knows of it, so it has no number
        }
        if (wants_host_ && finished_ == host_agreement::calls_before) [[unlikely]]
            return agree_on_host(op);
        call& what = op.what;
        if (what.stage_input) {
            op.staged_input = std::make_unique<scratch_arena>();
            std::byte* const copy = op.staged_input->take(what.in.size());
            copy_bytes(copy, what.in.data(), what.in.size());
            what.in = {copy, what.in.size()};
        }
        if (!member_ && !host_) return plan_and_run(op);
        op.arrived = true;
        const signature own = op.sign();
        const std::optional<card_plan> cards = cards_for(op);
        const card_plan data = cards.value_or(card_plan{});
        if (!member_) return host_->arrive(own, data), true;
        cards ? member_->arrive(own, within_team(data)) : member_->arrive_with_buffers(own, what);
        if (host_) host_->arrive_with(*member_, own, within_team(data), between_processes(data).data);
        return true;
    }

    // Its messages have the label of the call that it precedes.
    [[gnu::cold]] bool agree_on_host(collective_op& op) {
        if (!agreement_)
            agreement_ = std::make_unique<host_agreement>(at_, ranks_, rank_, resources_.exposed_cards);
        if (!agreement_->over()) return agreement_->plan_next(prepare(op, false)), true;
        if (auto cards = agreement_->outcome()) host_.emplace(at_, ranks_, rank_, std::move(cards));
        if (host_ && !member_) only_seat_ = &*host_;
        agreement_.reset();
        wants_host_ = false;
        return true;
    }

    // Ranks of one process all see a mismatch alike, and can go on. Those of another would wait for ever.
    bool after_arrival(collective_op& op) {
        if (!member_) return plan_and_run(op);
        const std::optional<card_plan> cards = cards_for(op);
        card_plan data = within_team(cards.value_or(card_plan{}));
        if (!ranks_.in_one_process())
            data.into = cards && member_->index() == 0 ? member_->result() : nullptr;
        if (const auto conflict = member_->settle(op.sign(), data)) {
            if (!ranks_.in_one_process()) refuse(op.site(), errc::mismatch, *conflict);
            op.set_error(op.site().failure(errc::mismatch, *conflict));
            return finish(op);
        }
        return cards && ranks_.in_one_process() ? finish(op) : plan_and_run(op);
    }

    bool plan_and_run(collective_op& op) {
        const call& what = op.what;
        const bool tuned = member_ && !what.op.is_reproducible();
        if (const std::optional<card_plan> cards = cards_for(op)) {
            plan_from_cards(op, *cards);
        } else if (tuned && ranks_.in_one_process() && op.how.work != nullptr &&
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

    // A call that fits the cards goes between processes by messages. In a team the first rank carries what
    // the cards have merged, and each rank takes its own result.
    void plan_from_cards(collective_op& op, const card_plan& cards) {
        plan& steps = prepare(op, false);
        const std::size_t bytes = cards.data.bytes;
        const auto exchange = [&](const collective_call& own) {
            if (!op.what.op || !ranks_.suits_host_cards) return op.how.portable(steps, own);
            reduce_in_card_order(steps, own.in.data(),
                                 own.out.empty() ? steps.scratch(bytes) : own.out.data(), bytes);
        };
        if (!member_) return exchange(op.what);
        if (member_->index() == 0) {
            const std::span sum(member_->result(), bytes);
            ranks_.among_processes(steps, [&] {
                exchange({sum, sum, op.what.element, ranks_.process_of(op.what.root)});
            });
        }
        steps.together(member_->index() == 0 ? step::kind::release : step::kind::follow);
        if (cards.into != nullptr) steps.copy(cards.into, member_->result(), bytes);
    }

    void plan_across(collective_op& op, const hierarchy& ranks) {
        plan& steps = prepare(op, true);
        const bool led = op.how.led && ranks.slices_for(op.what.agreed) == 1;
        if (led && ranks.here.own != 0) return steps.together(step::kind::follow);
        op.how.across(steps, op.what, ranks);
        steps.together(led ? step::kind::release : step::kind::sync);
    }

    [[gnu::noinline]] plan& prepare(collective_op& op, bool foreign_buffers) {
        const label own{op.sign(), finished_ + 1};
        if (!member_ || !ranks_.in_one_process()) resources_.history.add(ranks_.context + 1, rank_, own);
        runner_ = resources_.spare_runner ? std::move(resources_.spare_runner)
                                          : std::make_unique<runner>(at_, resources_.history);
        return runner_->prepare({&op, member_ ? &*member_ : nullptr, foreign_buffers},
                                {name_of(op.how.kind), &ranks_, rank_, own, op.group});
    }

    [[gnu::noinline]] bool run(collective_op& op) {
        const runner::state state = runner_->run();
        if (state != runner::state::finished) return state == runner::state::advanced;
        resources_.spare_runner = std::move(runner_);
        return agreement_ || finish(op);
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
    rank_map& ranks_;
    const int rank_;
    const std::size_t capacity_;
    bool wants_host_;
    seat* only_seat_ = nullptr;  // where one card is all that a call lays down
    std::uint32_t finished_ = 0;
    std::optional<team_member> member_;
    std::optional<host_member> host_;
    std::unique_ptr<host_agreement> agreement_;
    list<collective_op> queue_;
    std::unique_ptr<runner> runner_;  // while the first in the queue runs its schedule
};

}  // namespace weft::detail
