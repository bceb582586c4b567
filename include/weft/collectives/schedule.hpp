// One rank's part in a collective, as a list of steps. Building one does no I/O.
#pragma once

#include <weft/detail/function_ref.hpp>
#include <weft/detail/hardware.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <span>
#include <vector>

namespace weft {

namespace detail {

// Memory for the length of one collective. What a collective needed is kept for the next.
class scratch_arena {
public:
    std::byte* take(std::size_t bytes) {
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

    struct release {
        void operator()(std::byte* block) const noexcept {
            ::operator delete (block, std::align_val_t{page});
        }
    };

    std::vector<std::unique_ptr<std::byte, release>> blocks_;
    std::size_t capacity_ = 0;  // of the last block
    std::size_t used_ = 0;
    std::size_t wanted_ = 0;
    std::size_t next_capacity_ = 0;
};

struct step {
    enum class kind : std::uint8_t { send, recv, wait, copy, combine, meet };

    kind what = kind::wait;
    bool fused = false;  // runs with the step before it, one cache-sized tile at a time
    int peer = 0;
    std::byte* to = nullptr;
    const std::byte* from = nullptr;
    const std::byte* second = nullptr;
    std::size_t bytes = 0;
};

}  // namespace detail

// Steps run in order. Sends and receives only start; wait() finishes all that have started, and so does the
// end of the schedule. Messages between two ranks match in order, and must be of the size expected.
class schedule {
public:
    int rank() const noexcept { return view_.rank; }
    int size() const noexcept { return view_.size; }

    void send(int to, const std::byte* data, std::size_t bytes) {
        add({.what = kind::send, .peer = view_.translate(to), .from = data, .bytes = bytes});
    }

    void recv(int from, std::byte* data, std::size_t bytes) {
        add({.what = kind::recv, .peer = view_.translate(from), .to = data, .bytes = bytes});
    }

    void wait() { add({.what = kind::wait}); }

    void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
        if (to != from && bytes != 0) add_local({.what = kind::copy, .to = to, .from = from, .bytes = bytes});
    }

    // to[i] = op(left[i], right[i]), with the call's operation. `to` may be `left` or `right`.
    void combine(std::byte* to, const std::byte* left, const std::byte* right, std::size_t bytes) {
        if (bytes != 0)
            add_local({.what = kind::combine, .to = to, .from = left, .second = right, .bytes = bytes});
    }

    // Uninitialised memory that lasts until the collective ends.
    std::byte* scratch(std::size_t bytes) { return arena_.take(bytes); }

    // Runs `build` as rank `rank` of `size`, where rank i is what is now rank outer(i).
    void among(int rank, int size, detail::function_ref<int(int)> outer, auto build) {
        const view before = view_;
        const auto translate = [&](int inner) { return before.translate(outer(inner)); };
        view_ = {rank, size, translate};
        build();
        view_ = before;
    }

    // Runs `build` with the ranks turned so that `root` is rank 0.
    void rooted_at(int root, auto build) {
        const int count = size();
        among((rank() - root + count) % count, count, [=](int inner) { return (inner + root) % count; },
              build);
    }

    // The copies and combinations that `build` adds, all of one size, run together tile by tile.
    void fuse(auto build) {
        fused_from_ = steps_.size();
        build();
        fused_from_ = SIZE_MAX;
    }

protected:
    using kind = detail::step::kind;

    struct view {
        int rank = 0;
        int size = 1;
        detail::function_ref<int(int)> to_comm;

        int translate(int inner) const { return to_comm ? to_comm(inner) : inner; }
    };

    void add(const detail::step& next) { steps_.push_back(next); }

    void add_local(detail::step next) {
        next.fused = steps_.size() > fused_from_;
        add(next);
    }

    view view_;
    std::vector<detail::step> steps_;
    std::size_t fused_from_ = SIZE_MAX;
    detail::scratch_arena arena_;
};

namespace detail {

// A schedule as the library sees it.
class plan : public schedule {
public:
    void reset(int rank, int size) noexcept {
        view_ = {rank, size, {}};
        steps_.clear();
        fused_from_ = SIZE_MAX;
        arena_.reset();
    }

    // Waits until the communicator's ranks in this process have all come this far.
    void meet() {
        wait();
        add({.what = kind::meet});
    }

    std::span<const step> steps() const noexcept { return steps_; }
};

}  // namespace detail

}  // namespace weft
