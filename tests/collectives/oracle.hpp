// What each collective must give, worked out serially.
#pragma once

#include <weft/core.hpp>

#include <cstdint>
#include <tuple>
#include <vector>

namespace test {

// x -> scale * x + shift. Composing such maps is exact and associative, and does not commute.
struct affine {
    std::uint32_t scale = 1;
    std::uint32_t shift = 0;
    std::uint32_t terms = 0;  // also gives the element a size that is no power of two

    bool operator==(const affine&) const = default;
};

struct compose {
    affine operator()(const affine& a, const affine& b) const {
        return {a.scale * b.scale, a.shift * b.scale + b.shift, a.terms + b.terms};
    }
};

using elements = std::vector<affine>;

struct problem {
    using enum_type = weft::collective;

    weft::collective kind;
    int size;
    std::size_t count;  // of a block
    int root;
    std::uint32_t seed;

    bool listed() const { return kind >= enum_type::gatherv; }

    // The elements that go from one rank to another. With a list of counts, a third of them are zero.
    std::size_t between(int from, int to) const {
        if (!listed()) return count;
        const int a = kind == enum_type::scatterv ? 0 : from;
        const int b = kind == enum_type::scatterv || kind == enum_type::alltoallv ? to : 0;
        return count * ((seed + 7 * a + 5 * b + a * b) % 3) / 2;
    }

    elements block(int from, int to) const {
        elements made(between(from, to));
        for (std::uint32_t i = 0; affine & each : made) {
            const std::uint32_t noise = (seed + 977 * from + 31 * to + ++i) * 2654435761U;
            each = {noise | 1, noise >> 7, 1};
        }
        return made;
    }

    // Remembers the last answer, so that asking for each of thousands of ranks in turn stays cheap.
    elements reduced(int ranks, int to = 0) const {
        thread_local std::tuple<std::size_t, std::uint32_t, int> asked;
        thread_local elements sum;
        thread_local int summed = 0;
        if (std::exchange(asked, {count, seed, to}) != std::tuple(count, seed, to) || summed > ranks) {
            sum = elements(count);
            summed = 0;
        }
        for (; summed < ranks; ++summed)
            std::ranges::transform(sum, block(summed, to), sum.begin(), compose{});
        return sum;
    }

    // block(rank, each) if `outgoing`, else block(each, rank), for every rank.
    elements joined(int rank, bool outgoing) const {
        elements all;
        for (int each = 0; each < size; ++each) {
            const elements part = outgoing ? block(rank, each) : block(each, rank);
            all.insert(all.end(), part.begin(), part.end());
        }
        return all;
    }

    std::vector<std::size_t> counts(int rank, bool outgoing) const {
        std::vector<std::size_t> all(size);
        for (int each = 0; each < size; ++each)
            all[each] = outgoing ? between(rank, each) : between(each, rank);
        return all;
    }

    elements input(int rank) const {
        switch (kind) {
            case enum_type::barrier: return {};
            case enum_type::scatter:
            case enum_type::scatterv: return rank == root ? joined(rank, true) : elements();
            case enum_type::reduce_scatter:
            case enum_type::alltoall:
            case enum_type::alltoallv: return joined(rank, true);
            default: return block(rank, 0);
        }
    }

    // Rank 0's exscan gives the identity, which is what a fresh output holds.
    elements output(int rank) const {
        switch (kind) {
            case enum_type::barrier: return {};
            case enum_type::broadcast: return block(root, 0);
            case enum_type::reduce: return rank == root ? reduced(size) : elements();
            case enum_type::allreduce: return reduced(size);
            case enum_type::reduce_scatter: return reduced(size, rank);
            case enum_type::scan: return reduced(rank + 1);
            case enum_type::exscan: return reduced(rank);
            case enum_type::gather:
            case enum_type::gatherv: return rank == root ? joined(0, false) : elements();
            case enum_type::allgather:
            case enum_type::allgatherv: return joined(0, false);
            case enum_type::scatter:
            case enum_type::scatterv: return block(root, rank);
            default: return joined(rank, false);
        }
    }
};

inline constexpr int collective_count = static_cast<int>(weft::collective::alltoallv) + 1;

}  // namespace test
