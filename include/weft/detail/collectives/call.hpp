// A collective call as the library holds it, and the checks that it passes first.
#pragma once

#include <weft/detail/api/comm_calls.hpp>
#include <weft/detail/base/hardware.hpp>

namespace weft::detail {

struct call : collective_call {
    any_reduction op{};
    std::uint32_t digest = datatype::bytes;  // of its datatype

    // Filled in by the collective's check().
    std::size_t agreed = 0;    // a size that every rank must give alike
    std::size_t share = 0;     // the bytes that are moved on this rank's account, in a process
    std::int32_t cuts = 0;     // a digest of counts that every rank must give alike
    bool stage_input = false;  // `out` overlaps `in`, so `in` is copied first
};

[[gnu::always_inline]] inline bool overlap(std::span<const std::byte> one,
                                           std::span<const std::byte> other) noexcept {
    const auto a = reinterpret_cast<std::uintptr_t>(one.data());
    const auto b = reinterpret_cast<std::uintptr_t>(other.data());
    return !one.empty() && !other.empty() && a < b + other.size() && b < a + one.size();
}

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

    [[gnu::always_inline]] bool overlap() const noexcept { return detail::overlap(call_.in, call_.out); }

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
    [[gnu::noinline]] blocks listed(const char* buffer, counts given, std::size_t bytes,
                                    std::size_t slot) const {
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

}  // namespace weft::detail
