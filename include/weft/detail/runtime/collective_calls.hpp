// The collective calls of a comm, from their arguments to its queue.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/collectives/algorithms.hpp>
#include <weft/detail/runtime/comm_core.hpp>

namespace weft::detail::collective_calls {

inline const algorithm& algorithm_for(const comm_core& comm, collective kind) noexcept {
    return comm.owner->algorithms[static_cast<std::size_t>(kind)];
}

inline observed_call seen(const collective_arguments& given) noexcept {
    return {operation_kind::collective, name_of(given.kind), no_rank, 0,
            std::max(given.in.size(), given.out.size())};
}

// Fills in `what` for a call that `rules` accept.
[[gnu::always_inline]] inline void check(const comm_core& comm, collective kind,
                                         const collective_arguments& given, auto rules, call& what,
                                         offset_table& offsets) {
    what.in = given.in;
    what.out = given.out;
    what.element = given.type.size();
    what.digest = given.type.digest();
    what.root = given.root;
    what.op = given.op;
    what.neighbours = &comm.neighbours;
    const call_checker is(comm.site(name_of(kind)), comm.rank, comm.size, what, given.in_counts,
                          given.out_counts, offsets);
    if (given.op && given.op.type() != given.type && !given.in.empty())
        is.refuse("its reduction is for another datatype than its buffers");
    rules(what, is);
}

struct comm_collective final : collective_op {
    [[gnu::noinline]] comm_collective(const comm_core& comm, const collective_arguments& given)
        : collective_op(comm.at, algorithm_for(comm, given.kind)),
          context(comm.context),
          queue(comm.collectives) {
        comm_name = comm.site(nullptr).comm;
        check(comm, given.kind, given, how.check, what, offsets);
    }

    // For a call that does not block.
    void start(comm_core& of) noexcept {
        comm = of.keep_alive();
        of.collectives.start(*this);
    }

    [[gnu::cold]] void describe_wait(wait_description& into) const override {
        into.set(name_of(how.kind), *owner, {awaited::ranks, context});
        if (into.held != owner || done()) return;
        into.arguments = sign().words();
        into.late = queue.late_ranks(*this);
    }

    const std::uint64_t context;
    const collective_queue& queue;
    offset_table offsets;  // of the call's blocks
    kept_callable callable{nullptr, nullptr};
};

// The call of an agent group's member.
[[gnu::cold, gnu::noinline]] inline request join(comm_core& comm, collective_arguments given,
                                                 kept_callable callable, bool blocks) {
    const bool ignores_in = given.kind == collective::scatter || given.kind == collective::scatterv;
    const bool ignores_out = given.kind == collective::reduce || given.kind == collective::gather ||
                             given.kind == collective::gatherv;
    if (ignores_in && given.root != comm.rank) given.in = {}, given.in_counts = nullptr;
    if (ignores_out && given.root != comm.rank) given.out = {}, given.out_counts = nullptr;
    const auto digest_of = [](const count_list* list, std::uint64_t seed) {
        return list != nullptr ? digest(list->counts, digest(list->offsets, seed)) : seed;
    };
    const group_signature signature{
        .operation = name_of(given.kind),
        .in = given.in.data(),
        .out = given.out.data(),
        .in_bytes = given.in.size(),
        .out_bytes = given.out.size(),
        .peer = given.root,
        .tag = given.op.is_reproducible(),
        .shape = digest_of(given.in_counts, digest_of(given.out_counts, given.type.size())),
        .reduction = static_cast<int>(op_traits(given.op.traits()).standard)};
    const auto make = [&](group_call* group) -> owned<operation> {
        auto op = make_owned<comm_collective>(comm, given);
        op->callable = std::move(callable);
        op->group = group;
        return op;
    };
    return comm.join(given.who, blocks, seen(given), signature, make,
                     [&](operation& op) { static_cast<comm_collective&>(op).start(comm); });
}

[[gnu::noinline]] inline void run_queued(comm_core& comm, const collective_arguments& given, bool arrived) {
    if (given.who.group != nullptr) return void(join(comm, given, {nullptr, nullptr}, true).wait());
    comm.require_waiting_allowed(name_of(given.kind));
    comm.observe(seen(given), [&] {
        comm_collective op(comm, given);
        op.arrived = arrived;
        op.spins = !arrived && may_spin(thread_state::get(), comm.at);
        comm.enter(name_of(given.kind), [&] { comm.collectives.start(op); });
        await(comm.at, op);
        return op.outcome();
    });
}

// Flattened, so that the call's description stays in registers. `Bytes`, unless zero, is the
// size of both buffers: the commonest call is an eighth shorter for knowing it.
template <class Collective, std::size_t Bytes = 0>
[[gnu::flatten, gnu::noinline]] void run_on_cards(comm_core& comm, const collective_arguments& given) {
    using attempt = collective_queue::attempt;
    thread_state* const me = thread_state::current();
    attempt outcome = attempt::declined;
    if (comm.at.held_by(me) && comm.collectives.has_cards() && given.who.group == nullptr && !comm.observed &&
        !me->in_handler && algorithm_for(comm, Collective::kind).on_card != nullptr) {
        call what;
        offset_table unused;
        const auto rules = [](call& c, const call_checker& is) {
            if constexpr (Bytes != 0) c.in = c.in.first(Bytes), c.out = c.out.first(Bytes);
            Collective::check(c, is);
        };
        if constexpr (Collective::kind != collective::barrier)
            check(comm, Collective::kind, given, rules, what, unused);
        if (comm.collectives.fits_cards(what) && may_spin(*me, comm.at))
            outcome = comm.collectives.try_on_cards(Collective::kind, what,
                                                    Collective::on_card(what, comm.rank).with(given.op));
    }
    if (outcome != attempt::done) run_queued(comm, given, outcome == attempt::arrived);
}

inline void run(comm_core& comm, const collective_arguments& given) {
    if (given.kind == collective::barrier) return run_on_cards<barrier>(comm, given);
    switch (given.kind) {
        case collective::broadcast: return run_on_cards<broadcast>(comm, given);
        case collective::reduce: return run_on_cards<reduce>(comm, given);
        case collective::allreduce:
            if (given.in.size() == 8 && given.out.size() == 8) return run_on_cards<allreduce, 8>(comm, given);
            return run_on_cards<allreduce>(comm, given);
        default: return run_queued(comm, given, false);
    }
}

inline request start(comm_core& comm, const collective_arguments& given, kept_callable callable) {
    if (given.who.group != nullptr) return join(comm, given, std::move(callable), false);
    auto op = make_owned<comm_collective>(comm, given);
    op->callable = std::move(callable);
    return request(comm.launch(std::move(op), seen(given), [&](comm_collective& made) { made.start(comm); }));
}

}  // namespace weft::detail::collective_calls
