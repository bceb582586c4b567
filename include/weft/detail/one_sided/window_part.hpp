// One rank's memory in a window, as the threads of its own process see it.
#pragma once

#include <weft/detail/one_sided/atomics.hpp>
#include <weft/detail/transport/link.hpp>

#include <set>

namespace weft::detail {

// Where in a part an access goes: `bytes` from `offset` on, in a pattern or else in a row.
struct destination {
    std::size_t offset = 0;
    std::size_t bytes = 0;
    const pattern* layout = nullptr;

    // For `count` of its bytes from the `first` on. Offsets count from the start of the part.
    bool for_each_strip(std::size_t first, std::size_t count, function_ref<bool(const strip&)> visit) const {
        if (layout == nullptr) return count == 0 || visit({offset + first, count});
        return detail::for_each_strip(*layout, first, count, visit, offset);
    }
};

// What only the target can know to be wrong with an access.
enum class refusal : std::uint8_t { none, unattached, revoked };

[[gnu::cold]] inline std::string reason_for(refusal why, int world_rank) {
    return why == refusal::revoked
               ? text("world rank ", world_rank, " has destroyed its window, and taken its memory back")
               : text("an access does not lie within the memory that world rank ", world_rank,
                      " has attached");
}

// Memory that the window allocated stays until all have let go. The caller's can be taken back at any time,
// so it is touched only during a loan, and only after admits().
class window_part {
public:
    // Taken on the part of the rank that accesses, so that ranks write no line in common.
    class loan {
    public:
        // Relaxed: either count will do.
        explicit loan(window_part& origin) noexcept
            : count_(origin.loans_[origin.next_count_.load(std::memory_order_relaxed)]) {
            ++count_;
        }
        loan(loan&&) = delete;
        ~loan() { count_.fetch_sub(1, std::memory_order_release); }  // pairs with the load in await_loans()

    private:
        std::atomic<int>& count_;
    };

    // In an allocated part, the lock follows the bytes, where all that map them find it.
    static constexpr std::size_t lock_offset(std::size_t bytes) noexcept {
        return divide_up(bytes, cache_line) * cache_line;
    }
    static update_lock& lock_behind(std::byte* start, std::size_t bytes) noexcept {
        return *reinterpret_cast<update_lock*>(start + lock_offset(bytes));
    }

    window_part(std::unique_ptr<exposed_memory> allocated, std::size_t bytes) noexcept
        : kind(window_kind::allocated),
          memory(std::move(allocated)),
          bytes(memory->bytes.first(bytes)),
          lock(*::new (memory->bytes.data() + lock_offset(bytes)) update_lock) {}

    window_part(window_kind kind, std::span<std::byte> lent) noexcept
        : kind(kind), bytes(lent), lock(own_lock_.emplace()) {}

    // The offsets of a dynamic part are addresses.
    std::size_t limit() const noexcept { return kind == window_kind::dynamic ? SIZE_MAX : bytes.size(); }

    std::byte* at(std::size_t offset) const noexcept {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(bytes.data()) + offset);
    }

    // For runs that end below limit().
    refusal admits(const strip& runs) {
        if (revoked_) return refusal::revoked;
        if (kind != window_kind::dynamic) return refusal::none;
        const std::scoped_lock held(attaching_);
        if (covers(runs.offset, (runs.times - 1) * runs.stride + runs.length)) return refusal::none;
        for (std::size_t i = 0; i < runs.times; ++i)
            if (!covers(runs.offset + i * runs.stride, runs.length)) return refusal::unattached;
        return refusal::none;
    }

    refusal admits(const destination& where) {
        if (where.layout == nullptr) return admits(strip{where.offset, where.bytes});
        refusal why = admits(strip{where.offset, where.layout->end()});
        if (why == refusal::unattached)
            where.for_each_strip(0, where.bytes,
                                 [&](const strip& runs) { return (why = admits(runs)) == refusal::none; });
        return why;
    }

    // False if it overlaps what is attached.
    bool attach(std::uintptr_t start, std::size_t size) {
        const range added{start, start + size};
        const std::scoped_lock held(attaching_);
        const auto next = attached_.upper_bound(added);
        if (next != attached_.end() && next->first < added.second) return false;
        if (next != attached_.begin() && std::prev(next)->second > start) return false;
        attached_.insert(next, added);
        return true;
    }

    // After either of these, the memory is its owner's once await_loans() has returned for each part in the
    // process. detach() is false if nothing starts there.

    bool detach(std::uintptr_t start) noexcept {
        const std::scoped_lock held(attaching_);
        const auto found = attached_.lower_bound({start, start});
        if (found == attached_.end() || found->first != start) return false;
        attached_.erase(found);
        return true;
    }

    void revoke() noexcept { revoked_ = true; }

    // A loan lasts for one copy, and never waits for another rank. But one may always be open, so new ones go
    // to the count that is not awaited.
    void await_loans() noexcept {
        for (const unsigned count : {0U, 1U})
            for (; loans_[count] != 0; std::this_thread::yield()) next_count_ = 1 - count;
    }

private:
    using range = std::pair<std::uintptr_t, std::uintptr_t>;

    // It may span ranges that adjoin.
    bool covers(std::uintptr_t start, std::size_t size) const noexcept {
        const std::uintptr_t end = start + size;
        auto each = attached_.upper_bound({start, UINTPTR_MAX});
        if (each != attached_.begin()) --each;
        for (; start < end && each != attached_.end() && each->first <= start; ++each)
            start = std::max(start, each->second);
        return start >= end;
    }

    std::optional<update_lock> own_lock_;
    std::mutex attaching_;
    std::multiset<range> attached_;  // an empty one may be there twice
    alignas(apart) std::array<std::atomic<int>, 2> loans_{};
    std::atomic<unsigned> next_count_{0};
    alignas(apart) std::atomic<bool> revoked_{false};

public:
    const window_kind kind;
    const std::unique_ptr<exposed_memory> memory;  // null unless it is allocated
    const std::span<std::byte> bytes;
    update_lock& lock;
};

}  // namespace weft::detail
