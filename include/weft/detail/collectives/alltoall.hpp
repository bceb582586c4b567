// alltoall and alltoallv: Bruck's algorithm for small equal blocks, else a pairwise exchange.
#pragma once

#include <weft/detail/collectives/algorithm.hpp>

namespace weft::detail {

template <bool Listed>
struct total_exchange {
    static constexpr collective kind = Listed ? collective::alltoallv : collective::alltoall;
    static constexpr sharing shares = sharing::by_rank;

    static void check(call& c, const call_checker& is) {
        if (Listed) {
            is.cut_in();
            is.cut_out();
            if (c.in_blocks.bytes(is.rank) != c.out_blocks.bytes(is.rank))
                is.refuse("this rank's two counts for itself differ");
        } else {
            const std::size_t elements = c.in.size() / c.element;
            if (elements % static_cast<std::size_t>(is.size) != 0)
                is.refuse("the ", elements, " elements of `in` do not divide among ", is.size, " ranks");
            is.sized("out", c.out.size(), c.in.size());
            c.agreed = c.in.size();
            const std::size_t each = c.in.size() / static_cast<std::size_t>(is.size);
            c.in_blocks = blocks(each), c.out_blocks = blocks(each);
        }
        c.share = c.out_blocks.offset(is.size);
        is.apart_unless((Listed && is.has_offsets()) || c.in.data() == c.out.data());
        c.stage_input = is.overlap();
    }

    static void portable(schedule& s, const collective_call& c) {
        // Bruck forwards each block log(size) / 2 times, to save all but log(size) of the messages.
        if (!Listed && s.size() > 4 && c.in_blocks.bytes(0) <= 256) return bruck(s, c);
        pairwise(s, c, nullptr, nullptr);
    }

    static void direct(schedule& s, const call& c) { pairwise(s, c, c.in_places, c.out_places); }

    static void work(const team_buffers& here, const call& c, int rank, std::size_t offset,
                     std::size_t size) {
        const blocks& cut = cut_by(here[rank].out_offsets, c.out_blocks);
        const auto cut_at = [&](int from) -> decltype(auto) {
            return cut_by(here[from].in_offsets, c.in_blocks);
        };
        for (int from = 0; Listed && from < here.size(); ++from)
            if (cut_at(from).bytes(rank) != cut.bytes(from))
                return here.report(rank, {from, cut_at(from).bytes(rank), rank, cut.bytes(from)});
        const auto& to = here[rank];
        for_each_piece(
            cut, 0, here.size(), offset, size,
            [&](int from, std::size_t within, std::size_t at, std::size_t n) {
                immediate::copy(
                    to.out + (Listed && to.out_places != nullptr ? to.out_places[from] + within : at),
                    here[from].in + place(cut_at(from), here[from].in_places, rank) + within, n);
            });
    }

private:
    // Enough exchanges at once to hide their latency, and too few to swamp a receiver.
    static constexpr int window = 16;

    // A rank's blocks. Equal ones are those of the call itself, which are dear to copy.
    static std::conditional_t<Listed, blocks, const blocks&> cut_by(const std::size_t* offsets,
                                                                    const blocks& equal) noexcept {
        if constexpr (Listed)
            return blocks(offsets);
        else
            return equal;
    }

    // Equal blocks are always packed.
    static std::size_t place(const blocks& cut, const std::size_t* places, int index) noexcept {
        return place_of(cut, Listed ? places : nullptr, index);
    }

    static void pairwise(schedule& s, const collective_call& c, const std::size_t* in_places,
                         const std::size_t* out_places) {
        const auto in = [&](int rank) { return c.in.data() + place(c.in_blocks, in_places, rank); };
        const auto out = [&](int rank) { return c.out.data() + place(c.out_blocks, out_places, rank); };
        for (int distance = 1; distance < s.size(); ++distance) {
            const int to = (s.rank() + distance) % s.size();
            const int from = (s.rank() - distance + s.size()) % s.size();
            s.send(to, in(to), c.in_blocks.bytes(to));
            s.recv(from, out(from), c.out_blocks.bytes(from));
            if (distance % window == 0) s.wait();
        }
        s.copy(out(s.rank()), in(s.rank()), c.in_blocks.bytes(s.rank()));
    }

    // Slot i holds the block that has i ranks to go in all. It moves in the rounds of the bits set in i.
    static void bruck(schedule& s, const collective_call& c) {
        const blocks& cut = c.in_blocks;
        const std::size_t before = cut.offset(s.rank());
        std::byte* const slots = s.scratch(c.in.size());
        std::byte* const leaving = s.scratch(c.in.size() / 2);
        std::byte* const arriving = s.scratch(c.in.size() / 2);
        s.copy(slots, c.in.data() + before, c.in.size() - before);
        s.copy(slots + c.in.size() - before, c.in.data(), before);
        for (int bit = 1; bit < s.size(); bit *= 2) {
            const auto for_each_run = [&](auto move) {
                std::size_t packed = 0;
                for (int first = bit; first < s.size(); first += 2 * bit) {
                    const std::size_t bytes = cut.bytes(first, std::min(bit, s.size() - first));
                    move(slots + cut.offset(first), std::exchange(packed, packed + bytes), bytes);
                }
                return packed;
            };
            const std::size_t bytes = for_each_run(
                [&](std::byte* run, std::size_t at, std::size_t n) { s.copy(leaving + at, run, n); });
            s.send((s.rank() + bit) % s.size(), leaving, bytes);
            s.recv((s.rank() - bit + s.size()) % s.size(), arriving, bytes);
            s.wait();
            for_each_run(
                [&](std::byte* run, std::size_t at, std::size_t n) { s.copy(run, arriving + at, n); });
        }
        for (int i = 0; i < s.size(); ++i) {
            s.copy(c.out.data() + cut.offset((s.rank() - i + s.size()) % s.size()), slots + cut.offset(i),
                   cut.bytes(i));
        }
    }
};

using alltoall = total_exchange<false>;
using alltoallv = total_exchange<true>;

}  // namespace weft::detail
