// allgather and allgatherv: dissemination, at any size.
#pragma once

#include <weft/detail/collectives/algorithm.hpp>
#include <weft/detail/collectives/patterns.hpp>

namespace weft::detail {

template <bool Listed>
struct gathering_to_all {
    static constexpr collective kind = Listed ? collective::allgatherv : collective::allgather;
    static constexpr sharing shares = sharing::by_rank;

    static void check(call& c, const call_checker& is) {
        c.out_blocks = Listed ? is.out_blocks() : is.equal_blocks("out", c.out.size(), c.in.size());
        is.sized("in", c.in.size(), c.out_blocks.bytes(is.rank));
        is.apart_unless(c.in.data() == c.out.data() + c.out_blocks.offset(is.rank));
        c.agreed = c.share = c.out.size();
    }

    static void portable(schedule& s, const collective_call& c) {
        s.copy(c.out.data() + c.out_blocks.offset(s.rank()), c.in.data(), c.in.size());
        disseminate(s, c.out.data(), c.out_blocks);
    }

    static bool work(const team_buffers& here, const call& c, int rank, std::size_t offset,
                     std::size_t size) {
        const blocks cut = Listed ? blocks(here[rank].out_offsets) : c.out_blocks;
        if (!fits(here, 0, cut)) return false;
        for_each_piece(cut, 0, here.size(), offset, size,
                       [&](int from, std::size_t within, std::size_t at, std::size_t n) {
                           immediate::copy(here[rank].out + at, here[from].in + within, n);
                       });
        return true;
    }

    static void across(schedule& s, const call& c, const hierarchy& h) {
        const int first = h.start(h.process);
        if (!fits(h.here, first, c.out_blocks))
            raise(errc::mismatch, "the ranks give allgatherv different counts");
        const int slices = h.slices_for(c.out.size());
        h.carry(s, slices, [&](int slice) {
            const process_slices parts(h, c.out_blocks, slice, slices, 1);
            const blocks packed = parts.packed();
            std::byte* const all = s.scratch(parts.total());
            std::byte* const own = all + packed.offset(h.process);
            for_each_piece(
                c.out_blocks, first, first + h.here.size(), parts.offset(h.process), packed.bytes(h.process),
                [&](int rank, std::size_t within, std::size_t at, std::size_t size) {
                    s.copy(own + (at - parts.offset(h.process)), h.here[rank - first].in + within, size);
                });
            disseminate(s, all, packed);
            for (int process = 0; process < h.processes(); ++process)
                s.fuse([&] {
                    spread(s, h.here, all + packed.offset(process), parts.offset(process),
                           packed.bytes(process));
                });
        });
    }

private:
    // Whether each rank here, from `first` on, brings the block that `cut` has for it.
    static bool fits(const team_buffers& here, int first, const blocks& cut) noexcept {
        for (int i = 0; Listed && i < here.size(); ++i)
            if (blocks(here[i].out_offsets).bytes(first + i) != cut.bytes(first + i)) return false;
        return true;
    }
};

using allgather = gathering_to_all<false>;
using allgatherv = gathering_to_all<true>;

}  // namespace weft::detail
