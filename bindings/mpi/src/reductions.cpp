// The collectives that reduce.
#include "collective.hpp"

namespace weft_mpi {
namespace {

// The arguments that most of them have.
struct reduced_data {
    const void* send;
    void* receive;
    const datatype& type;
    const operation& op;

    [[gnu::always_inline]] buffer sent(MPI_Count count) const { return {send, count, type}; }
    [[gnu::always_inline]] buffer received(MPI_Count count) const { return {receive, count, type}; }

    // Where MPI_IN_PLACE is allowed.
    [[gnu::always_inline]] buffer input(MPI_Count count) const {
        return send == MPI_IN_PLACE ? received(count) : sent(count);
    }
};

// ---- Between two groups

// Each remote rank contributes `total` elements. This rank's result is `count` of them, from the `first` on.
plan reducing_between_groups(const block_list& sent, const reduced_data& data, MPI_Count total,
                             MPI_Count first, MPI_Count count, const communicator& on) {
    operand result = data.received(count);
    auto op = std::make_unique<reduction>(data.op, data.type);
    const MPI_Count each = checked_product(total, data.type.size);
    std::vector<std::byte> all(static_cast<std::size_t>(checked_product(each, on.remote().size)));
    plan whole = between_groups(on, sent, list(even_blocks{all.data(), each, MPI_BYTE}, on.remote().size));
    whole.op = std::move(op);
    whole.reduced_here =
        plan::local_reduction{std::move(all), static_cast<std::size_t>(each),
                              static_cast<std::size_t>(first * data.type.size), std::move(result)};
    return whole;
}

// Also for the scattering calls, since no rank knows how the other group cuts its data.
plan reduce_for_all_between_groups(reduced_data data, MPI_Count total, MPI_Count first, MPI_Count count,
                                   const communicator& on) {
    return reducing_between_groups(for_each_remote_rank(data.sent(total), on), data, total, first, count, on);
}

plan reduce_between_groups(const even_blocks& sent, void* receive, MPI_Op op, int root,
                           const communicator& on) {
    if (root == MPI_PROC_NULL) return between_groups(on, {}, {});
    const reduced_data data{sent.address, receive, require<datatype>(sent.type), require<operation>(op)};
    if (root == MPI_ROOT) return reducing_between_groups({}, data, sent.count, 0, sent.count, on);
    const reduction refused_as_at_the_root(data.op, data.type);
    return between_groups(on, only(checked_root(root, on), sent.first()), {});
}

// ---- The calls

template <class... Form>
void reduce(const void* send, void* receive, MPI_Count count, MPI_Datatype type, MPI_Op op, int root,
            communicator& on, Form... form) {
    if (on.is_inter()) [[unlikely]]
        return perform(reduce_between_groups({send, count, type}, receive, op, root, on), on, form...);
    const reduced_data data{send, receive, require<datatype>(type), require<operation>(op)};
    const bool is_root = checked_root(root, on) == on.rank();
    perform(regular_call{collective::reduce, is_root ? data.input(count) : data.sent(count),
                         is_root ? std::optional(data.received(count)) : std::nullopt, root, &data.op},
            on, form...);
}

template <class... Form>
[[gnu::noinline]] void allreduce(const void* send, void* receive, in::count count, const datatype& type,
                                 const operation& op, communicator& on, Form... form) {
    const reduced_data data{send, receive, type, op};
    if (on.is_inter()) [[unlikely]]
        return perform(reduce_for_all_between_groups(data, count, 0, count, on), on, form...);
    perform(regular_call{collective::allreduce, data.input(count), data.received(count), 0, &op}, on,
            form...);
}

[[gnu::always_inline]] inline void blocking_allreduce(const void* send, void* receive, MPI_Count count,
                                                      MPI_Datatype type, MPI_Op op, communicator& on) {
    const datatype* const element = datatype::predefined(bits_of(type));
    const operation* const standard = operation::predefined(bits_of(op));
    const void* const input = send == MPI_IN_PLACE ? receive : send;
    if (!is_ordinary(input, count, element) || !is_ordinary(receive, count, element) || standard == nullptr ||
        on.is_inter()) [[unlikely]]
        return allreduce(send, receive, count, require<datatype>(type), require<operation>(op), on);
    weft::comm& core = on.core();
    const weft::any_reduction& kernel = standard->kernel(*element);
    const auto size = static_cast<std::size_t>(count);
    core.allreduce(weft::any_const_buffer(input, size, kernel.type()),
                   weft::any_buffer(receive, size, kernel.type()), kernel);
}

template <class... Form>
void scan(const void* send, void* receive, in::count count, const datatype& type, const operation& op,
          communicator& on, Form... form) {
    on.require_intra();
    const reduced_data data{send, receive, type, op};
    perform(regular_call{collective::scan, data.input(count), data.received(count), 0, &op}, on, form...);
}

// Rank 0 gets nothing, and needs no buffer for it.
template <class... Form>
void exscan(const void* send, void* receive, in::count count, const datatype& type, const operation& op,
            communicator& on, Form... form) {
    on.require_intra();
    const reduced_data data{send, receive, type, op};
    const buffer in = data.input(count);
    const bool first = on.rank() == 0;
    perform(regular_call{collective::exscan, in, first ? in : data.received(count), 0, &op, first}, on,
            form...);
}

template <class... Form>
void reduce_scatter_block(const void* send, void* receive, in::count count, const datatype& type,
                          const operation& op, communicator& on, Form... form) {
    const reduced_data data{send, receive, type, op};
    const MPI_Count total = checked_product(count, on.size());
    if (on.is_inter())
        return perform(reduce_for_all_between_groups(data, total, count * on.rank(), count, on), on, form...);
    perform(regular_call{collective::reduce_scatter, data.input(total), data.received(count), 0, &op}, on,
            form...);
}

plan uneven_reduce_scatter(const reduced_data& data, in::integers counts, const communicator& on) {
    MPI_Count total = 0, first = 0;
    for (int rank = 0; rank < on.size(); ++rank) {
        if (rank == on.rank()) first = total;
        total = checked_sum(total, in::count(counts[rank]));
    }
    const MPI_Count count = counts[on.rank()];
    if (on.is_inter()) return reduce_for_all_between_groups(data, total, first, count, on);
    plan whole =
        plan_of({collective::reduce_scatter, data.input(total), data.received(count), 0, &data.op}, on);
    const std::size_t parts = static_cast<std::size_t>(data.type.size) / whole.op->kernel().type().size();
    whole.counts.resize(static_cast<std::size_t>(on.size()));
    for (int rank = 0; std::size_t & each : whole.counts)
        each = static_cast<std::size_t>(counts[rank++]) * parts;
    return whole;
}

template <class... Form>
void reduce_scatter(const void* send, void* receive, in::integers counts, const datatype& type,
                    const operation& op, communicator& on, Form... form) {
    perform(uneven_reduce_scatter({send, receive, type, op}, counts, on), on, form...);
}

}  // namespace

WEFT_MPI_COLLECTIVE_ENTRIES(Reduce, Ireduce, 7, 8, 9, reduce);
WEFT_MPI_COUNTED_ENTRY(Allreduce, 6, blocking_allreduce);
WEFT_MPI_REQUEST_ENTRIES(Allreduce, Iallreduce, 7, 8, allreduce);
WEFT_MPI_COLLECTIVE_ENTRIES(Scan, Iscan, 6, 7, 8, scan);
WEFT_MPI_COLLECTIVE_ENTRIES(Exscan, Iexscan, 6, 7, 8, exscan);
WEFT_MPI_COLLECTIVE_ENTRIES(Reduce_scatter_block, Ireduce_scatter_block, 6, 7, 8, reduce_scatter_block);
WEFT_MPI_COLLECTIVE_ENTRIES(Reduce_scatter, Ireduce_scatter, 6, 7, 8, reduce_scatter);

}  // namespace weft_mpi
