// Copies between regions, and between a region and packed bytes.
#pragma once

#include <weft/detail/api/region.hpp>
#include <weft/detail/base/hardware.hpp>

#include <span>
#include <utility>

namespace weft::detail {

// A place in a region. A contiguous one passes for runs of whatever length the other side has.
class cursor {
public:
    cursor(const region& of, std::size_t offset, std::size_t other_run) noexcept : base_(of.data) {
        if (of.contiguous()) {
            run = stride = other_run;
            runs_ = SIZE_MAX;
        } else {
            run = of.layout->run;
            stride = of.layout->stride;
            runs_ = of.layout->runs;
            row_unit_ = of.layout->row_unit;
            row_ = of.layout->rows ? of.layout->rows->data() + offset / run / runs_ : row_;
        }
        within = offset % run;
        index_ = offset / run % runs_;
    }

    std::byte* get() const noexcept { return base_ + *row_ * row_unit_ + index_ * stride + within; }
    std::size_t runs_left() const noexcept { return runs_ - index_; }

    void pass_runs(std::size_t count) noexcept {
        if ((index_ += count) < runs_) return;
        index_ = 0;
        ++row_;
    }

    void pass_bytes(std::size_t count) noexcept {
        if ((within += count) < run) return;
        within = 0;
        pass_runs(1);
    }

    // For a contiguous region: starts its runs here.
    void realign() noexcept {
        if (runs_ == SIZE_MAX) base_ += std::exchange(within, 0);
    }

    std::size_t run;
    std::size_t stride;
    std::size_t within;

private:
    static constexpr std::size_t only_row = 0;

    std::byte* base_;
    const std::size_t* row_ = &only_row;
    std::size_t row_unit_ = 0;
    std::size_t runs_;
    std::size_t index_;
};

inline void copy_runs(const cursor& to, const cursor& from, std::size_t count) noexcept {
    const auto loop = [out = to.get(), in = from.get(), out_stride = to.stride, in_stride = from.stride,
                       count](auto run) {
        for (std::size_t i = 0; i < count; ++i) std::memcpy(out + i * out_stride, in + i * in_stride, run);
    };
    switch (to.run) {
        case 4: return loop(std::integral_constant<std::size_t, 4>{});
        case 8: return loop(std::integral_constant<std::size_t, 8>{});
        case 16: return loop(std::integral_constant<std::size_t, 16>{});
        default: return loop(to.run);
    }
}

[[gnu::noinline]] inline void copy_patterned(const region& target, std::size_t target_offset,
                                             const region& source, std::size_t source_offset,
                                             std::size_t count) noexcept {
    if (count == 0) return;
    const std::size_t run = (target.contiguous() ? source : target).layout->run;
    cursor to(target, target_offset, run);
    cursor from(source, source_offset, run);
    while (count > 0) {
        to.realign();
        from.realign();
        if (to.run == from.run && to.within == 0 && from.within == 0 && count >= run) {
            std::size_t runs = std::min(to.runs_left(), from.runs_left());
            if (runs > 1) runs = std::min(runs, count / run);
            copy_runs(to, from, runs);
            to.pass_runs(runs);
            from.pass_runs(runs);
            count -= runs * run;
        } else {
            const std::size_t piece = std::min({count, to.run - to.within, from.run - from.within});
            copy_bytes(to.get(), from.get(), piece);
            to.pass_bytes(piece);
            from.pass_bytes(piece);
            count -= piece;
        }
    }
}

// Bytes that are only read, as a region.
inline region read_only(std::span<const std::byte> bytes) noexcept {
    return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

[[gnu::always_inline]] inline void pack(const region& from, std::size_t offset,
                                        std::span<std::byte> into) noexcept {
    if (from.contiguous()) [[likely]]
        return copy_bytes(into.data(), from.data + offset, into.size());
    copy_patterned({into.data()}, 0, from, offset, into.size());
}

[[gnu::always_inline]] inline void unpack(const region& to, std::size_t offset,
                                          std::span<const std::byte> from) noexcept {
    if (to.contiguous()) [[likely]]
        return copy_bytes(to.data + offset, from.data(), from.size());
    copy_patterned(to, offset, read_only(from), 0, from.size());
}

// Copies one portion of a message that has `whole` bytes in all.
inline void copy_portion(const region& to, std::size_t to_offset, const region& from, std::size_t from_offset,
                         std::size_t count, std::size_t whole) noexcept {
    // With its source, a message of this size fills a last-level cache, and so gains nothing from it.
    constexpr std::size_t beyond_cache = 16 << 20;
    if (!to.contiguous() || !from.contiguous())
        return copy_patterned(to, to_offset, from, from_offset, count);
    if (whole >= beyond_cache) return copy_past_cache(to.data + to_offset, from.data + from_offset, count);
    copy_bytes(to.data + to_offset, from.data + from_offset, count);
}

}  // namespace weft::detail
