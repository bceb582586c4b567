// One rank's share of a read or a write, and the walk over several of them, block by block.
#pragma once

#include <weft/detail/api/function_ref.hpp>
#include <weft/detail/file/system_file.hpp>
#include <weft/layout.hpp>

#include <algorithm>
#include <optional>
#include <vector>

namespace weft::detail {

// Requests to the system are cut at multiples of this. It is the usual stripe of parallel file systems, and
// small enough to be still in the cache when the system copies what was just merged.
inline constexpr std::size_t file_block_bytes = 1 << 20;

// Bytes that are adjacent both in memory and in a block of the file.
struct file_piece {
    std::size_t offset;  // in the block
    std::size_t length;
    std::byte* memory;
};

// A buffer of any kind, in bytes.
struct file_buffer {
    std::byte* base = nullptr;
    std::size_t elements = 0;
    std::size_t element_bytes = 1;
    std::optional<shape> layout{};  // of its bytes, from `base` on

    std::size_t bytes() const noexcept { return elements * element_bytes; }
};

// Positions count the buffer's bytes if the shape ascends. If not, they count its pieces, in block order.
class file_share {
public:
    file_share() = default;

    file_share(file_buffer memory, const shape& where, std::uint64_t offset) : memory_(std::move(memory)) {
        if (where.size() != memory_.elements) {
            raise(errc::invalid_argument, "the buffer has ", memory_.elements,
                  " elements, and the shape names ", where.size());
        }
        if (offset > largest_file || where.extent() > (largest_file - offset) / memory_.element_bytes)
            raise(errc::invalid_argument, "from byte ", offset,
                  " on, the data leaves the largest possible file");
        where_ = where.scaled(memory_.element_bytes).shifted(offset);
        bytes_ = where_.size();
    }

    std::size_t bytes() const noexcept { return bytes_; }
    std::uint64_t lowest() const noexcept { return where_.lowest(); }
    std::uint64_t end() const noexcept { return where_.extent(); }

    // Leaves out the first element that a file of this size does not hold whole, and all that follow it.
    void clip(std::uint64_t file_bytes) {
        if (end() <= file_bytes) return;
        std::size_t present = 0;
        where_.for_each_run([&](shape::run each) {
            present += std::min(each.length, file_bytes - std::min(file_bytes, each.offset));
            return each.offset + each.length <= file_bytes;
        });
        bytes_ = present - present % memory_.element_bytes;
    }

    // If it does, sort() must precede the calls below.
    bool needs_sorting() const noexcept { return !where_.ascending(); }

    // Within a block the pieces keep their order, so the last of two that overlap is written last.
    void sort() {
        std::size_t position = 0;
        where_.for_each_run(0, bytes_, [&](shape::run each) {
            while (each.length != 0) {
                const std::size_t length =
                    std::min(each.length, file_block_bytes - each.offset % file_block_bytes);
                sorted_.push_back({each.offset, length, position});
                each = {each.offset + length, each.length - length}, position += length;
            }
        });
        std::sort(sorted_.begin(), sorted_.end(), [](const listed& a, const listed& b) {
            return std::pair(a.offset / file_block_bytes, a.position) <
                   std::pair(b.offset / file_block_bytes, b.position);
        });
    }

    std::size_t positions() const noexcept { return sorted_.empty() ? bytes_ : sorted_.size(); }

    std::uint64_t block_at(std::size_t position) const {
        if (!sorted_.empty()) return sorted_[position].offset / file_block_bytes;
        std::uint64_t offset = 0;
        where_.for_each_run(position, 1, [&](shape::run found) { offset = found.offset; });
        return offset / file_block_bytes;
    }

    // How many positions from `first` on are in its block. Regular shapes bear out `guess`, in two steps.
    std::size_t count_in_block(std::size_t first, std::size_t guess) const {
        const std::uint64_t block = block_at(first);
        const auto fits = [&](std::size_t count) {
            return count <= positions() - first && block_at(first + count - 1) == block;
        };
        if (guess != 0 && fits(guess) && !fits(guess + 1)) return guess;
        std::size_t count = 1;
        std::size_t step = 1;
        for (; fits(count + step); step *= 2) count += step;
        while ((step /= 2) != 0)
            if (fits(count + step)) count += step;
        return count;
    }

    // For positions in one block. False if visit(file_piece) was, which stops it.
    bool for_each_piece(std::size_t first, std::size_t count, const auto& visit) const {
        if (!sorted_.empty()) {
            const auto each = [&](const listed& run) { return in_memory(run, visit); };
            return std::all_of(sorted_.data() + first, sorted_.data() + first + count, each);
        }
        bool going = true;
        where_.for_each_run(first, count, [&](shape::run each) {
            going = in_memory({each.offset, each.length, first}, visit);
            first += each.length;
            return going;
        });
        return going;
    }

private:
    struct listed {
        std::uint64_t offset;
        std::size_t length;
        std::size_t position;  // in the buffer's bytes
    };

    [[gnu::always_inline]] bool in_memory(const listed& run, const auto& visit) const {
        const file_piece whole{run.offset % file_block_bytes, run.length, memory_.base};
        if (memory_.layout) return in_layout(whole, run.position, visit);
        return visit(file_piece{whole.offset, whole.length, whole.memory + run.position});
    }

    // No template, so that the walk over a layout is compiled once.
    [[gnu::noinline]] bool in_layout(file_piece whole, std::size_t position,
                                     function_ref<bool(file_piece)> visit) const {
        bool going = true;
        memory_.layout->for_each_run(position, whole.length, [&](shape::run part) {
            going = visit({whole.offset, part.length, whole.memory + part.offset});
            whole.offset += part.length;
            return going;
        });
        return going;
    }

    file_buffer memory_;
    shape where_;  // in bytes of the file
    std::size_t bytes_ = 0;
    std::vector<listed> sorted_;
};

// What some shares have in one block of the file.
struct file_block {
    struct part {
        const file_share* share;
        std::size_t first;
        std::size_t count;
    };

    bool for_each_piece(const auto& visit) const {
        const auto each = [&](const part& of) { return of.share->for_each_piece(of.first, of.count, visit); };
        return std::all_of(parts.begin(), parts.end(), each);
    }

    std::uint64_t index = 0;
    std::vector<part> parts;  // in the order of the shares
};

// Yields the blocks that hold anything, in ascending order. Each costs only the shares that are in it.
class block_sweep {
public:
    block_sweep() = default;

    explicit block_sweep(std::span<const file_share> shares) {
        for (const file_share& each : shares) push({&each, 0, 0});
    }

    bool finished() const noexcept { return cursors_.empty(); }

    file_block next() {
        file_block found{cursors_.front().block, {}};
        while (!finished() && cursors_.front().block == found.index) {
            std::pop_heap(cursors_.begin(), cursors_.end());
            file_block::part own = cursors_.back().rest;
            cursors_.pop_back();
            own.count = own.share->count_in_block(own.first, own.count);
            found.parts.push_back(own);
            push({own.share, own.first + own.count, own.count});
        }
        return found;
    }

private:
    struct cursor {
        std::uint64_t block;
        file_block::part rest;  // its count is that of the block before

        // A heap has the greatest on top.
        bool operator<(const cursor& other) const noexcept {
            return std::pair(block, rest.share) > std::pair(other.block, other.rest.share);
        }
    };

    void push(const file_block::part& rest) {
        if (rest.first == rest.share->positions()) return;
        cursors_.push_back({rest.share->block_at(rest.first), rest});
        std::push_heap(cursors_.begin(), cursors_.end());
    }

    std::vector<cursor> cursors_;
};

}  // namespace weft::detail
