// Progress for what no thread of its own attends to: endpoints at level `process`, and the overlay.
//
// Waiting threads take turns to visit them. Of the sleeping threads one, the watcher, listens to their
// bells; when it leaves its wait, it wakes another sleeper to take over.
#pragma once

#include <weft/progress/drivable.hpp>
#include <weft/progress/thread_state.hpp>

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

namespace weft::detail {

// The drivables of one endpoint set, and which of them are unattended.
class roster {
public:
    struct entry {
        explicit entry(drivable& member) noexcept : target(member) {}
        drivable& target;
        std::atomic<bool> unattended{true};
    };

    // Before the roster is enlisted.
    entry& add(drivable& member) {
        ++unattended_;
        return entries_.emplace_back(member);
    }

    void mark(entry& member, bool unattended) noexcept {
        if (member.unattended.exchange(unattended) != unattended) unattended_ += unattended ? 1 : -1;
    }

    bool any_unattended() const noexcept { return unattended_ != 0; }

    void for_each_unattended(auto visit) {
        if (!any_unattended()) return;
        for (entry& member : entries_) {
            if (member.unattended) visit(member.target);
        }
    }

private:
    std::deque<entry> entries_;
    std::atomic<int> unattended_{0};
};

class caretaker {
public:
    using rosters = std::shared_ptr<const std::vector<std::shared_ptr<roster>>>;

    // Never destroyed: threads may still wait while static objects go.
    static caretaker& get() {
        static auto* const instance = new caretaker;
        return *instance;
    }

    void enlist(const std::shared_ptr<roster>& added) {
        edit([&](auto& all) { all.push_back(added); });
    }

    void dismiss(const roster& removed) {
        edit(
            [&](auto& all) { std::erase_if(all, [&](const auto& each) { return each.get() == &removed; }); });
    }

    // Keeps them alive, too.
    rosters snapshot() {
        const std::scoped_lock lock(mutex_);
        return rosters_;
    }

    // Call after something has become unattended.
    void reconsider() noexcept {
        watchers_.ring();
        hand_over();
    }

    // Wakes a sleeper if there is something to watch and nobody watches it.
    void hand_over() noexcept {
        if (watched_) return;
        for (const rosters all = snapshot(); const auto& each : *all) {
            if (each->any_unattended()) return standby_.ring_one();
        }
    }

    void wake_everyone() noexcept {
        watchers_.ring();
        standby_.ring();
    }

    // One round over everything unattended.
    bool visit(thread_state& me) noexcept {
        bool advanced = false;
        for (const rosters all = snapshot(); const auto& each : *all) {
            each->for_each_unattended([&](drivable& target) { advanced |= target.drive(&me); });
        }
        if (advanced) me.eager_visits = eager_rounds;
        return advanced;
    }

    // The same, if no thread has visited for a while. Relaxed: a doubled visit does no harm.
    bool visit_if_due(thread_state& me, clock::time_point now) noexcept {
        if (now < next_visit_.load(std::memory_order_relaxed)) return false;
        next_visit_.store(now + visit_interval, std::memory_order_relaxed);
        return visit(me);
    }

    // Makes the sleeper the watcher if there is none. Either way, it can be woken to take over.
    bool stand_by(sleep_plan& plan) {
        plan.listen(standby_);
        return !watched_.exchange(true);
    }

    void stop_watching() noexcept { watched_ = false; }

    // Arms all that is unattended. The result must outlive the plan.
    [[nodiscard]] rosters watch(const thread_state& me, sleep_plan& plan) {
        plan.listen(watchers_);
        rosters all = snapshot();
        for (const auto& each : *all) {
            each->for_each_unattended([&](drivable& target) { target.prepare_sleep(&me, plan); });
        }
        return all;
    }

private:
    // A visit costs up to 1 µs with the network, so this keeps it near 2% of one thread.
    static constexpr clock::duration visit_interval = 50us;
    static constexpr int eager_rounds = 64;

    void edit(auto change) {
        {
            const std::scoped_lock lock(mutex_);
            auto all = *rosters_;
            change(all);
            rosters_ = std::make_shared<const decltype(all)>(std::move(all));
        }
        reconsider();
    }

    std::mutex mutex_;
    rosters rosters_ = std::make_shared<rosters::element_type>();
    std::atomic<bool> watched_{false};
    bell watchers_;
    bell standby_;
    alignas(apart) std::atomic<clock::time_point> next_visit_{};
};

}  // namespace weft::detail
