// Moves the pieces of one block between memory and the file, in as few system calls as it can.
//
// It never writes a byte that no piece names, so holes keep whatever others write there meanwhile.
#pragma once

#include <weft/detail/file/share.hpp>

#include <bit>
#include <climits>
#include <cstring>
#include <memory>

namespace weft::detail {

// The first and the last byte that some pieces name in a block.
struct piece_bounds {
    void add(const file_piece& piece) noexcept {
        begin = std::min(begin, piece.offset), end = std::max(end, piece.offset + piece.length);
    }
    std::size_t span() const noexcept { return end - begin; }

    std::size_t begin = file_block_bytes;
    std::size_t end = 0;
};

// A bit for each byte of a block.
class block_coverage {
public:
    void clear() {
        if (words_.empty()) words_.resize(file_block_bytes / bits + 1);
        if (bounds_.end != 0) std::fill(&words_[bounds_.begin / bits], &words_[bounds_.end / bits] + 1, 0);
        bounds_ = {};
    }

    void add(const file_piece& piece) noexcept {
        bounds_.add(piece);
        const std::size_t end = piece.offset + piece.length;
        std::uint64_t* word = &words_[piece.offset / bits];
        std::uint64_t mask = all << piece.offset % bits;
        for (const std::uint64_t* const last = &words_[end / bits]; word != last; mask = all) *word++ |= mask;
        *word |= mask & ~(all << end % bits);
    }

    // Calls visit(offset, length) for each stretch without a hole.
    void for_each_extent(function_ref<void(std::size_t, std::size_t)> visit) const {
        for (std::size_t begin = bounds_.begin; begin < bounds_.end;) {
            const std::size_t end = next_unlike(all, begin);
            visit(begin, end - begin);
            begin = end == bounds_.end ? end : next_unlike(0, end);
        }
    }

private:
    static constexpr std::size_t bits = 64;
    static constexpr std::uint64_t all = ~std::uint64_t{0};

    std::size_t next_unlike(std::uint64_t filling, std::size_t from) const noexcept {
        const std::uint64_t* word = &words_[from / bits];
        std::uint64_t unlike = (*word ^ filling) & all << from % bits;
        while (unlike == 0) unlike = *++word ^ filling;
        return static_cast<std::size_t>(word - words_.data()) * bits +
               static_cast<std::size_t>(std::countr_zero(unlike));
    }

    std::vector<std::uint64_t> words_;  // with one to spare, which stays zero
    piece_bounds bounds_;
};

// For one thread at a time. It takes its memory when it first needs it.
class block_mover {
public:
    // `pieces` has a for_each_piece() like that of a file_block, and at least one.
    void move(const system_file& file, io_direction way, std::uint64_t block, const auto& pieces) {
        const std::uint64_t start = block * file_block_bytes;
        piece_bounds bounds;
        listed_.clear();
        const bool few = pieces.for_each_piece([&](const file_piece& each) {
            return bounds.add(each), listed_.push_back(each), listed_.size() <= most_listed;
        });
        if (few && (listed_.size() - 1) * bytes_per_piece <= bounds.span())
            return move_listed(file, way, start);

        if (!staged_)
            staged_.reset(new std::byte[file_block_bytes]);  // NOLINT(modernize-make-unique): no zeros
        std::byte* const staged = staged_.get();
        if (way == io_direction::write) {
            coverage.clear();
            pieces.for_each_piece([&](const file_piece& each) {
                return std::memcpy(staged + each.offset, each.memory, each.length), coverage.add(each), true;
            });
            return coverage.for_each_extent([&](std::size_t offset, std::size_t length) {
                file.move(way, staged + offset, start + offset, length);
            });
        }
        pieces.for_each_piece([&](const file_piece& each) { return bounds.add(each), true; });
        file.move(way, staged + bounds.begin, start + bounds.begin, bounds.span());
        pieces.for_each_piece([&](const file_piece& each) {
            return std::memcpy(each.memory, staged + each.offset, each.length), true;
        });
    }

    block_coverage coverage;  // also for others, between moves

private:
    // Pieces that are this long, or this far apart, are not worth copying together.
    static constexpr std::size_t bytes_per_piece = 4 << 10;
    static constexpr std::size_t most_listed = file_block_bytes / bytes_per_piece;
    static_assert(most_listed <= IOV_MAX);

    // Straight from or to the pieces' own memory.
    void move_listed(const system_file& file, io_direction way, std::uint64_t start) {
        std::sort(listed_.begin(), listed_.end(),
                  [](const auto& a, const auto& b) { return a.offset < b.offset; });
        for (auto each = listed_.begin(); each != listed_.end();) {
            const std::size_t begin = each->offset;
            std::size_t end = begin;
            for (adjacent_.clear(); each != listed_.end() && each->offset == end; end += each++->length)
                adjacent_.push_back({each->memory, each->length});
            file.move(way, adjacent_, start + begin, end - begin);
        }
    }

    std::vector<file_piece> listed_;
    std::vector<iovec> adjacent_;
    std::unique_ptr<std::byte[]> staged_;  // NOLINT(modernize-avoid-c-arrays)
};

}  // namespace weft::detail
