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
        c.in_blocks = Listed ? is.in_blocks() : is.equal_blocks("in", c.in.size(), c.out.size());
        is.sized("out", c.out.size(), c.in_blocks.bytes(is.rank));
        is.apart_unless(c.out.data() == c.in.data() + c.in_blocks.offset(is.rank));
    }

    static void portable(schedule& s, const collective_call& c) {
        if (!Listed && c.out.size() < largest_forwarded) return down_the_tree(s, c);
        if (s.rank() != c.root) return s.recv(c.root, c.out.data(), c.out.size());
        for (int rank = 0; rank < s.size(); ++rank)
            if (rank != c.root) s.send(rank, c.in.data() + c.in_blocks.offset(rank), c.in_blocks.bytes(rank));
        s.copy(c.out.data(), c.in.data() + c.in_blocks.offset(c.root), c.out.size());
    }

    static void work(const team_buffers& here, const call& c, int rank, std::size_t offset,
                     std::size_t size) {
        const blocks cut = Listed ? blocks(here[c.root].in_offsets) : c.in_blocks;
        if (cut.bytes(rank) != here[rank].share)
            return here.report(rank, {c.root, cut.bytes(rank), rank, here[rank].share});
        immediate::copy(here[rank].out + offset, here[c.root].in + cut.offset(rank) + offset, size);
    }

private:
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
