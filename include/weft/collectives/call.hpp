// One rank's collective call, in bytes, as a profile's `plan` sees it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace weft {

class schedule;

enum class collective : std::uint8_t {
    barrier,
    broadcast,
    reduce,
    allreduce,
    reduce_scatter,
    scan,
    exscan,
    gather,
    scatter,
    allgather,
    alltoall,
    gatherv,
    scatterv,
    allgatherv,
    alltoallv,
};

// Selects an overload of a profile's `plan`, which replaces the schedule of that collective.
template <collective Kind>
using collective_tag = std::integral_constant<collective, Kind>;

// A buffer cut into one block for each rank, packed in rank order.
class blocks {
public:
    blocks() = default;

    // Blocks of `each` bytes, until `total` is reached.
    explicit blocks(std::size_t each, std::size_t total = SIZE_MAX) noexcept : each_(each), total_(total) {}

    // Block i runs from offsets[i] to offsets[i + 1].
    explicit blocks(const std::size_t* offsets) noexcept : offsets_(offsets) {}

    // `bytes` in `parts` nearly equal blocks, each a multiple of `grain` but for the last.
    static blocks split(std::size_t bytes, int parts, std::size_t grain) noexcept {
        const std::size_t step = static_cast<std::size_t>(parts) * grain;
        return blocks((bytes + step - 1) / step * grain, bytes);
    }

    std::size_t offset(int rank) const noexcept {
        return offsets_ != nullptr ? offsets_[rank]
                                   : std::min(static_cast<std::size_t>(rank) * each_, total_);
    }

    // Of `count` blocks in a row.
    std::size_t bytes(int rank, int count = 1) const noexcept { return offset(rank + count) - offset(rank); }

    // Null where the blocks are equal.
    const std::size_t* offsets() const noexcept { return offsets_; }

private:
    std::size_t each_ = 0;
    std::size_t total_ = 0;
    const std::size_t* offsets_ = nullptr;
};

// A broadcast's buffer is `out`. A buffer that this rank does not use is empty.
struct collective_call {
    std::span<const std::byte> in{};
    std::span<std::byte> out{};
    std::size_t element = 1;  // its size
    int root = 0;
    blocks in_blocks{};  // where the collective cuts that buffer
    blocks out_blocks{};
};

namespace detail {

inline constexpr std::array collective_names{
    "barrier", "broadcast", "reduce",   "allreduce", "reduce_scatter", "scan",       "exscan",   "gather",
    "scatter", "allgather", "alltoall", "gatherv",   "scatterv",       "allgatherv", "alltoallv"};
inline constexpr std::size_t collective_count = collective_names.size();

constexpr const char* name_of(collective kind) noexcept {
    return collective_names[static_cast<std::size_t>(kind)];
}

using plan_function = void (*)(schedule&, const collective_call&);

}  // namespace detail

}  // namespace weft
