// What a request stands for.
#pragma once

#include <weft/detail/recycler.hpp>
#include <weft/error.hpp>
#include <weft/progress/station.hpp>
#include <weft/status.hpp>

#include <atomic>
#include <exception>
#include <utility>

namespace weft::detail {

// Is told that something has ended, by the thread that ended it.
class completion {
public:
    virtual void complete() noexcept = 0;

protected:
    ~completion() = default;
};

// An operation either lives at a station, whose holder advances it, or has no home and is advanced by
// the threads that wait for it. Once done it refers to nothing, so it can be destroyed at any time.
class operation : public recycled {
public:
    explicit operation(station* at) noexcept : home(at) {}
    operation(operation&&) = delete;
    virtual ~operation() = default;

    // Pairs with the store in finish().
    bool done() const noexcept { return done_.load(std::memory_order_acquire); }

    // The owner may destroy the operation from here on.
    void finish() noexcept {
        completion* const told = watcher;
        done_.store(true, std::memory_order_release);
        if (told != nullptr) [[unlikely]]
            told->complete();
    }

    // Decides that it fails, once it finishes. The first failure stands.
    [[gnu::cold]] void spoil(std::exception_ptr why) noexcept {
        if (!failure) failure = std::move(why);
    }
    [[gnu::cold]] void spoil(const error& why) noexcept { spoil(std::make_exception_ptr(why)); }

    [[gnu::cold]] void fail(const auto& why) noexcept {
        spoil(why);
        finish();
    }

    status outcome() const {
        if (failure) [[unlikely]]
            std::rethrow_exception(failure);
        return result;
    }

    // Fails it with errc::cancelled, if nobody else knows of it yet. The caller holds `home`, if any.
    virtual bool withdraw() noexcept { return false; }

    // For one without a home: a round of work, its wake-ups, and the job that it may wait for.
    virtual bool assist() noexcept { return false; }
    virtual void watch(sleep_plan& /*plan*/) {}
    virtual station* dependency() noexcept { return home; }

    station* const home;
    completion* watcher = nullptr;  // set while holding `home`
    status result;
    std::exception_ptr failure;

private:
    std::atomic<bool> done_{false};
};

}  // namespace weft::detail
