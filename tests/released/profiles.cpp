// Switches, plans and observers, with no UCX library. Each switch but `network` is off in one of the two
// profiles and on in the other.
#include <weft/counters.hpp>
#include <weft/window.hpp>

#include "expect.hpp"

#include <array>
#include <atomic>

using weft::errc;

struct recorder {
    void on_start(const weft::observed_operation& op) { started.push_back(op); }
    void on_end(const weft::observed_operation& op) { ended.push_back(op); }
    std::vector<weft::observed_operation> started, ended;
};

struct planned : weft::default_profile {
    static constexpr bool network = false;
    static constexpr bool wildcards = false;
    static constexpr bool one_sided = false;
    using observer = recorder;
    static inline std::atomic<int> plans = 0;

    // A chain that runs down the ranks and ends at the root. Its order shows in the result.
    static void plan(weft::collective_tag<weft::collective::reduce>, weft::schedule& steps,
                     const weft::collective_call& call) {
        ++plans;
        const std::size_t bytes = call.in.size();
        std::byte* const partial = steps.scratch(bytes);
        const int size = steps.size();
        const auto chain = [&] {
            if (steps.rank() == 0) return steps.send(1, call.in.data(), bytes);
            steps.recv(steps.rank() - 1, partial, bytes);
            steps.wait();
            steps.fuse([&] {
                steps.combine(partial, partial, call.in.data(), bytes);
                if (!call.out.empty()) steps.copy(call.out.data(), partial, bytes);
            });
            if (steps.rank() + 1 < size) steps.send(steps.rank() + 1, partial, bytes);
        };
        const auto mirror = [&](int rank) { return size - 1 - rank; };
        steps.rooted_at(call.root, [&] { steps.among(mirror(steps.rank()), size, mirror, chain); });
    }

    static void plan(weft::collective_tag<weft::collective::allgatherv>, weft::schedule& steps,
                     const weft::collective_call& call) {
        ++plans;
        expect(call.element == sizeof(int) && call.in_blocks.offsets() == nullptr);
        for (int rank = 0; rank < steps.size(); ++rank) {
            std::byte* const block = call.out.data() + call.out_blocks.offset(rank);
            if (rank == steps.rank()) {
                steps.copy(block, call.in.data(), call.in.size());
            } else {
                steps.send(rank, call.in.data(), call.in.size());
                steps.recv(rank, block, call.out_blocks.bytes(rank));
            }
        }
    }
};

struct counted : weft::counting_profile {
    static constexpr bool network = false;
    static constexpr bool tags = false;
    static constexpr bool shared_endpoints = false;
    static constexpr bool tuned_collectives = false;
};

static_assert(weft::profile<planned> && weft::observer<recorder> && !weft::observer<int>);
static_assert(int(weft::collective::barrier) == 0 && int(weft::collective::alltoallv) == 14);

// Joins decimal digits: associative, and not commutative.
int join(int left, int right) { return std::stoi(std::to_string(left) + std::to_string(right)); }

void use_planned(weft::basic_agent<planned>& me) {
    auto& world = me.world();
    const int rank = world.rank();
    int value = 0;
    rank == 0 ? world.send(7, 1, 5) : void(world.recv(value, rank == 1 ? 0 : weft::no_rank, 5));
    if (const recorder& seen = me.endpoint().observer(); rank < 2) {
        const auto [id, kind, name, own, peer, tag, communicator, bytes, transport, error] = seen.ended.at(0);
        expect(id == seen.started.at(0).id && name == (rank == 0 ? "send" : "recv") && own == rank);
        expect(kind == (rank == 0 ? weft::operation_kind::send : weft::operation_kind::receive) && !error);
        expect(peer == 1 - rank && tag == 5 && bytes == sizeof(int) &&
               transport == weft::transport::in_process);
    }
    expect(throws(
        errc::invalid_argument, [&] { world.recv(value, weft::any_source); }, "`wildcards`"));
    expect(throws(
        errc::invalid_argument, [&] { world.recv(value, 0, weft::any_tag); }, "`wildcards`"));

    const int digit = rank + 1;
    world.reduce(digit, value, join, 1);
    expect(rank != 1 || value == 132);
    world.ireduce(digit, value, join, 2).wait();
    expect(rank != 2 || value == 213);
    ints all(6);
    world.allgatherv(ints(digit, digit), all, std::array<std::size_t, 3>{1, 2, 3});
    expect(all == ints{1, 2, 2, 3, 3, 3} && world.allreduce(digit, join) == 123);
    expect(me.endpoint().observer().ended.back().kind == weft::operation_kind::collective);
}

void use_counted(weft::basic_agent<counted>& me) {
    auto& world = me.world();
    const int other = 1 - world.rank();
    int value = 0;
    weft::request receiving = world.irecv(value, weft::any_source);
    world.send(1, other);
    expect(receiving.wait().source == other && world.allreduce(world.rank() + 1, join) == 12);
    const weft::counters& seen = me.endpoint().observer();
    const weft::counters::total one{1, sizeof(int)};
    expect(seen.by_call.at("send") == one && seen.by_peer.at(other) == one && seen.failures == 0);
    expect(seen.by_transport.at(weft::transport::in_process) == one);
    const std::vector<weft::traffic> table = weft::traffic_table(world);
    expect(other == 0 ? table.empty() : table.at(1).from == 1 && table[1].to == 0 && table[1].total == one);

    expect(throws(
        errc::invalid_argument, [&] { world.send(1, other, 1); }, "`tags`"));
    weft::window<int, counted> cells(world, 1);
    expect(cells.fetch_add(1, other, 0) == 0 && seen.by_call.at("fetch_add") == one);
}

int main() {
    const weft::options shared{weft::thread_level::multiple};
    weft::basic_endpoint_set<planned>(3, shared).run(use_planned);
    expect(planned::plans == 9);
    weft::basic_endpoint_set<counted>(2).run(use_counted);
    const auto twice = [](auto own) { return std::vector(2, std::vector(own.begin(), own.end())); };
    const weft::bootstrap pair{0, 2, twice};
    expect(throws(
        errc::thread_level, [&] { weft::basic_endpoint_set<counted>(1, shared); }, "`shared_endpoints`"));
    expect(throws(
        errc::invalid_argument, [&] { weft::basic_endpoint_set<counted>(pair, 1); }, "`network`"));

    const std::array<std::size_t, 3> offsets{0, 3, 10};
    expect(weft::blocks().bytes(1) == 0 && weft::blocks(8).offset(3) == 24 &&
           weft::blocks(8, 20).bytes(1, 2) == 12);
    expect(weft::blocks(offsets.data()).bytes(1) == 7 &&
           weft::blocks(offsets.data()).offsets() == offsets.data());
    expect(weft::blocks::split(100, 3, 8).bytes(0) == 40 && weft::blocks::split(100, 3, 8).bytes(2) == 20);
}
