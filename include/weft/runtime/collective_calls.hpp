// The collective calls of a comm, from their typed arguments to its communicator.
#pragma once

#include <weft/buffer.hpp>
#include <weft/collectives/allgather.hpp>
#include <weft/collectives/allreduce.hpp>
#include <weft/collectives/alltoall.hpp>
#include <weft/collectives/barrier.hpp>
#include <weft/collectives/broadcast.hpp>
#include <weft/collectives/gather.hpp>
#include <weft/collectives/reduce.hpp>
#include <weft/collectives/reduce_scatter.hpp>
#include <weft/collectives/scan.hpp>
#include <weft/collectives/scatter.hpp>
#include <weft/runtime/comm_core.hpp>

#include <algorithm>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

namespace weft::detail {

struct no_op {};

// A collective's arguments as the user gave them.
template <class T, class Op = no_op>
struct arguments {
    std::span<const std::byte> in{};
    std::span<std::byte> out{};
    Op op{};
    int root = 0;
    counts in_counts{};
    counts out_counts{};
};

template <class In, class Out, class Op = no_op>
arguments<value_of<Out>, Op> arguments_of(In& in, Out& out, Op op = {}, int root = 0, counts in_counts = {},
                                          counts out_counts = {}) {
    return {bytes_of(in), bytes_of(out), std::move(op), root, in_counts, out_counts};
}

template <class Collective, profile Profile>
class collective_calls {
public:
    using member = agent_group::member;

    explicit collective_calls(const comm_core<Profile>& of) noexcept : comm_(of) {}

    template <class T, class Op>
    [[gnu::always_inline]] void run(arguments<T, Op> given, member who) const {
        if (who) [[unlikely]]
            return void(join(std::move(given), who, true).wait());
        comm_.require_alive(name);
        comm_.require_waiting_allowed(name);
        comm_.observe(
            seen({given.in, given.out}), [&]() __attribute__((always_inline)) {
                if (!try_on_cards(given)) run_queued(std::move(given));
                return status{};
            });
    }

    template <class T, class Op>
    request start(arguments<T, Op> given, member who) const {
        if (who) return join(std::move(given), who, false);
        comm_.require_alive(name);
        std::unique_ptr<collective_op> op = make(given);
        const sighting what = seen(op->what);
        return request(comm_.launch(std::move(op), what, [this](collective_op& made) { enqueue(made); }));
    }

private:
    static constexpr const algorithm& how = algorithm_of<Collective, Profile>;
    static constexpr const char* name = name_of(Collective::kind);

    static sighting seen(const collective_call& what) noexcept {
        return {operation_kind::collective, name, no_rank, 0, std::max(what.in.size(), what.out.size())};
    }

    template <class T, class Op>
    [[gnu::always_inline]] call check(const arguments<T, Op>& given,
                                      std::vector<std::size_t>& offsets) const {
        call what{{given.in, given.out, sizeof(T), given.root}};
        Collective::check(what, {comm_.site(name), comm_.rank, comm_.size, what, given.in_counts,
                                 given.out_counts, offsets});
        return what;
    }

    template <class T, class Op>
    std::unique_ptr<collective_op> make(arguments<T, Op>& given) const {
        if constexpr (std::is_same_v<Op, no_op>) {
            auto op = std::make_unique<collective_op>(comm_.engine(), how);
            op->what = check(given, op->offsets);
            return op;
        } else {
            auto op = std::make_unique<reducing_op<Op>>(comm_.engine(), how, std::move(given.op));
            op->what = check(given, op->offsets);
            op->what.op = reducer::of<T>(op->op);
            return op;
        }
    }

    void enqueue(collective_op& op) const noexcept {
        op.owner = comm_.keep_alive();
        comm_.collectives().start(op);
    }

    template <class T, class Op>
    [[gnu::noinline]] request join(arguments<T, Op> given, member who, bool blocks) const {
        const bool ignores_in =
            Collective::kind == collective::scatter || Collective::kind == collective::scatterv;
        const bool ignores_out = Collective::kind == collective::reduce ||
                                 Collective::kind == collective::gather ||
                                 Collective::kind == collective::gatherv;
        if (ignores_in && given.root != comm_.rank) given.in = {}, given.in_counts = {};
        if (ignores_out && given.root != comm_.rank) given.out = {}, given.out_counts = {};
        const joint_call call{name,
                              nullptr,
                              given.in.data(),
                              given.out.data(),
                              given.in.size(),
                              given.out.size(),
                              given.root,
                              is_reproducible<Op>,
                              digest(given.in_counts, digest(given.out_counts, sizeof(T)))};
        return request(comm_.join(
            who, blocks, seen({given.in, given.out}), call, [&] { return make(given); },
            [this](collective_op& made) { enqueue(made); }));
    }

    template <class T, class Op>
    [[gnu::always_inline]] call check_blocking(arguments<T, Op>& given,
                                               std::vector<std::size_t>& offsets) const {
        call what = check(given, offsets);
        if constexpr (!std::is_same_v<Op, no_op>) what.op = reducer::of<T>(given.op);
        return what;
    }

    // Flattened, so that the call's description stays in registers and the operation is inlined.
    template <class T, class Op>
    [[gnu::flatten]] bool try_on_cards([[maybe_unused]] arguments<T, Op>& given) const {
        if constexpr (how.on_card != nullptr) {
            std::vector<std::size_t> unused;
            return comm_.collectives().template try_on_cards<Collective>(check_blocking(given, unused));
        }
        return false;
    }

    template <class T, class Op>
    [[gnu::noinline]] void run_queued(arguments<T, Op> given) const {
        collective_op op(comm_.engine(), how);
        op.what = check_blocking(given, op.offsets);
        op.spins = may_spin(thread_state::get(), comm_.engine());
        comm_.enter(name, [&] { comm_.collectives().start(op); });
        await(comm_.engine(), [&] { return op.done(); });
        op.outcome();
    }

    const comm_core<Profile>& comm_;
};

// Collective. Makes a communicator of the ranks that give the same color, ordered by key and then by rank.
template <profile Profile>
std::optional<comm_core<Profile>> split(const comm_core<Profile>& parent, const char* name,
                                        std::optional<int> color, int key) {
    struct wish {
        std::uint64_t serial;
        std::int64_t color;  // wider than an int, to have a value for "none"
        std::int64_t key;
    };
    parent.require_alive(name);
    const wish own{parent.enter(name, [&] { return parent.state->collectives.next_serial++; }),
                   color.has_value() ? *color : INT64_MAX, key};
    std::vector<wish> wishes(static_cast<std::size_t>(parent.size));
    collective_calls<allgather, Profile>(parent).run(arguments_of(own, wishes), {});
    if (!color) return std::nullopt;

    const auto wish_of = [&](int rank) -> const wish& { return wishes[static_cast<std::size_t>(rank)]; };
    const auto precedes = [&](int a, int b) {
        return std::tuple(wish_of(a).key, a) < std::tuple(wish_of(b).key, b);
    };
    std::vector<int> members;
    for (int rank = 0; rank < parent.size; ++rank) {
        if (wish_of(rank).color == own.color) members.push_back(rank);
    }
    const int leader = *std::ranges::min_element(members, precedes);
    const auto rank = std::ranges::count_if(members, [&](int other) { return precedes(other, parent.rank); });
    const std::uint64_t context = make_context(parent.world_rank(leader), wish_of(leader).serial);
    return make_comm(parent.owner(), *parent.state, context, static_cast<int>(rank), [&] {
        std::ranges::sort(members, precedes);
        for (int& each : members) each = parent.world_rank(each);
        return std::move(members);
    });
}

// Collective. A copy with a context of its own.
template <profile Profile>
comm_core<Profile> duplicate(const comm_core<Profile>& parent, const char* name) {
    parent.require_alive(name);
    std::uint64_t serial = parent.enter(name, [&] { return parent.state->collectives.next_serial++; });
    collective_calls<broadcast, Profile>(parent).run(arguments<std::uint64_t>{.out = bytes_of(serial)}, {});
    return make_comm(parent.owner(), *parent.state, make_context(parent.world_rank(0), serial), parent.rank,
                     [&] {
                         std::vector<int> members(static_cast<std::size_t>(parent.size));
                         for (int rank = 0; int& each : members) each = parent.world_rank(rank++);
                         return members;
                     });
}

}  // namespace weft::detail
