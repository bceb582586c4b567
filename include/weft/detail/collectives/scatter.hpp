// scatter and scatterv: a binomial tree, or straight from the root if large or if only it has the counts.
#pragma once

#include <weft/detail/collectives/algorithm.hpp>
#include <weft/detail/collectives/patterns.hpp>

namespace weft::detail {

template <bool Listed>
struct scattering_from_root {
    static constexpr collective kind = Listed ? collective::scatterv : collective::scatter;
    static constexpr sharing shares = sharing::by_rank;

    static void check(call& c, const call_checker& is) {
        c.agreed = Listed ? 0 : c.out.size();
        c.share = c.out.size();
        c.in_blocks = blocks(c.agreed);
        if (!is.root()) return void(c.in = {});
        Listed ? is.cut_in() : void(is.equal_blocks("in", c.in.size(), c.out.size()));
        is.sized("out", c.out.size(), c.in_blocks.bytes(is.rank));
        is.own_block_or_apart(c.out, c.in, c.in_blocks, c.in_places);
    }

    static void portable(schedule& s, const collective_call& c) {
        if (!Listed && c.out.size() < largest_forwarded) return down_the_tree(s, c);
        straight(s, c, nullptr);
    }

    static void direct(schedule& s, const call& c) { straight(s, c, c.in_places); }

    static void work(const team_buffers& here, const call& c, int rank, std::size_t offset,
                     std::size_t size) {
        const blocks cut = Listed ? blocks(here[c.root].in_offsets) : c.in_blocks;
        if (cut.bytes(rank) != here[rank].share)
            return here.report(rank, {c.root, cut.bytes(rank), rank, here[rank].share});
        immediate::copy(here[rank].out + offset,
                        here[c.root].in + place_of(cut, here[c.root].in_places, rank) + offset, size);
    }

private:
    static void straight(schedule& s, const collective_call& c, const std::size_t* places) {
        if (s.rank() != c.root) return s.recv(c.root, c.out.data(), c.out.size());
        const auto block = [&](int rank) { return c.in.data() + place_of(c.in_blocks, places, rank); };
        for (int rank = 0; rank < s.size(); ++rank)
            if (rank != c.root) s.send(rank, block(rank), c.in_blocks.bytes(rank));
        s.copy(c.out.data(), block(c.root), c.out.size());
    }

    static void down_the_tree(schedule& s, const collective_call& c) {
        s.rooted_at(c.root, [&] {
            const std::size_t held = c.in_blocks.bytes(0, binomial(s).subtree(s.rank()));
            std::byte* const own = s.scratch(held);
            if (s.rank() == 0) {
                const std::size_t before_root = c.in_blocks.offset(c.root);
                s.copy(own, c.in.data() + before_root, held - before_root);
                s.copy(own + held - before_root, c.in.data(), before_root);
            }
            scatter_down(s, own, c.in_blocks);
            s.copy(c.out.data(), own, c.out.size());
        });
    }
};

using scatter = scattering_from_root<false>;
using scatterv = scattering_from_root<true>;

}  // namespace weft::detail
