// An endpoint as threads see it: who is attached, at which level, and who may enter.
#pragma once

#include <weft/error.hpp>
#include <weft/profile.hpp>
#include <weft/progress/caretaker.hpp>
#include <weft/progress/drivable.hpp>
#include <weft/progress/fate.hpp>
#include <weft/progress/thread_state.hpp>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

namespace weft::detail {

class station : public drivable {
public:
    // Holds the station for one call by an agent. With `Rings`, the call may have left work behind.
    template <bool Rings>
    class basic_entry {
    public:
        basic_entry(station& target, const char* operation) {
            if (!target.held_by(thread_state::current())) [[unlikely]] {
                target.enter(operation);
                entered_ = &target;
            }
        }
        basic_entry(basic_entry&&) = delete;
        ~basic_entry() {
            if (entered_ != nullptr) [[unlikely]]
                entered_->leave(Rings);
        }

    private:
        station* entered_ = nullptr;
    };

    // While the holder runs a handler of this endpoint.
    class handling {
    public:
        handling(station& at, thread_state& me) noexcept : at_(at), me_(me) {
            at.in_handler_ = me.in_handler = true;
        }
        handling(handling&&) = delete;
        ~handling() { at_.in_handler_ = me_.in_handler = false; }

    private:
        station& at_;
        thread_state& me_;
    };

    using entry = basic_entry<true>;
    using glance = basic_entry<false>;

    station(detail::fate& job, roster& peers, int world_rank, thread_level level)
        : fate_(job), world_rank_(world_rank), level_(level), roster_(peers), listing_(peers.add(*this)) {}

    detail::fate& fate() const noexcept { return fate_; }
    int world_rank() const noexcept { return world_rank_; }
    call_site site(const char* operation) const noexcept { return {operation, world_rank_}; }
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

    [[gnu::cold]] void detach(attachment& agent) noexcept {
        const std::scoped_lock lock(mutex_);
        if (std::erase(agents_, &agent) == 0) return;
        agent.ended = true;
        const auto same_thread = [&](const attachment* other) { return other->thread == agent.thread; };
        if (std::ranges::none_of(agents_, same_thread)) give_up(agent.thread);
    }

    [[gnu::cold]] void set_level(thread_level level) {
        const call_site call = site("set_thread_level");
        const thread_state& me = thread_state::get();
        if (me.in_handler) refuse(call, errc::invalid_argument, "a handler must not change a level");
        const std::scoped_lock lock(mutex_);
        if (!agents_.empty()) require_agent(call.operation);
        if (level == thread_level::funneled && has_agent_besides(&me)) {
            refuse(call, errc::thread_level, "several threads are attached: all but one must detach first");
        }
        if (level_.exchange(level) == level || agents_.empty()) return;
        level == thread_level::funneled ? keep(&me) : give_up(&me);
    }

    // While a loan lasts the agent locks like any other thread, so that others can drive the endpoint.
    void begin_loan() noexcept {
        ++loans_;
        const thread_state* me = thread_state::current();
        if (held_by(me) && !in_handler_) release();
    }
    void end_loan() noexcept { --loans_; }

    // Detaches the agents, none of which is inside a call, and admits no new one.
    [[gnu::cold]] void close_doors() noexcept {
        const std::scoped_lock lock(mutex_);
        closed_ = true;
        for (attachment* agent : std::exchange(agents_, {})) {
            agent->ended = true;
            give_up(agent->thread);
        }
    }

private:
    bool has_agent_besides(const thread_state* thread) const noexcept {
        return std::ranges::any_of(agents_, [&](const attachment* agent) { return agent->thread != thread; });
    }

    void keep(const thread_state* thread) noexcept {
        if (loans_ == 0 && !held_by(thread)) hold(thread);
        roster_.mark(listing_, false);
    }

    // A handler's hold is not its thread's to give up: it belongs to the round that runs the handler.
    void give_up(const thread_state* thread) noexcept {
        if (held_by(thread) && !(thread == thread_state::current() && in_handler_)) release();
        if (!agents_.empty() && level_ == thread_level::funneled) return;
        roster_.mark(listing_, true);
        caretaker::get().reconsider();
    }

    [[gnu::noinline]] void enter(const char* operation) {
        require_agent(operation);
        hold(thread_state::current());
    }

    [[gnu::noinline]] void leave(bool rings) noexcept {
        if (level_ == thread_level::funneled && loans_ == 0) return;  // the loans are over: it is kept again
        release();
        if (rings) ring();
    }

    detail::fate& fate_;
    const int world_rank_;
    std::atomic<thread_level> level_;
    std::atomic<int> loans_{0};
    std::atomic<bool> closed_{false};
    roster& roster_;
    roster::entry& listing_;
    std::mutex mutex_;
    std::vector<attachment*> agents_;
    bool in_handler_ = false;  // the holder is running one of this endpoint's handlers
};

// Why a job that this thread takes part in is over, or null. What it waits for may then never happen.
inline const cause* failure_around(const thread_state& me) noexcept {
    const auto job_of = [](const attachment& entry) -> fate& {
        return static_cast<station&>(*entry.endpoint).fate();
    };
    const attachment* const failed = me.find([&](const attachment& entry) { return job_of(entry).halted(); });
    return failed != nullptr ? job_of(*failed).reason() : nullptr;
}

}  // namespace weft::detail
