// Something that makes progress when a thread polls it, one thread at a time.
#pragma once

#include <weft/detail/hardware.hpp>
#include <weft/progress/mailbox.hpp>
#include <weft/progress/sleeper.hpp>

#include <atomic>
#include <thread>

namespace weft::detail {

class thread_state;

enum class effort {
    light,     // only memory is polled: for a spin, where a thorough round soon follows
    thorough,  // the network too
};

// Its lock is the identity of the thread that holds it. The agent of a funneled endpoint keeps the
// hold from attaching to detaching, so one comparison both admits its calls and spares them the lock.
class drivable {
public:
    drivable() = default;
    drivable(drivable&&) = delete;
    virtual ~drivable() = default;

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
        if (held_by(thread)) return poll(effort::thorough);
        if (!try_hold(thread)) return false;
        const bool advanced = poll(effort::thorough);
        release();
        if (advanced) ring();  // it may have finished what another thread sleeps on
        return advanced;
    }

    // Arranges for work that arrives from now on to end the sleep.
    void prepare_sleep(const thread_state* thread, sleep_plan& plan) {
        plan.listen(bell_);
        const bool kept = held_by(thread);
        if (!kept && !try_hold(thread)) return plan.limit(nap / 4);  // the holder may leave work behind
        const bool advanced = arm(plan);
        if (!kept) release();
        if (advanced) ring();
    }

    void ring() noexcept { bell_.ring(); }

    void post(mail& item) noexcept {
        mailbox_.push(item);
        ring();
    }

protected:
    // By the holder: adds its wake-ups to the plan, then polls. True if anything advanced.
    virtual bool arm(sleep_plan&) noexcept = 0;

    bool open_mail() noexcept {
        if (mailbox_.empty()) [[likely]]
            return false;
        mailbox_.open_all();
        return true;
    }

private:
    alignas(apart) bell bell_;
    alignas(apart) mailbox mailbox_;
    alignas(apart) std::atomic<const void*> holder_{this};  // `this` while free: null is a new thread
};

}  // namespace weft::detail
