// How a thread waits: it drives its endpoints while it spins, then yields, then sleeps.
#pragma once

#include <weft/detail/progress/operation.hpp>

namespace weft::detail {

// Rounds between two looks at the clock, which costs as much as three idle rounds.
inline constexpr int rounds_per_visit = 128;

// Idle rounds before a thread starts to yield: some 4 µs, the cost of a switch there and back.
inline constexpr int spin_rounds = 200;

// Some 0.5 µs: several hops between cores.
inline constexpr int brief_spin_loads = 500;

// Waking a sleeper takes up to 60 µs. So a thread yields for several times that before it sleeps, and with a
// core of its own, until that is a small part of its wait.
inline constexpr clock::duration shared_yield_time = 300us;
inline constexpr clock::duration own_yield_time = 3ms;

// One round over everything unattended.
[[gnu::noinline]] inline bool poll_background(thread_state& me) noexcept {
    constexpr int eager_rounds = 64;
    bool advanced = false;
    for (const auto all = background::get().snapshot(); const auto& each : *all)
        each->for_each_unattended([&](engine& target) { advanced |= target.drive(&me); });
    if (advanced) me.eager_visits = eager_rounds;
    return advanced;
}

inline bool poll_background_if_due(thread_state& me, clock::time_point now) noexcept {
    if (!background::get().claim_round(now)) return false;
    const bool advanced = poll_background(me);
    background::get().end_round(now, advanced);
    return advanced;
}

[[gnu::noinline]] inline void watch_background(const thread_state& me, wait_set& wakeups) {
    for (const auto& each : background::get().watch(wakeups))
        each->for_each_unattended([&](engine& target) { target.prepare_sleep(&me, wakeups); });
}

inline void watch_endpoints(thread_state& me, wait_set& wakeups) {
    me.for_each_endpoint([&](engine& endpoint) { endpoint.prepare_sleep(&me, wakeups); });
}

// One bounded round over this thread's endpoints and, now and then, the unattended ones.
inline bool progress(thread_state& me) noexcept {
    bool advanced = false;
    me.for_each_endpoint([&](engine& endpoint) { advanced |= endpoint.drive(&me); });
    if (me.eager_visits > 0) {
        --me.eager_visits;
        advanced |= poll_background(me);
    } else if (--me.rounds_to_visit <= 0) {
        me.rounds_to_visit = rounds_per_visit;
        advanced |= poll_background_if_due(me, clock::now());
    }
    return advanced;
}

// A round for a caller that polls: the next may be far off, or follow at once in a spin of its own.
inline bool progress_once(thread_state& me, function_ref<bool()> assist = {}) {
    if (me.in_handler) return false;
    me.rounds_to_visit = 0;
    bool advanced = progress(me);
    if (assist) advanced |= assist();
    if (!advanced && cores::oversubscribed()) std::this_thread::yield();
    return advanced;
}

class waiting {
public:
    waiting(const goal& until, int spins) : me_(thread_state::get()), until_(until), spins_(spins) {}
    waiting(waiting&&) = delete;
    ~waiting() {
        if (lasting_) end_lasting();
    }

    // False if the deadline came first.
    bool run() {
        while (!until_.reached()) {
            const bool advanced = round();
            if (until_.timed() && clock::now() >= until_.deadline) return until_.reached();
            if (!advanced) {
                idle();
                continue;
            }
            spins_ = spin_rounds;
            yields_ = 0;
            if (++advances_ % advances_per_rest == 0) rest_awake(clock::now());
        }
        return true;
    }

private:
    // Among many threads a single yield can outlast the time for them, and a few are cheaper than a sleep.
    static constexpr int least_yields = 8;
    // A wait that always has work may stall too.
    static constexpr unsigned advances_per_rest = 1 << 12;

    bool round() {
        const bool advanced = progress(me_);
        return (until_.assist && until_.assist()) || advanced;
    }

    void for_each_job(auto visit) {
        if (until_.job != nullptr) return visit(*until_.job);
        const job_state* last = nullptr;
        me_.for_each_endpoint([&](const engine& each) {
            if (std::exchange(last, &each.job()) != &each.job()) visit(each.job());
        });
    }

    void idle() {
        if (spins_ > 0 && !cores::oversubscribed()) {
            --spins_;
            return relax();
        }
        const clock::time_point now = clock::now();
        if (yields_++ == 0) start_yielding(now);
        if (policy_ == wait_policy::sleep || (yields_ > least_yields && now > yield_until_)) {
            yields_ = least_yields;
            policy_ == wait_policy::spin ? rest_awake(now) : sleep(now);
        } else if (!poll_background_if_due(me_, now)) {
            std::this_thread::yield();
        }
    }

    void start_yielding(clock::time_point now) {
        since_ = std::min(since_, now);
        const bool patient = !lasting_ && !cores::oversubscribed();
        yield_until_ = now + (patient ? own_yield_time : shared_yield_time);
        for_each_job([&](const job_state& each) { policy_ = each.waiting; });
    }

    [[gnu::noinline]] void sleep(clock::time_point now) {
        begin_lasting(now);

        struct watcher_role {
            bool taken = false;
            ~watcher_role() {
                if (taken) background::get().stop_watching();
            }
        } role;
        wait_set wakeups(me_.sleeper);
        if (until_.timed()) wakeups.limit(until_.deadline - now);
        role.taken = background::get().stand_by(wakeups);
        if (role.taken) watch_background(me_, wakeups);
        watch_endpoints(me_, wakeups);
        if (until_.watch) until_.watch(wakeups);
        wakeups.limit(consult_monitors(now) - now);
        me_.eager_visits = 0;
        wakeups.sleep([&] { return !(role.taken && poll_background(me_)) && !round() && !until_.reached(); },
                      me_.awake);
        if (role.taken) poll_background(me_);
        if (me_.eager_visits > 0) yields_ = 0;
    }

    // What a sleep does for others, in a wait that takes none.
    [[gnu::noinline]] void rest_awake(clock::time_point now) {
        begin_lasting(now);
        poll_background_if_due(me_, now);
        consult_monitors(now);
        yield_until_ = now + short_sleep;
        const unlocked rests(me_.awake);
        std::this_thread::yield();
        for_each_job([](const job_state& each) {
            while (each.inspectors > 0) std::this_thread::yield();
        });
    }

    // Returns when to do so again.
    clock::time_point consult_monitors(clock::time_point now) {
        clock::time_point next = clock::time_point::max();
        if (until_.timed() || until_.idles) return next;
        for_each_job([&](const job_state& each) {
            const clock::time_point due = since_ + each.patience;
            if (each.monitor != nullptr)
                next = std::min(next, now < due ? due : each.monitor->attend(*lasting_, now));
        });
        return next;
    }

    // A generalized request may wait within a wait.
    void begin_lasting(clock::time_point now) {
        if (lasting_) return;
        since_ = std::min(since_, now);
        outer_ = me_.lasting_wait;
        if (outer_ == nullptr) me_.awake.lock();
        me_.lasting_wait = &lasting_.emplace(long_wait{until_, since_});
    }

    [[gnu::noinline]] void end_lasting() noexcept {
        me_.lasting_wait = outer_;
        if (outer_ == nullptr) me_.awake.unlock();
        background::get().hand_over();
    }

    thread_state& me_;
    const goal& until_;
    int spins_;
    int yields_ = 0;
    unsigned advances_ = 0;
    wait_policy policy_ = wait_policy::adaptive;
    clock::time_point since_ = clock::time_point::max();
    clock::time_point yield_until_;
    std::optional<long_wait> lasting_;
    const long_wait* outer_ = nullptr;
};

[[gnu::noinline]] inline bool wait(const goal& until, int spins = spin_rounds) {
    return waiting(until, spins).run();
}

[[gnu::noinline]] inline void poll_everything(thread_state& me) noexcept {
    me.rounds_to_visit = 0;
    progress(me);
    me.rounds_to_visit = rounds_per_visit;
}

// Whether a thread may spin on the endpoint that it holds, and on that alone. One whose waits all end within
// the spin still owes the rest of the process a round now and then. It is then refused, and makes that round
// in await(), where its operation has its place before any handler runs.
[[gnu::always_inline]] inline bool may_spin(thread_state& me) noexcept {
    return --me.rounds_to_visit > 0 && me.has_one_endpoint() && !cores::oversubscribed();
}

[[gnu::always_inline]] inline bool may_spin(thread_state& me, const engine& endpoint) noexcept {
    return may_spin(me) && endpoint.held_by(&me);
}

// Watches one word of memory and does nothing else: a pause or a round would add a third to a hop.
[[gnu::always_inline]] inline bool spin_briefly(auto reached, int looks = brief_spin_loads) {
    for (; looks > 0; --looks)
        if (reached()) return true;
    return false;
}

// Waits for something that polling `endpoint` brings about. Given its final type, no call is virtual.
template <std::derived_from<engine> Endpoint>
[[gnu::always_inline]] inline void await(Endpoint& endpoint, std::predicate auto reached,
                                         const auto& describe) {
    thread_state& me = thread_state::get();
    if (me.rounds_to_visit <= 1) [[unlikely]]
        poll_everything(me);
    if (reached()) return;
    int spins = spin_rounds;
    if (may_spin(me, endpoint)) {
        for (; spins > 0; --spins) {
            const bool advanced = endpoint.poll(effort::light);
            if (reached()) return;
            if (!advanced) relax();
        }
    }
    wait({.reached = reached, .describe = describe}, spins);
}

// One copy of the loop serves all operations.
template <std::derived_from<engine> Endpoint>
[[gnu::noinline]] void await(Endpoint& endpoint, const operation& op, const char* call = nullptr) {
    await(
        endpoint, [&] { return op.done(); },
        [&](wait_description& into) { into.call = call, op.describe_wait(into); });
}

inline void refuse_in_handler(call_site site) {
    if (const thread_state* me = thread_state::current(); me != nullptr && me->in_handler) [[unlikely]]
        refuse(site, errc::invalid_argument, "an active-message handler must not wait");
}

}  // namespace weft::detail
