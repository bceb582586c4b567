// scan and exscan: recursive doubling, or a pipeline along the ranks when large.
#pragma once

#include <weft/detail/collectives/algorithm.hpp>

namespace weft::detail {

template <bool Inclusive>
struct prefix_scan {
    static constexpr collective kind = Inclusive ? collective::scan : collective::exscan;
    static constexpr sharing shares = sharing::by_slice;

    static void check(call& c, const call_checker& is) {
        is.elementwise();
        c.agreed = c.in.size();
    }

    // A pipeline pays once it has as many segments as it takes to fill it.
    static void portable(schedule& s, const collective_call& c) {
        if (c.in.size() >= large_collective * static_cast<std::size_t>(s.size())) return pipeline(s, c);
        doubling(s, c);
    }

    static void work(const team_buffers& here, const call& c, int /*slice*/, std::size_t offset,
                     std::size_t size) {
        const immediate doer(c);
        tile one;
        tile other;
        doer.for_each_tile(offset, size, [&](std::size_t at, std::size_t bytes) {
            along(doer, here, nullptr, at, bytes, {one.bytes.data(), other.bytes.data()});
        });
    }

    static void across(schedule& s, const call& c, const hierarchy& h) {
        h.carry(s, c.agreed, c.element, [&](std::size_t offset, std::size_t size) {
            const std::span<std::byte> before(s.scratch(size), size);
            prefix_scan<false>::portable(s, {{h.reduced(s, offset, size), size}, before, c.element});
            s.wait();
            const std::array spares{Inclusive ? nullptr : s.scratch(size), before.data()};
            s.fuse([&] { along(s, h.here, h.process > 0 ? before.data() : nullptr, offset, size, spares); });
        });
    }

private:
    // Scans a range over the ranks of a process. `sum` covers the ranks before them, if there are any.
    static void along(auto& doer, const team_buffers& here, const std::byte* sum, std::size_t offset,
                      std::size_t size, std::array<std::byte*, 2> spares) {
        for (int i = 0; i < here.size(); ++i) {
            const std::byte* const in = here[i].in + offset;
            std::byte* const out = here[i].out + offset;
            if (sum == nullptr) {
                if (Inclusive) doer.copy(out, in, size);
                sum = in;
            } else if (Inclusive) {
                doer.combine(out, sum, in, size);
                sum = out;
            } else {
                if (i + 1 < here.size()) doer.combine(spares[0], sum, in, size);
                doer.copy(out, sum, size);
                sum = spares[0];
                std::swap(spares[0], spares[1]);
            }
        }
    }

    static void doubling(schedule& s, const collective_call& c) {
        const std::size_t bytes = c.in.size();
        std::byte* const inclusive = Inclusive ? c.out.data() : s.scratch(bytes);
        std::byte* const theirs = s.scratch(bytes);
        s.copy(inclusive, c.in.data(), bytes);
        for (int distance = 1; distance < s.size(); distance *= 2) {
            if (s.rank() + distance < s.size()) s.send(s.rank() + distance, inclusive, bytes);
            if (s.rank() < distance) continue;
            s.recv(s.rank() - distance, theirs, bytes);
            s.wait();
            s.combine(inclusive, theirs, inclusive, bytes);
            if (Inclusive) continue;
            distance == 1 ? s.copy(c.out.data(), theirs, bytes)
                          : s.combine(c.out.data(), theirs, c.out.data(), bytes);
        }
    }

    [[gnu::cold]] static void pipeline(schedule& s, const collective_call& c) {
        const std::size_t longest =
            divide_up(std::max(large_collective, c.in.size() / (8 * static_cast<std::size_t>(s.size()))),
                      c.element) *
            c.element;
        std::byte* const theirs = s.scratch(longest);
        std::byte* const spare = s.scratch(longest);
        for (std::size_t offset = 0; offset < c.in.size(); offset += longest) {
            const std::size_t bytes = std::min(longest, c.in.size() - offset);
            const std::byte* onward = &c.in[offset];
            if (s.rank() > 0) s.recv(s.rank() - 1, theirs, bytes);
            s.wait();
            if (s.rank() > 0) {
                std::byte* const sum = Inclusive ? &c.out[offset] : spare;
                s.combine(sum, theirs, std::exchange(onward, sum), bytes);
                if (!Inclusive) s.copy(&c.out[offset], theirs, bytes);
            } else if (Inclusive) {
                s.copy(&c.out[offset], onward, bytes);
            }
            if (s.rank() + 1 < s.size()) s.send(s.rank() + 1, onward, bytes);
        }
    }
};

using scan = prefix_scan<true>;
using exscan = prefix_scan<false>;

}  // namespace weft::detail
