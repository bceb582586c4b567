// A collective call in its three forms: blocking, nonblocking and persistent.
//
// Each of MPI's is exactly one of weft's, between local steps. So it has its place in the communicator's
// order from its start, and all that other ranks need of it advances by itself. What is not reduced moves as
// bytes.
#pragma once

#include "communicator.hpp"
#include "operand.hpp"
#include "operation.hpp"
#include "rank_state.hpp"
#include "transfer.hpp"

namespace weft_mpi {

using weft::collective;

// Any call, checked. It can be started again and again.
struct plan {
    collective kind;
    operand in{}, out{};  // a broadcast has `in` at the root, and `out` elsewhere
    int root = 0;
    std::unique_ptr<reduction> op{};
    recycled_vector<std::size_t> counts{};  // of an uneven reduce_scatter, in the elements of its kernel
    bool among_neighbours = false;

    // Between groups, `out` takes all contributions, and this rank reduces them.
    struct local_reduction {
        std::vector<std::byte> contributions;
        std::size_t stride, first;  // of the bytes in them that make the result
        operand result;
    };
    std::optional<local_reduction> reduced_here{};

    // For an `out` that is a part of `in`, and stays as it is.
    void spare_out() {
        if (in.is_copy()) out.detach();
    }
};

// On an intercommunicator, with a block for each of the first so many remote ranks.
plan between_groups(const communicator& on, const block_list& sent, const block_list& received);

// Such lists.
block_list only(int rank, const buffer& block);
block_list for_each_remote_rank(const buffer& block, const communicator& on);

// What follows the communicator among a call's parameters chooses its form.
void perform(const plan& whole, communicator& on);
void perform(plan whole, communicator& on, MPI_Request& made);
void perform(plan whole, communicator& on, const info* hints, MPI_Request& made);

// A call in weft's terms.
struct core_call {
    collective kind;
    weft::any_buffer in, out;
    int root;
    const weft::any_reduction* op;
};

// For calls with equal blocks or none.
weft::request start(weft::comm& core, const core_call& call);

[[gnu::always_inline]] inline void run(weft::comm& core, const core_call& call) {
    const auto& [kind, in, out, root, op] = call;
    switch (kind) {
        case collective::barrier: return core.barrier();
        case collective::broadcast: return core.broadcast(out, root);
        case collective::reduce: return core.reduce(in, out, *op, root);
        case collective::allreduce: return core.allreduce(in, out, *op);
        case collective::reduce_scatter: return core.reduce_scatter(in, out, *op);
        case collective::scan: return core.scan(in, out, *op);
        case collective::exscan: return core.exscan(in, out, *op);
        case collective::gather: return core.gather(in, out, root);
        case collective::scatter: return core.scatter(in, out, root);
        case collective::allgather: return core.allgather(in, out);
        default: return core.alltoall(in, out);
    }
}

// A call on an intracommunicator with equal blocks or none. As a rule it needs no plan.
struct regular_call {
    collective kind;
    std::optional<buffer> in{}, out{};  // a broadcast has only `out`
    int root = 0;
    const operation* op = nullptr;
    bool spares_out = false;
};

plan plan_of(const regular_call& call, const communicator& on);

template <class... Form>
[[gnu::always_inline]] inline void perform(const regular_call& call, communicator& on, Form&... form) {
    const auto is_ready = [&](const std::optional<buffer>& each) __attribute__((always_inline)) {
        return !each || (each->contiguous() && (call.op == nullptr || each->type().is_predefined()));
    };
    if (sizeof...(Form) > 1 || !is_ready(call.in) || !is_ready(call.out) ||
        (call.op != nullptr && !call.op->is_predefined())) [[unlikely]]
        return perform(plan_of(regular_call(call), on), on,
                       form...);  // a copy, so that `call` needs no address
    const weft::any_reduction* const op = call.op != nullptr ? &call.op->kernel(call.in->type()) : nullptr;
    const auto elements = [&](const std::optional<buffer>& of) __attribute__((always_inline)) {
        if (!of) return weft::any_buffer();
        return op != nullptr
                   ? weft::any_buffer(of->start(), static_cast<std::size_t>(of->count()), op->type())
                   : weft::any_buffer(of->start(), of->bytes(), {});
    };
    const core_call ready{call.kind, elements(call.in), elements(call.out), call.root, op};
    if constexpr (sizeof...(Form) == 0) {
        run(on.core(), ready);
    } else if constexpr (sizeof...(Form) == 1) {
        weft::request started = start(on.core(), ready);
        on.home().count_start_on(on.core());
        ((form = publish_operation(on.home(), on.bits(), std::move(started))), ...);
    }
}

// Refuses what is no rank of the group that has the root.
inline int checked_root(int root, const communicator& on) {
    if (static_cast<unsigned>(root) >= static_cast<unsigned>(on.remote().size)) [[unlikely]]
        refuse(MPI_ERR_ROOT, "the root ", root, " is not among the ", on.remote().size, " ranks");
    return root;
}

}  // namespace weft_mpi

// The nonblocking and persistent entries of `function`, which is a template of the parameters that follow the
// communicator. They have one and two more than the blocking call.
// NOLINTBEGIN(bugprone-macro-parentheses): the name of a template
#define WEFT_MPI_REQUEST_ENTRIES(blocking, nonblocking, arity_1, arity_2, function) \
    WEFT_MPI_COUNTED_ENTRY(nonblocking, arity_1, function<MPI_Request&>);           \
    WEFT_MPI_COUNTED_ENTRY(blocking##_init, arity_2, function<const info*, MPI_Request&>)

// Those, and the blocking ones.
#define WEFT_MPI_COLLECTIVE_ENTRIES(blocking, nonblocking, arity, arity_1, arity_2, function) \
    WEFT_MPI_COUNTED_ENTRY(blocking, arity, function<>);                                      \
    WEFT_MPI_REQUEST_ENTRIES(blocking, nonblocking, arity_1, arity_2, function)
// NOLINTEND(bugprone-macro-parentheses)
