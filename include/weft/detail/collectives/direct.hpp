// The building blocks of the tuned collectives, which work directly on the buffers of a process's ranks.
//
// Each takes a `doer`: a schedule, which records the steps, or `immediate`, which does them.
#pragma once

#include <weft/detail/collectives/plan.hpp>
#include <weft/detail/collectives/team.hpp>

namespace weft::detail {

// Two tiles, and as much of an input and an output, stay in the first-level cache.
inline constexpr std::size_t tile_bytes = 4096;

// The largest multiple of an element that fits a tile, or else one element.
constexpr std::size_t tile_for(std::size_t element) noexcept {
    return std::max<std::size_t>(tile_bytes / element, 1) * element;
}

class immediate {
public:
    explicit immediate(const call& of) noexcept : call_(of) {}

    static void copy(std::byte* to, const std::byte* from, std::size_t bytes) noexcept {
        if (to != from) copy_bytes(to, from, bytes);
    }

    void combine(std::byte* to, const std::byte* left, const std::byte* right, std::size_t bytes) const {
        call_.op(to, left, right, bytes);
    }

    // Calls step(offset, size) for each tile of a range.
    void for_each_tile(std::size_t offset, std::size_t size, auto step) const {
        const std::size_t tile = tile_for(call_.element);
        for (const std::size_t end = offset + size; offset < end; offset += tile)
            step(offset, std::min(tile, end - offset));
    }

private:
    const call& call_;
};

struct alignas(tile_bytes / 16) tile {
    std::array<std::byte, tile_bytes> bytes;
};

// Whether a tile can hold an element of this size, whatever its alignment.
constexpr bool fits_tile(std::size_t element) noexcept {
    return element <= tile_bytes && element % (2 * alignof(tile)) != 0;
}

// Reduces one range of all inputs into `to`, which is written last and so may be one of them.
void fold(auto& doer, const team_buffers& here, std::size_t offset, std::size_t size, std::byte* to,
          std::byte* spare) {
    const std::byte* sum = here[0].in + offset;
    for (int i = 1; i < here.size(); ++i) {
        std::byte* const next = i + 1 < here.size() ? spare : to;
        doer.combine(next, sum, here[i].in + offset, size);
        sum = next;
    }
    doer.copy(to, sum, size);
}

// Copies to one range of all outputs but that of `except`.
void spread(auto& doer, const team_buffers& here, const std::byte* from, std::size_t offset, std::size_t size,
            int except = -1) {
    for (int i = 0; i < here.size(); ++i)
        if (i != except) doer.copy(here[i].out + offset, from, size);
}

// Copies the `count` blocks of a call's input from their places, end to end.
void pack_blocks(auto& doer, std::byte* to, const call& c, int count) {
    for (int i = 0; i < count; ++i)
        doer.copy(to + c.in_blocks.offset(i), c.in.data() + c.in_places[i], c.in_blocks.bytes(i));
}

// Calls piece(rank, offset in its block, offset in the buffer, size) for the parts of blocks within a range.
[[gnu::always_inline]] inline void for_each_piece(const blocks& cut, int first, int last, std::size_t offset,
                                                  std::size_t size, auto piece) {
    std::size_t end = cut.offset(first);
    for (int rank = first; rank < last && end < offset + size; ++rank) {
        const std::size_t start = std::exchange(end, cut.offset(rank + 1));
        const std::size_t from = std::max(offset, start);
        const std::size_t to = std::min(offset + size, end);
        if (from < to) piece(rank, from - start, from, to - from);
    }
}

// A communicator over several processes, each with consecutive ranks.
//
// The data is cut into slices. In each process one rank, its carrier, takes a slice between the process's
// buffers and the other processes, over its own worker. So each byte leaves a process once.
struct hierarchy {
    // A further carrier costs more in messages than it saves, unless it has this much to read from its
    // process's ranks together. Its own slice lies between the other two.
    static constexpr std::size_t least_work = 128 << 10;
    static constexpr std::size_t shortest_slice = 512;
    static constexpr std::size_t ample_slice = 32 << 10;

    team_buffers here;
    std::span<const int> starts;  // the first rank of each process, and then the size
    int process = 0;
    int widest = 1;  // the most ranks in one process

    int processes() const noexcept { return static_cast<int>(starts.size()) - 1; }
    int start(int of) const noexcept { return starts[static_cast<std::size_t>(of)]; }
    int ranks_in(int of) const noexcept { return start(of + 1) - start(of); }

    int process_of(int rank) const noexcept {
        return static_cast<int>(std::upper_bound(starts.begin(), starts.end(), rank) - starts.begin()) - 1;
    }

    int slices_for(std::size_t bytes) const noexcept {
        const auto ranks = static_cast<std::size_t>(widest);
        const std::size_t least = std::clamp(least_work / ranks, shortest_slice, ample_slice);
        return static_cast<int>(std::clamp<std::size_t>(bytes / least, 1, ranks));
    }

    // Calls build(slice) for the slices that this rank carries, with the carriers as the schedule's ranks.
    // All processes take their slices in the same order, so one with few ranks cannot deadlock the rest.
    void carry(schedule& s, int slices, auto build) const {
        for (int slice = here.own; slice < slices; slice += here.size()) {
            const auto carrier = [&](int of) { return start(of) + slice % ranks_in(of); };
            s.among(process, processes(), carrier, [&] { build(slice); });
            s.wait();
        }
    }

    // The same for a buffer that every rank has whole. Calls build(offset, size).
    void carry(schedule& s, std::size_t bytes, std::size_t element, auto build) const {
        const int slices = slices_for(bytes);
        const blocks cut = blocks::split(bytes, slices, element);
        carry(s, slices, [&](int slice) { build(cut.offset(slice), cut.bytes(slice)); });
    }

    // This process's reduction of a range, in memory of this rank's, since only that may be sent.
    const std::byte* reduced(schedule& s, std::size_t offset, std::size_t size) const {
        if (here.size() == 1) return here[0].in + offset;
        std::byte* const sum = s.scratch(size);
        s.fuse([&] { fold(s, here, offset, size, sum, sum); });
        return sum;
    }
};

// For a buffer with a block for each rank: one slice of each process's part, and the slices packed.
class process_slices {
public:
    process_slices(const hierarchy& h, const blocks& cut, int slice, int slices, std::size_t element) {
        packed_.push_back(0);
        for (int process = 0; process < h.processes(); ++process) {
            const blocks part =
                blocks::split(cut.bytes(h.start(process), h.ranks_in(process)), slices, element);
            offsets_.push_back(cut.offset(h.start(process)) + part.offset(slice));
            packed_.push_back(packed_.back() + part.bytes(slice));
        }
    }

    std::size_t offset(int process) const noexcept { return offsets_[static_cast<std::size_t>(process)]; }
    blocks packed() const noexcept { return blocks(packed_.data()); }
    std::size_t total() const noexcept { return packed_.back(); }

private:
    std::vector<std::size_t> offsets_;
    std::vector<std::size_t> packed_;
};

}  // namespace weft::detail
