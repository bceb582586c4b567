// How a thread waits: it drives its endpoints while it spins, then yields, then sleeps.
#pragma once

#include <weft/detail/function_ref.hpp>
#include <weft/error.hpp>
#include <weft/progress/caretaker.hpp>
#include <weft/progress/crowding.hpp>
#include <weft/progress/thread_state.hpp>

#include <thread>

namespace weft::detail {

// Rounds between two looks at the clock, which costs as much as three idle rounds.
inline constexpr int rounds_per_visit = 128;

// Idle rounds before a thread starts to yield: some 4 µs, the cost of a switch there and back.
inline constexpr int spin_rounds = 200;

// Some 0.5 µs: several hops between cores.
inline constexpr int glimpse_looks = 500;

// Waking a sleeper takes up to 60 µs, so a thread yields for several times that before it sleeps.
inline constexpr clock::duration yield_time = 300us;

// One bounded round over this thread's endpoints and, now and then, the unattended ones.
inline bool progress(thread_state& me) noexcept {
    bool advanced = false;
    me.for_each_endpoint([&](drivable& endpoint) { advanced |= endpoint.drive(&me); });
    if (me.eager_visits > 0) {
        --me.eager_visits;
        advanced |= caretaker::get().visit(me);
    } else if (--me.rounds_to_visit <= 0) {
        me.rounds_to_visit = rounds_per_visit;
        advanced |= caretaker::get().visit_if_due(me, clock::now());
    }
    return advanced;
}

// A round for a caller that polls: the next may be far off, or follow at once in a spin of its own.
inline bool progress_once(thread_state& me, function_ref<bool()> assist = {}) {
    if (me.in_handler) return false;
    me.rounds_to_visit = 0;
    bool advanced = progress(me);
    if (assist) advanced |= assist();
    if (!advanced && crowding::crowded()) std::this_thread::yield();
    return advanced;
}

struct goal {
    function_ref<bool()> reached;
    function_ref<bool()> assist{};            // further work for each round; true if it advanced
    function_ref<void(sleep_plan&)> watch{};  // further wake-ups
    clock::time_point deadline = clock::time_point::max();
};

class waiting {
public:
    waiting(const goal& until, int spins) : me_(thread_state::get()), until_(until), spins_(spins) {}
    waiting(waiting&&) = delete;
    ~waiting() {
        if (slept_) caretaker::get().hand_over();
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
        if (spins_ > 0 && !crowding::crowded()) {
            --spins_;
            return relax();
        }
        const clock::time_point now = clock::now();
        if (yields_++ == 0) idle_since_ = now;
        if (yields_ > least_yields && now - idle_since_ > yield_time) {
            yields_ = least_yields;
            sleep(now);
        } else if (!caretaker::get().visit_if_due(me_, now)) {
            std::this_thread::yield();
        }
    }

    [[gnu::noinline]] void sleep(clock::time_point now) {
        slept_ = true;
        caretaker& house = caretaker::get();
        struct watcher_role {
            caretaker::rosters watched;
            bool taken = false;
            ~watcher_role() {
                if (taken) caretaker::get().stop_watching();
            }
        } role;
        sleep_plan plan(me_.sleeper);
        if (until_.deadline != clock::time_point::max()) plan.limit(until_.deadline - now);
        role.taken = house.stand_by(plan);
        if (role.taken) role.watched = house.watch(me_, plan);
        me_.for_each_endpoint([&](drivable& endpoint) { endpoint.prepare_sleep(&me_, plan); });
        if (until_.watch) until_.watch(plan);
        me_.eager_visits = 0;
        plan.sleep([&] { return !(role.taken && house.visit(me_)) && !round() && !until_.reached(); });
        if (role.taken) house.visit(me_);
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

[[gnu::noinline]] inline void look_around(thread_state& me) noexcept {
    me.rounds_to_visit = 0;
    progress(me);
    me.rounds_to_visit = rounds_per_visit;
}

// Whether a thread may spin on one endpoint alone. A thread whose waits all end within the spin still
// owes the rest of the process a round now and then, and makes it here: so ask before looking at any state.
[[gnu::always_inline]] inline bool may_spin(thread_state& me, const drivable& endpoint) noexcept {
    if (--me.rounds_to_visit <= 0) [[unlikely]]
        look_around(me);
    return me.has_one_endpoint() && endpoint.held_by(&me) && !crowding::crowded();
}

// Watches one word of memory and does nothing else: a pause or a round would add a third to a hop.
[[gnu::always_inline]] inline bool glimpse(auto reached, int looks = glimpse_looks) {
    for (; looks > 0; --looks) {
        if (reached()) return true;
    }
    return false;
}

// Waits for something that polling `endpoint` brings about. Given its final type, no call is virtual.
template <std::derived_from<drivable> Endpoint>
void await(Endpoint& endpoint, auto reached) {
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

inline void refuse_in_handler(call_site site) {
    if (const thread_state* me = thread_state::current(); me != nullptr && me->in_handler) [[unlikely]] {
        refuse(site, errc::invalid_argument, "an active-message handler must not wait");
    }
}

}  // namespace weft::detail
