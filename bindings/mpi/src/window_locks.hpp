// A lock at each rank of a window, for many readers or one writer. Writers have it in the order of asking. A
// reader lets those go first that have asked before it, so readers that poll starve no writer. But it does so
// only for a while: the reader that holds up such a writer may be waiting for this one.
//
// A long wait is one for a message, so it costs nothing, and can be part of a proven deadlock.
#pragma once

#include "reports.hpp"

#include <weft/window.hpp>

#include <chrono>

namespace weft_mpi {

enum class lock_kind : bool { shared, exclusive };

class window_locks {
public:
    // Collective.
    explicit window_locks(weft::comm& ranks) : ranks_(ranks), counts_(ranks, words) {}

    void acquire(int target, lock_kind kind) {
        kind == lock_kind::shared ? acquire_shared(target) : acquire_exclusive(target);
    }

    void release(int target, lock_kind kind) {
        const std::uint64_t change = kind == lock_kind::shared ? -reader : step;
        const std::uint64_t now = counts_.fetch_add(change, target, state) + change;
        if ((now & sleepers) == 0) return;
        if ((now & readers) == 0)
            wake(target, list_for(now));
        else if (kind == lock_kind::exclusive)
            wake(target, sleeping_readers);
    }

private:
    using clock = std::chrono::steady_clock;

    // From the top, `state` counts the steps that writers have taken, one in and one out, the ranks that
    // sleep, and the readers. `asked` counts the steps that writers have asked for.
    static constexpr std::uint64_t reader = 1, sleeper = most_window_ranks + 1, step = sleeper * sleeper;
    static constexpr std::uint64_t readers = sleeper - reader, sleepers = step - sleeper;

    // The words after those head lists of sleepers. Writers are spread by their turns, so that few wake in
    // vain. A list is the rank that has joined it last, plus 1, and each member knows the one before.
    static constexpr std::size_t writer_lists = 61;
    enum word : std::size_t { asked, state, sleeping_readers, sleeping_writers };
    static constexpr std::size_t words = sleeping_writers + writer_lists;

    // Several times what falling asleep and being woken take.
    static constexpr std::chrono::microseconds polling_time{100};
    // Long enough for a writer to take its turn, also if it must first wait for a core.
    static constexpr std::chrono::milliseconds reader_patience{50};

    static std::size_t list_for(std::uint64_t turn) noexcept {
        return sleeping_writers + turn / step % writer_lists;
    }

    void acquire_exclusive(int target) {
        const std::uint64_t turn = counts_.fetch_add(2 * step, target, asked);
        const auto is_free = [&](std::uint64_t seen) { return (seen & ~sleepers) == turn; };
        for (std::uint64_t expected = turn;;) {
            const std::uint64_t seen = counts_.compare_exchange(expected, expected + step, target, state);
            if (seen == expected) return;
            expected = is_free(seen) ? seen : await(target, list_for(turn), is_free);
        }
    }

    // While a reader is counted, no writer steps in.
    void acquire_shared(int target) {
        const std::uint64_t turn = counts_.load(target, asked);
        const auto is_due = [&](std::uint64_t seen) { return static_cast<std::int64_t>(seen - turn) >= 0; };
        const auto has_no_writer = [](std::uint64_t seen) { return (seen & step) == 0; };
        std::uint64_t before = counts_.fetch_add(reader, target, state);
        if (!is_due(before)) {
            release(target, lock_kind::shared);
            poll(target, reader_patience, is_due);
            before = counts_.fetch_add(reader, target, state);
        }
        if (!has_no_writer(before)) await(target, sleeping_readers, has_no_writer);
    }

    // Returns the last state that it has seen.
    std::uint64_t poll(int target, clock::duration longest, auto accepts) {
        const clock::time_point deadline = clock::now() + longest;
        std::uint64_t seen = counts_.load(target, state);
        weft::request reading;
        weft::this_thread::progress_until([&] {
            if (!reading.done()) return false;
            if (accepts(seen) || clock::now() > deadline) return true;
            reading = counts_.ifetch_accumulate(seen, seen, target, state, weft::accumulate_op::no_op);
            return reading.done() && accepts(seen);
        });
        return seen;
    }

    // Returns a state that is accepted, or was but for this rank's leaving the sleepers. A sleeper looks
    // after it has joined its list, and release() takes the list after it has changed the state: no wake-up
    // is lost.
    std::uint64_t await(int target, std::size_t list, auto accepts) {
        std::uint64_t seen = poll(target, polling_time, accepts);
        if (accepts(seen)) return seen;
        counts_.fetch_add(sleeper, target, state);
        do {
            weft::request woken = ranks_.irecv(std::span<std::byte>(), weft::any_source, lock_tag + target);
            const std::uint64_t earlier = counts_.exchange(ranks_.rank() + 1, target, list);
            if (accepts(counts_.load(target, state))) wake(target, list);
            woken.wait();
            wake_from(earlier, target);
        } while (!accepts(seen = counts_.load(target, state)));
        counts_.fetch_add(-sleeper, target, state);
        return seen - sleeper;
    }

    void wake(int target, std::size_t list) { wake_from(counts_.exchange(0, target, list), target); }

    void wake_from(std::uint64_t member, int target) {
        if (member != 0) ranks_.send(std::span<std::byte>(), static_cast<int>(member - 1), lock_tag + target);
    }

    weft::comm& ranks_;
    weft::window<std::uint64_t> counts_;
};

}  // namespace weft_mpi
