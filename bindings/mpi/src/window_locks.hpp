// A lock at each rank of a window, for many readers or one writer. It is granted in the order of asking, so
// readers that poll starve no writer.
#pragma once

#include <weft/window.hpp>

namespace weft_mpi {

enum class lock_kind : bool { shared, exclusive };

class window_locks {
public:
    // Collective.
    explicit window_locks(weft::comm& ranks) : counts_(ranks, words) {}

    // A reader waits for the writers that have asked before it, and a writer for all.
    void acquire(int target, lock_kind kind) {
        const std::uint64_t before = counts_.fetch_add(unit(kind), target, asked);
        const auto has_turn = [&](std::uint64_t gone) {
            return kind == lock_kind::exclusive ? gone == before
                                                : static_cast<std::uint32_t>(gone - before) == 0;
        };
        std::uint64_t seen = counts_.load(target, released);
        weft::request reading;
        if (has_turn(seen)) return;
        weft::this_thread::progress_until([&] {
            if (!reading.done()) return false;
            if (has_turn(seen)) return true;
            reading = counts_.ifetch_accumulate(seen, seen, target, released, weft::accumulate_op::no_op);
            return reading.done() && has_turn(seen);
        });
    }

    void release(int target, lock_kind kind) { counts_.fetch_add(unit(kind), target, released); }

private:
    // Each counts writers in its lower half, and readers in its upper.
    enum word : std::size_t { asked, released, words };

    static std::uint64_t unit(lock_kind kind) noexcept {
        return kind == lock_kind::exclusive ? 1 : std::uint64_t{1} << 32;
    }

    weft::window<std::uint64_t> counts_;
};

}  // namespace weft_mpi
