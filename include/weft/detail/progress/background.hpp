// Background progress, for the engines that no thread of their own attends to: endpoints at progress level
// `process`, and overlays.
//
// Waiting threads take turns to poll them. Of the sleeping threads one, the watcher, listens to their wait
// queues; when it leaves its wait, it wakes another sleeper to take over.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/hardware.hpp>
#include <weft/detail/progress/sleeper.hpp>

namespace weft::detail {

class engine;

// Some engines with one lifetime, and which of them are unattended.
class engine_list {
public:
    struct entry {
        explicit entry(engine& member) noexcept : target(member) {}
        engine& target;
        std::atomic<bool> unattended{true};
    };

    // Before the list is given to the background.
    entry& add(engine& member) {
        ++unattended_;
        return entries_.emplace_front(member);
    }

    void mark(entry& member, bool unattended) noexcept {
        if (member.unattended.exchange(unattended) != unattended) unattended_ += unattended ? 1 : -1;
    }

    bool any_unattended() const noexcept { return unattended_ != 0; }

    void for_each_unattended(auto visit) {
        if (!any_unattended()) return;
        for (entry& member : entries_)
            if (member.unattended) visit(member.target);
    }

    std::atomic<int> handlers{0};  // whoever drives them may run the user's code

private:
    std::forward_list<entry> entries_;
    std::atomic<int> unattended_{0};
};

class background {
public:
    using engine_lists = std::vector<std::shared_ptr<engine_list>>;

    // Never destroyed: threads may still wait while static objects go.
    static background& get() {
        if (simulated != nullptr) return *simulated;
        static auto* const instance = new background;
        return *instance;
    }

    // For a thread that plays a process among thousands, and must not drive the engines of all the others.
    static inline thread_local constinit background* simulated = nullptr;

    void add(std::shared_ptr<engine_list> added) { replace(nullptr, std::move(added)); }
    void remove(const engine_list& removed) { replace(&removed, nullptr); }

    // Keeps them alive, too.
    [[gnu::noinline]] std::shared_ptr<const engine_lists> snapshot() {
        const std::scoped_lock lock(mutex_);
        return lists_;
    }

    // Call after something has become unattended.
    void reconsider() noexcept {
        watchers_.notify();
        hand_over();
    }

    // Wakes a sleeper if there is something to watch and nobody watches it.
    [[gnu::noinline]] void hand_over() noexcept {
        if (watched_) return;
        for (const auto all = snapshot(); const auto& each : *all)
            if (each->any_unattended()) return standby_.notify_one();
    }

    // Whether a waiting thread may run handlers of endpoints other than these.
    [[gnu::cold]] bool runs_handlers_besides(const engine_list& own) {
        for (const auto all = snapshot(); const auto& each : *all)
            if (each.get() != &own && each->handlers > 0 && each->any_unattended()) return true;
        return false;
    }

    void wake_all() noexcept {
        watchers_.notify();
        standby_.notify();
    }

    // True if no thread has polled for a while, and the caller is to; it then calls end_round(). Relaxed: a
    // doubled round does no harm.
    bool claim_round(clock::time_point now) noexcept {
        if (now < next_round_.load(std::memory_order_relaxed)) return false;
        next_round_.store(now + longest_interval, std::memory_order_relaxed);
        return true;
    }

    // Idle rounds over thousands of engines come seldom enough to stay a small part of one thread's time.
    void end_round(clock::time_point start, bool advanced) noexcept {
        constexpr int idle_share = 16;
        const clock::duration pause = advanced ? round_interval : idle_share * (clock::now() - start);
        next_round_.store(start + std::clamp(pause, round_interval, longest_interval),
                          std::memory_order_relaxed);
    }

    // Makes the sleeper the watcher if there is none. Either way, it can be woken to take over.
    bool stand_by(wait_set& wakeups) {
        wakeups.listen(standby_);
        return !watched_.exchange(true);
    }

    void stop_watching() noexcept { watched_ = false; }

    // For a thread that is about to watch the engines: it is woken when they change.
    const engine_lists& watch(wait_set& wakeups) {
        wakeups.listen(watchers_);
        const auto all = snapshot();
        wakeups.keep(all);
        return *all;
    }

private:
    // A round costs up to 1 µs with the network, so this keeps it near 2% of one thread.
    static constexpr clock::duration round_interval = 50us;
    static constexpr clock::duration longest_interval = 5ms;

    [[gnu::cold]] void replace(const engine_list* removed, std::shared_ptr<engine_list> added) {
        auto all = make_counted<engine_lists>();
        {
            const std::scoped_lock lock(mutex_);
            for (const auto& each : *lists_)
                if (each.get() != removed) all->push_back(each);
            if (added) all->push_back(std::move(added));
            lists_.swap(all);
        }
        reconsider();
    }

    std::mutex mutex_;
    std::shared_ptr<engine_lists> lists_ = make_counted<engine_lists>();
    std::atomic<bool> watched_{false};
    wait_queue watchers_;
    wait_queue standby_;
    alignas(apart) std::atomic<clock::time_point> next_round_{};
};

}  // namespace weft::detail
