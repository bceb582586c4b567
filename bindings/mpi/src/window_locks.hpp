// A lock at each rank of a window, for many readers or one writer. Writers have it in the order of asking. A
// reader lets those go first that have asked before it, so readers that poll starve no writer. But it does so
// only for a while: the reader that holds up such a writer may be waiting for this one.
#pragma once

#include <weft/window.hpp>

#include <chrono>

namespace weft_mpi {

enum class lock_kind : bool { shared, exclusive };

class window_locks {
public:
    // Collective.
    explicit window_locks(weft::comm& ranks) : counts_(ranks, words) {}

    void acquire(int target, lock_kind kind) {
        kind == lock_kind::shared ? acquire_shared(target) : acquire_exclusive(target);
    }

    void release(int target, lock_kind kind) {
        counts_.fetch_add(kind == lock_kind::shared ? -reader : step, target, state);
    }

private:
    using clock = std::chrono::steady_clock;

    // The upper half of `state` counts the steps that writers have taken, one in and one out, and that of
    // `asked` those that they have asked for. The lower half of `state` counts the readers.
    enum word : std::size_t { asked, state, words };
    static constexpr std::uint64_t reader = 1, step = std::uint64_t{1} << 32;

    // Long enough for a writer to take its turn, also if it must first wait for a core.
    static constexpr std::chrono::milliseconds reader_patience{50};

    void acquire_exclusive(int target) {
        const std::uint64_t turn = counts_.fetch_add(2 * step, target, asked);
        while (counts_.compare_exchange(turn, turn + step, target, state) != turn)
            await(target, [&](std::uint64_t seen) { return seen == turn; });
    }

    // While a reader is counted, no writer steps in.
    void acquire_shared(int target) {
        const std::uint64_t turn = counts_.load(target, asked);
        const auto is_due = [&](std::uint64_t seen) { return static_cast<std::int64_t>(seen - turn) >= 0; };
        const auto has_no_writer = [](std::uint64_t seen) { return (seen & step) == 0; };
        std::uint64_t before = counts_.fetch_add(reader, target, state);
        if (!is_due(before)) {
            release(target, lock_kind::shared);
            const clock::time_point deadline = clock::now() + reader_patience;
            await(target, [&](std::uint64_t seen) { return is_due(seen) || clock::now() > deadline; });
            before = counts_.fetch_add(reader, target, state);
        }
        if (!has_no_writer(before)) await(target, has_no_writer);
    }

    void await(int target, auto accepts) {
        std::uint64_t seen = counts_.load(target, state);
        weft::request reading;
        weft::this_thread::progress_until([&] {
            if (!reading.done()) return false;
            if (accepts(seen)) return true;
            reading = counts_.ifetch_accumulate(seen, seen, target, state, weft::accumulate_op::no_op);
            return reading.done() && accepts(seen);
        });
    }

    weft::window<std::uint64_t> counts_;
};

}  // namespace weft_mpi
