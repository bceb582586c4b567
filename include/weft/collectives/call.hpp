// The arguments of one rank's collective call, in bytes, and the checks that they pass first.
#pragma once

#include <weft/collectives/reducer.hpp>
#include <weft/detail/hardware.hpp>
#include <weft/detail/region.hpp>
#include <weft/error.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace weft {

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
        return blocks(detail::divide_up(bytes, static_cast<std::size_t>(parts) * grain) * grain, bytes);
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

using counts = std::span<const std::size_t>;

struct call : collective_call {
    reducer op{};

    // Filled in by the collective's check().
    std::size_t agreed = 0;    // a size that every rank must give alike
    std::size_t share = 0;     // the bytes that are moved on this rank's account, in a process
    bool stage_input = false;  // `out` overlaps `in`, so `in` is copied first
};

// Refuses a call before anything is sent. It holds the offsets that the call's blocks refer to.
class call_checker {
public:
    call_checker(call_site site, int own, int count, call& checked, counts in, counts out,
                 std::vector<std::size_t>& offsets) noexcept
        : rank(own),
          size(count),
          site_(site),
          call_(checked),
          in_counts_(in),
          out_counts_(out),
          offsets_(offsets) {}

    // True on the root.
    bool root() const {
        if (call_.root < 0 || call_.root >= size)
            refuse("root ", call_.root, " is not among the ", size, " ranks");
        return call_.root == rank;
    }

    void sized(const char* buffer, std::size_t bytes, std::size_t wanted) const {
        if (bytes == wanted) return;
        refuse("`", buffer, "` has ", bytes / call_.element, " elements where ", wanted / call_.element,
               " are needed");
    }

    // `bytes` must be one block of `each` bytes for every rank.
    blocks equal_blocks(const char* buffer, std::size_t bytes, std::size_t each) const {
        sized(buffer, bytes, each * static_cast<std::size_t>(size));
        return blocks(each);
    }

    blocks in_blocks() const { return listed("in", in_counts_, call_.in.size(), 0); }
    blocks out_blocks() const { return listed("out", out_counts_, call_.out.size(), 1); }

    bool overlap() const noexcept {
        const region in{const_cast<std::byte*>(call_.in.data()), call_.in.size()};
        return !call_.in.empty() && !call_.out.empty() && in.overlaps({call_.out.data(), call_.out.size()});
    }

    // `allowed` says whether the buffers overlap in the way that means "in place".
    void apart_unless(bool allowed) const {
        if (!allowed && overlap()) refuse("`in` and `out` overlap, and not in a way that means in place");
    }

    // The check of the collectives that reduce a whole buffer into another.
    void elementwise() const {
        sized("out", call_.out.size(), call_.in.size());
        apart_unless(call_.in.data() == call_.out.data());
    }

    [[noreturn]] void refuse(auto... parts) const { detail::refuse(site_, errc::invalid_argument, parts...); }

    const int rank;
    const int size;

private:
    blocks listed(const char* buffer, counts given, std::size_t bytes, std::size_t slot) const {
        const auto ranks = static_cast<std::size_t>(size);
        if (given.size() != ranks)
            refuse("`", buffer, "` has ", given.size(), " counts for ", size, " ranks");
        offsets_.resize(2 * (ranks + 1));
        std::size_t* const offsets = &offsets_[slot * (ranks + 1)];
        for (std::size_t i = 0; i < ranks; ++i) {
            if (given[i] > (bytes - offsets[i]) / call_.element) {
                refuse("the counts add up to more than the ", bytes / call_.element, " elements of `", buffer,
                       "`");
            }
            offsets[i + 1] = offsets[i] + given[i] * call_.element;
        }
        sized(buffer, bytes, offsets[ranks]);
        return blocks(offsets);
    }

    call_site site_;
    call& call_;
    counts in_counts_;
    counts out_counts_;
    std::vector<std::size_t>& offsets_;
};

}  // namespace detail

}  // namespace weft
