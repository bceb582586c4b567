// The user's memory that a message leaves or enters, contiguous or not, and the copies between such.
#pragma once

#include <weft/detail/hardware.hpp>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace weft::detail {

// Every layout comes down to this: rows of `runs` runs, of `run` bytes each, `stride` bytes apart.
struct pattern {
    std::size_t run = 0;
    std::size_t runs = 0;
    std::size_t stride = 0;
    std::shared_ptr<const std::vector<std::size_t>> rows{};  // where each starts; null for one row, at 0
    std::size_t row_unit = 1;                                // the bytes in which `rows` counts

    bool contiguous() const noexcept { return !rows && (runs <= 1 || stride == run); }

    // Where in memory this byte of the message is.
    std::size_t offset_of(std::size_t position) const noexcept {
        const std::size_t index = position / run;
        return (rows ? (*rows)[index / runs] * row_unit : 0) + index % runs * stride + position % run;
    }
};

// Offsets count the bytes of the message, not those of the memory.
struct region {
    std::byte* data = nullptr;
    std::size_t size = 0;
    const pattern* layout = nullptr;

    bool contiguous() const noexcept { return layout == nullptr; }

    // False for layouts, which may interleave.
    bool overlaps(const region& other) const noexcept {
        const std::less<std::byte*> before;
        return contiguous() && other.contiguous() && before(data, other.data + other.size) &&
               before(other.data, data + size);
    }

    void read(std::size_t offset, std::span<std::byte> into) const noexcept {
        if (contiguous()) [[likely]]
            return copy_bytes(into.data(), data + offset, into.size());
        copy_patterned({into.data()}, 0, *this, offset, into.size());
    }

    [[gnu::always_inline]] void write(std::size_t offset, std::span<const std::byte> from) const noexcept {
        if (contiguous()) [[likely]]
            return copy_bytes(data + offset, from.data(), from.size());
        unpack(offset, from);
    }

    // Copies one portion of a message that has `whole` bytes in all.
    void copy_from(std::size_t offset, const region& source, std::size_t source_offset, std::size_t count,
                   std::size_t whole) const noexcept {
        if (!contiguous() || !source.contiguous())
            return copy_patterned(*this, offset, source, source_offset, count);
        if (whole >= beyond_cache) return copy_past_cache(data + offset, source.data + source_offset, count);
        copy_bytes(data + offset, source.data + source_offset, count);
    }

private:
    // With its source, a message of this size fills a last-level cache, and so gains nothing from it.
    static constexpr std::size_t beyond_cache = 16 << 20;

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

    [[gnu::noinline]] void unpack(std::size_t offset, std::span<const std::byte> from) const noexcept {
        copy_patterned(*this, offset, {const_cast<std::byte*>(from.data())}, 0, from.size());
    }

    static void copy_runs(const cursor& to, const cursor& from, std::size_t count) noexcept {
        const auto loop = [out = to.get(), in = from.get(), out_stride = to.stride, in_stride = from.stride,
                           count](auto run) {
            for (std::size_t i = 0; i < count; ++i)
                std::memcpy(out + i * out_stride, in + i * in_stride, run);
        };
        switch (to.run) {
            case 4: return loop(std::integral_constant<std::size_t, 4>{});
            case 8: return loop(std::integral_constant<std::size_t, 8>{});
            case 16: return loop(std::integral_constant<std::size_t, 16>{});
            default: return loop(to.run);
        }
    }

    [[gnu::noinline]] static void copy_patterned(const region& target, std::size_t target_offset,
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
};

}  // namespace weft::detail
