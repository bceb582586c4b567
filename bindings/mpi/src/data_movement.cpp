// The collectives that reduce nothing.
#include "collective.hpp"

namespace weft_mpi {
namespace {

// ---- Between two groups

enum class direction : bool { to_root, from_root };

// `at_root()` gives the root's block for each remote rank, and `own` is the one block of each of those.
plan rooted_between_groups(direction way, auto at_root, const even_blocks& own, int root,
                           const communicator& on) {
    if (root == MPI_PROC_NULL) return between_groups(on, {}, {});
    const block_list blocks = root == MPI_ROOT ? at_root() : only(checked_root(root, on), own.first());
    return (root == MPI_ROOT) == (way == direction::from_root) ? between_groups(on, blocks, {})
                                                               : between_groups(on, {}, blocks);
}

// ---- The patterns, for each way to cut a buffer
//
// Equal blocks within one group take a regular call.

template <class Blocks>
constexpr bool is_even = std::same_as<Blocks, even_blocks>;

// For the block that a rank sends to itself.
void require_equal(const buffer& sent, const buffer& received) {
    if (sent.bytes() == received.bytes()) return;
    refuse(sent.bytes() > received.bytes() ? MPI_ERR_TRUNCATE : MPI_ERR_COUNT, "this rank sends itself ",
           sent.bytes(), " bytes and receives ", received.bytes(),
           ": both counts are for one rank, not for all");
}

template <class Blocks>
void gather_blocks(const even_blocks& sent, const Blocks& received, int root, communicator& on,
                   auto&... form) {
    const auto all = [&] { return list(received, on.remote().size); };
    if (on.is_inter())
        return perform(rooted_between_groups(direction::to_root, all, sent, root, on), on, form...);
    const bool is_root = checked_root(root, on) == on.rank();
    const buffer own = is_root && in_place(sent) ? received[root] : sent.first();
    if (is_root) require_equal(own, received[root]);
    if constexpr (is_even<Blocks>)
        perform(regular_call{collective::gather, own,
                             is_root ? std::optional(received.first(on.size())) : std::nullopt, root},
                on, form...);
    else
        perform(plan{collective::gatherv, own, is_root ? operand::written(all()) : operand(), root}, on,
                form...);
}

template <class Blocks>
void scatter_blocks(const Blocks& sent, const even_blocks& received, int root, communicator& on,
                    auto&... form) {
    const auto all = [&] { return list(sent, on.remote().size); };
    if (on.is_inter())
        return perform(rooted_between_groups(direction::from_root, all, received, root, on), on, form...);
    const bool is_root = checked_root(root, on) == on.rank();
    const bool stays = is_root && in_place(received);
    const buffer own = stays ? sent[root] : received.first();
    if (is_root) require_equal(sent[root], own);
    if constexpr (is_even<Blocks>) {
        perform(
            regular_call{collective::scatter, is_root ? std::optional(sent.first(on.size())) : std::nullopt,
                         own, root, nullptr, stays},
            on, form...);
    } else {
        plan whole{collective::scatterv, is_root ? operand::read(all()) : operand(), own, root};
        if (stays) whole.spare_out();
        perform(std::move(whole), on, form...);
    }
}

template <class Blocks>
void allgather_blocks(const even_blocks& sent, const Blocks& received, communicator& on, auto&... form) {
    if (on.is_inter())
        return perform(
            between_groups(on, for_each_remote_rank(sent.first(), on), list(received, on.remote().size)), on,
            form...);
    const buffer own = in_place(sent) ? received[on.rank()] : sent.first();
    require_equal(own, received[on.rank()]);
    if constexpr (is_even<Blocks>)
        perform(regular_call{collective::allgather, own, received.first(on.size())}, on, form...);
    else
        perform(plan{collective::allgatherv, own, operand::written(list(received, on.size()))}, on, form...);
}

template <class Blocks>
plan listed_alltoall(Blocks sent, Blocks received, const communicator& on) {
    const block_list out = list(received, on.remote().size);
    if (on.is_inter()) return between_groups(on, list(sent, on.remote().size), out);
    return {collective::alltoallv, operand::read(in_place(sent) ? out : list(sent, on.size())),
            operand::written(out)};
}

// ---- The calls

template <class... Form>
[[gnu::always_inline]] inline void barrier(communicator& on, Form... form) {
    perform(regular_call{collective::barrier}, on, form...);
}

plan broadcast_between_groups(even_blocks data, int root, const communicator& on) {
    const auto copies = [&] { return for_each_remote_rank(data.first(), on); };
    return rooted_between_groups(direction::from_root, copies, data, root, on);
}

template <class... Form>
[[gnu::noinline]] void broadcast(void* address, MPI_Count count, MPI_Datatype type, int root,
                                 communicator& on, Form... form) {
    if (on.is_inter()) [[unlikely]]
        return perform(broadcast_between_groups({address, count, type}, root, on), on, form...);
    const buffer data(address, count, require<datatype>(type));
    perform(regular_call{collective::broadcast, {}, data, checked_root(root, on)}, on, form...);
}

template <class... Form>
void gather(const void* send, MPI_Count send_count, MPI_Datatype send_type, void* receive, MPI_Count count,
            MPI_Datatype type, int root, communicator& on, Form... form) {
    gather_blocks({send, send_count, send_type}, even_blocks{receive, count, type}, root, on, form...);
}

template <class... Form>
void gatherv(const void* send, MPI_Count send_count, MPI_Datatype send_type, void* receive,
             in::integers counts, in::integers displacements, MPI_Datatype type, int root, communicator& on,
             Form... form) {
    gather_blocks({send, send_count, send_type}, listed_blocks{receive, counts, displacements, type}, root,
                  on, form...);
}

template <class... Form>
void scatter(const void* send, MPI_Count send_count, MPI_Datatype send_type, void* receive, MPI_Count count,
             MPI_Datatype type, int root, communicator& on, Form... form) {
    scatter_blocks(even_blocks{send, send_count, send_type}, {receive, count, type}, root, on, form...);
}

template <class... Form>
void scatterv(const void* send, in::integers counts, in::integers displacements, MPI_Datatype send_type,
              void* receive, MPI_Count count, MPI_Datatype type, int root, communicator& on, Form... form) {
    scatter_blocks(listed_blocks{send, counts, displacements, send_type}, {receive, count, type}, root, on,
                   form...);
}

template <class... Form>
void allgather(const void* send, MPI_Count send_count, MPI_Datatype send_type, void* receive, MPI_Count count,
               MPI_Datatype type, communicator& on, Form... form) {
    allgather_blocks({send, send_count, send_type}, even_blocks{receive, count, type}, on, form...);
}

template <class... Form>
void allgatherv(const void* send, MPI_Count send_count, MPI_Datatype send_type, void* receive,
                in::integers counts, in::integers displacements, MPI_Datatype type, communicator& on,
                Form... form) {
    allgather_blocks({send, send_count, send_type}, listed_blocks{receive, counts, displacements, type}, on,
                     form...);
}

template <class... Form>
[[gnu::noinline]] void alltoall(const void* send, MPI_Count send_count, MPI_Datatype send_type, void* receive,
                                MPI_Count count, MPI_Datatype type, communicator& on, Form... form) {
    const even_blocks sent{send, send_count, send_type}, received{receive, count, type};
    if (on.is_inter()) [[unlikely]]
        return perform(listed_alltoall(sent, received, on), on, form...);
    if (!in_place(sent)) require_equal(sent.first(), received.first());
    const buffer out = received.first(on.size());
    perform(regular_call{collective::alltoall, in_place(sent) ? out : sent.first(on.size()), out}, on,
            form...);
}

// alltoallv has one datatype for each side, and alltoallw arrays of them.
template <class Blocks, class Types, class... Form>
void alltoall_of(const void* send, in::integers send_counts, in::integers send_displacements,
                 Types send_types, void* receive, in::integers counts, in::integers displacements,
                 Types types, communicator& on, Form... form) {
    perform(listed_alltoall<Blocks>({send, send_counts, send_displacements, send_types},
                                    {receive, counts, displacements, types}, on),
            on, form...);
}

template <class... Form>
constexpr auto alltoallv = alltoall_of<listed_blocks, MPI_Datatype, Form...>;
template <class... Form>
constexpr auto alltoallw = alltoall_of<typed_blocks, const MPI_Datatype*, Form...>;

// ---- Shortcuts

[[gnu::always_inline]] inline void blocking_broadcast(void* address, MPI_Count count, MPI_Datatype type,
                                                      int root, communicator& on) {
    const datatype* const element = datatype::predefined(bits_of(type));
    if (!is_ordinary(address, count, element) || on.is_inter()) [[unlikely]]
        return broadcast(address, count, type, root, on);
    on.core().broadcast(std::span(static_cast<std::byte*>(address), count * element->size),
                        checked_root(root, on));
}

[[gnu::always_inline]] inline void blocking_alltoall(const void* send, MPI_Count send_count,
                                                     MPI_Datatype send_type, void* receive, MPI_Count count,
                                                     MPI_Datatype type, communicator& on) {
    const datatype* const element = datatype::predefined(bits_of(type));
    if (send_type != type || send_count != count || !is_ordinary(send, count, element) ||
        !is_ordinary(receive, count, element) || on.is_inter()) [[unlikely]]
        return alltoall(send, send_count, send_type, receive, count, type, on);
    const std::size_t bytes =
        static_cast<std::size_t>(count * element->size) * static_cast<std::size_t>(on.size());
    on.core().alltoall(std::span(static_cast<const std::byte*>(send), bytes),
                       std::span(static_cast<std::byte*>(receive), bytes));
}

}  // namespace

WEFT_MPI_ENTRY(Barrier, 1, barrier<>);
WEFT_MPI_ENTRY(Ibarrier, 2, barrier<MPI_Request&>);
WEFT_MPI_ENTRY(Barrier_init, 3, barrier<const info*, MPI_Request&>);
WEFT_MPI_COUNTED_ENTRY(Bcast, 5, blocking_broadcast);
WEFT_MPI_REQUEST_ENTRIES(Bcast, Ibcast, 6, 7, broadcast);
WEFT_MPI_COLLECTIVE_ENTRIES(Gather, Igather, 8, 9, 10, gather);
WEFT_MPI_COLLECTIVE_ENTRIES(Gatherv, Igatherv, 9, 10, 11, gatherv);
WEFT_MPI_COLLECTIVE_ENTRIES(Scatter, Iscatter, 8, 9, 10, scatter);
WEFT_MPI_COLLECTIVE_ENTRIES(Scatterv, Iscatterv, 9, 10, 11, scatterv);
WEFT_MPI_COLLECTIVE_ENTRIES(Allgather, Iallgather, 7, 8, 9, allgather);
WEFT_MPI_COLLECTIVE_ENTRIES(Allgatherv, Iallgatherv, 8, 9, 10, allgatherv);
WEFT_MPI_COUNTED_ENTRY(Alltoall, 7, blocking_alltoall);
WEFT_MPI_REQUEST_ENTRIES(Alltoall, Ialltoall, 8, 9, alltoall);
WEFT_MPI_COLLECTIVE_ENTRIES(Alltoallv, Ialltoallv, 9, 10, 11, alltoallv);
WEFT_MPI_COLLECTIVE_ENTRIES(Alltoallw, Ialltoallw, 9, 10, 11, alltoallw);

}  // namespace weft_mpi
