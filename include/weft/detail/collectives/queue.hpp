// One rank's collectives on one communicator.
//
// One at a time and in the order of their calls, they meet the other ranks' on the cards of their team and
// their host, where there are such. Then each ends on the cards, or runs a schedule while the next ones
// begin.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/search.hpp>
#include <weft/detail/collectives/host_level.hpp>
#include <weft/detail/collectives/planner.hpp>
#include <weft/detail/collectives/runner.hpp>

namespace weft::detail {

// What an endpoint's communicators share.
struct collective_resources {
    call_history history;
    owned<runner> spare_runner;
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
        if (&queue_.front() == &op && !at_.job().halted()) at_.job().guard([&] { advance_first(); });
        if (!idle()) at_.add_hook(*this);
    }

    // Ranks that a call is known to wait for: its own, or those of the call that holds it up.
    [[gnu::cold]] std::vector<int> late_ranks(const collective_op& op) const {
        std::vector<int> late;
        const auto* const own = first_of(runners_, [&](const auto& each) { return &each->op() == &op; });
        if (own != nullptr) return (*own)->add_late(late), late;
        const auto add_member = [&](int member) {
            late.push_back(ranks_.local_ranks[static_cast<std::size_t>(member)]);
        };
        const auto add_process = [&](int process) {
            const auto starts = ranks_.starts.begin() + process;
            for (int rank = starts[0]; rank < starts[1]; ++rank) late.push_back(rank);
        };
        if (member_) member_->for_each_late(add_member);
        if (host_) host_->for_each_late(add_process);
        if (!op.arrived && !runners_.empty()) runners_.front()->add_late(late);
        return late;
    }

    // How many calls this rank has made, which is the same on all ranks at the same call. It wraps around.
    std::uint32_t calls_made() const {
        return begun_ + static_cast<std::uint32_t>(
                            queue_.count_while([](const collective_op& /*op*/) { return true; }));
    }

    bool has_cards() const noexcept { return only_seat_ != nullptr; }

    bool fits_cards(const call& what) const noexcept {
        return what.agreed <= capacity_ && !what.op.is_reproducible();
    }

    // A blocking call's short cut, for a holder that may spin and a call that fits the cards: no operation
    // and no schedule. If the others are late or differ, the call goes on as an operation that has arrived.
    [[gnu::always_inline]] attempt try_on_cards(collective kind, const call& what,
                                                const card_plan& plan) noexcept {
        if (list<progress_hook>::linked(*this) || at_.job().halted()) return attempt::declined;
        try {
            const signature own(kind, what);
            seat& here = *only_seat_;
            here.arrive(own, plan);
            const card_tree::phase_view all = here.others();
            if (all.soon_unanimous(own)) {
                here.conclude(all, plan);
                ++begun_;
                return attempt::done;
            }
        } catch (...) {
            at_.job().fail_with_current_exception();
        }
        return attempt::arrived;
    }

private:
    // Without a team to keep their state, as many may run as the history has labels for.
    static constexpr std::uint32_t most_open_alone = 64;

    bool idle() const noexcept { return queue_.empty() && running_.empty(); }

    // It stops at the first call that ends, which may take this object with it.
    [[gnu::noinline]] bool advance() override {
        bool advanced = false;
        for (std::size_t i = 0; i < runners_.size(); ++i) {
            const runner::state state = runners_[i]->run();
            if (state == runner::state::finished) return retire(i);
            advanced |= state == runner::state::advanced;
        }
        return (!queue_.empty() && advance_first()) || advanced;
    }

    [[gnu::noinline]] bool advance_first() {
        collective_op& op = queue_.front();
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
        runners_.clear();
        // This object may be gone as soon as one of them has failed.
        list<collective_op> failing;
        while (!running_.empty()) failing.push_back(running_.pop_front());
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

    // A call that uses the buffers of one that runs, other than by both reading them, waits for it.
    [[gnu::noinline]] bool may_overlap(const call& next) const noexcept {
        const auto collides = [&](const auto& each) {
            const call& earlier = each->op().what;
            return overlap(next.out, earlier.out) || overlap(next.out, earlier.in) ||
                   overlap(next.in, earlier.out);
        };
        return begun_ + 1 - oldest_ < (member_ ? team::most_open : most_open_alone) &&
               !any_of(runners_, collides);
    }

    bool begin(collective_op& op) {
        if (const group_call::gate gate = gate_of(op.group); gate != group_call::gate::open) {
            if (gate == group_call::gate::closed) return false;
            op.set_error(op.group->fault());
            return dequeue(op);  // no other rank knows of it, so it has no number
        }
        if (wants_host_ && !op.how.sparse && begun_ >= host_agreement::calls_before) [[unlikely]]
            return runners_.empty() && agree_on_host(op);
        if (!runners_.empty() && !may_overlap(op.what)) return false;
        call& what = op.what;
        if (what.stage_input) stage_input(op);
        if ((!member_ && !host_) || op.how.sparse) return plan_and_run(op);
        op.arrived = true;
        const signature own = op.sign();
        const std::optional<card_plan> cards = cards_for(op);
        const card_plan data = cards.value_or(card_plan{});
        if (!member_) return host_->arrive(own, data), true;
        cards ? member_->arrive(own, within_team(data)) : member_->arrive_with_buffers(own, what);
        if (host_) host_->arrive_with(*member_, own, within_team(data), between_processes(data).data);
        return true;
    }

    [[gnu::noinline]] void stage_input(collective_op& op) const {
        call& what = op.what;
        const int count =
            op.how.sparse ? static_cast<int>(what.neighbours->destinations.size()) : ranks_.size;
        const std::size_t bytes = what.in_places != nullptr ? what.in_blocks.offset(count) : what.in.size();
        op.staged_input = make_owned<scratch_arena>();
        std::byte* const copy = op.staged_input->take(bytes);
        const immediate doer(what);
        what.in_places != nullptr ? pack_blocks(doer, copy, what, count)
                                  : copy_bytes(copy, what.in.data(), bytes);
        what.in = {copy, bytes};
        what.in_places = nullptr;
    }

    // Its messages have the label of the call that it precedes.
    [[gnu::cold]] bool agree_on_host(collective_op& op) {
        if (!agreement_)
            agreement_ = make_owned<host_agreement>(at_, ranks_, rank_, resources_.exposed_cards);
        if (!agreement_->over()) {
            if (member_) member_->enter();
            return agreement_->plan_next(prepare(op, false)), true;
        }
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
        const planner choice{ranks_, op.how, op.what, team_phase()};
        const std::optional<card_plan> cards = cards_for(op);
        switch (choice.choose(cards.has_value())) {
            case planner::form::portable: op.how.plan(prepare(op, false), op.what); break;
            case planner::form::from_cards: choice.from_cards(prepare(op, false), *cards); break;
            case planner::form::shared: prepare(op, true).together(step::kind::share); break;
            case planner::form::across:
                const job_state::access access(at_.job());
                if (!access) return false;
                try {
                    choice.across(prepare(op, true));
                } catch (const error& refusal) {  // an algorithm does not know its communicator
                    throw op.site().failure(static_cast<errc>(refusal.code().value()), refusal.what());
                }
        }
        ++begun_;
        running_.push_back(queue_.pop_front());
        return runners_.back()->run() != runner::state::finished || retire(runners_.size() - 1);
    }

    team_buffers team_phase() const noexcept { return member_ ? member_->buffers() : team_buffers{}; }

    [[gnu::noinline]] plan& prepare(collective_op& op, bool foreign_buffers) {
        const label own{op.sign(), begun_ + 1};
        if (!member_ || !ranks_.in_one_process() || op.how.sparse)
            resources_.history.add(ranks_.context + 1, rank_, own);
        if (runners_.empty()) oldest_ = own.sequence;
        runners_.push_back(resources_.spare_runner ? std::move(resources_.spare_runner)
                                                   : make_owned<runner>(at_, resources_.history));
        return runners_.back()->prepare({&op, team_phase(), foreign_buffers},
                                        {name_of(op.how.kind), &ranks_, rank_, own, op.group, &oldest_});
    }

    // For a runner that has finished.
    [[gnu::noinline]] bool retire(std::size_t index) noexcept {
        collective_op& op = runners_[index]->op();
        resources_.spare_runner = std::move(runners_[index]);
        runners_.erase(runners_.begin() + static_cast<std::ptrdiff_t>(index));
        if (!runners_.empty()) oldest_ = runners_.front()->sequence();
        return agreement_ || dequeue(op);
    }

    // For a call that has needed no schedule.
    bool finish(collective_op& op) noexcept {
        ++begun_;
        return dequeue(op);
    }

    // The operation may hold the last reference to this object, and its request may drop the other at once.
    [[gnu::noinline]] bool dequeue(collective_op& op) noexcept {
        list<collective_op>::remove(op);
        if (idle() && list<progress_hook>::linked(*this)) list<progress_hook>::remove(*this);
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
    std::uint32_t begun_ = 0;    // calls that have left `queue_` with a number
    std::uint32_t oldest_ = 0;   // the number of the first runner's
    std::optional<team_member> member_;
    std::optional<host_member> host_;
    owned<host_agreement> agreement_;
    list<collective_op> queue_;
    list<collective_op> running_;
    std::vector<owned<runner>> runners_;  // theirs, or the agreement's
};

}  // namespace weft::detail
