// One call's access to a part of a window that loads and stores reach: directly, or during a loan.
#pragma once

#include <weft/detail/one_sided/window_state.hpp>

namespace weft::detail {

class near_target {
public:
    [[gnu::always_inline]] near_target(window_state& window, const char* name, int rank)
        : window_(window), name_(name), rank_(rank), base_(window.direct(name, rank)) {}

    // False for a far target, and then nothing else may be called.
    explicit operator bool() const noexcept { return base_ != nullptr || window_.segments[rank_].part; }

    // Null if the part needs a loan.
    std::byte* base() const noexcept { return base_; }

    [[gnu::always_inline]] void transfer(direction way, const region& local,
                                         const destination& remote) const {
        if (base_ != nullptr) return copy(way, local, base_ + remote.offset, remote);
        borrow(window_, name_, rank_, remote, [&](std::byte* start) { copy(way, local, start, remote); });
    }

    // Returns the old value.
    std::uint64_t atomic(std::size_t start, const word_atomic& word) const {
        update_lock& held = lock();
        if (base_ != nullptr) return word.apply_at(base_ + start, held);
        std::uint64_t old = 0;
        borrow(window_, name_, rank_, {start, word.size},
               [&](std::byte* at) { old = word.apply_at(at, held); });
        return old;
    }

    [[gnu::noinline]] void accumulate(const window_access& access, const region& old) const {
        const auto touch = [&](std::byte* start) { accumulate_tiles(access, start, lock(), old); };
        base_ != nullptr ? touch(base_ + access.where.offset)
                         : borrow(window_, name_, rank_, access.where, touch);
        window_.wake(rank_);
    }

private:
    update_lock& lock() const noexcept {
        const window_table::segment& there = window_.segments[rank_];
        return base_ != nullptr ? window_part::lock_behind(base_, there.bytes) : there.part->lock;
    }

    // Calls touch(address of the offset) during a loan. It is static so that a target can stay in registers.
    [[gnu::noinline]] static void borrow(const window_state& window, const char* name, int rank,
                                         const destination& where, function_ref<void(std::byte*)> touch) {
        window_part& part = *window.segments[rank].part;
        refusal why{};
        {
            const window_part::loan held(window.own_part());
            if ((why = part.admits(where)) == refusal::none) return touch(part.at(where.offset));
        }
        window.refuse_access(name, why, window.core.world_rank(rank));
    }

    [[gnu::always_inline]] static void copy(direction way, const region& local, std::byte* start,
                                            const destination& remote) noexcept {
        const region there{start, remote.bytes, remote.layout};
        copy_region(way == direction::put ? there : local, way == direction::put ? local : there);
    }

    // The old values of a tile take the place of its operands.
    static void accumulate_tiles(const window_access& access, std::byte* start, update_lock& lock,
                                 const region& old) {
        const destination where{0, access.where.bytes, access.where.layout};
        if (where.layout == nullptr && access.operands.contiguous() && !access.fetches())
            return accumulator(access.how, lock, access.operands.data, nullptr)(start, where.bytes);
        tile packed;
        for (std::size_t at = 0; at < where.bytes; at += tile_bytes) {
            const auto piece = std::span(packed.bytes).first(std::min(tile_bytes, where.bytes - at));
            if (access.has_operands()) pack(access.operands, at, piece);
            accumulator accumulate(access.how, lock, piece.data(), access.fetches() ? piece.data() : nullptr);
            where.for_each_strip(at, piece.size(), [&](const strip& runs) {
                for (std::size_t i = 0; i < runs.times; ++i)
                    accumulate(start + runs.offset + i * runs.stride, runs.length);
                return true;
            });
            if (access.fetches()) unpack(old, at, piece);
        }
    }

    const window_state& window_;
    const char* const name_;
    const int rank_;
    std::byte* const base_;
};

}  // namespace weft::detail
