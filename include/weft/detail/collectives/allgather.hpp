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
        Listed ? is.cut_out() : void(c.out_blocks = is.equal_blocks("out", c.out.size(), c.in.size()));
        is.sized("in", c.in.size(), c.out_blocks.bytes(is.rank));
        is.own_block_or_apart(c.in, c.out, c.out_blocks, c.out_places);
        c.agreed = c.share = c.out_blocks.offset(is.size);
        if constexpr (Listed) c.cuts = digest_of(c.out_blocks, is.size);
    }

    static void portable(schedule& s, const collective_call& c) {
        s.copy(c.out.data() + c.out_blocks.offset(s.rank()), c.in.data(), c.in.size());
        disseminate(s, c.out.data(), c.out_blocks);
    }

    static void work(const team_buffers& here, const call& c, int rank, std::size_t offset,
                     std::size_t size) {
        const blocks cut = Listed ? blocks(here[rank].out_offsets) : c.out_blocks;
        if (const auto found = misfit(here, 0, rank, cut)) return here.report(rank, *found);
        for_each_piece(cut, 0, here.size(), offset, size,
                       [&](int from, std::size_t within, std::size_t /*at*/, std::size_t n) {
                           immediate::copy(
                               here[rank].out + place_of(cut, here[rank].out_places, from) + within,
                               here[from].in + within, n);
                       });
    }

    static void across(schedule& s, const call& c, const hierarchy& h) {
        const int first = h.start(h.process);
        if (const auto found = misfit(h.here, first, s.rank(), c.out_blocks))
            raise(errc::mismatch, found->words(signature(kind, c)));
        const int slices = h.slices_for(c.agreed);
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
                deliver(s, c, h, process, all + packed.offset(process), parts.offset(process),
                        packed.bytes(process));
        });
    }

private:
    // Copies a range of the packed result, which is from the ranks of `process`, to every rank here.
    static void deliver(schedule& s, const call& c, const hierarchy& h, int process, const std::byte* from,
                        std::size_t offset, std::size_t size) {
        bool all_packed = true;
        for (int i = 0; Listed && i < h.here.size(); ++i)
            all_packed = all_packed && h.here[i].out_places == nullptr;
        if (all_packed) return s.fuse([&] { spread(s, h.here, from, offset, size); });
        for_each_piece(
            c.out_blocks, h.start(process), h.start(process + 1), offset, size,
            [&](int rank, std::size_t within, std::size_t at, std::size_t bytes) {
                s.fuse([&] {
                    for (int i = 0; i < h.here.size(); ++i)
                        s.copy(h.here[i].out + place_of(c.out_blocks, h.here[i].out_places, rank) + within,
                               from + (at - offset), bytes);
                });
            });
    }

    // A rank here, from `first` on, that brings another block than `rank` has for it in `cut`.
    static std::optional<size_dispute> misfit(const team_buffers& here, int first, int rank,
                                              const blocks& cut) noexcept {
        for (int from = first; Listed && from < first + here.size(); ++from) {
            const std::size_t sent = blocks(here[from - first].out_offsets).bytes(from);
            if (sent != cut.bytes(from)) return size_dispute{from, sent, rank, cut.bytes(from)};
        }
        return std::nullopt;
    }
};

using allgather = gathering_to_all<false>;
using allgatherv = gathering_to_all<true>;

}  // namespace weft::detail
