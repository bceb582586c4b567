// One rank's collectives on one communicator. They run one at a time, in the order of their calls.
//
// The choice of algorithm depends only on what all ranks know alike: the sizes, the shape and the profile.
#pragma once

#include <weft/collectives/algorithm.hpp>
#include <weft/collectives/joint_work.hpp>
#include <weft/collectives/runner.hpp>
#include <weft/collectives/shape.hpp>
#include <weft/progress/crew.hpp>
#include <weft/progress/wait.hpp>

#include <memory>
#include <vector>

namespace weft::detail {

struct collective_op : operation, list_hook<collective_op> {
    collective_op(port& at, const algorithm& chosen) noexcept : operation(&at), how(chosen) {}

    const algorithm& how;
    call what;
    crew* group = nullptr;
    bool spins = false;                // its caller blocks, and may spin
    std::vector<std::size_t> offsets;  // of the call's blocks
    std::shared_ptr<void> owner;       // its communicator, while a nonblocking call is pending
    scratch_arena staged_input;
};

// Keeps the operation of a nonblocking reduction.
template <class Op>
struct reducing_op final : collective_op {
    reducing_op(port& at, const algorithm& chosen, Op kept)
        : collective_op(at, chosen), op(std::move(kept)) {}

    Op op;
};

// What an endpoint's communicators share.
struct collective_resources {
    std::unique_ptr<runner> spare_runner;
    std::uint64_t next_serial = 3;  // after those of world(), process() and leaders()
};

template <bool Tuned>
class communicator final : activity {
public:
    communicator(port& at, collective_resources& resources, std::shared_ptr<comm_shape> shape, int rank)
        : at_(at),
          resources_(resources),
          shape_(std::move(shape)),
          rank_(rank),
          team_(shape_->local_team ? &*shape_->local_team : nullptr),
          member_(static_cast<int>(std::ranges::lower_bound(shape_->local_ranks, rank) -
                                   shape_->local_ranks.begin())),
          on_cards_(team_ != nullptr && shape_->in_one_process()) {}

    const comm_shape& shape() const noexcept { return *shape_; }

    // It enlists last, since an endpoint with nothing listed lets receives take their short cut.
    void start(collective_op& op) noexcept {
        queue_.push_back(op);
        if (&queue_.front() == &op && !short_cut_ && !at_.fate().halted())
            at_.fate().guard([&] { step(op); });
        if (!queue_.empty()) at_.enlist(*this);
    }

    // A blocking call's short cut where all its data fits a card: no operation, no queue, no schedule.
    template <class Collective>
    bool try_on_cards(const call& what) {
        if (!fits_cards(what) || !at_.held_by(thread_state::current()) || !queue_.empty() ||
            at_.fate().halted())
            return false;
        const signature own = sign(Collective::kind, what);
        const card_plan plan = Collective::on_card(what, rank_);
        const call_site site = at_.site(name_of(Collective::kind));
        const signature* other = nullptr;
        short_cut_ = true;
        try {
            lay_card(own, plan);
            const team::lookout met = meeting();
            const auto complete = [&] { return met.complete(); };
            if (!may_spin(*thread_state::current(), at_) || !glimpse(complete)) await_meeting(site);
            other = met.dissent(own);
            if (other == nullptr && plan.into != nullptr)
                team_->conclude(met, plan.data, plan.from, plan.into);
        } catch (...) {
            give_up(site);
        }
        short_cut_ = false;
        if (other != nullptr) [[unlikely]]
            refuse_disagreement(site, *other);
        return true;
    }

private:
    enum class stage { queued, meeting, sharing, following, running, meeting_again };

    static signature sign(collective kind, const call& what) noexcept {
        return {static_cast<std::uint32_t>(kind) | (what.op.reproducible ? signature::reproducible : 0),
                static_cast<std::uint32_t>(what.element), what.agreed, what.root};
    }

    [[gnu::cold]] static error disagreement(call_site site, const signature& own, const signature& other) {
        const auto describe = [](const signature& of) {
            return text(name_of(static_cast<collective>(of.collective & ~signature::reproducible)),
                        (of.collective & signature::reproducible) != 0 ? " (reproducible)" : "", " of ",
                        of.agreed, " bytes in elements of ", of.element, " with root ", of.root);
        };
        if (other.collective == signature::disagreement) {
            return site.failure(errc::mismatch,
                                "ranks of this process call different collectives, roots or sizes");
        }
        return site.failure(errc::mismatch,
                            text("this rank calls ", describe(own), ", and another ", describe(other)));
    }

    team::lookout meeting() const noexcept { return team_->watch(meeting_, member_); }

    bool fits_cards(const call& what) const noexcept {
        return on_cards_ && what.agreed <= seat::capacity && !what.op.reproducible;
    }

    [[gnu::always_inline]] void lay_card(const signature& own, const card_plan& plan) {
        seat& place = team_->seat_of(member_);
        if (plan.from != nullptr)
            copy_bytes(place.data(meeting_ + 1, plan.data.bytes), plan.from, plan.data.bytes);
        place.call(++meeting_) = own;
        team_->arrive(meeting_, member_, plan.data);
    }

    [[gnu::noinline]] void await_meeting(call_site site) {
        await(at_, [&] { return meeting().complete() || at_.fate().halted(); });
        if (!meeting().complete()) at_.fate().check(site);
    }

    // The operation has thrown, or the job was over before.
    [[gnu::cold, gnu::noinline]] void give_up(call_site site) {
        at_.fate().fail(cause_of(std::current_exception()));
        at_.fate().check(site);
    }

    [[noreturn, gnu::cold, gnu::noinline]] void refuse_disagreement(call_site site, const signature& other) {
        throw disagreement(site, team_->seat_of(member_).call(meeting_), other);
    }

    bool advance() override { return !short_cut_ && step(queue_.front()); }

    void abandon(const cause& why) noexcept override {
        list<activity>::remove(*this);
        if (std::exchange(stage_, stage::queued) == stage::sharing) work_->close();
        runner_.reset();
        // This object may be gone as soon as one of them has failed.
        list<collective_op> failing;
        while (!queue_.empty()) failing.push_back(queue_.pop_front());
        for (const port& at = at_; !failing.empty();) {
            collective_op& op = failing.pop_front();
            const std::shared_ptr<void> self = std::move(op.owner);
            op.fail(at.site(name_of(op.how.kind)).failure(why.code, why.text));
        }
    }

    call_site site(const collective_op& op) const noexcept { return at_.site(name_of(op.how.kind)); }

    bool step(collective_op& op) {
        if (stage_ == stage::queued) return begin(op);
        if constexpr (Tuned) {
            if (stage_ == stage::sharing) return share(op);
            if (stage_ == stage::following) return team_->share_of(meeting_, 0).led_through && finish(op);
            if (stage_ != stage::running && !meeting().complete()) return false;
            if (stage_ == stage::meeting) return after_meeting(op);
        }
        return run(op);
    }

    bool begin(collective_op& op) {
        if (const crew::gate gate = gate_of(op.group); gate != crew::gate::open) {
            if (gate == crew::gate::closed) return false;
            op.spoil(op.group->fault());
            return finish(op);
        }
        call& what = op.what;
        if (what.stage_input) {
            std::byte* const copy = op.staged_input.take(what.in.size());
            copy_bytes(copy, what.in.data(), what.in.size());
            what.in = {copy, what.in.size()};
        }
        if constexpr (Tuned) {
            if (team_ != nullptr) return arrive(op);
        }
        return run_portable(op);
    }

    bool arrive(const collective_op& op) {
        const call& what = op.what;
        stage_ = stage::meeting;
        if (op.how.on_card != nullptr && fits_cards(what)) {
            lay_card(sign(op.how.kind, what), op.how.on_card(what, rank_));
            return true;
        }
        team::share& own = team_->share_of(meeting_ + 1, member_);
        own.units.reset();
        own.disagreement.store(false, std::memory_order_relaxed);  // published with the card
        own.led_through.store(false, std::memory_order_relaxed);
        team_->seat_of(member_).buffers(meeting_ + 1) = {
            what.in.data(), what.out.data(), what.in_blocks.offsets(), what.out_blocks.offsets(), what.share};
        lay_card(sign(op.how.kind, what), {});
        return true;
    }

    bool after_meeting(collective_op& op) {
        const call& what = op.what;
        const signature own = sign(op.how.kind, what);
        if (const signature* other = meeting().dissent(own))
            return mismatch(op, disagreement(site(op), own, *other));
        if (op.how.on_card != nullptr && fits_cards(what)) {
            const card_plan plan = op.how.on_card(what, rank_);
            if (plan.into != nullptr) team_->conclude(meeting(), plan.data, plan.from, plan.into);
            return finish(op);
        }
        const gathering here{team_, meeting_, member_};
        if (what.op.reproducible) return run_portable(op);
        if (shape_->in_one_process()) {
            return op.how.work != nullptr && (!what.op || fits_tile(what.element)) ? begin_sharing(op, here)
                                                                                   : run_portable(op);
        }
        if (op.how.across == nullptr || shape_->starts.empty()) return run_portable(op);
        return go_across(op, {here, shape_->starts, shape_->own_process, shape_->widest});
    }

    // Where member 0 does it all, its word replaces a second meeting, which would need each rank to run
    // again.
    bool go_across(const collective_op& op, const hierarchy& ranks) {
        const bool led = op.how.led && ranks.slices_for(op.what.agreed) == 1;
        if (led && member_ != 0) {
            stage_ = stage::following;
            return true;
        }
        const fate::access access(at_.fate());  // planning reads the other ranks' counts
        if (!access) return false;
        plan& steps = prepare(op, true);
        op.how.across(steps, op.what, ranks);
        leading_ = led;
        if (!led) steps.meet();
        return true;
    }

    // Ranks of one process all see a mismatch alike, and can go on. Those of another would wait for ever.
    bool mismatch(collective_op& op, const error& why) {
        if (!shape_->in_one_process()) throw why;
        op.spoil(why);
        return finish(op);
    }

    bool begin_sharing(collective_op& op, const gathering& here) {
        if (!work_) work_ = std::make_shared<joint_work>(at_.fate());
        work_->open(here, op.how, op.what);
        stage_ = stage::sharing;
        if (work_->worth_sharing()) {
            offer(op.group, work_);
            at_.offer_to_lenders(work_);
        }
        share(op);
        return true;
    }

    bool share(collective_op& op) {
        const bool worked = !work_->exhausted() && work_->work(end::front);
        if (!work_->done()) return worked;
        work_->close();
        stage_ = stage::queued;
        if (!work_->disagreement()) return finish(op);
        return mismatch(op, site(op).failure(errc::mismatch, "the ranks' counts for one another differ"));
    }

    plan& prepare(const collective_op& op, bool foreign_buffers) {
        runner_ = resources_.spare_runner ? std::move(resources_.spare_runner) : std::make_unique<runner>();
        stage_ = stage::running;
        const auto check =
            static_cast<std::uint8_t>(static_cast<int>(op.how.kind) << 4 | (op.what.root & 15));
        const packet_header header{.check = check, .source = rank_, .context = shape_->context + 1};
        return runner_->prepare({&at_, shape_.get(), &op.what, name_of(op.how.kind), op.group, header,
                                 foreign_buffers, op.spins});
    }

    bool run_portable(collective_op& op) {
        op.how.portable(prepare(op, false), op.what);
        run(op);
        return true;
    }

    bool run(collective_op& op) {
        const bool met = std::exchange(stage_, stage::running) == stage::meeting_again;
        const runner::state state = runner_->run();
        if (state == runner::state::finished) {
            runner_->clear();
            resources_.spare_runner = std::move(runner_);
            if (std::exchange(leading_, false)) {
                team_->share_of(meeting_, 0).led_through = true;
                team_->ring_all();
            }
            return finish(op);
        }
        if constexpr (Tuned) {
            if (state == runner::state::meeting) {
                stage_ = stage::meeting_again;
                lay_card({}, {});
            }
        }
        return met || state != runner::state::blocked;
    }

    // The operation may hold the last reference to this object, and its owner may drop the other at once.
    bool finish(collective_op& op) noexcept {
        stage_ = stage::queued;
        list<collective_op>::remove(op);
        if (queue_.empty() && list<activity>::linked(*this)) list<activity>::remove(*this);
        const std::shared_ptr<void> self = std::move(op.owner);
        op.finish();
        return true;
    }

    port& at_;
    collective_resources& resources_;
    const std::shared_ptr<comm_shape> shape_;
    const int rank_;
    team* const team_;
    const int member_;  // in the team
    const bool on_cards_;
    bool short_cut_ = false;  // try_on_cards() is waiting, and what a handler starts meanwhile must too
    bool leading_ = false;    // the other members wait for the end of this rank's schedule
    std::uint32_t meeting_ = 0;
    stage stage_ = stage::queued;
    list<collective_op> queue_;
    std::unique_ptr<runner> runner_;
    std::shared_ptr<joint_work> work_;
};

}  // namespace weft::detail
