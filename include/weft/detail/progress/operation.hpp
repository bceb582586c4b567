// What a request stands for.
#pragma once

#include <weft/detail/api/request_calls.hpp>
#include <weft/detail/progress/engine.hpp>

namespace weft::detail {

// Is told that something has ended, by the thread that ended it.
class completion {
public:
    virtual void complete() noexcept = 0;

protected:
    ~completion() = default;
};

// To the user, who thereby hears of it if it is the failure of a job: one of the thread's own, or that of
// `at`.
[[noreturn, gnu::cold, gnu::noinline]] inline void throw_failure(const std::exception_ptr& failure,
                                                                 const engine* at) {
    const cause why = cause_of(failure);
    const auto hears = [&](const engine& each) {
        if (const cause* const own = each.job().failure(); own != nullptr && own->code == why.code)
            each.job().reported = true;
    };
    thread_state::get().for_each_endpoint(hears);
    if (at != nullptr) hears(*at);
    remember_thrown(why.text.c_str());
    std::rethrow_exception(failure);
}

// An operation either belongs to an engine, whose holder advances it, or has no owner and is polled by
// the threads that wait for it. Once done it refers to nothing, so it can be destroyed at any time.
class operation : public operation_state, public recycled {
public:
    explicit operation(engine* at) noexcept : owner(at) {}
    operation(operation&&) = delete;
    virtual ~operation() = default;

    // Its request may destroy it from here on.
    void finish() noexcept {
        completion* const told = watcher;
        done_.store(true, std::memory_order_release);
        if (told != nullptr) [[unlikely]]
            told->complete();
    }

    // One without an owner keeps what it depends on alive.
    status outcome() {
        if (failure) [[unlikely]]
            heard = true, throw_failure(failure, owner == nullptr ? dependency() : nullptr);
        return result;
    }

    // Decides that it fails, once it finishes. The first failure stands.
    [[gnu::cold]] void set_error(std::exception_ptr why) noexcept {
        if (!failure) failure = std::move(why);
    }
    [[gnu::cold]] void set_error(const error& why) noexcept { set_error(std::make_exception_ptr(why)); }

    [[gnu::cold]] void fail(const auto& why) noexcept {
        set_error(why);
        finish();
    }

    // Fails it with errc::cancelled, if nobody else knows of it yet. The caller holds `owner`, if any.
    virtual bool withdraw() noexcept { return false; }
    virtual bool withdraw_dropped() noexcept { return withdraw(); }  // since its request is destroyed

    virtual void describe_wait(wait_description& /*into*/) const {}

    // For one without an owner: a round of work, its wake-ups, and the job that it may wait for.
    virtual bool assist() noexcept { return false; }
    virtual void watch(wait_set& /*wakeups*/) {}
    virtual engine* dependency() noexcept { return owner; }

    engine* const owner;
    completion* watcher = nullptr;  // set while holding `owner`
};

}  // namespace weft::detail
