// A process's small pieces in one block, on their way to or from the process that merges that block.
//
// A parcel is one message: where the pieces are, and for a write their bytes. A read's bytes come in reply.
#pragma once

#include <weft/detail/file/block_mover.hpp>

namespace weft::detail {

// `count` pieces of one length, each `gap` bytes after the end of the one before.
struct piece_series {
    std::int32_t gap = 0;
    std::uint32_t length = 0;
    std::uint32_t count = 0;
};

// What the merging process is told of a parcel beforehand.
struct parcel_label {
    std::uint64_t block;
    std::uint32_t series;
    std::uint32_t bytes;  // of its pieces

    std::size_t series_bytes() const noexcept { return series * sizeof(piece_series); }

    // Its memory holds the series, then the bytes, up to the end of a cache line.
    std::size_t memory() const noexcept { return (series_bytes() + bytes + 63) / 64 * 64; }
};

struct file_parcel {
    parcel_label label;
    file_block block;
};

// Turns pieces into series, and counts those. It stores them too, if it has somewhere to.
class series_writer {
public:
    explicit series_writer(std::byte* to = nullptr) noexcept : to_(to) {}

    void add(const file_piece& piece) noexcept {
        const auto gap = static_cast<std::int32_t>(piece.offset - end_);
        end_ = piece.offset + piece.length;
        if (gap != open_.gap || piece.length != open_.length) {
            finish();
            open_ = {gap, static_cast<std::uint32_t>(piece.length), 0};
        }
        ++open_.count;
    }

    // Returns how many there are.
    std::uint32_t finish() noexcept {
        if (open_.count == 0) return count_;
        if (to_ != nullptr) std::memcpy(to_ + count_ * sizeof open_, &open_, sizeof open_);
        return ++count_;
    }

private:
    std::byte* to_;
    piece_series open_;
    std::size_t end_ = 0;
    std::uint32_t count_ = 0;
};

// Whether a process's stretches in a block are too short to be requests of their own. Those at an edge do not
// count, since they may go on in the next block.
class fragmentation {
public:
    void add(std::size_t offset, std::size_t length) noexcept {
        bytes += length;
        inner_ += std::size_t{offset != 0 && offset + length != file_block_bytes};
    }
    bool high() const noexcept { return inner_ * long_request > bytes; }

    // From here on, a request's fixed cost is less than that of passing its bytes to another process.
    static constexpr std::size_t long_request = 32 << 10;

    std::size_t bytes = 0;

private:
    std::size_t inner_ = 0;
};

// Nothing where the process had better move the block's pieces itself.
inline std::optional<parcel_label> label_for(const file_block& block, io_direction way,
                                             block_coverage& coverage) {
    series_writer series;
    fragmentation pieces;
    piece_bounds bounds;
    block.for_each_piece([&](const file_piece& each) {
        return series.add(each), pieces.add(each.offset, each.length), bounds.add(each), true;
    });
    if (!pieces.high() || pieces.bytes > file_block_bytes) return std::nullopt;
    // To read twice what is needed costs less than to be sent it.
    if (way == io_direction::read && pieces.bytes >= std::max(bounds.span() / 2, fragmentation::long_request))
        return std::nullopt;

    fragmentation merged;
    coverage.clear();
    block.for_each_piece([&](const file_piece& each) { return coverage.add(each), true; });
    coverage.for_each_extent([&](std::size_t offset, std::size_t length) { merged.add(offset, length); });
    if (!merged.high()) return std::nullopt;
    return parcel_label{block.index, series.finish(), static_cast<std::uint32_t>(pieces.bytes)};
}

inline void pack(const file_parcel& parcel, io_direction way, std::byte* memory) {
    series_writer series(memory);
    std::byte* to = memory + parcel.label.series_bytes();
    parcel.block.for_each_piece([&](const file_piece& each) {
        if (way == io_direction::write)
            std::memcpy(std::exchange(to, to + each.length), each.memory, each.length);
        return series.add(each), true;
    });
    series.finish();
}

inline void unpack(const file_parcel& parcel, const std::byte* memory) {
    const std::byte* from = memory + parcel.label.series_bytes();
    parcel.block.for_each_piece([&](const file_piece& each) {
        return std::memcpy(each.memory, std::exchange(from, from + each.length), each.length), true;
    });
}

struct expected_parcel {
    parcel_label label;
    int sender;
};

// Parcels for one block, one after another in memory.
struct parcel_batch {
    bool for_each_piece(const auto& visit) const {
        std::byte* next = memory;
        for (const expected_parcel& each : parcels) {
            const std::byte* const listed = std::exchange(next, next + each.label.memory());
            file_piece piece{0, 0, next - each.label.memory() + each.label.series_bytes()};
            for (std::size_t index = 0; index < each.label.series; ++index) {
                piece_series series;
                std::memcpy(&series, listed + index * sizeof series, sizeof series);
                for (; series.count != 0; --series.count) {
                    piece = {piece.offset + piece.length + static_cast<std::size_t>(series.gap),
                             series.length, piece.memory + piece.length};
                    if (!visit(piece)) return false;
                }
            }
        }
        return true;
    }

    std::span<const expected_parcel> parcels;
    std::byte* memory;
};

}  // namespace weft::detail
