// One rank's part in a collective, as a list of steps. Building one does no I/O.
#pragma once

#include <weft/collectives/call.hpp>
#include <weft/detail/api/function_ref.hpp>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace weft {

namespace detail {

struct step {
    enum class kind : std::uint8_t {
        send,
        recv,
        wait,
        copy,
        combine,
        // Among the communicator's ranks in this process:
        sync,     // waits until all have come this far
        share,    // does the whole call together, on one another's buffers
        release,  // by the first of them, which has done the whole call for all
        follow,   // waits for that
    };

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

    [[gnu::noinline]] void send(int to, const std::byte* data, std::size_t bytes) {
        add({.what = kind::send, .peer = view_.translate(to), .from = data, .bytes = bytes});
    }

    [[gnu::noinline]] void recv(int from, std::byte* data, std::size_t bytes) {
        add({.what = kind::recv, .peer = view_.translate(from), .to = data, .bytes = bytes});
    }

    [[gnu::noinline]] void wait() { add({.what = kind::wait}); }

    [[gnu::noinline]] void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
        if (to != from && bytes != 0) add_local({.what = kind::copy, .to = to, .from = from, .bytes = bytes});
    }

    // to[i] = op(left[i], right[i]), with the call's operation. `to` may be `left` or `right`.
    [[gnu::noinline]] void combine(std::byte* to, const std::byte* left, const std::byte* right,
                                   std::size_t bytes) {
        if (bytes != 0)
            add_local({.what = kind::combine, .to = to, .from = left, .second = right, .bytes = bytes});
    }

    // Uninitialised memory that lasts until the collective ends.
    std::byte* scratch(std::size_t bytes) { return allocate_(bytes); }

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
        fused_from_ = count_;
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

    // Not push_back(), whose growth keeps it from being inlined: that was a tenth of a small collective.
    [[gnu::always_inline]] void add(const detail::step& next) {
        if (count_ == steps_.size()) [[unlikely]]
            grow();
        steps_[count_++] = next;
    }

    [[gnu::cold, gnu::noinline]] void grow() { steps_.resize(2 * count_ + 16); }

    [[gnu::always_inline]] void add_local(detail::step next) {
        next.fused = count_ > fused_from_;
        add(next);
    }

    view view_;
    std::vector<detail::step> steps_;
    std::size_t count_ = 0;  // of the steps in use
    std::size_t fused_from_ = SIZE_MAX;
    detail::function_ref<std::byte*(std::size_t)> allocate_;
};

}  // namespace weft
