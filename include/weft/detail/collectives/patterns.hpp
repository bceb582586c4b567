// Patterns of messages that several portable collectives share.
#pragma once

#include <weft/detail/collectives/call.hpp>
#include <weft/detail/collectives/plan.hpp>

#include <bit>

namespace weft::detail {

inline int power_of_two_below(int n) noexcept {
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(n)));
}

// A rank's place in the binomial tree under rank 0. A subtree is a run of consecutive ranks.
class binomial {
public:
    binomial(int rank, int size) noexcept : rank_(rank), size_(size) {}
    explicit binomial(const schedule& s) noexcept : binomial(s.rank(), s.size()) {}

    int parent() const noexcept { return rank_ & (rank_ - 1); }
    int subtree(int of) const noexcept { return of == 0 ? size_ : std::min(of & -of, size_ - of); }

    // The largest subtree first.
    void for_each_child(auto visit) const {
        for (int distance = power_of_two_below(subtree(rank_) - 1); distance > 0; distance /= 2)
            visit(rank_ + distance);
    }

private:
    int rank_;
    int size_;
};

// Sends each rank its block. `own` holds the blocks of this rank's subtree: on rank 0 at the start.
[[gnu::noinline]] inline void scatter_down(schedule& s, std::byte* own, const blocks& cut) {
    const binomial tree(s);
    if (s.rank() != 0) {
        s.recv(tree.parent(), own, cut.bytes(s.rank(), tree.subtree(s.rank())));
        s.wait();
    }
    tree.for_each_child([&](int child) {
        s.send(child, own + cut.bytes(s.rank(), child - s.rank()), cut.bytes(child, tree.subtree(child)));
    });
}

// Each rank starts with its block of `all`, and ends with every block. The run of blocks that it holds
// doubles in each round, so this is both logarithmic and optimal in bytes, for any number of ranks.
// Rank `complete` has them all already, and receives nothing.
[[gnu::noinline]] inline void disseminate(schedule& s, std::byte* all, const blocks& cut, int complete = -1) {
    const int size = s.size();
    const auto in_pieces = [&](int first, int count, auto transfer) {
        const int before_end = std::min(count, size - first);
        transfer(all + cut.offset(first), cut.bytes(first, before_end));
        if (count > before_end) transfer(all, cut.bytes(0, count - before_end));
    };
    for (int held = 1; held < size; held *= 2) {
        const int count = std::min(held, size - held);
        const int to = (s.rank() - held + size) % size;
        const int from = (s.rank() + held) % size;
        if (to != complete)
            in_pieces(s.rank(), count, [&](std::byte* at, std::size_t n) { s.send(to, at, n); });
        if (s.rank() != complete)
            in_pieces(from, count, [&](std::byte* at, std::size_t n) { s.recv(from, at, n); });
        s.wait();
    }
}

// Combines this rank's part with that of `other`, whose ranks are all below or all above its own.
inline void combine_in_order(schedule& s, int other, std::byte* to, const std::byte* own,
                             const std::byte* theirs, std::size_t bytes) {
    other < s.rank() ? s.combine(to, theirs, own, bytes) : s.combine(to, own, theirs, bytes);
}

// Reduces in rank order among a power of two of the ranks. To get there, some neighbours first pair up.
class hypercube {
public:
    // The result grows in `sum`. In a pair, `favoured` is the one that goes on.
    hypercube(schedule& s, const std::byte* in, std::byte* sum, std::size_t bytes, int favoured = 0) noexcept
        : s_(s),
          own_(in),
          sum_(sum),
          bytes_(bytes),
          size_(power_of_two_below(s.size())),
          pairs_(s.size() - size_),
          favoured_(favoured) {}

    // The corner that a rank, or its pair, has.
    int corner(int rank) const noexcept { return rank < 2 * pairs_ ? rank / 2 : rank - pairs_; }
    bool paired() const noexcept { return s_.rank() < 2 * pairs_; }

    // Runs `build` among the corners, on the ranks that are one.
    void enter(auto build) {
        const int corner = this->corner(s_.rank());
        if (rank_at(corner) != s_.rank()) {
            s_.send(s_.rank() ^ 1, own_, bytes_);
            return s_.wait();
        }
        if (paired()) absorb(s_.rank() ^ 1, 0, bytes_);
        s_.among(
            corner, size_, [this](int inner) { return rank_at(inner); }, build);
    }

    // Afterwards every corner has the whole result.
    void exchange_all() {
        for (int bit = 1; bit < size_; bit *= 2) {
            s_.send(s_.rank() ^ bit, own_, bytes_);
            absorb(s_.rank() ^ bit, 0, bytes_);
        }
        s_.copy(sum_, own_, bytes_);
    }

    // Halves the range in each round. Afterwards every corner has one piece of the result.
    [[gnu::cold]] void halve(std::size_t element) {
        range kept{0, bytes_};
        for (int bit = 1; bit < size_; bit *= 2) {
            const range lower{kept.offset, kept.size / element / 2 * element};
            const range upper{kept.offset + lower.size, kept.size - lower.size};
            const auto& [own, other] =
                rounds_.emplace_back((s_.rank() & bit) == 0 ? halves{lower, upper} : halves{upper, lower});
            s_.send(s_.rank() ^ bit, own_ + other.offset, other.size);
            absorb(s_.rank() ^ bit, own.offset, own.size);
            kept = own;
        }
        s_.copy(sum_ + kept.offset, own_ + kept.offset, kept.size);
    }

    // Undoes the halving: at every corner, or only at `target`.
    [[gnu::cold]] void reunite(int target = -1) {
        for (int bit = size_ / 2; bit > 0; bit /= 2, rounds_.pop_back()) {
            const auto& [own, other] = rounds_.back();
            const bool gives = target < 0 || ((s_.rank() ^ target) & bit) != 0;
            if (gives) s_.send(s_.rank() ^ bit, sum_ + own.offset, own.size);
            if (gives && target >= 0) return;
            s_.recv(s_.rank() ^ bit, sum_ + other.offset, other.size);
            s_.wait();
        }
    }

private:
    struct range {
        std::size_t offset;
        std::size_t size;
    };
    struct halves {
        range own;
        range other;
    };

    int rank_at(int corner) const noexcept {
        return corner >= pairs_ ? corner + pairs_ : 2 * corner + int{favoured_ == 2 * corner + 1};
    }

    // While the sum has not been started, its own memory can take what arrives.
    [[gnu::noinline]] void absorb(int from, std::size_t offset, std::size_t size) {
        if (own_ == sum_ && spare_ == nullptr) spare_ = s_.scratch(size);  // later ranges are no longer
        std::byte* const theirs = own_ == sum_ ? spare_ : sum_ + offset;
        s_.recv(from, theirs, size);
        s_.wait();
        combine_in_order(s_, from, sum_ + offset, own_ + offset, theirs, size);
        own_ = sum_;
    }

    schedule& s_;
    const std::byte* own_;
    std::byte* sum_;
    std::byte* spare_ = nullptr;
    std::size_t bytes_;
    int size_;
    int pairs_;
    int favoured_;
    std::vector<halves> rounds_;
};

}  // namespace weft::detail
