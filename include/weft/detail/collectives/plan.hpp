// A schedule as the library sees it, with its memory.
#pragma once

#include <weft/collectives/schedule.hpp>
#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/hardware.hpp>

#include <memory>
#include <new>

namespace weft::detail {

// Memory for the length of one collective. What a collective needed is kept for the next.
class scratch_arena {
public:
    [[gnu::noinline]] std::byte* take(std::size_t bytes) {
        // Enough for any element: its alignment divides its size, and so this size.
        const std::size_t alignment = std::clamp(bytes & (~bytes + 1), cache_line, page);
        std::size_t start = divide_up(used_, alignment) * alignment;
        wanted_ += bytes + alignment;
        if (blocks_.empty() || start + bytes > capacity_) {
            capacity_ = std::max({bytes, page, next_capacity_});
            blocks_.emplace_back(static_cast<std::byte*>(::operator new (capacity_, std::align_val_t{page})));
            start = next_capacity_ = 0;
        }
        used_ = start + bytes;
        return blocks_.back().get() + start;
    }

    void reset() noexcept {
        if (blocks_.size() > 1 || wanted_ > most_kept) {
            blocks_.clear();
            next_capacity_ = wanted_ <= most_kept ? wanted_ : 0;
        }
        used_ = wanted_ = 0;
    }

private:
    static constexpr std::size_t page = 4096;
    // Fresh pages cost more than reducing them. Beyond this, the memory matters more than the time.
    static constexpr std::size_t most_kept = 32 << 20;

    static void release(std::byte* block) noexcept { ::operator delete (block, std::align_val_t{page}); }

    std::vector<owned<std::byte, release>> blocks_;
    std::size_t capacity_ = 0;  // of the last block
    std::size_t used_ = 0;
    std::size_t wanted_ = 0;
    std::size_t next_capacity_ = 0;
};

class plan : public schedule {
public:
    plan() noexcept { allocate_ = take_; }
    plan(plan&&) = delete;

    // Of an empty plan.
    void begin(int rank, int size) noexcept { view_ = {rank, size, {}}; }

    void clear() noexcept {
        count_ = 0;
        fused_from_ = SIZE_MAX;
        arena_.reset();
    }

    // A step among the ranks of this process, after the messages so far.
    [[gnu::noinline]] void together(step::kind what) {
        if (count_ != 0) wait();
        add({.what = what});
    }

    std::span<const step> steps() const noexcept { return {steps_.data(), count_}; }

private:
    struct taker {
        scratch_arena& arena;
        std::byte* operator()(std::size_t bytes) const { return arena.take(bytes); }
    };

    scratch_arena arena_;
    const taker take_{arena_};
};

}  // namespace weft::detail
