// allreduce: recursive doubling, or recursive halving and doubling when large.
#pragma once

#include <weft/detail/collectives/algorithm.hpp>
#include <weft/detail/collectives/patterns.hpp>

namespace weft::detail {

struct allreduce {
    static constexpr collective kind = collective::allreduce;
    static constexpr sharing shares = sharing::by_slice;
    static constexpr bool led = true;

    static void check(call& c, const call_checker& is) {
        is.elementwise();
        c.agreed = c.in.size();
    }

    [[gnu::noinline]] static void portable(schedule& s, const collective_call& c) {
        hypercube cube(s, c.in.data(), c.out.data(), c.in.size());
        cube.enter([&] {
            if (c.in.size() < large_collective) return cube.exchange_all();
            cube.halve(c.element);
            cube.reunite();
        });
        if (!cube.paired()) return;
        if (s.rank() % 2 == 0) return s.send(s.rank() + 1, c.out.data(), c.out.size());
        s.recv(s.rank() - 1, c.out.data(), c.out.size());
        s.wait();
    }

    static card_plan on_card(const call& c, int /*rank*/) noexcept {
        return {c.in.data(), c.out.data(), {c.agreed}};
    }

    static void work(const team_buffers& here, const call& c, int slice, std::size_t offset,
                     std::size_t size) {
        const immediate doer(c);
        tile spare;
        doer.for_each_tile(offset, size, [&](std::size_t at, std::size_t bytes) {
            fold(doer, here, at, bytes, here[slice].out + at, spare.bytes.data());
            spread(doer, here, here[slice].out + at, at, bytes);
        });
    }

    static void across(schedule& s, const call& c, const hierarchy& h) {
        h.carry(s, c.agreed, c.element, [&](std::size_t offset, std::size_t size) {
            const std::span<std::byte> own = c.out.subspan(offset, size);
            portable(s, {.in = {h.reduced(s, offset, size), size}, .out = own, .element = c.element});
            s.fuse([&] { spread(s, h.here, own.data(), offset, size); });
        });
    }
};

}  // namespace weft::detail
