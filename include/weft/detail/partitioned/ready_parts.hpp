// Which parts of a send are ready. Any thread marks one, without a lock; one thread at a time takes them, in
// runs.
//
// Taking costs the markers a cache line, and the taker a copy or a packet. So short parts that follow one
// another closely are taken together: once they make up a batch, once all are ready, or after a pause.
#pragma once

#include <weft/detail/api/function_ref.hpp>
#include <weft/detail/base/hardware.hpp>
#include <weft/detail/progress/sleeper.hpp>

#include <bit>
#include <thread>

namespace weft::detail {

class ready_parts {
public:
    // Until the first reset(), every part counts as marked.
    ready_parts(std::size_t parts, std::size_t part_bytes, std::size_t batch_bytes)
        : parts_(parts),
          empty_parts_(part_bytes == 0),
          batch_parts_(divide_up(batch_bytes, std::max<std::size_t>(part_bytes, 1))),
          shift_(std::countr_zero(std::bit_floor(std::min(batch_parts_, word_marks)))),
          words_(divide_up(parts, std::size_t{1} << shift_)),
          changed_(divide_up(words_.size(), 64)),
          taken_(words_.size()) {
        for (std::atomic<std::uint64_t>& word : words_) word = all_marks;
    }

    // False if it is marked already. Unless the taker has been told all that it needs, it calls `tell()`.
    bool mark(std::size_t part, auto tell) noexcept {
        const std::size_t index = part >> shift_;
        const std::uint64_t bit = std::uint64_t{1} << (part - (index << shift_));
        std::atomic<std::uint64_t>& word = words_[index];
        std::uint64_t seen = word.load(std::memory_order_relaxed);  // a guess, which the exchange checks
        bool full = false;
        bool first = false;  // since the word was last taken
        do {
            if ((seen & bit) != 0) return false;
            full = ((seen | bit) & all_marks) == all_marks;
            first = (seen & noted) == 0;
        } while (!word.compare_exchange_weak(seen, (seen | bit | noted) + (first || full ? one_marker : 0)));
        if (!first && !full) return true;

        changed_[index / 64] |= std::uint64_t{1} << index % 64;
        if ((full && note_full()) || first) tell();
        word.fetch_sub(one_marker, std::memory_order_release);  // pairs with the load in await_markers()
        return true;
    }

    bool all() const noexcept { return full_words_ == words_.size(); }

    // A round can end while the thread that marked its last part is still on its way out.
    void await_markers() const noexcept {
        for (const std::atomic<std::uint64_t>& word : words_)
            while (word >= one_marker) std::this_thread::yield();
    }

    // Between rounds. Relaxed: whatever tells other threads of the next round publishes this too.
    void reset(clock::time_point now) noexcept {
        await_markers();
        full_words_.store(0, std::memory_order_relaxed);
        next_take_.store(now + first_pause, std::memory_order_relaxed);
        for (std::atomic<std::uint64_t>& each : changed_) each.store(0, std::memory_order_relaxed);
        for (std::size_t index = 0; index < words_.size(); ++index) {
            const std::size_t count = std::min(parts_ - (index << shift_), std::size_t{1} << shift_);
            taken_[index] =
                static_cast<std::uint32_t>(all_marks << count);  // the marks that stand for no part
            words_[index].store(taken_[index], std::memory_order_relaxed);
        }
    }

    // Whether take() would look now. Parts without bytes all go together. Relaxed: the time is only advice.
    bool due(clock::time_point now) const noexcept {
        return empty_parts_ ? all() : urgent_ || now >= next_take_.load(std::memory_order_relaxed);
    }

    // Calls use(first, count) for each run of parts that are new. Returns how many parts that makes.
    std::size_t take(clock::time_point now, function_ref<void(std::size_t, std::size_t)> use) {
        if (!due(now)) return 0;
        if (urgent_) urgent_ = false;
        std::size_t first = 0;
        std::size_t end = 0;
        std::size_t total = 0;
        for_each_changed([&](std::size_t index) {
            const auto marks = static_cast<std::uint32_t>(words_[index].fetch_and(~noted));
            for (std::uint64_t fresh = marks & ~std::exchange(taken_[index], marks); fresh != 0;) {
                const auto skipped = static_cast<std::size_t>(std::countr_zero(fresh));
                const auto count = static_cast<std::size_t>(std::countr_one(fresh >> skipped));
                if (const std::size_t next = (index << shift_) + skipped; next != end) {
                    if (end > first) use(first, end - first);
                    first = end = next;
                }
                end += count, total += count;
                fresh &= UINT64_MAX << (skipped + count);
            }
        });
        if (total == 0) return 0;
        use(first, end - first);
        next_take_.store(now + pause, std::memory_order_relaxed);
        return total;
    }

private:
    // A word has its marks in the lower half. Above them a bit says that it is noted in `changed_`, or about
    // to be, and the rest counts the threads that have more to do in mark().
    static constexpr std::size_t word_marks = 32;
    static constexpr std::uint64_t noted = std::uint64_t{1} << word_marks;
    static constexpr std::uint64_t all_marks = noted - 1;
    static constexpr std::uint64_t one_marker = 2 * noted;

    // Several times what a packet over tcp costs its sender.
    static constexpr clock::duration pause = 20us;
    // A thread that marks a part so soon after the start has computed nothing, and will mark the next as
    // soon.
    static constexpr clock::duration first_pause = 2us;

    // True if that completes a batch.
    bool note_full() noexcept {
        const std::size_t full = ++full_words_;
        if (full != words_.size() && full % (batch_parts_ >> shift_) != 0) return false;
        return urgent_ = true;
    }

    void for_each_changed(auto visit) {
        for (std::size_t group = 0; group < changed_.size(); ++group) {
            if (changed_[group] == 0) continue;
            for (std::uint64_t bits = changed_[group].exchange(0); bits != 0; bits &= bits - 1)
                visit(64 * group + static_cast<std::size_t>(std::countr_zero(bits)));
        }
    }

    const std::size_t parts_;
    const bool empty_parts_;
    const std::size_t batch_parts_;
    const int shift_;  // a word stands for two to this power of parts, which is no more than a batch
    std::vector<std::atomic<std::uint64_t>> words_;
    std::vector<std::atomic<std::uint64_t>> changed_;  // a bit for each word
    std::vector<std::uint32_t> taken_;                 // the taker's copy of each word's marks
    alignas(apart) std::atomic<std::size_t> full_words_{0};
    alignas(apart) std::atomic<bool> urgent_{false};
    std::atomic<clock::time_point> next_take_{};
};

}  // namespace weft::detail
