// broadcast: a binomial tree, or a scatter and an allgather when large.
#pragma once

#include <weft/detail/collectives/algorithm.hpp>
#include <weft/detail/collectives/patterns.hpp>

namespace weft::detail {

struct broadcast {
    static constexpr collective kind = collective::broadcast;
    static constexpr sharing shares = sharing::by_rank;

    static void check(call& c, const call_checker& is) {
        if (!c.in.empty()) [[unlikely]] {
            if (!is.root()) is.refuse("its buffer is const, and this rank is not the root");
            c.out = {const_cast<std::byte*>(c.in.data()), c.in.size()};
            c.in = {};
            c.read_only = true;
        }
        c.agreed = c.out.size();
        c.share = is.root() ? 0 : c.out.size();
    }

    [[gnu::noinline]] static void portable(schedule& s, const collective_call& c) {
        s.rooted_at(c.root, [&] {
            if (c.out.size() < large_collective || s.size() <= 2) return down_the_tree(s, c.out);
            const blocks cut = blocks::split(c.out.size(), s.size(), 1);
            scatter_down(s, c.out.data() + cut.offset(s.rank()), cut);
            s.wait();
            disseminate(s, c.out.data(), cut, 0);
        });
    }

    // The root never writes.
    static void direct(schedule& s, const call& c) { portable(s, c); }

    static card_plan on_card(const call& c, int rank) noexcept {
        const card_data data{.bytes = c.agreed, .source = static_cast<std::size_t>(c.root)};
        return rank == c.root ? card_plan{c.out.data(), nullptr, data}
                              : card_plan{nullptr, c.out.data(), data};
    }

    static void work(const team_buffers& here, const call& c, int rank, std::size_t offset,
                     std::size_t size) {
        immediate::copy(here[rank].out + offset, here[c.root].out + offset, size);
    }

    static void across(schedule& s, const call& c, const hierarchy& h) {
        const int source = h.process_of(c.root);
        const int root = source == h.process ? c.root - h.start(source) : -1;
        h.carry(s, c.agreed, 1, [&](std::size_t offset, std::size_t size) {
            const std::span<std::byte> own = c.out.subspan(offset, size);
            if (root >= 0) s.copy(own.data(), h.here[root].out + offset, size);
            portable(s, {.out = own, .root = source});
            s.fuse([&] { spread(s, h.here, own.data(), offset, size, root); });
        });
    }

private:
    static void down_the_tree(schedule& s, std::span<std::byte> buffer) {
        const binomial tree(s);
        if (s.rank() != 0) {
            s.recv(tree.parent(), buffer.data(), buffer.size());
            s.wait();
        }
        tree.for_each_child([&](int child) { s.send(child, buffer.data(), buffer.size()); });
    }
};

}  // namespace weft::detail
