// A progress engine: what advances when a thread polls it, one thread at a time. Each endpoint is one, and so
// is the overlay, which has no agents.
#pragma once

#include <weft/detail/base/search.hpp>
#include <weft/detail/progress/comm_directory.hpp>
#include <weft/detail/progress/job_state.hpp>
#include <weft/detail/progress/mailbox.hpp>
#include <weft/profile.hpp>

namespace weft::detail {

enum class effort {
    light,     // only memory is polled: for a spin, where a thorough round soon follows
    thorough,  // the network too
};

// Its lock is the identity of the thread that holds it. The agent of a funneled endpoint keeps the
// hold from attaching to detaching, so one comparison both admits its calls and spares them the lock.
class engine {
public:
    // Holds the engine for one call by an agent. With `Notifies`, the call may have left work behind.
    template <bool Notifies>
    class basic_scope {
    public:
        basic_scope(engine& target, const char* operation) {
            if (!target.held_by(thread_state::current())) [[unlikely]] {
                target.enter(operation);
                entered_ = &target;
            }
        }
        basic_scope(basic_scope&&) = delete;
        ~basic_scope() {
            if (entered_ != nullptr) [[unlikely]]
                entered_->leave(Notifies);
        }

    private:
        engine* entered_ = nullptr;
    };

    // While the holder runs a handler of this endpoint. They nest if one destroys a request that is pending.
    class handling {
    public:
        handling(engine& at, thread_state& me) noexcept
            : at_(at),
              me_(me),
              engine_was_(std::exchange(at.in_handler_, true)),
              thread_was_(std::exchange(me.in_handler, true)) {}
        handling(handling&&) = delete;
        ~handling() { at_.in_handler_ = engine_was_, me_.in_handler = thread_was_; }

    private:
        engine& at_;
        thread_state& me_;
        const bool engine_was_;
        const bool thread_was_;
    };

    using call_scope = basic_scope<true>;
    using query_scope = basic_scope<false>;

    engine(job_state& job, engine_list& peers, int world_rank, thread_level level)
        : job_(job), world_rank_(world_rank), level_(level), list_(peers), listing_(peers.add(*this)) {}
    engine(engine&&) = delete;
    virtual ~engine() = default;

    // One bounded round, by the holder. True if anything advanced.
    virtual bool poll(effort) noexcept = 0;

    // Relaxed: only this thread can have stored its own identity.
    bool held_by(const thread_state* thread) const noexcept {
        return holder_.load(std::memory_order_relaxed) == thread;
    }

    bool try_hold(const thread_state* thread) noexcept {
        const void* expected = this;
        return holder_.load(std::memory_order_relaxed) == expected &&  // spares the line a write
               holder_.compare_exchange_strong(expected, thread);
    }

    void hold(const thread_state* thread) noexcept {
        for (int tries = 0; !try_hold(thread); ++tries) tries < 64 ? relax() : std::this_thread::yield();
    }

    // Pairs with the exchange in try_hold().
    void release() noexcept { holder_.store(this, std::memory_order_release); }

    // One round, unless another thread is at it.
    bool drive(const thread_state* thread) noexcept {
        if (held_by(thread)) return counted(poll(effort::thorough));
        if (!try_hold(thread)) return false;
        const bool advanced = counted(poll(effort::thorough));
        release();
        if (advanced) notify();  // it may have finished what another thread sleeps on
        return advanced;
    }

    // Arranges for work that arrives from now on to end the sleep.
    [[gnu::noinline]] void prepare_sleep(const thread_state* thread, wait_set& wakeups) {
        wakeups.listen(sleepers_);
        const bool kept = held_by(thread);
        if (!kept && !try_hold(thread))
            return wakeups.limit(short_sleep / 4);  // the holder may leave work behind
        const bool advanced = counted(arm(wakeups));
        if (!kept) release();
        if (advanced) notify();
    }

    // For the holder: it grows whenever a round advances, other than those of a thread's first spin.
    std::uint64_t activity() const noexcept { return activity_; }

    wait_queue& sleepers() noexcept { return sleepers_; }
    void notify() noexcept { sleepers_.notify(); }

    void post(mail& item) noexcept {
        mailbox_.push(item);
        notify();
    }

    bool has_mail() const noexcept { return !mailbox_.empty(); }

    job_state& job() const noexcept { return job_; }
    int world_rank() const noexcept { return world_rank_; }
    call_site site(const char* operation) const noexcept { return {operation, world_rank_}; }

    [[gnu::cold]] error failure(const char* operation, std::uint64_t context, errc code,
                                const std::string& why) {
        std::string name;
        comms.find(context, [&](const comm_listing& /*listed*/, const std::string& found) { name = found; });
        return site(operation).failure(code, why, name);
    }

    thread_level level() const noexcept { return level_; }
    bool unattended() const noexcept { return listing_.unattended; }

    bool admits(const thread_state* thread) const noexcept {
        return held_by(thread) || (thread != nullptr && thread->attached_to(*this));
    }

    void require_agent(const char* operation) const {
        if (admits(thread_state::current())) [[likely]]
            return;
        refuse(site(operation), errc::not_attached,
               closed_ ? "its endpoint set is closed" : "the calling thread is no agent of this endpoint");
    }

    [[gnu::cold]] void attach(attachment& agent) {
        const std::scoped_lock lock(mutex_);
        if (closed_) refuse(site("attach"), errc::not_attached, "its endpoint set is closed");
        if (level_ == thread_level::funneled && has_agent_besides(agent.thread)) {
            refuse(site("attach"), errc::thread_level,
                   "another thread is attached, and the level is funneled: raise it to multiple first");
        }
        agents_.push_back(&agent);
        if (level_ == thread_level::funneled) keep(agent.thread);
    }

    // While a thread is on its way to attach, the background leaves a funneled endpoint to it.
    [[gnu::cold]] void expect_agent(bool expected) noexcept {
        const std::scoped_lock lock(mutex_);
        if (level_ == thread_level::funneled && agents_.empty()) list_.mark(listing_, !expected);
    }

    [[gnu::cold]] void detach(attachment& agent) noexcept {
        const std::scoped_lock lock(mutex_);
        if (!drop(agents_, &agent)) return;
        agent.ended = true;
        const auto same_thread = [&](const attachment* other) { return other->thread == agent.thread; };
        if (!any_of(agents_, same_thread)) give_up(agent.thread);
    }

    [[gnu::cold]] void set_level(thread_level level) {
        const call_site call = site("set_thread_level");
        const thread_state& me = thread_state::get();
        if (me.in_handler) refuse(call, errc::invalid_argument, "a handler must not change a level");
        const std::scoped_lock lock(mutex_);
        if (!agents_.empty()) require_agent(call.operation);
        if (level == thread_level::funneled && has_agent_besides(&me))
            refuse(call, errc::thread_level, "several threads are attached: all but one must detach first");
        if (level_.exchange(level) == level) return;
        if (agents_.empty()) return list_.mark(listing_, true);
        level == thread_level::funneled ? keep(&me) : give_up(&me);
    }

    // While it delegates, the agent locks like any other thread, so that others can drive the endpoint.
    void begin_delegation() noexcept {
        ++delegations_;
        const thread_state* me = thread_state::current();
        if (held_by(me) && !in_handler_) release();
    }
    void end_delegation() noexcept { --delegations_; }

    // Detaches the agents, none of which is inside a call, and admits no new one.
    [[gnu::cold]] void detach_all() noexcept {
        const std::scoped_lock lock(mutex_);
        closed_ = true;
        for (attachment* agent : std::exchange(agents_, {})) {
            agent->ended = true;
            give_up(agent->thread);
        }
    }

    // From any thread. Visits each thread that is attached, unless one is attaching or detaching just now.
    [[gnu::cold]] bool try_for_each_agent(function_ref<void(const thread_state&)> visit) {
        const std::unique_lock lock(mutex_, std::try_to_lock);
        if (!lock) return false;
        for (auto each = agents_.begin(); each != agents_.end(); ++each) {
            const auto same_thread = [&](const attachment* other) {
                return other->thread == (*each)->thread;
            };
            if (std::none_of(agents_.begin(), each, same_thread)) visit(*(*each)->thread);
        }
        return true;
    }

    comm_directory comms;
    // They may await a thread that is no agent here, so no deadlock can be proven: a group's call, a
    // composite with an event or a generalized request, or a partitioned send with a part that is not ready.
    std::atomic<int> operations_awaiting_threads{0};

protected:
    bool counted(bool advanced) noexcept { return activity_ += std::uint64_t{advanced}, advanced; }

    // By the holder: adds its wake-ups to the set, then polls. True if anything advanced.
    virtual bool arm(wait_set&) noexcept = 0;

    bool deliver_mail() noexcept {
        if (mailbox_.empty()) [[likely]]
            return false;
        mailbox_.deliver_all();
        return true;
    }

private:
    bool has_agent_besides(const thread_state* thread) const noexcept {
        return any_of(agents_, [&](const attachment* agent) { return agent->thread != thread; });
    }

    void keep(const thread_state* thread) noexcept {
        if (delegations_ == 0 && !held_by(thread)) hold(thread);
        list_.mark(listing_, false);
    }

    // A handler's hold is not its thread's to give up: it belongs to the round that runs the handler.
    void give_up(const thread_state* thread) noexcept {
        if (held_by(thread) && !(thread == thread_state::current() && in_handler_)) release();
        if (!agents_.empty() && level_ == thread_level::funneled) return;
        list_.mark(listing_, true);
        background::get().reconsider();
    }

    [[gnu::noinline]] void enter(const char* operation) {
        require_agent(operation);
        hold(thread_state::current());
    }

    [[gnu::noinline]] void leave(bool notifies) noexcept {
        if (level_ == thread_level::funneled && delegations_ == 0)
            return;  // no delegation is left: it is kept again
        release();
        if (notifies) notify();
    }

    alignas(apart) wait_queue sleepers_;
    alignas(apart) mailbox mailbox_;
    alignas(apart) std::atomic<const void*> holder_{this};  // `this` while free: null is a new thread
    job_state& job_;
    const int world_rank_;
    std::atomic<thread_level> level_;
    std::atomic<int> delegations_{0};
    std::atomic<bool> closed_{false};
    engine_list& list_;
    engine_list::entry& listing_;
    std::mutex mutex_;
    std::vector<attachment*> agents_;
    std::uint64_t activity_ = 0;
    bool in_handler_ = false;  // the holder is running one of this endpoint's handlers
};

// Why a job that this thread takes part in is over, or null. What it waits for may then never happen.
inline const cause* failure_around(const thread_state& me) noexcept {
    const attachment* const failed =
        me.find([](const attachment& each) { return each.endpoint->job().halted(); });
    return failed != nullptr ? failed->endpoint->job().reason() : nullptr;
}

}  // namespace weft::detail
