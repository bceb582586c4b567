// One operation of an agent group: the members' calls join here, and find work to share.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/hash_map.hpp>
#include <weft/detail/progress/operation.hpp>
#include <weft/detail/progress/task.hpp>

namespace weft::detail {

// What the members of one operation must agree on.
struct group_signature {
    std::string_view operation;
    bool cancellable = false;  // before member 0 has called
    const void* comm = nullptr;
    const void* in = nullptr;
    const void* out = nullptr;
    std::size_t in_bytes = 0;
    std::size_t out_bytes = 0;
    int peer = 0;  // or the root
    int tag = 0;
    std::uint64_t shape = 0;  // a digest of what else describes it: counts, layout, element size
    int reduction = 0;        // which standard operation; zero, for any other, matches them all

    bool operator==(const group_signature&) const = default;
};

// For group_signature::shape.
inline std::uint64_t digest(std::span<const std::size_t> values, std::uint64_t seed = 0) noexcept {
    const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    return std::hash<std::string_view>{}(bytes) + 31 * seed;
}

// Member 0 starts the real operation at once, to fix its place in the order, but the operation leaves
// the buffers alone until the gate opens: when all members have called, and agree.
class group_call final : public std::enable_shared_from_this<group_call>, completion {
public:
    enum class gate { closed, open, broken };

    // One member's request.
    class member_op final : public operation {
    public:
        member_op(std::shared_ptr<group_call> of, int index, bool cancellable) noexcept
            : operation(nullptr), call_(std::move(of)), index_(index), cancellable_(cancellable) {}

        bool withdraw() noexcept override { return call_->withdraw(); }
        bool withdraw_dropped() noexcept override { return cancellable_ && withdraw(); }
        void describe_wait(wait_description& into) const override { call_->describe_wait(into); }
        bool assist() noexcept override { return call_->help(index_); }
        void watch(wait_set& wakeups) override { call_->watch(wakeups); }
        engine* dependency() noexcept override { return call_->owner_.get(); }

    private:
        std::shared_ptr<group_call> call_;
        int index_;
        bool cancellable_;
    };

    group_call(int size, std::shared_ptr<engine> owner) : missing_(size), owner_(std::move(owner)) {
        members_.reserve(static_cast<std::size_t>(size));
        ++owner_->operations_awaiting_threads;
    }

    gate state() const noexcept { return gate_; }

    // Why the gate is broken.
    error fault() const { return {fault_->code, fault_->text}; }

    // Endpoints that members drive until the end, and lend as lanes. Complete once the gate is open.
    const std::vector<engine*>& lanes() const noexcept { return lanes_; }

    task_queue& tasks() noexcept { return tasks_; }

    // By member 0, holding the endpoint, before it starts `work` and before it joins.
    [[gnu::cold]] void adopt(owned<operation> work, bool delegated) noexcept {
        const std::scoped_lock lock(mutex_);
        work->watcher = this;
        work_ = std::move(work);
        keep_alive_ = shared_from_this();
        delegated_ = delegated;
        owner_->operations_awaiting_threads += int{delegated};
        tasks_.sleepers.notify();  // members that already sleep must now watch the endpoint too
    }

    // Whether this call is on the endpoint of the first. Only then may member 0 start anything.
    bool is_at(const engine& owner) const noexcept { return owner_.get() == &owner; }

    [[gnu::cold]] owned<operation> join(int index, group_signature call, engine* lane) {
        auto own = make_owned<member_op>(shared_from_this(), index, call.cancellable);
        const std::scoped_lock lock(mutex_);
        if (lane != nullptr) lanes_.push_back(lane);
        if (first_.comm == nullptr) first_ = call;
        if (first_.reduction == 0) first_.reduction = call.reduction;
        if (call.reduction == 0) call.reduction = first_.reduction;
        if (call != first_ && !fault_) fault_ = describe({errc::mismatch, difference(call)});
        members_.push_back(own.get());
        arrive(1);
        return own;
    }

    // For members whose call was refused, or will never come.
    [[gnu::cold]] void resign(cause why, int members = 1) noexcept {
        const std::scoped_lock lock(mutex_);
        if (!fault_) fault_ = std::move(why);
        arrive(members);
    }

private:
    [[gnu::cold, gnu::noinline]] std::string difference(const group_signature& call) const {
        if (call.operation != first_.operation)
            return text("one member calls ", first_.operation, " and another ", call.operation);
        return text("the members pass different arguments to ", call.operation);
    }

    [[gnu::cold, gnu::noinline]] cause describe(const cause& why) const {
        return {why.code, owner_->site("agent group").failure(why.code, why.text).what()};
    }

    void arrive(int members) noexcept {
        missing_ -= members;
        if (missing_ <= 0) {
            if (gate_.exchange(fault_ ? gate::broken : gate::open) == gate::closed)
                --owner_->operations_awaiting_threads;
            owner_->notify();
        }
        conclude();
    }

    void complete() noexcept override {
        std::shared_ptr<group_call> last;
        const std::scoped_lock lock(mutex_);
        last = std::move(keep_alive_);
        if (delegated_.exchange(false)) owner_->end_delegation(), --owner_->operations_awaiting_threads;
        conclude();
    }

    // Finishes the members' requests, if nothing runs any more and no call is missing or the job has failed.
    [[gnu::cold]] void conclude(const cause* failed = nullptr) noexcept {
        if (keep_alive_) return;
        if (failed == nullptr) failed = owner_->job().failure();
        if (missing_ > 0 && failed == nullptr) return;
        std::optional<cause> failure = work_ && work_->failure ? cause_of(work_->failure) : fault_;
        if (!failure && failed != nullptr && (!work_ || missing_ > 0)) failure = describe(*failed);
        for (member_op* each : members_) {
            if (work_) each->result = work_->result;
            if (failure) each->set_error(error(failure->code, failure->text, failure->system));
            each->finish();
        }
        members_.clear();
        tasks_.sleepers.notify();
    }

    [[gnu::cold]] bool withdraw() noexcept {
        if (const std::scoped_lock lock(mutex_); !work_ && missing_ > 0) {  // member 0 has yet to call
            if (!fault_ && first_.cancellable) fault_ = describe({errc::cancelled, "cancelled"});
            return fault_ && fault_->code == errc::cancelled;
        }
        const thread_state* me = &thread_state::get();
        if (owner_->held_by(me)) return delegated_ && work_->withdraw();
        // An agent that delegated from a handler still holds the endpoint, hence the deadline.
        for (const auto deadline = clock::now() + 1s; delegated_ && clock::now() < deadline;
             std::this_thread::yield()) {
            if (!owner_->try_hold(me)) continue;
            const bool withdrawn = !work_->done() && work_->withdraw();
            owner_->release();
            return withdrawn;
        }
        return false;
    }

    // Once the gate is open, `work_` does not change.
    void describe_wait(wait_description& into) const {
        into.operation = "a call of an agent group that lacks members";
        if (state() == gate::open && work_) work_->describe_wait(into);
    }

    bool help(int index) noexcept {
        if (tasks_.work(index % 2 == 0 ? end::front : end::back)) return true;
        if (delegated_ && owner_->drive(&thread_state::get())) return true;
        if (const cause* const failed = owner_->job().reason()) {
            const std::scoped_lock lock(mutex_);
            conclude(failed);
        }
        return false;
    }

    void watch(wait_set& wakeups) {
        wakeups.listen(tasks_.sleepers);
        if (delegated_) owner_->prepare_sleep(&thread_state::get(), wakeups);
        if (owner_->job().halted()) wakeups.limit(short_sleep);
    }

    std::mutex mutex_;
    int missing_;
    group_signature first_;
    std::optional<cause> fault_;
    std::vector<member_op*> members_;
    std::vector<engine*> lanes_;
    owned<operation> work_;
    std::shared_ptr<group_call> keep_alive_;  // while work_ runs
    const std::shared_ptr<engine> owner_;
    std::atomic<gate> gate_{gate::closed};
    std::atomic<bool> delegated_{false};  // member 0 does not wait, so the others drive its endpoint
    task_queue tasks_;
};

// An agent group: the operations that some members have called, and others have yet to.
class group_state {
public:
    explicit group_state(int size) : calls_(static_cast<std::size_t>(size)) {}
    group_state(group_state&&) = delete;

    ~group_state() {
        for (const auto& [number, each] : forming_)
            each.call->resign(
                {errc::cancelled, "weft: agent group: it was destroyed before all members had called"},
                each.missing);
    }

    // The operation that this member's next call joins.
    [[gnu::cold]] std::shared_ptr<group_call> next_call(int index, std::shared_ptr<engine> owner) {
        const std::scoped_lock lock(mutex_);
        const int size = static_cast<int>(calls_.size());
        std::uint64_t& calls = calls_[static_cast<std::size_t>(index)];
        forming* next = forming_.find(calls);
        if (next == nullptr) {
            forming first{std::make_shared<group_call>(size, std::move(owner)), size};
            next = &(forming_[calls] = std::move(first));
        }
        std::shared_ptr<group_call> joined = next->call;
        if (--next->missing == 0) forming_.erase(calls);
        ++calls;
        return joined;
    }

private:
    struct forming {
        std::shared_ptr<group_call> call;
        int missing;
    };

    std::mutex mutex_;
    std::vector<std::uint64_t> calls_;          // by each member
    hash_map<std::uint64_t, forming> forming_;  // by the number of calls before
};

inline group_call::gate gate_of(const group_call* group) noexcept {
    return group != nullptr ? group->state() : group_call::gate::open;
}

// Lets the members of an operation's group, if it has one, share a task.
inline void offer(group_call* group, const std::shared_ptr<task>& work) {
    if (group != nullptr) group->tasks().offer(work);
}

}  // namespace weft::detail
