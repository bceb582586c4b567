// One operation of an agent group: the members' calls meet here, and find work to share.
#pragma once

#include <weft/error.hpp>
#include <weft/progress/operation.hpp>
#include <weft/progress/station.hpp>
#include <weft/progress/task.hpp>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace weft::detail {

// What the members of one operation must agree on.
struct joint_call {
    std::string_view operation;
    const void* comm = nullptr;
    const void* in = nullptr;
    const void* out = nullptr;
    std::size_t in_bytes = 0;
    std::size_t out_bytes = 0;
    int peer = 0;  // or the root
    int tag = 0;
    std::uint64_t shape = 0;  // a digest of what else describes it: counts, layout, element size

    bool operator==(const joint_call&) const = default;
};

// For joint_call::shape.
inline std::uint64_t digest(std::span<const std::size_t> values, std::uint64_t seed = 0) noexcept {
    const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    return std::hash<std::string_view>{}(bytes) + 31 * seed;
}

// Member 0 starts the real operation at once, to fix its place in the order, but the operation leaves
// the buffers alone until the gate opens: when all members have called, and agree.
class crew final : public std::enable_shared_from_this<crew>, completion {
public:
    enum class gate { closed, open, broken };

    // One member's request.
    class seat final : public operation {
    public:
        seat(std::shared_ptr<crew> of, int index) noexcept
            : operation(nullptr), crew_(std::move(of)), index_(index) {}

        bool withdraw() noexcept override { return crew_->withdraw(); }
        bool assist() noexcept override { return crew_->help(index_); }
        void watch(sleep_plan& plan) override { crew_->watch(plan); }
        station* dependency() noexcept override { return crew_->home_.get(); }

    private:
        std::shared_ptr<crew> crew_;
        int index_;
    };

    crew(int size, std::shared_ptr<station> home) : missing_(size), home_(std::move(home)) {
        seats_.reserve(static_cast<std::size_t>(size));
    }

    gate state() const noexcept { return gate_; }

    // Why the gate is broken.
    error fault() const { return {fault_->code, fault_->text}; }

    // Endpoints that members drive until the end, and lend as lanes. Complete once the gate is open.
    const std::vector<station*>& lanes() const noexcept { return lanes_; }

    task_board& board() noexcept { return board_; }

    // By member 0, holding the endpoint, before it starts `work` and before it joins.
    void adopt(std::unique_ptr<operation> work, bool on_loan) noexcept {
        const std::scoped_lock lock(mutex_);
        work->watcher = this;
        work_ = std::move(work);
        keep_alive_ = shared_from_this();
        on_loan_ = on_loan;
        board_.bell.ring();  // members that already sleep must now watch the endpoint too
    }

    // Whether this call is on the endpoint of the first. Only then may member 0 start anything.
    bool is_at(const station& home) const noexcept { return home_.get() == &home; }

    std::unique_ptr<operation> join(int index, const joint_call& call, station* lane) {
        auto own = std::make_unique<seat>(shared_from_this(), index);
        const std::scoped_lock lock(mutex_);
        if (lane != nullptr) lanes_.push_back(lane);
        if (first_.comm == nullptr) first_ = call;
        if (call != first_ && !fault_) {
            fault_ = describe({errc::mismatch, difference(call)});
        }
        seats_.push_back(own.get());
        arrive(1);
        return own;
    }

    // For members whose call was refused, or will never come.
    void resign(cause why, int members = 1) noexcept {
        const std::scoped_lock lock(mutex_);
        if (!fault_) fault_ = std::move(why);
        arrive(members);
    }

private:
    std::string difference(const joint_call& call) const {
        if (call.operation != first_.operation) {
            return text("one member calls ", first_.operation, " and another ", call.operation);
        }
        return text("the members pass different arguments to ", call.operation);
    }

    cause describe(const cause& why) const {
        return {why.code, home_->site("agent group").failure(why.code, why.text).what()};
    }

    void arrive(int members) noexcept {
        missing_ -= members;
        if (missing_ <= 0) {
            gate_ = fault_ ? gate::broken : gate::open;
            home_->ring();
        }
        conclude();
    }

    void complete() noexcept override {
        std::shared_ptr<crew> last;
        const std::scoped_lock lock(mutex_);
        last = std::move(keep_alive_);
        if (on_loan_.exchange(false)) home_->end_loan();
        conclude();
    }

    // Finishes the seats, if nothing runs any more and no call is missing or the job has failed.
    void conclude(const cause* failed = nullptr) noexcept {
        if (keep_alive_) return;
        if (failed == nullptr) failed = home_->fate().verdict();
        if (missing_ > 0 && failed == nullptr) return;
        std::optional<cause> failure = work_ && work_->failure ? cause_of(work_->failure) : fault_;
        if (!failure && failed != nullptr && (!work_ || missing_ > 0)) failure = describe(*failed);
        for (seat* each : seats_) {
            if (work_) each->result = work_->result;
            if (failure) each->spoil(error(failure->code, failure->text));
            each->finish();
        }
        seats_.clear();
        board_.bell.ring();
    }

    bool withdraw() noexcept {
        if (const std::scoped_lock lock(mutex_); !work_ && missing_ > 0) {  // member 0 has yet to call
            if (!fault_ && first_.operation == "recv") fault_ = describe({errc::cancelled, "cancelled"});
            return fault_ && fault_->code == errc::cancelled;
        }
        const thread_state* me = &thread_state::get();
        if (home_->held_by(me)) return on_loan_ && work_->withdraw();
        // An agent that made the loan from a handler still holds the endpoint, hence the deadline.
        for (const auto deadline = clock::now() + 1s; on_loan_ && clock::now() < deadline;
             std::this_thread::yield()) {
            if (!home_->try_hold(me)) continue;
            const bool withdrawn = !work_->done() && work_->withdraw();
            home_->release();
            return withdrawn;
        }
        return false;
    }

    bool help(int index) noexcept {
        if (board_.work(index % 2 == 0 ? end::front : end::back)) return true;
        if (on_loan_ && home_->drive(&thread_state::get())) return true;
        if (const cause* const failed = home_->fate().reason()) {
            const std::scoped_lock lock(mutex_);
            conclude(failed);
        }
        return false;
    }

    void watch(sleep_plan& plan) {
        plan.listen(board_.bell);
        if (on_loan_) home_->prepare_sleep(&thread_state::get(), plan);
        if (home_->fate().halted()) plan.limit(nap);
    }

    std::mutex mutex_;
    int missing_;
    joint_call first_;
    std::optional<cause> fault_;
    std::vector<seat*> seats_;
    std::vector<station*> lanes_;
    std::unique_ptr<operation> work_;
    std::shared_ptr<crew> keep_alive_;  // while work_ runs
    const std::shared_ptr<station> home_;
    std::atomic<gate> gate_{gate::closed};
    std::atomic<bool> on_loan_{false};  // member 0 does not wait, so the others drive its endpoint
    task_board board_;
};

inline crew::gate gate_of(const crew* group) noexcept {
    return group != nullptr ? group->state() : crew::gate::open;
}

// Lets the members of an operation's group, if it has one, share a task.
inline void offer(crew* group, const std::shared_ptr<task>& work) {
    if (group != nullptr) group->board().offer(work);
}

}  // namespace weft::detail
