// A collective call as the library holds it, and the checks that it passes first.
#pragma once

#include <weft/detail/api/comm_calls.hpp>
#include <weft/detail/base/hardware.hpp>
#include <weft/detail/base/recycler.hpp>
#include <weft/detail/progress/group_call.hpp>

namespace weft::detail {

struct call : collective_call {
    any_reduction op{};
    std::uint32_t digest = datatype::bytes;  // of its datatype

    // Filled in by the collective's check().
    std::size_t agreed = 0;    // a size that every rank must give alike
    std::size_t share = 0;     // the bytes that are moved on this rank's account, in a process
    std::int32_t cuts = 0;     // a digest of counts that every rank must give alike
    bool stage_input = false;  // `in` is copied first, and its blocks packed
    bool read_only = false;    // `out`, at the root of a broadcast

    // Where each block starts, unless they are packed. The blocks of the base are those of a packed copy.
    const std::size_t* in_places = nullptr;
    const std::size_t* out_places = nullptr;

    const neighbourhood* neighbours = nullptr;  // of a graph's communicator

    // Whether a schedule that sees only the base can work on the caller's buffers.
    bool plain() const noexcept { return in_places == nullptr && out_places == nullptr && !read_only; }
};

// For `cuts`.
inline std::int32_t digest_of(const blocks& listed, int count) noexcept {
    return static_cast<std::int32_t>(digest({listed.offsets(), static_cast<std::size_t>(count)}));
}

inline std::size_t place_of(const blocks& cut, const std::size_t* places, int index) noexcept {
    return places != nullptr ? places[index] : cut.offset(index);
}

[[gnu::always_inline]] inline bool overlap(std::span<const std::byte> one,
                                           std::span<const std::byte> other) noexcept {
    const auto a = reinterpret_cast<std::uintptr_t>(one.data());
    const auto b = reinterpret_cast<std::uintptr_t>(other.data());
    return !one.empty() && !other.empty() && a < b + other.size() && b < a + one.size();
}

// Holds the offsets that a call's blocks refer to.
using offset_table = small_buffer<0>;

// Refuses a call before anything is sent.
class call_checker {
public:
    call_checker(call_site site, int own, int count, call& checked, const count_list* in,
                 const count_list* out, offset_table& offsets) noexcept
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
        refuse("`", buffer, "` has ", bytes / call_.element, call_.element == 1 ? " bytes" : " elements",
               " where ", wanted / call_.element, " are needed");
    }

    // `bytes` must be one block of `each` bytes for every rank.
    blocks equal_blocks(const char* buffer, std::size_t bytes, std::size_t each) const {
        sized(buffer, bytes, each * static_cast<std::size_t>(size));
        return blocks(each);
    }

    // These cut a buffer by its counts, one for each rank or else each of `parts`, and trim it to its blocks.
    void cut_in() const { cut_in(size, "ranks"); }
    void cut_out() const { cut_out(size, "ranks"); }

    void cut_in(int count, const char* parts) const {
        const cutting made = cut({"in", call_.in.size(), count, parts}, *in_counts_, 0);
        call_.in = call_.in.subspan(made.start, made.bytes);
        call_.in_blocks = blocks(made.offsets);
        call_.in_places = made.places;
    }

    void cut_out(int count, const char* parts) const {
        const cutting made =
            cut({"out", call_.out.size(), count, parts}, *out_counts_, table_size(in_counts_));
        call_.out = call_.out.subspan(made.start, made.bytes);
        call_.out_blocks = blocks(made.offsets);
        call_.out_places = made.places;
        if (made.places != nullptr && !made.ascending) refuse_overlapping_blocks(count);
    }

    bool has_offsets() const noexcept {
        const auto placed = [](const count_list* of) {
            return of != nullptr && of->shape == count_list::form::placed;
        };
        return placed(in_counts_) || placed(out_counts_);
    }

    [[gnu::always_inline]] bool overlap() const noexcept { return detail::overlap(call_.in, call_.out); }

    // `allowed` says whether the buffers overlap in the way that means "in place".
    void apart_unless(bool allowed) const {
        if (!allowed && overlap()) refuse("`in` and `out` overlap, and not in a way that means in place");
    }

    // For the gathers and scatters: `own` is this rank's block of `all`, or is clear of every block.
    void own_block_or_apart(std::span<const std::byte> own, std::span<const std::byte> all, const blocks& cut,
                            const std::size_t* places) const {
        if (own.data() == all.data() + place_of(cut, places, rank) || !overlap()) return;
        for (int each = 0; each < size; ++each)
            apart_unless(!detail::overlap(own, all.subspan(place_of(cut, places, each), cut.bytes(each))));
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
    struct buffer_to_cut {
        const char* name;
        std::size_t bytes;
        int count;  // of its blocks
        const char* parts;
    };

    struct cutting {
        std::size_t* offsets;
        std::size_t* places = nullptr;  // from `start`
        std::size_t start = 0;          // of the first block in memory
        std::size_t bytes = 0;          // from there to the end of the last
        bool ascending = true;          // and so without overlap
    };

    static std::size_t table_size(const count_list* of) noexcept {
        return of != nullptr ? of->counts.size() + 1 + of->offsets.size() : 0;
    }

    // Its tables start at `slot` of the offsets.
    [[gnu::noinline]] cutting cut(const buffer_to_cut& buffer, const count_list& given,
                                  std::size_t slot) const {
        const auto count = static_cast<std::size_t>(buffer.count);
        const bool placed = given.shape == count_list::form::placed;
        if (given.counts.size() != count)
            refuse("`", buffer.name, "` has ", given.counts.size(), " counts for ", count, " ", buffer.parts);
        if (placed && given.offsets.size() != count)
            refuse("`", buffer.name, "` has ", given.offsets.size(), " offsets for ", count, " ",
                   buffer.parts);
        if (const std::size_t bytes =
                (table_size(in_counts_) + table_size(out_counts_)) * sizeof(std::size_t);
            offsets_.data() == nullptr)
            std::memset(offsets_.allocate(bytes).data(), 0, bytes);
        std::size_t* const offsets = reinterpret_cast<std::size_t*>(offsets_.data()) + slot;
        const std::size_t most = placed ? PTRDIFF_MAX : buffer.bytes;  // blocks that overlap may exceed it
        for (std::size_t i = 0; i < count; ++i) {
            if (std::size_t bytes = 0; !__builtin_mul_overflow(given.counts[i], call_.element, &bytes) &&
                                       bytes <= most - offsets[i]) {
                offsets[i + 1] = offsets[i] + bytes;
                continue;
            }
            refuse_if_negative(buffer, "count", given.counts[i], i);
            refuse("the counts add up to more than the ", buffer.bytes / call_.element, " elements of `",
                   buffer.name, "`");
        }
        if (given.shape == count_list::form::exact) sized(buffer.name, buffer.bytes, offsets[count]);
        return placed ? place(buffer, given, offsets) : cutting{.offsets = offsets, .bytes = offsets[count]};
    }

    // Blocks that turn out to be packed need no places.
    cutting place(const buffer_to_cut& buffer, const count_list& given, std::size_t* offsets) const {
        const std::size_t count = given.counts.size();
        const std::size_t room = buffer.bytes / call_.element;
        cutting made{.offsets = offsets, .places = offsets + count + 1, .start = buffer.bytes};
        std::size_t end = 0;
        for (std::size_t i = 0; i < count; ++i) {
            if (given.counts[i] == 0) continue;
            refuse_if_negative(buffer, "offset", given.offsets[i], i);
            if (given.offsets[i] > room || given.counts[i] > room - given.offsets[i]) {
                refuse("block ", i, ", of ", given.counts[i], " elements from ", given.offsets[i],
                       " on, ends beyond the ", room, " elements of `", buffer.name, "`");
            }
            const std::size_t start = made.places[i] = given.offsets[i] * call_.element;
            made.ascending = made.ascending && start >= end;
            made.start = std::min(made.start, start);
            end = std::max(end, start + given.counts[i] * call_.element);
        }
        made.start = std::min(made.start, end);
        made.bytes = end - made.start;
        for (std::size_t i = 0; i < count; ++i)
            if (given.counts[i] != 0) made.places[i] -= made.start;
        if (made.ascending && made.bytes == offsets[count]) made.places = nullptr;
        return made;
    }

    void refuse_if_negative(const buffer_to_cut& buffer, const char* what, std::size_t value,
                            std::size_t index) const {
        if (const auto as_signed = static_cast<std::ptrdiff_t>(value); as_signed < 0)
            refuse("the ", what, " of block ", index, " of `", buffer.name, "` is negative: ", as_signed);
    }

    [[gnu::noinline]] void refuse_overlapping_blocks(int count) const {
        const std::size_t* const places = call_.out_places;
        std::vector<int> order;
        order.reserve(static_cast<std::size_t>(count));
        for (int i = 0; i < count; ++i)
            if (call_.out_blocks.bytes(i) != 0) order.push_back(i);
        std::sort(order.begin(), order.end(), [&](int a, int b) { return places[a] < places[b]; });
        const auto first = std::adjacent_find(order.begin(), order.end(), [&](int a, int b) {
            return places[a] + call_.out_blocks.bytes(a) > places[b];
        });
        if (first != order.end())
            refuse("blocks ", std::min(first[0], first[1]), " and ", std::max(first[0], first[1]),
                   " of `out` overlap");
    }

    call_site site_;
    call& call_;
    const count_list* in_counts_;
    const count_list* out_counts_;
    offset_table& offsets_;
};

}  // namespace weft::detail
