// Work that several threads share: a large copy or reduction, cut into portions that they claim.
#pragma once

#include <weft/detail/progress/job_state.hpp>

#include <list>

namespace weft::detail {

// Two threads that always start from their own end meet the same data again, still in their caches.
enum class end { front, back };

// Units of work, claimed from both ends and counted when done.
class work_counter {
public:
    struct portion {
        std::size_t first = 0;
        std::size_t count = 0;
    };

    // Takes half of what is left, up to `most`: few claims while there is much, and an even finish.
    portion claim(std::size_t units, std::size_t most, end from) noexcept {
        std::uint64_t seen = claimed_.load(std::memory_order_relaxed);  // a guess, which the exchange checks
        for (;;) {
            const std::size_t front = seen & 0xffff'ffff;
            const std::size_t back = seen >> 32;
            if (front + back >= units) return {};
            const std::size_t own = from == end::front ? front : back;
            const std::size_t fair = own < units / 2 ? units / 2 - own : 0;
            const std::size_t left = units - front - back;
            const std::size_t count =
                std::clamp<std::size_t>(std::min(std::max(fair, left / 2), left), 1, most);
            if (claimed_.compare_exchange_weak(seen, seen + (from == end::front ? count : count << 32)))
                return {from == end::front ? front : units - back - count, count};
        }
    }

    // Returns how many are done now.
    std::size_t count_done(std::size_t count) noexcept { return done_ += count; }
    std::size_t done() const noexcept { return done_; }

    // Relaxed: whatever hands the next work to other threads publishes this too.
    void reset() noexcept {
        claimed_.store(0, std::memory_order_relaxed);
        done_.store(0, std::memory_order_relaxed);
    }

private:
    std::atomic<std::uint64_t> claimed_{0};  // from the back in the upper half, from the front in the lower
    std::atomic<std::size_t> done_{0};
};

class task {
public:
    task() = default;
    task(task&&) = delete;
    virtual ~task() = default;

    // Does one bounded portion. False if none is left to claim.
    virtual bool work(end from) noexcept = 0;
};

// A task over a range of bytes.
class range_task : public task {
public:
    // Long enough to hide a claim (3 µs against 0.2), short enough for an even finish.
    static constexpr std::size_t unit = 32 << 10;
    // The largest portion, in units, which bounds a round of progress.
    static constexpr std::size_t most_units = 16;

    // Portions start at multiples of `grain`.
    range_task(job_state& job, std::size_t bytes, std::size_t grain = 1) noexcept
        : job_(job), bytes_(bytes), unit_(divide_up(unit, grain) * grain), units_(divide_up(bytes, unit_)) {}

    bool work(end from) noexcept final {
        const job_state::access access(job_);
        const auto [first, count] =
            access ? counter_.claim(units_, most_units, from) : work_counter::portion{};
        if (count == 0) return false;
        job_.guard([&, first = first, count = count] {
            run(first * unit_, std::min(count * unit_, bytes_ - first * unit_));
            if (counter_.count_done(count) == units_) finish();
        });
        return true;
    }

protected:
    virtual void run(std::size_t offset, std::size_t size) = 0;

    // By the thread that did the last portion.
    virtual void finish() noexcept = 0;

private:
    job_state& job_;
    const std::size_t bytes_;
    const std::size_t unit_;
    const std::size_t units_;
    work_counter counter_;
};

// The copies that an endpoint has a stake in, oldest first, and the end of each that it works from.
using copy_queue = std::list<std::pair<std::shared_ptr<task>, end>>;

// Where tasks are offered to helpers: the members of an agent group, or lent threads.
class task_queue {
public:
    [[gnu::noinline]] void offer(std::shared_ptr<task> offered) {
        {
            const std::scoped_lock lock(mutex_);
            tasks_.push_back(std::move(offered));
            any_ = true;
        }
        sleepers.notify();
    }

    bool work(end from) noexcept {
        while (any_) {
            std::unique_lock lock(mutex_);
            if (tasks_.empty()) break;
            const std::shared_ptr<task> oldest = tasks_.front();
            lock.unlock();
            if (oldest->work(from)) return true;
            lock.lock();
            if (!tasks_.empty() && tasks_.front() == oldest) tasks_.pop_front();
            any_ = !tasks_.empty();
        }
        return false;
    }

    wait_queue sleepers;

private:
    std::mutex mutex_;
    std::list<std::shared_ptr<task>> tasks_;
    std::atomic<bool> any_{false};
};

// The threads that are inside endpoint_set::lend().
struct lent_threads {
    void offer(const std::shared_ptr<task>& work) {
        if (count > 0) tasks.offer(work);
    }

    std::atomic<int> count{0};
    task_queue tasks;
};

}  // namespace weft::detail
