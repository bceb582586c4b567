// Communicators: messages, collectives, and making new ones.
#pragma once

#include <weft/agent_group.hpp>
#include <weft/buffer.hpp>
#include <weft/collectives/reducer.hpp>
#include <weft/profile.hpp>
#include <weft/request.hpp>
#include <weft/runtime/collective_calls.hpp>
#include <weft/runtime/point_to_point.hpp>
#include <weft/runtime/posting_calls.hpp>
#include <weft/subscription.hpp>

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace weft {

template <profile Profile>
class basic_endpoint;

// `Out` and `In` are the two buffers of a collective call.
template <class Out, class In>
concept output_for =
    contiguous_buffer<In> && contiguous_buffer<Out> && writable<Out> && same_elements<In, Out>;

// The same for a nonblocking one.
template <class Out, class In>
concept lasting_output_for = output_for<Out, In> && lasting<In> && lasting<Out>;

template <class Op, class Buffer>
concept reduces = reduction<Op, detail::value_of<Buffer>>;

// One rank's handle on a communicator. It belongs to an endpoint, not to a thread, so it and its requests
// outlive a change of agents. Move-only; destroying it is local. Only an agent of the endpoint may call it.
template <profile Profile>
class basic_comm {
public:
    using member = agent_group::member;
    using counts = std::span<const std::size_t>;

    // For the library.
    basic_comm(basic_endpoint<Profile>& at, detail::comm_core<Profile> core) noexcept
        : core_(std::move(core)), endpoint_(&at) {}
    const detail::comm_core<Profile>& core() const noexcept { return core_; }

    int rank() const noexcept { return core_.rank; }
    int size() const noexcept { return core_.size; }
    basic_endpoint<Profile>& endpoint() const noexcept { return *endpoint_; }

    int world_rank(int rank) const {
        core_.require_rank("world_rank", rank);
        return core_.world_rank(rank);
    }

    // ---- Messages
    //
    // Messages from one rank to another on one communicator match in the order they were sent. A message goes
    // to the earliest posted receive that admits it, with wildcards or without. A send may wait for its
    // receive; a synchronous send always does. Tags are 0 to INT_MAX.

    template <buffer B>
    void send(const B& buffer, int to, int tag = 0, member who = {}) {
        if (who)
            return void(
                request(messages().send_jointly(who, true, "send", detail::region_of(buffer), to, tag))
                    .wait());
        messages().send("send", detail::region_of(buffer), to, tag, false);
    }

    template <buffer B>
    status recv(B&& buffer, int from, int tag = 0, member who = {}) requires writable<B> {
        if (who)
            return request(messages().recv_jointly(who, true, "recv", detail::inlet_of(buffer), from, tag))
                .wait();
        return messages().recv("recv", detail::inlet_of(buffer), from, tag);
    }

    template <buffer B>
    [[gnu::always_inline]] request isend(B&& buffer, int to, int tag = 0,
                                         member who = {}) requires lasting<B> {
        if (who)
            return request(messages().send_jointly(who, false, "isend", detail::region_of(buffer), to, tag));
        return messages().isend("isend", detail::region_of(buffer), to, tag, false);
    }

    template <buffer B>
    [[gnu::always_inline]] request irecv(B&& buffer, int from, int tag = 0,
                                         member who = {}) requires writable<B> && lasting<B> {
        if (who)
            return request(messages().recv_jointly(who, false, "irecv", detail::inlet_of(buffer), from, tag));
        return messages().irecv("irecv", detail::inlet_of(buffer), from, tag);
    }

    template <buffer B>
    void ssend(const B& buffer, int to, int tag = 0) {
        messages().send("ssend", detail::region_of(buffer), to, tag, true);
    }

    template <buffer B>
    request issend(B&& buffer, int to, int tag = 0) requires lasting<B> {
        return messages().isend("issend", detail::region_of(buffer), to, tag, true);
    }

    // `out` and `in` may be one contiguous buffer.
    template <buffer Out, buffer In>
    status sendrecv(const Out& out, int to, In&& in, int from, int send_tag,
                    int recv_tag) requires writable<In> {
        return messages().sendrecv(detail::region_of(out), to, detail::inlet_of(in), from, send_tag,
                                   recv_tag);
    }

    template <buffer Out, buffer In>
    status sendrecv(const Out& out, int to, In&& in, int from, int tag = 0) requires writable<In> {
        return sendrecv(out, to, in, from, tag, tag);
    }

    // These take a message of any length.
    template <element T>
    status recv_resize(std::vector<T>& into, int from, int tag = 0) requires buffer<std::vector<T>> {
        return messages().recv("recv_resize", detail::resizing(into), from, tag);
    }

    template <element T>
    request irecv_resize(std::vector<T>& into, int from, int tag = 0) requires buffer<std::vector<T>> {
        return messages().irecv("irecv_resize", detail::resizing(into), from, tag);
    }

    // The message that a receive with these arguments would take.
    status probe(int from, int tag = 0) { return *messages().probe("probe", from, tag, true); }
    std::optional<status> try_probe(int from, int tag = 0) {
        return messages().probe("try_probe", from, tag, false);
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
    // run. Ranks that disagree about a call get errc::mismatch where weft can tell.

    void barrier(member who = {}) { calls<detail::barrier>().run(detail::arguments<std::byte>{}, who); }
    request ibarrier(member who = {}) {
        return calls<detail::barrier>().start(detail::arguments<std::byte>{}, who);
    }

    template <contiguous_buffer B>
    void broadcast(B&& buffer, int root, member who = {}) requires writable<B> {
        calls<detail::broadcast>().run(whole(buffer, root), who);
    }

    template <contiguous_buffer B>
    request ibroadcast(B&& buffer, int root, member who = {}) requires writable<B> && lasting<B> {
        return calls<detail::broadcast>().start(whole(buffer, root), who);
    }

    // Shorthand for one element.
    template <element T, reduction<T> Op>
    T allreduce(const T& value, Op op) {
        T result = value;
        allreduce(std::span(&value, 1), std::span(&result, 1), std::move(op));
        return result;
    }

    template <class In, output_for<In> Out, reduces<In> Op>
    void reduce(const In& in, Out&& out, Op op, int root, member who = {}) {
        calls<detail::reduce>().run(detail::arguments_of(in, out, std::move(op), root), who);
    }

    template <class In, lasting_output_for<In> Out, reduces<In> Op>
    request ireduce(In&& in, Out&& out, Op op, int root, member who = {}) {
        return calls<detail::reduce>().start(detail::arguments_of(in, out, std::move(op), root), who);
    }

    template <class In, output_for<In> Out, reduces<In> Op>
    void allreduce(const In& in, Out&& out, Op op, member who = {}) {
        calls<detail::allreduce>().run(detail::arguments_of(in, out, std::move(op)), who);
    }

    template <class In, lasting_output_for<In> Out, reduces<In> Op>
    request iallreduce(In&& in, Out&& out, Op op, member who = {}) {
        return calls<detail::allreduce>().start(detail::arguments_of(in, out, std::move(op)), who);
    }

    // Equal blocks.
    template <class In, output_for<In> Out, reduces<In> Op>
    void reduce_scatter(const In& in, Out&& out, Op op, member who = {}) {
        calls<detail::reduce_scatter>().run(detail::arguments_of(in, out, std::move(op)), who);
    }

    template <class In, lasting_output_for<In> Out, reduces<In> Op>
    request ireduce_scatter(In&& in, Out&& out, Op op, member who = {}) {
        return calls<detail::reduce_scatter>().start(detail::arguments_of(in, out, std::move(op)), who);
    }

    // Inclusive.
    template <class In, output_for<In> Out, reduces<In> Op>
    void scan(const In& in, Out&& out, Op op, member who = {}) {
        calls<detail::scan>().run(detail::arguments_of(in, out, std::move(op)), who);
    }

    template <class In, lasting_output_for<In> Out, reduces<In> Op>
    request iscan(In&& in, Out&& out, Op op, member who = {}) {
        return calls<detail::scan>().start(detail::arguments_of(in, out, std::move(op)), who);
    }

    // Exclusive; rank 0's `out` stays as it is.
    template <class In, output_for<In> Out, reduces<In> Op>
    void exscan(const In& in, Out&& out, Op op, member who = {}) {
        calls<detail::exscan>().run(detail::arguments_of(in, out, std::move(op)), who);
    }

    template <class In, lasting_output_for<In> Out, reduces<In> Op>
    request iexscan(In&& in, Out&& out, Op op, member who = {}) {
        return calls<detail::exscan>().start(detail::arguments_of(in, out, std::move(op)), who);
    }

    template <class In, output_for<In> Out>
    void gather(const In& in, Out&& out, int root, member who = {}) {
        calls<detail::gather>().run(detail::arguments_of(in, out, {}, root), who);
    }

    template <class In, lasting_output_for<In> Out>
    request igather(In&& in, Out&& out, int root, member who = {}) {
        return calls<detail::gather>().start(detail::arguments_of(in, out, {}, root), who);
    }

    template <class In, output_for<In> Out>
    void scatter(const In& in, Out&& out, int root, member who = {}) {
        calls<detail::scatter>().run(detail::arguments_of(in, out, {}, root), who);
    }

    template <class In, lasting_output_for<In> Out>
    request iscatter(In&& in, Out&& out, int root, member who = {}) {
        return calls<detail::scatter>().start(detail::arguments_of(in, out, {}, root), who);
    }

    template <class In, output_for<In> Out>
    void allgather(const In& in, Out&& out, member who = {}) {
        calls<detail::allgather>().run(detail::arguments_of(in, out), who);
    }

    template <class In, lasting_output_for<In> Out>
    request iallgather(In&& in, Out&& out, member who = {}) {
        return calls<detail::allgather>().start(detail::arguments_of(in, out), who);
    }

    template <class In, output_for<In> Out>
    void alltoall(const In& in, Out&& out, member who = {}) {
        calls<detail::alltoall>().run(detail::arguments_of(in, out), who);
    }

    template <class In, lasting_output_for<In> Out>
    request ialltoall(In&& in, Out&& out, member who = {}) {
        return calls<detail::alltoall>().start(detail::arguments_of(in, out), who);
    }

    template <class In, output_for<In> Out>
    void gatherv(const In& in, Out&& out, counts out_counts, int root, member who = {}) {
        calls<detail::gatherv>().run(detail::arguments_of(in, out, {}, root, {}, out_counts), who);
    }

    template <class In, lasting_output_for<In> Out>
    request igatherv(In&& in, Out&& out, counts out_counts, int root, member who = {}) {
        return calls<detail::gatherv>().start(detail::arguments_of(in, out, {}, root, {}, out_counts), who);
    }

    template <class In, output_for<In> Out>
    void scatterv(const In& in, counts in_counts, Out&& out, int root, member who = {}) {
        calls<detail::scatterv>().run(detail::arguments_of(in, out, {}, root, in_counts), who);
    }

    template <class In, lasting_output_for<In> Out>
    request iscatterv(In&& in, counts in_counts, Out&& out, int root, member who = {}) {
        return calls<detail::scatterv>().start(detail::arguments_of(in, out, {}, root, in_counts), who);
    }

    template <class In, output_for<In> Out>
    void allgatherv(const In& in, Out&& out, counts out_counts, member who = {}) {
        calls<detail::allgatherv>().run(detail::arguments_of(in, out, {}, 0, {}, out_counts), who);
    }

    template <class In, lasting_output_for<In> Out>
    request iallgatherv(In&& in, Out&& out, counts out_counts, member who = {}) {
        return calls<detail::allgatherv>().start(detail::arguments_of(in, out, {}, 0, {}, out_counts), who);
    }

    template <class In, output_for<In> Out>
    void alltoallv(const In& in, counts in_counts, Out&& out, counts out_counts, member who = {}) {
        calls<detail::alltoallv>().run(detail::arguments_of(in, out, {}, 0, in_counts, out_counts), who);
    }

    template <class In, lasting_output_for<In> Out>
    request ialltoallv(In&& in, counts in_counts, Out&& out, counts out_counts, member who = {}) {
        return calls<detail::alltoallv>().start(detail::arguments_of(in, out, {}, 0, in_counts, out_counts),
                                                who);
    }

    // ---- New communicators. Each of these is collective.

    basic_comm dup() { return {*endpoint_, detail::duplicate(core_, "dup")}; }

    // Ties in key keep their rank order.
    basic_comm split(int color, int key = 0) {
        return {*endpoint_, *detail::split(core_, "split", color, key)};
    }

    // A split that leaves the others out.
    std::optional<basic_comm> subset(bool member) {
        auto part = detail::split(core_, "subset", member ? std::optional(0) : std::nullopt, 0);
        if (!part) return std::nullopt;
        return basic_comm(*endpoint_, std::move(*part));
    }

    basic_comm split_by_host() {
        core_.require_alive("split_by_host");
        const detail::job_map& job = core_.owner().job;
        return split(job.hosts[static_cast<std::size_t>(job.process)]);
    }

    // Tells every rank of the job why; their pending and later calls fail with errc::aborted. Any thread may.
    void abort(std::string_view why) noexcept {
        if (size() != 0)
            core_.owner().abort(detail::text("world rank ", core_.engine().world_rank(), " aborted: ", why));
    }

    // ---- Active messages
    //
    // Order and room are per sender and id; messages wait for their handler. An endpoint's handlers run one
    // at a time inside its progress, and count as its agent: they may post, use local window memory and start
    // nonblocking operations, but not wait. They run only inside calls that wait, test or probe. The bytes
    // are valid during the call and aligned for any scalar. A handler that throws aborts the job.

    // An id, from 0 to INT_MAX, has one handler at a time.
    subscription on_message(int id, message_handler handler) {
        return posts().subscribe(id, std::move(handler));
    }

    // Copies. Outside a handler, waits for room.
    template <buffer B>
    void post(const B& buffer, int to, int id) {
        posts().post(detail::region_of(buffer), to, id);
    }

    // False where post would wait.
    template <buffer B>
    bool try_post(const B& buffer, int to, int id) {
        return posts().try_post(detail::region_of(buffer), to, id);
    }

    // Collective: every post has been handled, those made by handlers too.
    void quiesce() { posts().quiesce(); }

private:
    detail::posting_calls<Profile> posts() const noexcept {
        static_assert(Profile::one_sided, "active messages are left out: the profile's `one_sided` is false");
        return detail::posting_calls<Profile>(core_);
    }

    detail::point_to_point<Profile> messages() const noexcept {
        return detail::point_to_point<Profile>(core_);
    }

    template <class Collective>
    detail::collective_calls<Collective, Profile> calls() const noexcept {
        return detail::collective_calls<Collective, Profile>(core_);
    }

    template <class B>
    static detail::arguments<detail::value_of<B>> whole(B& buffer, int root) noexcept {
        return {.out = detail::bytes_of(buffer), .root = root};
    }

    detail::comm_core<Profile> core_;
    basic_endpoint<Profile>* endpoint_;
};

using comm = basic_comm<default_profile>;

}  // namespace weft
