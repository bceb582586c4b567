// How a thread waits: it drives its endpoints while it spins, then yields, then sleeps.
#pragma once

#include <weft/detail/api/function_ref.hpp>
#include <weft/detail/api/request_calls.hpp>
#include <weft/detail/progress/engine.hpp>

namespace weft::detail {

// Rounds between two looks at the clock, which costs as much as three idle rounds.
inline constexpr int rounds_per_visit = 128;

// Idle rounds before a thread starts to yield: some 4 µs, the cost of a switch there and back.
inline constexpr int spin_rounds = 200;

// Some 0.5 µs: several hops between cores.
inline constexpr int brief_spin_loads = 500;

// Waking a sleeper takes up to 60 µs, so a thread yields for several times that before it sleeps.
inline constexpr clock::duration yield_time = 300us;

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
    return background::get().claim_round(now) && poll_background(me);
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

struct goal {
    function_ref<bool()> reached;
    function_ref<bool()> assist{};          // further work for each round; true if it advanced
    function_ref<void(wait_set&)> watch{};  // further wake-ups
    clock::time_point deadline = clock::time_point::max();
};

class waiting {
public:
    waiting(const goal& until, int spins) : me_(thread_state::get()), until_(until), spins_(spins) {}
    waiting(waiting&&) = delete;
    ~waiting() {
        if (slept_) background::get().hand_over();
    }

    // False if the deadline came first.
    bool run() {
        const bool timed = until_.deadline != clock::time_point::max();
        while (!until_.reached()) {
            const bool advanced = round();
            if (timed && clock::now() >= until_.deadline) return until_.reached();
            if (advanced) {
                spins_ = spin_rounds;
                yields_ = 0;
            } else {
                idle();
            }
        }
        return true;
    }

private:
    // Among many threads a single yield can outlast yield_time, and a few are cheaper than a sleep.
    static constexpr int least_yields = 8;

    bool round() {
        const bool advanced = progress(me_);
        return (until_.assist && until_.assist()) || advanced;
    }

    void idle() {
        if (spins_ > 0 && !cores::oversubscribed()) {
            --spins_;
            return relax();
        }
        const clock::time_point now = clock::now();
        if (yields_++ == 0) idle_since_ = now;
        if (yields_ > least_yields && now - idle_since_ > yield_time) {
            yields_ = least_yields;
            sleep(now);
        } else if (!poll_background_if_due(me_, now)) {
            std::this_thread::yield();
        }
    }

    [[gnu::noinline]] void sleep(clock::time_point now) {
        slept_ = true;

        struct watcher_role {
            bool taken = false;
            ~watcher_role() {
                if (taken) background::get().stop_watching();
            }
        } role;
        wait_set wakeups(me_.sleeper);
        if (until_.deadline != clock::time_point::max()) wakeups.limit(until_.deadline - now);
        role.taken = background::get().stand_by(wakeups);
        if (role.taken) watch_background(me_, wakeups);
        watch_endpoints(me_, wakeups);
        if (until_.watch) until_.watch(wakeups);
        me_.eager_visits = 0;
        wakeups.sleep([&] { return !(role.taken && poll_background(me_)) && !round() && !until_.reached(); });
        if (role.taken) poll_background(me_);
        if (me_.eager_visits > 0) yields_ = 0;
    }

    thread_state& me_;
    const goal& until_;
    int spins_;
    int yields_ = 0;
    bool slept_ = false;
    clock::time_point idle_since_;
};

[[gnu::noinline]] inline bool wait(const goal& until, int spins = spin_rounds) {
    return waiting(until, spins).run();
}

[[gnu::noinline]] inline void poll_everything(thread_state& me) noexcept {
    me.rounds_to_visit = 0;
    progress(me);
    me.rounds_to_visit = rounds_per_visit;
}

// Whether a thread may spin on one endpoint alone. A thread whose waits all end within the spin still
// owes the rest of the process a round now and then, and makes it here: so ask before looking at any state.
[[gnu::always_inline]] inline bool may_spin(thread_state& me, const engine& endpoint) noexcept {
    if (--me.rounds_to_visit <= 0) [[unlikely]]
        poll_everything(me);
    return me.has_one_endpoint() && endpoint.held_by(&me) && !cores::oversubscribed();
}

// Watches one word of memory and does nothing else: a pause or a round would add a third to a hop.
[[gnu::always_inline]] inline bool spin_briefly(auto reached, int looks = brief_spin_loads) {
    for (; looks > 0; --looks)
        if (reached()) return true;
    return false;
}

// Waits for something that polling `endpoint` brings about. Given its final type, no call is virtual.
template <std::derived_from<engine> Endpoint>
void await(Endpoint& endpoint, std::predicate auto reached) {
    if (reached()) return;
    int spins = spin_rounds;
    if (may_spin(thread_state::get(), endpoint)) {
        for (; spins > 0; --spins) {
            const bool advanced = endpoint.poll(effort::light);
            if (reached()) return;
            if (!advanced) relax();
        }
    }
    wait({.reached = reached}, spins);
}

// One copy of the loop serves all operations.
template <std::derived_from<engine> Endpoint>
[[gnu::noinline]] void await(Endpoint& endpoint, const operation_state& op) {
    await(
        endpoint, [&] { return op.done(); });
}

inline void refuse_in_handler(call_site site) {
    if (const thread_state* me = thread_state::current(); me != nullptr && me->in_handler) [[unlikely]]
        refuse(site, errc::invalid_argument, "an active-message handler must not wait");
}

}  // namespace weft::detail
