// The ranks that sleep until a collective gets further. Its memory may be shared between processes.
//
// Whoever brings the collective that far wakes them until none is left, and each that wakes joins in. So the
// time is logarithmic, and yet no sleeper depends on another.
#pragma once

#include <weft/detail/api/function_ref.hpp>
#include <weft/detail/base/hardware.hpp>

#include <atomic>
#include <bit>
#include <span>

namespace weft::detail {

class sleeper_set {
public:
    using word = std::atomic<std::uint64_t>;

    // Phases alternate between two sets, so that a rank that is slow to leave one wakes nobody in the next.
    static constexpr std::size_t words_for(std::size_t ranks) noexcept { return 2 * divide_up(ranks, bits); }

    sleeper_set() = default;
    explicit sleeper_set(std::span<word> zeros) noexcept : words_(zeros) {}

    // Before a last look at what it waits for.
    void add(std::uint64_t phase, int rank) const noexcept {
        const auto index = static_cast<std::size_t>(rank);
        word& own = words_[index / bits * 2 + phase % 2];
        if (const std::uint64_t bit = std::uint64_t{1} << index % bits; (own & bit) == 0) own |= bit;
    }

    // As in wait_queue::wanted(), the sleeper's second look makes up for the fence that this lacks.
    [[gnu::always_inline]] bool any(std::uint64_t phase) const noexcept {
        std::atomic_signal_fence(std::memory_order_seq_cst);
        std::size_t at = phase % 2;
        do {
            if (words_[at].load(std::memory_order_relaxed) != 0) return true;
        } while ((at += 2) < words_.size());
        return false;
    }

    // Of two ranks that pass here, the second sees what the first has written.
    void order(std::uint64_t phase) const noexcept { words_[phase % 2] += 0; }

    [[gnu::noinline]] void wake(std::uint64_t phase, function_ref<void(int)> wake_rank) const {
        for (std::size_t at = phase % 2; at < words_.size(); at += 2) {
            for (std::uint64_t seen = words_[at]; seen != 0; seen = words_[at]) {
                if (words_[at].compare_exchange_weak(seen, seen & (seen - 1)))
                    wake_rank(static_cast<int>(at / 2 * bits) + std::countr_zero(seen));
            }
        }
    }

private:
    static constexpr std::size_t bits = 64;

    std::span<word> words_;
};

}  // namespace weft::detail
