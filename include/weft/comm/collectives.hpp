// A communicator's collective operations.
#pragma once

#include <weft/buffer.hpp>
#include <weft/collectives/reducer.hpp>
#include <weft/collectives/schedule.hpp>
#include <weft/comm/messages.hpp>

#include <array>
#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <vector>

namespace weft {

// `Out` and `In` are the two buffers of a collective call.
template <class Out, class In>
concept output_for =
    contiguous_buffer<In> && contiguous_buffer<Out> && writable<Out> && same_elements<In, Out>;

// The same for a nonblocking one.
template <class Out, class In>
concept lasting_output_for = output_for<Out, In> && lasting<In> && lasting<Out>;

// clang-format off
// What cuts a buffer into one block for each rank.
template <class Counts>
concept block_counts =
    detail::demand(std::same_as<Counts, blocks> || std::same_as<Counts, blocks_view> || integer_range<Counts> || std::convertible_to<const Counts&, detail::counts>,
                   "counts are a range of integers, or weft::blocks(counts, offsets)");

// A vector of T can take what ranks send from an `In`. For an any_buffer, T is its datatype or std::byte.
template <class In, class T>
concept input_for =
    contiguous_buffer<In> && buffer<std::vector<T>> && std::default_initializable<T> &&
    (std::same_as<detail::value_of<In>, any_element> || same_elements<In, std::vector<T>>);
// clang-format on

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

[[gnu::always_inline]] inline collective_arguments describe(collective kind, agent_group::member who,
                                                            auto& in, auto& out, int root = 0) {
    // A buffer that this rank does not use may be left without a type.
    const datatype type = bytes_of(in).empty() ? datatype_of(out) : datatype_of(in);
    if (type != datatype_of(out) && !bytes_of(out).empty())
        raise(errc::invalid_argument, name_of(kind), ": its buffers have different datatypes");
    return {kind, who.core(), bytes_of(in), bytes_of(out), type, root};
}

// The counts must outlive the result.
inline collective_arguments cut(collective_arguments call, const count_list* in,
                                const count_list* out) noexcept {
    call.in_counts = in;
    call.out_counts = out;
    return call;
}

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

// Each has a nonblocking twin with an `i` in front, which copies `op` and the counts. Buffers and counts that
// only the root uses are ignored elsewhere. One buffer as `in` and `out` means in place; for the gathers and
// scatters, so does this rank's block of the larger buffer. Each rank chooses for itself between in place or
// not, blocking or not, and among the forms of counts.
//
// Counts are in elements, one per rank: a range or braced list of integers, for blocks that are packed in
// rank order, or blocks(counts, offsets). The buffer may be longer than its blocks, and the rest is not
// touched. But where gatherv, scatterv, allgatherv and alltoallv get what converts to `counts`, it must fit
// exactly.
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

    // The root's buffer may be const.
    template <contiguous_buffer B>
    void broadcast(B&& buffer, int root, member who = {}) {
        run(whole(buffer, root, who));
    }

    template <contiguous_buffer B>
    request ibroadcast(B&& buffer, int root, member who = {}) requires lasting<B> {
        return start(whole(buffer, root, who));
    }

    // Shorthand for one value. A std::array is reduced element by element, as by the form with two buffers,
    // unless `op` is the caller's own and takes whole arrays.
    template <reducible_value T, reduces_value<T> Op>
    T allreduce(const T& value, Op op) {
        T result = value;
        if constexpr (detail::reduces_elements<Op, T>) {
            run<T>(detail::describe(collective::allreduce, {}, value, result), op);
        } else {
            const std::span<const T, 1> in(std::addressof(value), 1);
            const std::span<T, 1> out(std::addressof(result), 1);
            run<decltype(in)>(detail::describe(collective::allreduce, {}, in, out), op);
        }
        return result;
    }

    template <class In, output_for<In> Out, reduces<In> Op>
    void reduce(const In& in, Out&& out, Op op, int root, member who = {}) {
        run<In>(detail::describe(collective::reduce, who, in, out, root), op);
    }

    template <class In, lasting_output_for<In> Out, reduces<In> Op>
    request ireduce(In&& in, Out&& out, Op op, int root, member who = {}) {
        return start<In>(detail::describe(collective::reduce, who, in, out, root), std::move(op));
    }

    template <class In, output_for<In> Out, reduces<In> Op>
    void allreduce(const In& in, Out&& out, Op op, member who = {}) {
        run<In>(detail::describe(collective::allreduce, who, in, out), op);
    }

    template <class In, lasting_output_for<In> Out, reduces<In> Op>
    request iallreduce(In&& in, Out&& out, Op op, member who = {}) {
        return start<In>(detail::describe(collective::allreduce, who, in, out), std::move(op));
    }

    // Equal blocks.
    template <class In, output_for<In> Out, reduces<In> Op>
    void reduce_scatter(const In& in, Out&& out, Op op, member who = {}) {
        run<In>(detail::describe(collective::reduce_scatter, who, in, out), op);
    }

    template <class In, lasting_output_for<In> Out, reduces<In> Op>
    request ireduce_scatter(In&& in, Out&& out, Op op, member who = {}) {
        return start<In>(detail::describe(collective::reduce_scatter, who, in, out), std::move(op));
    }

    // Blocks of any sizes, with the same counts on all ranks. This rank's goes to the start of `out`.
    template <class In, output_for<In> Out, reduces<In> Op, block_counts Counts = detail::braced_counts>
    void reduce_scatter(const In& in, const Counts& in_counts, Out&& out, Op op, member who = {}) {
        const count_list ins(in_counts, form::roomy);
        run<In>(detail::cut(detail::describe(detail::unplanned::uneven_reduce_scatter, who, in, out), &ins,
                            nullptr),
                op);
    }

    template <class In, lasting_output_for<In> Out, reduces<In> Op,
              block_counts Counts = detail::braced_counts>
    request ireduce_scatter(In&& in, const Counts& in_counts, Out&& out, Op op, member who = {}) {
        const count_list ins(in_counts, form::roomy);
        return start<In>(detail::cut(detail::describe(detail::unplanned::uneven_reduce_scatter, who, in, out),
                                     &ins, nullptr),
                         std::move(op));
    }

    // Inclusive.
    template <class In, output_for<In> Out, reduces<In> Op>
    void scan(const In& in, Out&& out, Op op, member who = {}) {
        run<In>(detail::describe(collective::scan, who, in, out), op);
    }

    template <class In, lasting_output_for<In> Out, reduces<In> Op>
    request iscan(In&& in, Out&& out, Op op, member who = {}) {
        return start<In>(detail::describe(collective::scan, who, in, out), std::move(op));
    }

    // Exclusive; rank 0's `out` stays as it is.
    template <class In, output_for<In> Out, reduces<In> Op>
    void exscan(const In& in, Out&& out, Op op, member who = {}) {
        run<In>(detail::describe(collective::exscan, who, in, out), op);
    }

    template <class In, lasting_output_for<In> Out, reduces<In> Op>
    request iexscan(In&& in, Out&& out, Op op, member who = {}) {
        return start<In>(detail::describe(collective::exscan, who, in, out), std::move(op));
    }

    template <class In, output_for<In> Out>
    void gather(const In& in, Out&& out, int root, member who = {}) {
        run(detail::describe(collective::gather, who, in, out, root));
    }

    template <class In, lasting_output_for<In> Out>
    request igather(In&& in, Out&& out, int root, member who = {}) {
        return start(detail::describe(collective::gather, who, in, out, root));
    }

    template <class In, output_for<In> Out>
    void scatter(const In& in, Out&& out, int root, member who = {}) {
        run(detail::describe(collective::scatter, who, in, out, root));
    }

    template <class In, lasting_output_for<In> Out>
    request iscatter(In&& in, Out&& out, int root, member who = {}) {
        return start(detail::describe(collective::scatter, who, in, out, root));
    }

    template <class In, output_for<In> Out>
    void allgather(const In& in, Out&& out, member who = {}) {
        run(detail::describe(collective::allgather, who, in, out));
    }

    template <class In, lasting_output_for<In> Out>
    request iallgather(In&& in, Out&& out, member who = {}) {
        return start(detail::describe(collective::allgather, who, in, out));
    }

    template <class In, output_for<In> Out>
    void alltoall(const In& in, Out&& out, member who = {}) {
        run(detail::describe(collective::alltoall, who, in, out));
    }

    template <class In, lasting_output_for<In> Out>
    request ialltoall(In&& in, Out&& out, member who = {}) {
        return start(detail::describe(collective::alltoall, who, in, out));
    }

    template <class In, output_for<In> Out, block_counts Counts = detail::braced_counts>
    void gatherv(const In& in, Out&& out, const Counts& out_counts, int root, member who = {}) {
        const count_list outs(out_counts, form::exact);
        run(detail::cut(detail::describe(collective::gatherv, who, in, out, root), nullptr, &outs));
    }

    template <class In, lasting_output_for<In> Out, block_counts Counts = detail::braced_counts>
    request igatherv(In&& in, Out&& out, const Counts& out_counts, int root, member who = {}) {
        const count_list outs(out_counts, form::exact);
        return start(detail::cut(detail::describe(collective::gatherv, who, in, out, root), nullptr, &outs));
    }

    template <class In, output_for<In> Out, block_counts Counts = detail::braced_counts>
    void scatterv(const In& in, const Counts& in_counts, Out&& out, int root, member who = {}) {
        const count_list ins(in_counts, form::exact);
        run(detail::cut(detail::describe(collective::scatterv, who, in, out, root), &ins, nullptr));
    }

    template <class In, lasting_output_for<In> Out, block_counts Counts = detail::braced_counts>
    request iscatterv(In&& in, const Counts& in_counts, Out&& out, int root, member who = {}) {
        const count_list ins(in_counts, form::exact);
        return start(detail::cut(detail::describe(collective::scatterv, who, in, out, root), &ins, nullptr));
    }

    template <class In, output_for<In> Out, block_counts Counts = detail::braced_counts>
    void allgatherv(const In& in, Out&& out, const Counts& out_counts, member who = {}) {
        const count_list outs(out_counts, form::exact);
        run(detail::cut(detail::describe(collective::allgatherv, who, in, out), nullptr, &outs));
    }

    template <class In, lasting_output_for<In> Out, block_counts Counts = detail::braced_counts>
    request iallgatherv(In&& in, Out&& out, const Counts& out_counts, member who = {}) {
        const count_list outs(out_counts, form::exact);
        return start(detail::cut(detail::describe(collective::allgatherv, who, in, out), nullptr, &outs));
    }

    // With blocks(counts, offsets), `in` and `out` may overlap in any way.
    template <class In, output_for<In> Out, block_counts InCounts = detail::braced_counts,
              block_counts OutCounts = detail::braced_counts>
    void alltoallv(const In& in, const InCounts& in_counts, Out&& out, const OutCounts& out_counts,
                   member who = {}) {
        const count_list ins(in_counts, form::exact);
        const count_list outs(out_counts, form::exact);
        run(detail::cut(detail::describe(collective::alltoallv, who, in, out), &ins, &outs));
    }

    template <class In, lasting_output_for<In> Out, block_counts InCounts = detail::braced_counts,
              block_counts OutCounts = detail::braced_counts>
    request ialltoallv(In&& in, const InCounts& in_counts, Out&& out, const OutCounts& out_counts,
                       member who = {}) {
        const count_list ins(in_counts, form::exact);
        const count_list outs(out_counts, form::exact);
        return start(detail::cut(detail::describe(collective::alltoallv, who, in, out), &ins, &outs));
    }

    // ---- Collectives that find their own counts
    //
    // They resize `out`, which may hold `in`, and return how many elements came from each rank.

    // Elsewhere than at the root, `out` stays as it is and the result is empty.
    template <class T, input_for<T> In>
    std::vector<std::size_t> gatherv_resize(const In& in, std::vector<T>& out, int root) {
        return run_resizing("gatherv_resize", collective::gatherv, in, out, root);
    }

    template <class T, input_for<T> In>
    std::vector<std::size_t> allgatherv_resize(const In& in, std::vector<T>& out) {
        return run_resizing("allgatherv_resize", collective::allgatherv, in, out);
    }

    template <class T, input_for<T> In, block_counts Counts = detail::braced_counts>
    std::vector<std::size_t> alltoallv_resize(const In& in, const Counts& in_counts, std::vector<T>& out) {
        const count_list ins(in_counts, form::roomy);
        return run_resizing("alltoallv_resize", collective::alltoallv, in, out, 0, &ins);
    }

    template <class T>
    void broadcast_resize(std::vector<T>& data, int root) requires input_for<std::vector<T>, T> {
        const std::span<const T> none;
        run_resizing("broadcast_resize", collective::broadcast, none, data, root);
    }

    // Keys are destinations in the argument and sources in the result; nobody knows their senders beforehand.
    // An empty vector arrives as one, and that for no_rank is dropped. It costs the messages and one barrier,
    // and nothing for each rank of the communicator. Within a process the vectors change hands, so move the
    // argument in.
    template <class T>
    std::map<int, std::vector<T>> exchange(
        std::map<int, std::vector<T>> outgoing) requires input_for<std::vector<T>, T> {
        std::vector<detail::exchange_arguments::outgoing> sends;
        sends.reserve(outgoing.size());
        for (auto& [to, data] : outgoing)
            if (to != no_rank) sends.push_back({to, detail::region_of(data), detail::any_vector::of(data)});
        std::map<int, std::vector<T>> incoming;
        const auto add = [&](int from) { return detail::any_vector::of(incoming[from]); };
        core_.call<&calls::exchange>("exchange", detail::exchange_arguments{datatype::of<T>(), sends, add});
        return incoming;
    }

private:
    using arguments = detail::collective_arguments;
    using count_list = detail::count_list;
    using form = count_list::form;

    template <class B>
    static arguments whole(B& buffer, int root, member who) noexcept {
        arguments call{collective::broadcast, who.core(), {}, {}, detail::datatype_of(buffer), root};
        if constexpr (writable<B>)
            call.out = detail::bytes_of(buffer);
        else
            call.in = detail::bytes_of(buffer);
        return call;
    }

    template <class T>
    std::vector<std::size_t> run_resizing(const char* name, collective kind, const auto& in,
                                          std::vector<T>& out, int root = 0,
                                          const count_list* in_counts = nullptr) const {
        const datatype type = detail::datatype_of(in);
        if (!std::same_as<T, std::byte> && type != datatype::of<T>() && !detail::bytes_of(in).empty())
            detail::raise(errc::invalid_argument, name, ": its buffers have different datatypes");
        const arguments call{kind,
                             {},
                             detail::bytes_of(in),
                             detail::bytes_of(out),
                             std::same_as<T, std::byte> ? type : datatype::of<T>(),
                             root,
                             {},
                             in_counts};
        return core_.call<&calls::run_resizing>(name, name, call, detail::any_vector::of(out));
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
