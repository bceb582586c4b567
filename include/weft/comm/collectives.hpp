// A communicator's collective operations.
#pragma once

#include <weft/buffer.hpp>
#include <weft/collectives/reducer.hpp>
#include <weft/collectives/schedule.hpp>
#include <weft/comm/messages.hpp>

#include <array>
#include <cstddef>
#include <memory>
#include <span>

namespace weft {

// `Out` and `In` are the two buffers of a collective call.
template <class Out, class In>
concept output_for =
    contiguous_buffer<In> && contiguous_buffer<Out> && writable<Out> && same_elements<In, Out>;

// The same for a nonblocking one.
template <class Out, class In>
concept lasting_output_for = output_for<Out, In> && lasting<In> && lasting<Out>;

template <class Op, class Buffer>
concept reduces = reduction<Op, detail::value_of<Buffer>>;

namespace detail {

template <class T>
inline constexpr bool is_std_array = false;
template <class T, std::size_t Size>
inline constexpr bool is_std_array<std::array<T, Size>> = true;

// weft::min and weft::max take whole arrays too, but would order them as words in a dictionary.
template <class Op, class T>
inline constexpr bool orders_arrays = is_std_array<T> && (standard_op_of<Op, T> == standard_op::min ||
                                                          standard_op_of<Op, T> == standard_op::max);

// clang-format off
template <class Op, class T>
concept reduces_elements = element_range<T> && (orders_arrays<Op, T> || !reduction<Op, T>) && reduces<Op, T>;
// clang-format on

}  // namespace detail

// clang-format off
template <class T>
concept reducible_value =
    detail::demand(!std::ranges::range<T> || element<T>,
                   "allreduce(value, op) returns one value: for a container or span, call allreduce(in, out, op)") &&
    element<T>;
// clang-format on

template <class Op, class T>
concept reduces_value = detail::reduces_elements<Op, T> || reduction<Op, T>;

// Each has a nonblocking twin with an `i` in front, which copies `op` and the counts. Counts are in
// elements, one per rank, with the blocks packed in rank order. Buffers that only the root uses are
// ignored elsewhere. One buffer as `in` and `out` means in place; for the gathers and scatters, so does
// this rank's block of the larger buffer. Each rank chooses for itself between in place or not, and
// blocking or not.
//
// Reductions combine in rank order, so `op` need not commute. Every rank gets the same bits, in every
// run. Ranks that disagree about a call get errc::mismatch, which names two of them and their calls.
class comm_collectives : public comm_messages {
public:
    using comm_messages::comm_messages;
    using counts = std::span<const std::size_t>;

    void barrier(member who = {}) {
        static constexpr arguments alone{collective::barrier};
        who ? run({collective::barrier, who.core()}) : run(alone);
    }
    request ibarrier(member who = {}) { return start({collective::barrier, who.core()}); }

    template <contiguous_buffer B>
    void broadcast(B&& buffer, int root, member who = {}) requires writable<B> {
        run(whole(buffer, root, who));
    }

    template <contiguous_buffer B>
    request ibroadcast(B&& buffer, int root, member who = {}) requires writable<B> && lasting<B> {
        return start(whole(buffer, root, who));
    }

    // Shorthand for one value. A std::array is reduced element by element, as by the form with two buffers,
    // unless `op` is the caller's own and takes whole arrays.
    template <reducible_value T, reduces_value<T> Op>
    T allreduce(const T& value, Op op) {
        T result = value;
        if constexpr (detail::reduces_elements<Op, T>) {
            run<T>(describe(collective::allreduce, {}, value, result), op);
        } else {
            const std::span<const T, 1> in(std::addressof(value), 1);
            const std::span<T, 1> out(std::addressof(result), 1);
            run<decltype(in)>(describe(collective::allreduce, {}, in, out), op);
        }
        return result;
    }

    template <class In, output_for<In> Out, reduces<In> Op>
    void reduce(const In& in, Out&& out, Op op, int root, member who = {}) {
        run<In>(describe(collective::reduce, who, in, out, root), op);
    }

    template <class In, lasting_output_for<In> Out, reduces<In> Op>
    request ireduce(In&& in, Out&& out, Op op, int root, member who = {}) {
        return start<In>(describe(collective::reduce, who, in, out, root), std::move(op));
    }

    template <class In, output_for<In> Out, reduces<In> Op>
    void allreduce(const In& in, Out&& out, Op op, member who = {}) {
        run<In>(describe(collective::allreduce, who, in, out), op);
    }

    template <class In, lasting_output_for<In> Out, reduces<In> Op>
    request iallreduce(In&& in, Out&& out, Op op, member who = {}) {
        return start<In>(describe(collective::allreduce, who, in, out), std::move(op));
    }

    // Equal blocks.
    template <class In, output_for<In> Out, reduces<In> Op>
    void reduce_scatter(const In& in, Out&& out, Op op, member who = {}) {
        run<In>(describe(collective::reduce_scatter, who, in, out), op);
    }

    template <class In, lasting_output_for<In> Out, reduces<In> Op>
    request ireduce_scatter(In&& in, Out&& out, Op op, member who = {}) {
        return start<In>(describe(collective::reduce_scatter, who, in, out), std::move(op));
    }

    // Inclusive.
    template <class In, output_for<In> Out, reduces<In> Op>
    void scan(const In& in, Out&& out, Op op, member who = {}) {
        run<In>(describe(collective::scan, who, in, out), op);
    }

    template <class In, lasting_output_for<In> Out, reduces<In> Op>
    request iscan(In&& in, Out&& out, Op op, member who = {}) {
        return start<In>(describe(collective::scan, who, in, out), std::move(op));
    }

    // Exclusive; rank 0's `out` stays as it is.
    template <class In, output_for<In> Out, reduces<In> Op>
    void exscan(const In& in, Out&& out, Op op, member who = {}) {
        run<In>(describe(collective::exscan, who, in, out), op);
    }

    template <class In, lasting_output_for<In> Out, reduces<In> Op>
    request iexscan(In&& in, Out&& out, Op op, member who = {}) {
        return start<In>(describe(collective::exscan, who, in, out), std::move(op));
    }

    template <class In, output_for<In> Out>
    void gather(const In& in, Out&& out, int root, member who = {}) {
        run(describe(collective::gather, who, in, out, root));
    }

    template <class In, lasting_output_for<In> Out>
    request igather(In&& in, Out&& out, int root, member who = {}) {
        return start(describe(collective::gather, who, in, out, root));
    }

    template <class In, output_for<In> Out>
    void scatter(const In& in, Out&& out, int root, member who = {}) {
        run(describe(collective::scatter, who, in, out, root));
    }

    template <class In, lasting_output_for<In> Out>
    request iscatter(In&& in, Out&& out, int root, member who = {}) {
        return start(describe(collective::scatter, who, in, out, root));
    }

    template <class In, output_for<In> Out>
    void allgather(const In& in, Out&& out, member who = {}) {
        run(describe(collective::allgather, who, in, out));
    }

    template <class In, lasting_output_for<In> Out>
    request iallgather(In&& in, Out&& out, member who = {}) {
        return start(describe(collective::allgather, who, in, out));
    }

    template <class In, output_for<In> Out>
    void alltoall(const In& in, Out&& out, member who = {}) {
        run(describe(collective::alltoall, who, in, out));
    }

    template <class In, lasting_output_for<In> Out>
    request ialltoall(In&& in, Out&& out, member who = {}) {
        return start(describe(collective::alltoall, who, in, out));
    }

    template <class In, output_for<In> Out>
    void gatherv(const In& in, Out&& out, counts out_counts, int root, member who = {}) {
        run(describe(collective::gatherv, who, in, out, root, {}, out_counts));
    }

    template <class In, lasting_output_for<In> Out>
    request igatherv(In&& in, Out&& out, counts out_counts, int root, member who = {}) {
        return start(describe(collective::gatherv, who, in, out, root, {}, out_counts));
    }

    template <class In, output_for<In> Out>
    void scatterv(const In& in, counts in_counts, Out&& out, int root, member who = {}) {
        run(describe(collective::scatterv, who, in, out, root, in_counts));
    }

    template <class In, lasting_output_for<In> Out>
    request iscatterv(In&& in, counts in_counts, Out&& out, int root, member who = {}) {
        return start(describe(collective::scatterv, who, in, out, root, in_counts));
    }

    template <class In, output_for<In> Out>
    void allgatherv(const In& in, Out&& out, counts out_counts, member who = {}) {
        run(describe(collective::allgatherv, who, in, out, 0, {}, out_counts));
    }

    template <class In, lasting_output_for<In> Out>
    request iallgatherv(In&& in, Out&& out, counts out_counts, member who = {}) {
        return start(describe(collective::allgatherv, who, in, out, 0, {}, out_counts));
    }

    template <class In, output_for<In> Out>
    void alltoallv(const In& in, counts in_counts, Out&& out, counts out_counts, member who = {}) {
        run(describe(collective::alltoallv, who, in, out, 0, in_counts, out_counts));
    }

    template <class In, lasting_output_for<In> Out>
    request ialltoallv(In&& in, counts in_counts, Out&& out, counts out_counts, member who = {}) {
        return start(describe(collective::alltoallv, who, in, out, 0, in_counts, out_counts));
    }

private:
    using arguments = detail::collective_arguments;

    static arguments whole(auto& buffer, int root, member who) noexcept {
        return {collective::broadcast,       who.core(), {}, detail::bytes_of(buffer),
                detail::datatype_of(buffer), root};
    }

    [[gnu::always_inline]] static arguments describe(collective kind, member who, auto& in, auto& out,
                                                     int root = 0, counts in_counts = {},
                                                     counts out_counts = {}) {
        // A buffer that this rank does not use may be left without a type.
        const datatype type =
            detail::bytes_of(in).empty() ? detail::datatype_of(out) : detail::datatype_of(in);
        if (type != detail::datatype_of(out) && !detail::bytes_of(out).empty())
            detail::raise(errc::invalid_argument, detail::name_of(kind),
                          ": its buffers have different datatypes");
        return {kind,      who.core(), detail::bytes_of(in), detail::bytes_of(out), type, root, {},
                in_counts, out_counts};
    }

    void run(const arguments& call) const { core_.call<&calls::run>(detail::name_of(call.kind), call); }

    request start(const arguments& call, detail::kept_callable op = {nullptr, nullptr}) const {
        return core_.call<&calls::start>(detail::name_of(call.kind), call, std::move(op));
    }

    template <class In, class Op>
    [[gnu::always_inline]] void run(arguments&& call, Op& op) const {
        call.op = any_reduction::of<detail::value_of<In>>(op);
        run(call);
    }

    template <class In, class Op>
    request start(arguments&& call, Op op) const {
        if constexpr (detail::stateless<Op> || std::same_as<Op, any_reduction>) {
            call.op = any_reduction::of<detail::value_of<In>>(op);
            return start(call);
        } else {
            detail::kept_callable kept(new Op(std::move(op)),
                                       [](void* own) { delete static_cast<Op*>(own); });
            call.op = any_reduction::of<detail::value_of<In>>(*static_cast<Op*>(kept.get()));
            return start(call, std::move(kept));
        }
    }
};

}  // namespace weft
