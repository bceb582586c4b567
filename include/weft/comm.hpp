// Communicators: messages, collectives, and making new ones.
#pragma once

#include <weft/agent_group.hpp>
#include <weft/buffer.hpp>
#include <weft/collectives/reducer.hpp>
#include <weft/collectives/schedule.hpp>
#include <weft/detail/api/comm_calls.hpp>
#include <weft/fwd.hpp>
#include <weft/request.hpp>
#include <weft/subscription.hpp>

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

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

// One rank's handle on a communicator. It belongs to an endpoint, not to a thread, so it and its requests
// outlive a change of agents. Move-only; destroying it is local. Only an agent of the endpoint may call it.
template <profile Profile>
class basic_comm {
public:
    using member = agent_group::member;
    using counts = std::span<const std::size_t>;

    // For the library.
    basic_comm(basic_endpoint<Profile>& at, detail::comm_handle core) noexcept
        : core_(std::move(core)), endpoint_(&at) {}
    const detail::comm_handle& core() const noexcept { return core_; }

    int rank() const noexcept { return core_.rank(); }
    int size() const noexcept { return core_.size(); }
    basic_endpoint<Profile>& endpoint() const noexcept { return *endpoint_; }
    int world_rank(int rank) const { return core_.call<&calls::world_rank>("world_rank", rank); }

    // Local. Errors, deadlock reports and traces call it by this name.
    void set_name(std::string_view name) { core_.call<&calls::set_name>("set_name", name); }

    // ---- Messages
    //
    // Messages from one rank to another on one communicator match in the order they were sent. A message goes
    // to the earliest posted receive that admits it, with wildcards or without. A send may wait for its
    // receive; a synchronous send always does. Tags are 0 to INT_MAX.

    template <buffer B>
    void send(const B& buffer, int to, int tag = 0, member who = {}) {
        if (!who && core_.try_quickly<&calls::try_send>(false, detail::region_of(buffer), to, tag)) return;
        forward<&calls::send>(message("send", buffer, to, tag, who));
    }

    template <buffer B>
    status recv(B&& buffer, int from, int tag = 0, member who = {}) requires writable<B> {
        const std::size_t bytes =
            who ? detail::declined
                : core_.try_quickly<&calls::try_recv>(detail::declined, detail::region_of(buffer), from, tag,
                                                      fit_of(buffer));
        if (bytes != detail::declined) return {from, tag, bytes};
        return forward<&calls::recv>(message("recv", buffer, from, tag, who));
    }

    template <buffer B>
    [[gnu::always_inline]] request isend(B&& buffer, int to, int tag = 0,
                                         member who = {}) requires lasting<B> {
        const detail::region memory = detail::region_of(buffer);
        const bool sent = !who && core_.try_quickly<&calls::try_send>(false, memory, to, tag);
        return request(sent ? nullptr : forward<&calls::isend>(message("isend", buffer, to, tag, who)),
                       {rank(), tag, memory.size});
    }

    template <buffer B>
    [[gnu::always_inline]] request irecv(B&& buffer, int from, int tag = 0,
                                         member who = {}) requires writable<B> && lasting<B> {
        detail::operation_state* op = nullptr;
        if (!who)
            op = core_.try_quickly<&calls::try_irecv>(op, detail::region_of(buffer), from, tag,
                                                      fit_of(buffer));
        return request(op != nullptr ? op : forward<&calls::irecv>(message("irecv", buffer, from, tag, who)));
    }

    template <buffer B>
    void ssend(const B& buffer, int to, int tag = 0) {
        forward<&calls::send>(synchronous(message("ssend", buffer, to, tag)));
    }

    template <buffer B>
    request issend(B&& buffer, int to, int tag = 0) requires lasting<B> {
        return request(forward<&calls::isend>(synchronous(message("issend", buffer, to, tag))));
    }

    // `out` and `in` may be one contiguous buffer.
    template <buffer Out, buffer In>
    status sendrecv(const Out& out, int to, In&& in, int from, int send_tag,
                    int recv_tag) requires writable<In> {
        return forward<&calls::sendrecv>(message("sendrecv", out, to, send_tag),
                                         message("sendrecv", in, from, recv_tag));
    }

    template <buffer Out, buffer In>
    status sendrecv(const Out& out, int to, In&& in, int from, int tag = 0) requires writable<In> {
        return sendrecv(out, to, in, from, tag, tag);
    }

    // These take a message of any length.
    template <element T>
    status recv_resize(std::vector<T>& into, int from, int tag = 0) requires buffer<std::vector<T>> {
        return forward<&calls::recv>(resizing("recv_resize", into, from, tag));
    }

    template <element T>
    request irecv_resize(std::vector<T>& into, int from, int tag = 0) requires buffer<std::vector<T>> {
        return request(forward<&calls::irecv>(resizing("irecv_resize", into, from, tag)));
    }

    // The message that a receive with these arguments would take.
    status probe(int from, int tag = 0) {
        return *forward<&calls::probe>({"probe", {}, {}, from, tag}, true);
    }
    std::optional<status> try_probe(int from, int tag = 0) {
        return forward<&calls::probe>({"try_probe", {}, {}, from, tag}, false);
    }

    // ---- Collectives
    //
    // Each has a nonblocking twin with an `i` in front, which copies `op` and the counts. Counts are in
    // elements, one per rank, with the blocks packed in rank order. Buffers that only the root uses are
    // ignored elsewhere. One buffer as `in` and `out` means in place; for the gathers and scatters, so does
    // this rank's block of the larger buffer. Each rank chooses for itself between in place or not, and
    // blocking or not.
    //
    // Reductions combine in rank order, so `op` need not commute. Every rank gets the same bits, in every
    // run. Ranks that disagree about a call get errc::mismatch, which names two of them and their calls.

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

    // ---- New communicators. Each of these is collective.

    basic_comm dup() { return {*endpoint_, core_.call<&calls::dup>("dup")}; }

    // Ties in key keep their rank order.
    basic_comm split(int color, int key = 0) {
        return {*endpoint_, core_.call<&calls::split>("split", "split", color, key)};
    }

    // A split that leaves the others out.
    std::optional<basic_comm> subset(bool member) {
        auto part =
            core_.call<&calls::split>("subset", "subset", member ? std::optional(0) : std::nullopt, 0);
        if (!member) return std::nullopt;
        return basic_comm(*endpoint_, std::move(part));
    }

    basic_comm split_by_host() { return split(core_.call<&calls::host>("split_by_host")); }

    // Tells every rank of the job why; their pending and later calls fail with errc::aborted. Any thread may.
    void abort(std::string_view why) noexcept {
        if (size() != 0) core_.call<&calls::abort>("abort", why);
    }

    // abort(why), and then throws errc::aborted.
    [[noreturn]] void fail(std::string_view why) {
        core_.call<&calls::fail>("fail", why);
        __builtin_unreachable();
    }

    // ---- Active messages
    //
    // Order and room are per sender and id; messages wait for their handler. An endpoint's handlers run one
    // at a time inside its progress, and count as its agent: they may post, use local window memory and start
    // nonblocking operations, but not wait. They run only inside calls that wait, test or probe. The bytes
    // are valid during the call and aligned for any scalar. A handler that throws aborts the job.

    // An id, from 0 to INT_MAX, has one handler at a time.
    subscription on_message(int id, message_handler handler) {
        return one_sided().template call<&calls::on_message>("on_message", id, std::move(handler));
    }

    // Copies. Outside a handler, waits for room.
    template <buffer B>
    void post(const B& buffer, int to, int id) {
        one_sided().template call<&calls::post>("post", message("post", buffer, to, id), true);
    }

    // False where post would wait.
    template <buffer B>
    bool try_post(const B& buffer, int to, int id) {
        return one_sided().template call<&calls::post>("try_post", message("try_post", buffer, to, id),
                                                       false);
    }

    // Collective: every post has been handled, those made by handlers too.
    void quiesce() { one_sided().template call<&calls::quiesce>("quiesce"); }

private:
    using calls = detail::comm_calls;
    using arguments = detail::collective_arguments;

    const detail::comm_handle& one_sided() const noexcept {
        static_assert(Profile::one_sided, "active messages are left out: the profile's `one_sided` is false");
        return core_;
    }

    template <auto Entry>
    [[gnu::always_inline]] auto forward(const detail::message_call& call, const auto&... more) const {
        return core_.call<Entry>(call.name, call, more...);
    }

    template <class B>
    static detail::fit fit_of(B& buffer) noexcept {
        constexpr bool one_element = !detail::element_range<B> && !detail::buffer_view<B>;
        return {static_cast<std::uint32_t>(detail::datatype_of(buffer).size()), one_element};
    }

    template <class B>
    static detail::message_call message(const char* name, B& buffer, int peer, int tag,
                                        member who = {}) noexcept {
        return {name,       detail::region_of(buffer), detail::datatype_of(buffer), peer, tag,
                who.core(), fit_of(buffer).exact != 0};
    }

    static detail::message_call synchronous(detail::message_call call) noexcept {
        call.synchronous = true;
        return call;
    }

    template <class T>
    static detail::message_call resizing(const char* name, std::vector<T>& into, int from, int tag) noexcept {
        const auto resize = [](void* container, std::size_t bytes) {
            auto& sized = *static_cast<std::vector<T>*>(container);
            sized.resize(bytes / sizeof(T));
            return detail::region_of(sized);
        };
        return {.name = name,
                .memory = {},
                .type = datatype::of<T>(),
                .peer = from,
                .tag = tag,
                .target = {&into, resize}};
    }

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

    detail::comm_handle core_;
    basic_endpoint<Profile>* endpoint_;
};

}  // namespace weft
