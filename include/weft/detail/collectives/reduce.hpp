// reduce: a binary tree in rank order, or recursive halving and a gather when large.
#pragma once

#include <weft/detail/collectives/algorithm.hpp>
#include <weft/detail/collectives/patterns.hpp>

namespace weft::detail {

struct reduce {
    static constexpr collective kind = collective::reduce;
    static constexpr sharing shares = sharing::by_slice;

    static void check(call& c, const call_checker& is) {
        c.agreed = c.in.size();
        if (is.root()) return is.elementwise();
        c.out = {};
    }

    [[gnu::noinline]] static void portable(schedule& s, const collective_call& c) {
        std::byte* const sum = s.rank() == c.root ? c.out.data() : s.scratch(c.in.size());
        if (c.in.size() < large_collective) return up_the_tree(s, c, sum);
        hypercube cube(s, c.in.data(), sum, c.in.size(), c.root);
        cube.enter([&] {
            cube.halve(c.element);
            cube.reunite(cube.corner(c.root));
        });
    }

    static card_plan on_card(const call& c, int /*rank*/) noexcept {
        return {c.in.data(), c.out.data(), {c.agreed}};
    }

    static void work(const team_buffers& here, const call& c, int /*slice*/, std::size_t offset,
                     std::size_t size) {
        const immediate doer(c);
        tile spare;
        doer.for_each_tile(offset, size, [&](std::size_t at, std::size_t bytes) {
            fold(doer, here, at, bytes, here[c.root].out + at, spare.bytes.data());
        });
    }

    static void across(schedule& s, const call& c, const hierarchy& h) {
        const int target = h.process_of(c.root);
        h.carry(s, c.agreed, c.element, [&](std::size_t offset, std::size_t size) {
            const std::span<std::byte> sum =
                target == h.process ? std::span(s.scratch(size), size) : std::span<std::byte>{};
            portable(s, {{h.reduced(s, offset, size), size}, sum, c.element, target});
            if (target == h.process) s.copy(h.here[c.root - h.start(target)].out + offset, sum.data(), size);
        });
    }

private:
    // Runs of ranks double in each round. The sum of a run is with the root if that is in it, else its first.
    static void up_the_tree(schedule& s, const collective_call& c, std::byte* sum) {
        const auto holder = [&](int first, int length) {
            return c.root >= first && c.root - first < length ? c.root : first;
        };
        const std::byte* own = c.in.data();
        std::byte* const theirs = s.scratch(c.in.size());
        for (int length = 1; length < s.size(); length *= 2) {
            const int other_run = (s.rank() & -length) ^ length;
            if (other_run >= s.size()) continue;
            const int other = holder(other_run, length);
            if (holder(s.rank() & -(2 * length), 2 * length) == other) return s.send(other, own, c.in.size());
            s.recv(other, theirs, c.in.size());
            s.wait();
            combine_in_order(s, other, sum, own, theirs, c.in.size());
            own = sum;
        }
        s.copy(sum, own, c.in.size());
    }
};

}  // namespace weft::detail
