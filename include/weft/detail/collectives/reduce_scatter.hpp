// reduce_scatter: a reduce and a scatter, or a pairwise exchange when large.
#pragma once

#include <weft/detail/collectives/reduce.hpp>

namespace weft::detail {

struct reduce_scatter {
    static constexpr collective kind = collective::reduce_scatter;
    static constexpr sharing shares = sharing::by_rank;

    static void check(call& c, const call_checker& is) {
        c.in_blocks = is.equal_blocks("in", c.in.size(), c.out.size());
        c.agreed = c.share = c.out.size();
        is.apart_unless(c.out.data() == c.in.data() ||
                        c.out.data() == c.in.data() + c.in_blocks.offset(is.rank));
        c.stage_input = is.overlap();
    }

    static void portable(schedule& s, const collective_call& c) {
        // An exchange takes a round for each rank, which pays only once a block outweighs a message.
        if (c.in.size() >= std::max(large_collective, 1024 * static_cast<std::size_t>(s.size())))
            return pairwise(s, c);
        const std::size_t held = c.in_blocks.bytes(s.rank(), binomial(s).subtree(s.rank()));
        std::byte* const sums = s.scratch(held);
        reduce::portable(s, {c.in, {sums, held}, c.element});
        s.wait();
        scatter_down(s, sums, c.in_blocks);
        s.copy(c.out.data(), sums, c.out.size());
    }

    static void work(const team_buffers& here, const call& c, int rank, std::size_t offset,
                     std::size_t size) {
        const immediate doer(c);
        doer.for_each_tile(offset, size, [&](std::size_t at, std::size_t bytes) {
            fold(doer, here, c.in_blocks.offset(rank) + at, bytes, here[rank].out + at, here[rank].out + at);
        });
    }

    static void across(schedule& s, const call& c, const hierarchy& h) {
        const int slices = h.slices_for(c.in.size());
        h.carry(s, slices, [&](int slice) {
            const process_slices parts(h, c.in_blocks, slice, slices, c.element);
            const blocks packed = parts.packed();
            std::byte* const sums = s.scratch(parts.total());
            for (int process = 0; process < h.processes(); ++process) {
                std::byte* const sum = sums + packed.offset(process);
                s.fuse([&] { fold(s, h.here, parts.offset(process), packed.bytes(process), sum, sum); });
            }
            const std::span<std::byte> own(s.scratch(packed.bytes(h.process)), packed.bytes(h.process));
            portable(s, {.in = {sums, parts.total()}, .out = own, .element = c.element, .in_blocks = packed});
            const int first = h.start(h.process);
            for_each_piece(c.in_blocks, first, first + h.here.size(), parts.offset(h.process), own.size(),
                           [&](int rank, std::size_t within, std::size_t at, std::size_t size) {
                               s.copy(h.here[rank - first].out + within, &own[at - parts.offset(h.process)],
                                      size);
                           });
        });
    }

private:
    // Blocks come from ever lower ranks, then from the highest down. Each goes in front of its side's sum.
    [[gnu::cold]] static void pairwise(schedule& s, const collective_call& c) {
        const std::size_t bytes = c.out.size();
        std::byte* const theirs = s.scratch(bytes);
        std::byte* const above = s.scratch(bytes);
        s.copy(c.out.data(), c.in.data() + c.in_blocks.offset(s.rank()), bytes);
        for (int distance = 1; distance < s.size(); ++distance) {
            const int to = (s.rank() + distance) % s.size();
            const int from = (s.rank() - distance + s.size()) % s.size();
            const bool highest = from == s.size() - 1;
            s.send(to, c.in.data() + c.in_blocks.offset(to), c.in_blocks.bytes(to));
            s.recv(from, highest ? above : theirs, bytes);
            s.wait();
            std::byte* const sum = from < s.rank() ? c.out.data() : above;
            if (!highest) s.combine(sum, theirs, sum, bytes);
        }
        if (s.rank() + 1 < s.size()) s.combine(c.out.data(), c.out.data(), above, bytes);
    }
};

// The same schedules, on blocks of any sizes.
struct uneven_reduce_scatter : reduce_scatter {
    static constexpr collective kind = unplanned::uneven_reduce_scatter;

    static void check(call& c, const call_checker& is) {
        is.cut_in();
        c.share = c.in_blocks.bytes(is.rank);
        is.sized("out", std::min(c.out.size(), c.share), c.share);
        c.out = c.out.first(c.share);
        c.agreed = c.in_blocks.offset(is.size);
        c.cuts = digest_of(c.in_blocks, is.size);
        is.apart_unless(is.has_offsets() || c.out.data() == c.in.data() ||
                        c.out.data() == c.in.data() + c.in_blocks.offset(is.rank));
        c.stage_input = is.overlap() || c.in_places != nullptr;
    }

    // A digest can be equal by chance, which must not overrun a buffer.
    static void work(const team_buffers& here, const call& c, int rank, std::size_t offset,
                     std::size_t size) {
        if (c.in_blocks.bytes(rank) != here[rank].share)
            return here.report(rank, {here.own, c.in_blocks.bytes(rank), rank, here[rank].share});
        reduce_scatter::work(here, c, rank, offset, size);
    }

    static void across(schedule& s, const call& c, const hierarchy& h) {
        for (int i = 0, rank = h.start(h.process); i < h.here.size(); ++i, ++rank) {
            if (const size_dispute sizes{s.rank(), c.in_blocks.bytes(rank), rank, h.here[i].share};
                sizes.sent != sizes.expected)
                raise(errc::mismatch, sizes.words(signature(kind, c)));
        }
        reduce_scatter::across(s, c, h);
    }
};

}  // namespace weft::detail
