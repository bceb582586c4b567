// Counts of any type, blocks with gaps and in any order, and the calls that find their own counts.
#include "collectives/oracle.hpp"
#include "support/harness.hpp"

#include <array>
#include <deque>
#include <list>
#include <random>

namespace test {
namespace {

using weft::collective;

constexpr affine untouched{7, 7, 7};

// A buffer, cut in one of the ways that a caller can choose.
struct cut_buffer {
    enum forms { sizes, shorts, list, shifted, shuffled, form_count };

    cut_buffer(std::vector<std::size_t> wanted, std::mt19937& random)
        : form(static_cast<forms>(random() % form_count)), counts(std::move(wanted)), offsets(counts.size()) {
        std::vector<std::size_t> order(counts.size());
        std::iota(order.begin(), order.end(), 0);
        if (form == shuffled && random() % 4 != 0) std::shuffle(order.begin(), order.end(), random);
        std::size_t end = form == shifted ? random() % 3 : 0;
        for (const std::size_t each : order) {
            if (form == shuffled) end += random() % 3;
            offsets[each] = static_cast<long>(std::exchange(end, end + counts[each]));
        }
        data.assign(end + (form == sizes ? 0 : random() % 3), untouched);
    }

    std::span<affine> block(int rank) { return std::span(data).subspan(offsets[rank], counts[rank]); }

    // The same buffer with the blocks of `packed` in their places.
    elements holding(const elements& packed) const {
        elements all(data.size(), untouched);
        auto next = packed.begin();
        for (std::size_t i = 0; i < counts.size() && !packed.empty(); ++i)
            std::generate_n(all.begin() + offsets[i], counts[i], [&] { return *next++; });
        return all;
    }

    // The counts are gone when `use` returns.
    weft::request with_counts(auto use) const {
        if (form == sizes) return use(std::vector(counts));
        if (form == shorts) return use(std::vector<short>(counts.begin(), counts.end()));
        if (form == list) return use(std::list<unsigned>(counts.begin(), counts.end()));
        return use(as_blocks());
    }
    weft::blocks as_blocks() const { return {counts, offsets}; }

    forms form;
    std::vector<std::size_t> counts;
    std::vector<long> offsets;
    elements data;
};

// One rank's side of a problem with counts. A reduce_scatter has those of a scatterv.
class cut_trial {
public:
    cut_trial(const problem& of, bool reduces, int rank, std::mt19937& random)
        : of_(of),
          reduces_(reduces),
          rank_(rank),
          in_place_(random() % 2 == 0),
          ins_(of.counts(rank, true), random),
          outs_(of.counts(rank, false), random) {
        const bool root = rank == of.root;
        if (reduces || of.kind == collective::alltoallv || (of.kind == collective::scatterv && root))
            ins_.data = ins_.holding(of.joined(rank, true));
        expected_ = reduces ? sum() : of.output(rank);
        if (of.kind == collective::scatterv) {
            own_.resize(expected_.size());
            in_ = ins_.data;
            out_ = in_place_ && (root || reduces) ? ins_.block(rank) : std::span(own_);
            return;
        }
        if (of.kind == collective::alltoallv) {
            in_ = ins_.data;
            if (in_place_) outs_.data.resize(std::max(outs_.data.size(), in_.size()), untouched);
            expected_ = outs_.holding(expected_);
            if (in_place_) move_input_to_output();
        } else {
            expected_ = outs_.holding(expected_);
            in_ = own_ = of.input(rank);
            if (in_place_ && (root || of.kind == collective::allgatherv))
                in_ = outs_.block(rank), std::ranges::copy(own_, in_.begin());
        }
        out_ = outs_.data;
    }

    weft::request call(auto& on, bool blocks, weft::agent_group::member who = {}) const {
#define WEFT_EITHER(name, ...) blocks ? (on.name(__VA_ARGS__), weft::request()) : on.i##name(__VA_ARGS__)
        const cut_buffer& cut = of_.kind == collective::scatterv ? ins_ : outs_;
        if (of_.kind == collective::alltoallv && in_place_)
            return WEFT_EITHER(alltoallv, in_, ins_.as_blocks(), out_, outs_.as_blocks(), who);
        return cut.with_counts([&](const auto& counts) {
            if (reduces_) return WEFT_EITHER(reduce_scatter, in_, counts, out_, compose{}, who);
            switch (of_.kind) {
                case collective::gatherv: return WEFT_EITHER(gatherv, in_, out_, counts, of_.root, who);
                case collective::scatterv: return WEFT_EITHER(scatterv, in_, counts, out_, of_.root, who);
                case collective::allgatherv: return WEFT_EITHER(allgatherv, in_, out_, counts, who);
                default: return WEFT_EITHER(alltoallv, in_, ins_.as_blocks(), out_, counts, who);
            }
        });
#undef WEFT_EITHER
    }

    bool right() const { return std::ranges::equal(out_, expected_); }

private:
    elements sum() const {
        elements total(of_.between(0, rank_));
        for (int from = 0; from < of_.size; ++from)
            std::ranges::transform(total, of_.block(from, rank_), total.begin(), compose{});
        return total;
    }

    // Where no block arrives, the input stays.
    void move_input_to_output() {
        std::ranges::copy(in_, outs_.data.begin());
        in_ = std::span(outs_.data).first(in_.size());
        for (std::size_t i = 0; i < in_.size(); ++i)
            if (expected_[i] == untouched) expected_[i] = in_[i];
    }

    problem of_;
    bool reduces_;
    int rank_;
    bool in_place_;
    cut_buffer ins_;
    cut_buffer outs_;
    elements own_;
    elements expected_;
    std::span<affine> in_;
    std::span<affine> out_;
};

constexpr std::array listed_kinds{collective::gatherv, collective::scatterv, collective::allgatherv,
                                  collective::alltoallv, collective::scatterv};

problem listed_problem(std::mt19937& script, collective kind, int size) {
    constexpr std::array<std::size_t, 6> counts{0, 2, 5, 40, 900, 9000};
    return {kind, size, counts[script() % counts.size()], static_cast<int>(script() % size),
            static_cast<std::uint32_t>(script() % 1000)};
}

// `call(trial, blocks)` returns the request.
void try_listed_collectives(auto& on, unsigned seed, int laps, auto call) {
    std::mt19937 script(seed);
    std::mt19937 own(seed * 1000 + on.rank());
    for (int lap = 0; lap < laps; ++lap) {
        std::deque<cut_trial> trials;
        std::vector<weft::request> requests;
        for (const collective kind : listed_kinds) {
            const bool reduces = trials.size() + 1 == listed_kinds.size();
            trials.emplace_back(listed_problem(script, kind, on.size()), reduces, on.rank(), own);
            requests.push_back(call(trials.back(), own() % 3 == 0));
        }
        weft::wait_all(requests);
        for (std::size_t i = 0; i < trials.size(); ++i)
            CHECK_MESSAGE(trials[i].right(), "call ", i, ", seed ", seed, ", lap ", lap, ", size ",
                          on.size());
    }
}

void try_listed_collectives(auto& on, unsigned seed, int laps) {
    try_listed_collectives(on, seed, laps,
                           [&](const cut_trial& each, bool blocks) { return each.call(on, blocks); });
}

// Its plans take their blocks to be packed, and the root's buffer to be writable.
struct packed_plans : weft::default_profile {
    static void plan(weft::collective_tag<collective::alltoallv> /*kind*/, weft::schedule& steps,
                     const weft::collective_call& call) {
        CHECK(call.in.size() == call.in_blocks.bytes(0, steps.size()));
        CHECK(call.out.size() == call.out_blocks.bytes(0, steps.size()));
        for (int rank = 0; rank < steps.size(); ++rank) {
            steps.send(rank, call.in.data() + call.in_blocks.offset(rank), call.in_blocks.bytes(rank));
            steps.recv(rank, call.out.data() + call.out_blocks.offset(rank), call.out_blocks.bytes(rank));
        }
    }

    static void plan(weft::collective_tag<collective::broadcast> /*kind*/, weft::schedule& steps,
                     const weft::collective_call& call) {
        steps.rooted_at(call.root, [&] {
            if (steps.rank() == 0) steps.send(1, call.out.data(), call.out.size()), steps.wait();
            steps.recv((steps.rank() + steps.size() - 1) % steps.size(), call.out.data(), call.out.size());
            steps.wait();
            if (steps.rank() != 0)
                steps.send((steps.rank() + 1) % steps.size(), call.out.data(), call.out.size());
        });
    }
};

void broadcast_constant(auto& world) {
    static constexpr std::array<int, 20000> constant{1, 2, 3};  // in pages that cannot be written
    for (const std::size_t count : {std::size_t{3}, constant.size()}) {
        const auto sent = std::span(constant).first(count);
        const int root = world.size() - 1;
        std::vector<int> got(count, -1);
        world.rank() == root ? world.broadcast(sent, root) : world.broadcast(got, root);
        (world.rank() == root ? world.ibroadcast(sent, root) : world.ibroadcast(got, root)).wait();
        CHECK((world.rank() == root || std::ranges::equal(got, sent)));
    }
}

}  // namespace

TEST_SUITE_BEGIN("ranks");

TEST_CASE("counts of any type, gaps and orders agree with the oracle") {
    on_every_rank([](comm& world) {
        try_listed_collectives(world, 1, 6);
        comm mixed = world.split(0, world.rank() % 2);
        try_listed_collectives(mixed, 2, 2);
    });
}

TEST_CASE("blocks that are sent may overlap, and a buffer may lie in another's gap") {
    on_every_rank([](comm& world) {
        const int size = world.size();
        const weft::blocks same(std::vector(size, 2), std::vector(size, 1));
        const std::array own{-1, world.rank(), 5};
        std::vector<int> all(2 * size);
        world.alltoallv(weft::any_const_buffer(own.data(), own.size(), weft::datatype::of<int>()), same,
                        weft::any_buffer(all.data(), all.size(), weft::datatype::of<int>()),
                        std::vector(size, 2));
        for (int rank = 0; rank < size; ++rank) CHECK((all[2 * rank] == rank && all[2 * rank + 1] == 5));

        std::array<int, 2> got{};
        world.scatterv(own, same, got, 0);
        CHECK(got == std::array{0, 5});
        world.reduce_scatter(own, same, got, std::plus{});
        CHECK(got == std::array{size * (size - 1) / 2, 5 * size});

        std::vector<int> even(size);
        for (int rank = 0; rank < size; ++rank) even[rank] = 2 * rank;
        all[1] = -world.rank();
        world.allgatherv(all[1], all, weft::blocks(std::vector(size, 1), even));
        for (int rank = 0; rank < size; ++rank) CHECK(all[2 * rank] == -rank);
    });
}

TEST_CASE("a broadcast's root may pass a const buffer") {
    on_every_rank([](comm& world) { broadcast_constant(world); });
}

TEST_CASE("the calls that find their own counts agree with the oracle") {
    on_every_rank([](comm& world) {
        const int rank = world.rank();
        std::mt19937 script(3);
        std::mt19937 own(rank);
        for (int lap = 0; lap < 4; ++lap) {
            // Each rank chooses whether its input is in the vector that is resized.
            const auto check = [&](collective kind, auto call) {
                const problem asked = listed_problem(script, kind, world.size());
                cut_buffer cut(asked.counts(rank, true), own);
                const elements in =
                    kind == collective::alltoallv ? cut.holding(asked.input(rank)) : asked.input(rank);
                elements out = in;
                const std::vector<std::size_t> counts = call(own() % 2 == 0 ? in : out, out, asked.root, cut);
                const bool receives = kind != collective::gatherv || rank == asked.root;
                CHECK(out == (receives ? asked.output(rank) : in));
                CHECK(counts == (receives ? asked.counts(rank, false) : std::vector<std::size_t>()));
            };
            check(collective::gatherv,
                  [&](auto& in, auto& out, int root, auto&) { return world.gatherv_resize(in, out, root); });
            check(collective::allgatherv,
                  [&](auto& in, auto& out, int, auto&) { return world.allgatherv_resize(in, out); });
            check(collective::alltoallv, [&](auto& in, auto& out, int, auto& cut) {
                return world.alltoallv_resize(in, cut.as_blocks(), out);
            });
            const problem asked = listed_problem(script, collective::allgatherv, world.size());
            elements data = asked.input(rank);
            world.broadcast_resize(data, asked.root);
            CHECK(data == asked.input(asked.root));
        }

        std::vector<std::byte> raw;
        const weft::any_const_buffer untyped(&rank, 1, weft::datatype::of<int>());
        CHECK(world.allgatherv_resize(untyped, raw) == std::vector<std::size_t>(world.size(), 1));
        CHECK(raw.size() == world.size() * sizeof(int));
    });
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("alone");

TEST_CASE("blocks agree with the oracle at other numbers of ranks") {
    for (const int size : {1, 2, 9})
        on_threads(size, [&](comm& world) { try_listed_collectives(world, size, 10); });
}

TEST_CASE("blocks work for the members of an agent group") {
    on_threads(3, [](comm& world) {
        weft::agent_group group(2);
        try_listed_collectives(world, 4, 6, [&](const cut_trial& each, bool /*blocks*/) {
            std::array both{each.call(world, false, group[0]), each.call(world, false, group[1])};
            weft::wait_all(both);
            return weft::request();
        });
    });
}

TEST_CASE("a profile's plan sees packed blocks and a buffer that it may write") {
    weft::basic_endpoint_set<packed_plans>(3).run([](auto& me) {
        try_listed_collectives(me.world(), 5, 10);
        broadcast_constant(me.world());
    });
}

TEST_CASE("wrong counts and offsets are refused by name, before anything is sent") {
    on_threads(3, [](comm& world) {
        using ints = std::vector<int>;
        const ints ones{1, 1, 1};
        ints one(1);
        ints four(4);
        ints other(4);
        const auto refused = [](const char* words, const std::function<void()>& call) {
            const failure found = failure_of(call);
            CHECK(found == weft::errc::invalid_argument);
            CHECK_MESSAGE(found.says(words), found.what);
        };
        const auto gather = [&](const auto& counts) {
            return [&, counts] { world.allgatherv(one, four, counts); };
        };
        if (world.rank() == 1) {
            refused("the count of block 2 of `out` is negative: -1",
                    gather(std::array<signed char, 3>{1, 1, -1}));
            refused("the offset of block 0 of `out` is negative: -2",
                    gather(weft::blocks(ones, ints{-2, 1, 2})));
            refused("blocks 0 and 2 of `out` overlap", gather(weft::blocks(ints{2, 1, 1}, ints{2, 0, 3})));
            refused("block 1, of 1 elements from 4 on, ends beyond the 4",
                    gather(weft::blocks(ones, ints{0, 4, 2})));
            refused("ends beyond", gather(weft::blocks(ones, std::vector{0L, LONG_MAX, 2L})));
            refused("add up to more", gather(weft::blocks(std::vector{1L, 1L, LONG_MAX}, ints{0, 1, 2})));
            refused("add up to more than the 4", gather(ints{2, 1, 2}));
            refused("has 2 offsets for 3 ranks", gather(weft::blocks(ones, ints{0, 1})));
            refused("has 0 counts for 3 ranks", gather(weft::blocks(4)));
            refused("not in a way that means in place", [&] {
                world.allgatherv(four[3], four, weft::blocks(ones, ints{3, 1, 0}));
            });
            refused("`out` has 1 elements where 2", [&] {
                world.reduce_scatter(four, ints{1, 2, 1}, one, std::plus{});
            });
            refused("its buffer is const", [&] { world.broadcast(ones, 0); });
            refused("gatherv_resize", [&] { world.gatherv_resize(one, other, 3); });
            refused("broadcast_resize", [&] { world.broadcast_resize(other, -1); });
            refused("is negative", [&] { world.alltoallv_resize(four, ints{1, -1, 1}, other); });
            refused("different datatypes", [&] {
                world.allgatherv_resize(weft::any_const_buffer(one.data(), 1, weft::datatype::of<float>()),
                                        other);
            });
        }
        // Only the root's counts are read, and only the offsets of blocks that have elements.
        one.resize(world.rank() == 1 ? 0 : 1, 0);
        std::ranges::fill(one, world.rank() + 1);
        world.gatherv(one, four, weft::blocks(world.rank() == 0 ? ints{1, 0, 1} : ints{-1}, ints{3, -9, 1}),
                      0);
        CHECK(four == (world.rank() == 0 ? ints{0, 3, 0, 1} : ints(4)));
        const std::array<std::size_t, 3> sizes{1, 0, 1};
        world.allgatherv(one, std::span(other).first(2), {sizes.data(), sizes.size()});
        world.allgatherv(one, std::span(other).last(2), {{1, 0, 1}});
        CHECK(other == ints{1, 3, 1, 3});
    });
}

TEST_CASE("ranks that differ in their counts or elements get a mismatch" *
          needs(profile::tuned_collectives)) {
    on_threads(2, [](comm& world) {
        const bool first = world.rank() == 0;
        std::vector<int> three(3);
        std::vector<double> doubles(1);
        const failure counts = failure_of([&] {
            world.reduce_scatter(three, first ? std::array{1, 2} : std::array{2, 1}, three, std::plus{});
        });
        CHECK(counts == weft::errc::mismatch);
        CHECK_MESSAGE(counts.says("reduce_scatter of 3 ints in all with plus with other counts"),
                      counts.what);
        CHECK(failure_of([&] {
                  first ? world.broadcast_resize(three, 0) : world.broadcast_resize(doubles, 0);
              }) == weft::errc::mismatch);
        CHECK(failure_of([&] {
                  first ? world.allgatherv_resize(three, three) : world.allgatherv_resize(doubles, doubles);
              }) == weft::errc::mismatch);
    });
}

TEST_SUITE_END();

}  // namespace test
