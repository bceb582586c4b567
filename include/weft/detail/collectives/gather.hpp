// gather and gatherv: a binomial tree, or straight to the root when large or when only it knows the counts.
#pragma once

#include <weft/detail/collectives/algorithm.hpp>
#include <weft/detail/collectives/patterns.hpp>

namespace weft::detail {

template <bool Listed>
struct gathering_to_root {
    static constexpr collective kind = Listed ? collective::gatherv : collective::gather;
    static constexpr sharing shares = sharing::by_rank;

    static void check(call& c, const call_checker& is) {
        c.agreed = Listed ? 0 : c.in.size();
        c.share = c.in.size();
        c.out_blocks = blocks(c.agreed);
        if (!is.root()) return void(c.out = {});
        Listed ? is.cut_out() : void(is.equal_blocks("out", c.out.size(), c.in.size()));
        is.sized("in", c.in.size(), c.out_blocks.bytes(is.rank));
        is.own_block_or_apart(c.in, c.out, c.out_blocks, c.out_places);
    }

    static void portable(schedule& s, const collective_call& c) {
        if (!Listed && c.in.size() < largest_forwarded) return up_the_tree(s, c);
        straight(s, c, nullptr);
    }

    static void direct(schedule& s, const call& c) { straight(s, c, c.out_places); }

    static void work(const team_buffers& here, const call& c, int rank, std::size_t offset,
                     std::size_t size) {
        const blocks cut = Listed ? blocks(here[c.root].out_offsets) : c.out_blocks;
        if (cut.bytes(rank) != here[rank].share)
            return here.report(rank, {rank, here[rank].share, c.root, cut.bytes(rank)});
        immediate::copy(here[c.root].out + place_of(cut, here[c.root].out_places, rank) + offset,
                        here[rank].in + offset, size);
    }

private:
    static void straight(schedule& s, const collective_call& c, const std::size_t* places) {
        if (s.rank() != c.root) return s.send(c.root, c.in.data(), c.in.size());
        const auto block = [&](int rank) { return c.out.data() + place_of(c.out_blocks, places, rank); };
        for (int rank = 0; rank < s.size(); ++rank)
            if (rank != c.root) s.recv(rank, block(rank), c.out_blocks.bytes(rank));
        s.copy(block(c.root), c.in.data(), c.in.size());
    }

    static void up_the_tree(schedule& s, const collective_call& c) {
        const blocks& cut = c.out_blocks;
        s.rooted_at(c.root, [&] {
            const binomial tree(s);
            const std::size_t held = cut.bytes(0, tree.subtree(s.rank()));
            std::byte* const own = s.scratch(held);
            s.copy(own, c.in.data(), c.in.size());
            tree.for_each_child([&](int child) {
                s.recv(child, own + cut.offset(child - s.rank()), cut.bytes(0, tree.subtree(child)));
            });
            s.wait();
            if (s.rank() != 0) return s.send(tree.parent(), own, held);
            const std::size_t before_root = cut.offset(c.root);
            s.copy(c.out.data() + before_root, own, held - before_root);
            s.copy(c.out.data(), own + held - before_root, before_root);
        });
    }
};

using gather = gathering_to_root<false>;
using gatherv = gathering_to_root<true>;

}  // namespace weft::detail
