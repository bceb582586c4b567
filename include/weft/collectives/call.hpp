// One rank's collective call, in bytes, as a profile's `plan` sees it.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <ranges>
#include <span>
#include <type_traits>
#include <vector>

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

// clang-format off
template <class R>
concept integer_range =
    std::ranges::forward_range<const R> && std::integral<std::ranges::range_value_t<const R>> &&
    !std::same_as<std::ranges::range_value_t<const R>, bool> &&
    sizeof(std::ranges::range_value_t<const R>) <= sizeof(std::size_t);
// clang-format on

namespace detail {

// An entry of a list in braces, where `int` and `size_t` may stand side by side and neither narrows.
class listed_size {
public:
    // NOLINTNEXTLINE(google-explicit-constructor)
    listed_size(std::integral auto value) noexcept : value_(static_cast<std::size_t>(value)) {}
    explicit operator std::size_t() const noexcept { return value_; }

private:
    std::size_t value_;
};

using listed_sizes = std::initializer_list<listed_size>;

template <class R>
concept integer_list = integer_range<R> || std::same_as<R, listed_sizes>;

// A negative value keeps its bits. The call that reads it refuses it, and one that ignores it must not.
template <integer_list R>
std::vector<std::size_t> as_sizes(const R& integers) {
    std::vector<std::size_t> sizes(static_cast<std::size_t>(std::ranges::distance(integers)));
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): it is a number
    for (auto next = sizes.begin(); const auto each : integers) *next++ = static_cast<std::size_t>(each);
    return sizes;
}

}  // namespace detail

// A buffer cut into one block for each rank. A caller makes one from counts and offsets. Everything else here
// is for a profile's `plan`, whose blocks are in bytes and always packed in rank order.
class blocks {
public:
    blocks() = default;

    // One count and one offset for each rank, in elements; both are copied. The blocks may leave gaps and
    // come in any order, and those that are sent may overlap. The offset of an empty block is ignored.
    template <detail::integer_list Counts = detail::listed_sizes,
              detail::integer_list Offsets = detail::listed_sizes>
    blocks(const Counts& counts, const Offsets& offsets)
        : given_(std::make_shared<lists>(lists{detail::as_sizes(counts), detail::as_sizes(offsets)})) {}

    // Blocks of `each` bytes, until `total` is reached. A template, so as not to take blocks({2}, {0}).
    explicit blocks(std::convertible_to<std::size_t> auto each,
                    std::convertible_to<std::size_t> auto total) noexcept
        : each_(static_cast<std::size_t>(each)), total_(static_cast<std::size_t>(total)) {}
    explicit blocks(std::size_t each) noexcept : blocks(each, SIZE_MAX) {}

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

    // For the library: what the caller gave, or null.
    struct lists {
        std::vector<std::size_t> counts;
        std::vector<std::size_t> offsets;
    };
    const lists* given() const noexcept { return given_.get(); }

private:
    std::size_t each_ = 0;
    std::size_t total_ = 0;
    const std::size_t* offsets_ = nullptr;
    std::shared_ptr<const lists> given_;
};

// As blocks(counts, offsets), but with no allocation. A call has read both when it returns, also a
// nonblocking one.
struct blocks_view {
    std::span<const std::size_t> counts;
    std::span<const std::size_t> offsets;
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

// Those that a profile's `plan` can replace.
inline constexpr std::size_t collective_count = static_cast<std::size_t>(collective::alltoallv) + 1;

// Those that it cannot.
namespace unplanned {
inline constexpr collective uneven_reduce_scatter{collective_count};
inline constexpr collective neighbour_allgather{collective_count + 1};
inline constexpr collective neighbour_allgatherv{collective_count + 2};
inline constexpr collective neighbour_alltoall{collective_count + 3};
inline constexpr collective neighbour_alltoallv{collective_count + 4};
inline constexpr collective exchange{collective_count + 5};  // the barrier that ends it
}  // namespace unplanned

inline constexpr std::array collective_names{"barrier",
                                             "broadcast",
                                             "reduce",
                                             "allreduce",
                                             "reduce_scatter",
                                             "scan",
                                             "exscan",
                                             "gather",
                                             "scatter",
                                             "allgather",
                                             "alltoall",
                                             "gatherv",
                                             "scatterv",
                                             "allgatherv",
                                             "alltoallv",
                                             "reduce_scatter",
                                             "neighbour_allgather",
                                             "neighbour_allgatherv",
                                             "neighbour_alltoall",
                                             "neighbour_alltoallv",
                                             "exchange"};

constexpr const char* name_of(collective kind) noexcept {
    return collective_names[static_cast<std::size_t>(kind)];
}

using plan_function = void (*)(schedule&, const collective_call&);

}  // namespace detail

}  // namespace weft
