// Takes the steps of a composite in its endpoint's rounds.
#pragma once

#include <weft/composite.hpp>
#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/search.hpp>
#include <weft/detail/runtime/comm_core.hpp>

namespace weft::detail {

class composite_op final : public operation, progress_hook {
public:
    [[gnu::cold]] static request start(comm_core& comm, const char* name, std::shared_ptr<composite> steps,
                                       group_member who, std::uint64_t arguments) {
        if (!steps) refuse(comm.site(name), errc::invalid_argument, "the composite is null");
        const observed_call seen{operation_kind::collective, name};
        const auto make = [&](group_call* group) {
            return make_owned<composite_op>(comm, name, std::move(steps), group);
        };
        const auto begin = [](operation& op) { static_cast<composite_op&>(op).begin(); };
        if (who.group == nullptr) return request(comm.launch(make(nullptr), seen, begin));
        return comm.join(who, false, seen, group_signature{.operation = name, .shape = arguments}, make,
                         begin);
    }

    composite_op(comm_core& comm, const char* name, std::shared_ptr<composite> steps,
                 group_call* group) noexcept
        : operation(&comm.at),
          comm_(comm),
          kept_(comm.keep_alive()),
          context_(comm.context),
          name_(name),
          steps_(std::move(steps)),
          group_(group) {}

    // One composite may own the request of another, and drop that as it is abandoned.
    bool withdraw() noexcept override {
        if (abandoned_) abandon(*owner->job().reason());
        return false;
    }

    void describe_wait(wait_description& into) const override {
        if (into.held == owner && !awaited_.empty() && !awaited_.front()->done())
            operation_of(*awaited_.front())->describe_wait(into);  // for the ranks that are late
        into.arguments.clear();
        const bool one_peer = into.until.what == awaited::message || into.until.what == awaited::receiver;
        into.set(name_, *owner, one_peer ? into.until : awaited{awaited::ranks, context_});
        into.needs_rank = !awaits_thread_;
    }

private:
    void begin() noexcept {
        turn_ = comm_.composites_made++;
        comm_.at.add_hook(*this);
        if (!thread_state::get().in_handler && !owner->job().halted()) owner->job().guard([&] { advance(); });
    }

    // No endpoint brings it about, but some thread may: an event, or a generalized request.
    static operation* outside(const request* each) noexcept {
        operation* const op = operation_of(*each);
        return !each->done() && op->dependency() == nullptr ? op : nullptr;
    }

    bool advance() override {
        const engine::handling as_handler(*owner, thread_state::get());
        const bool first_step = !begun_;
        if (first_step) {
            const group_call::gate gate = gate_of(group_);
            if (turn_ != comm_.composites_begun || gate == group_call::gate::closed) return false;
            begun_ = true, ++comm_.composites_begun;
            if (gate == group_call::gate::broken) return set_error(group_->fault()), end();
        } else if (!is_due()) {
            return false;
        }
        if (!take_step()) return true;
        if (awaited_.empty()) return end();
        set_awaits_thread(any_of(awaited_, outside));
        if (first_step && steps_->ends_in_order()) queue_up();
        return true;
    }

    // The user's code waits if it destroys a request that is pending. A job that fails meanwhile abandons
    // this operation, which may then be destroyed. So it returns false, and touches no member, once that has
    // halted.
    bool take_step() {
        const job_state& job = owner->job();
        std::shared_ptr<composite> steps = steps_;
        std::vector<request*> awaited = std::move(awaited_);
        awaited.clear();
        steps->advance(awaited);
        if (job.halted()) return false;
        if (!awaited.empty()) return require_own(awaited), awaited_ = std::move(awaited), true;

        status outcome;
        std::exception_ptr thrown;
        try {
            outcome = steps->result();
        } catch (...) {
            thrown = std::current_exception();
        }
        if (!job.halted()) steps_.reset(), steps.reset();
        if (job.halted()) return false;
        result = outcome;
        set_error(std::move(thrown));
        return true;
    }

    // Nothing would tell this endpoint that another's request has ended.
    void require_own(const std::vector<request*>& awaited) const {
        for (const request* each : awaited) {
            if (each == nullptr)
                refuse(comm_.site(name_), errc::invalid_argument, "it awaits a null request");
            if (operation* const op = pending_of(each);
                op != nullptr && op->owner != nullptr && op->owner != owner)
                refuse(comm_.site(name_), errc::invalid_argument, "it awaits a request of another endpoint");
        }
    }

    void queue_up() noexcept {
        composite_op* const before = std::exchange(comm_.last_in_order, this);
        if (before == nullptr) return;
        before->successor_ = this;
        list<progress_hook>::remove(*this);
    }

    bool is_due() const noexcept {
        for (const request* each : awaited_) {
            if (operation* const op = outside(each)) op->assist();
            if (each->done()) return true;
        }
        return false;
    }

    void arm(wait_set& wakeups) override {
        for (const request* each : awaited_)
            if (operation* const op = outside(each)) op->watch(wakeups);
    }

    // Meanwhile its endpoint is not at a standstill, whatever its agent waits for.
    void set_awaits_thread(bool awaits) noexcept {
        if (awaits_thread_.exchange(awaits) != awaits) owner->operations_awaiting_threads += awaits ? 1 : -1;
    }

    // It first goes to the back, so that the collectives that it has started fail before it lets go of them.
    void abandon(const cause& why) noexcept override {
        if (std::exchange(abandoned_, true))
            return set_error(comm_.site(name_).failure(why.code, why.text)), void(end());
        list<progress_hook>::remove(*this);
        for (composite_op* each = this; each != nullptr; each = std::exchange(each->successor_, nullptr))
            each->abandoned_ = true, comm_.at.add_hook(*each);
    }

    bool end() noexcept {
        list<progress_hook>::remove(*this);
        if (successor_ != nullptr) comm_.at.add_hook(*successor_);
        if (comm_.last_in_order == this) comm_.last_in_order = nullptr;
        set_awaits_thread(false);
        awaited_.clear();
        steps_.reset();
        const std::shared_ptr<void> comm = std::move(kept_);
        finish();
        return true;
    }

    comm_core& comm_;
    std::shared_ptr<void> kept_;
    const std::uint64_t context_;
    const char* const name_;
    std::shared_ptr<composite> steps_;
    group_call* const group_;
    std::vector<request*> awaited_;
    composite_op* successor_ = nullptr;  // which is off the endpoint's list until this one ends
    std::uint64_t turn_ = 0;
    bool begun_ = false;
    bool abandoned_ = false;
    std::atomic<bool> awaits_thread_{false};
};

}  // namespace weft::detail
