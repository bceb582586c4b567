// The point-to-point calls of a comm.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/messaging/checked_send.hpp>
#include <weft/detail/runtime/comm_core.hpp>

namespace weft::detail::message_calls {

// ---- Arguments

[[gnu::noinline]] inline void check_unusual(const comm_core& comm, const message_call& call, bool receives) {
    const call_site site = comm.site(call.name);
    const bool wild_source = call.peer == any_source;
    const bool wild_tag = call.tag == any_tag;
    if ((wild_source || wild_tag) && !receives)
        refuse(site, errc::invalid_argument, "a send takes no wildcard as its rank or tag");
    if ((wild_source || wild_tag) && !comm.owner->switches.wildcards)
        refuse(site, errc::invalid_argument,
               "any_source and any_tag are left out: the profile's `wildcards` is false");
    if (!wild_source && call.peer != no_rank) comm.require_rank(call.name, call.peer);
    if (wild_tag || static_cast<unsigned>(call.tag) < comm.tag_limit) return;
    refuse(site, errc::invalid_argument, "tag ", call.tag,
           comm.owner->switches.tags ? " is negative" : " is not 0, and the profile's `tags` is false");
}

inline engine& check(comm_core& comm, const message_call& call, bool receives) {
    if (!comm.has(call.peer) || static_cast<unsigned>(call.tag) >= comm.tag_limit) [[unlikely]]
        check_unusual(comm, call, receives);
    return comm.at;
}

inline observed_call seen(operation_kind kind, const message_call& call) noexcept {
    return {kind, call.name, call.peer, call.tag, call.memory.size};
}

inline fit fit_of(const message_call& call) noexcept {
    return {static_cast<std::uint32_t>(call.type.size()), call.exact};
}

inline packet_header header_of(const comm_core& comm, int tag) noexcept {
    return {.source = comm.rank, .tag = tag, .context = comm.context};
}

// ---- Short cuts

// Whether this thread holds the endpoint, outside a handler, for a message that nobody observes.
[[gnu::always_inline]] inline bool is_usual(const comm_core& comm, const thread_state* me, int tag) noexcept {
    return comm.at.held_by(me) && static_cast<unsigned>(tag) < comm.quick_tag_limit && !me->in_handler &&
           !comm.at.job().halted();
}

inline bool try_send(comm_core& comm, const std::byte* data, std::size_t bytes, int to, int tag) {
    return is_usual(comm, thread_state::current(), tag) &&
           comm.at.try_send(comm.world_rank(to), header_of(comm, tag), {data, bytes});
}

inline std::size_t try_recv(comm_core& comm, std::byte* data, std::size_t bytes, int from, int tag,
                            fit sizes) {
    thread_state* const me = thread_state::current();
    if (!is_usual(comm, me, tag) || !may_spin(*me)) return declined;
    return comm.at.try_take(comm.world_rank(from), {comm.context, from, tag}, {data, bytes}, sizes);
}

inline operation_state* try_irecv(comm_core& comm, std::byte* data, std::size_t bytes, int from, int tag,
                                  fit sizes) {
    if (!is_usual(comm, thread_state::current(), tag)) return nullptr;
    if (from < 0 || tag < 0) __builtin_unreachable();  // spares the matcher its test for wildcards
    auto* const op = new receive_op(comm.at, "irecv", {data, bytes}, {comm.context, from, tag}, sizes);
    comm.at.start(*op);
    return hand_out(owned<operation>(op));
}

// try_send() for any agent. Where all is as usual, the caller has tried that already.
inline bool try_send_entering(comm_core& comm, const message_call& call) {
    if (call.synchronous || call.peer == no_rank || !call.memory.contiguous() ||
        is_usual(comm, thread_state::current(), call.tag))
        return false;
    return comm.enter(call.name, [&] {
        const byte_view data(call.memory.data, call.memory.size);
        if (call.peer == comm.rank && comm.at.level() == thread_level::multiple)
            return comm.at.try_hand_over(header_of(comm, call.tag), data);
        return comm.at.try_send(comm.world_rank(call.peer), header_of(comm, call.tag), data);
    });
}

// ---- Operations

struct comm_send : send_op {
    comm_send(const comm_core& comm, const message_call& call) noexcept
        : send_op(comm.at, call.name, call.memory, header_of(comm, call.tag), call.peer,
                  call.peer != no_rank ? comm.world_rank(call.peer) : no_rank) {
        synchronous = call.synchronous;
    }

    void start(const comm_core& comm) noexcept {
        if (rank != no_rank) return comm.at.start(*this);
        result = {};
        finish();
    }
};

struct comm_receive : receive_op {
    comm_receive(const comm_core& comm, const message_call& call) noexcept
        : receive_op(comm.at, call.name, call.memory, {comm.context, call.peer, call.tag}, fit_of(call)) {
        target = call.vector;
        if (comm.at.process.checking) type = call.type;
    }

    datatype checked_type() const noexcept final { return type; }

    [[gnu::always_inline]] void start(const comm_core& comm) noexcept {
        if (key.source != no_rank) [[likely]]
            return comm.at.start(*this);
        if (target) target.resize(0);
        finish();
    }

    datatype type;
};

using comm_checked_send = checked_send<comm_send>;

// A nonblocking transfer has its own copy of a layout.
template <class Transfer>
[[gnu::always_inline]] inline owned<Transfer> make(const comm_core& comm, const message_call& call) {
    struct with_pattern final : Transfer {
        [[gnu::noinline]] with_pattern(const comm_core& comm, const message_call& call)
            : Transfer(comm, call) {}
        pattern kept = *std::exchange(this->buffer.layout, &kept);
    };
    return owned<Transfer>(call.memory.contiguous() ? new Transfer(comm, call)
                                                    : new with_pattern(comm, call));
}

template <class Transfer>
[[gnu::always_inline]] inline operation_state* launch(const comm_core& comm, operation_kind kind,
                                                      const message_call& call) {
    return comm.launch(
        make<Transfer>(comm, call),
        seen(kind, call), [&](Transfer & op) __attribute__((always_inline)) { op.start(comm); });
}

template <class Transfer>
[[gnu::noinline]] status run(const comm_core& comm, const message_call& call) {
    Transfer op(comm, call);
    comm.enter(call.name, [&] { op.start(comm); });
    // A message from another agent of this endpoint needs no polling, which would only fight it for the lock.
    if (call.peer == comm.rank && comm.at.level() == thread_level::multiple && !cores::oversubscribed())
        spin_briefly([&] { return op.done(); },
                     std::is_same_v<Transfer, comm_receive> ? 8 * brief_spin_loads : 0);
    await(comm.at, op);
    return op.outcome();
}

// The call of an agent group's member.
[[gnu::cold, gnu::noinline]] inline operation_state* join(comm_core& comm, const message_call& call,
                                                          bool receives, bool blocks) {
    group_signature signature{.operation = receives ? "recv" : "send",
                              .cancellable = receives,
                              .in = call.memory.data,
                              .in_bytes = call.memory.size,
                              .peer = call.peer,
                              .tag = call.tag};
    if (!call.memory.contiguous()) signature.shape = call.memory.layout->digest();
    const bool checked = !receives && comm.at.process.checking;
    const auto make_for = [&](group_call* group) -> owned<operation> {
        check(comm, call, receives);
        owned<transfer> op;
        if (checked)
            op = make<comm_checked_send>(comm, call);
        else
            receives ? op = make<comm_receive>(comm, call) : op = make<comm_send>(comm, call);
        op->group = group;
        return op;
    };
    const auto start = [&](operation& op) {
        if (checked) return static_cast<comm_checked_send&>(op).start(comm);
        receives ? static_cast<comm_receive&>(op).start(comm) : static_cast<comm_send&>(op).start(comm);
    };
    operation_state* const joined = comm.join_group(
        call.who, blocks, seen(receives ? operation_kind::receive : operation_kind::send, call), signature,
        make_for, start);
    return checked ? mind_if_dropped(joined) : joined;
}

// ---- The calls

inline void send(comm_core& comm, const message_call& call) {
    if (call.who.group != nullptr) return void(request(join(comm, call, false, true)).wait());
    check(comm, call, false);
    comm.require_waiting_allowed(call.name);
    comm.observe(seen(operation_kind::send, call), [&] {
        if (comm.at.process.checking) return run<comm_checked_send>(comm, call);
        return try_send_entering(comm, call) ? status{} : run<comm_send>(comm, call);
    });
}

[[gnu::noinline]] inline status recv(comm_core& comm, const message_call& call) {
    if (call.who.group != nullptr) return request(join(comm, call, true, true)).wait();
    check(comm, call, true);
    comm.require_waiting_allowed(call.name);
    return comm.observe(seen(operation_kind::receive, call), [&] { return run<comm_receive>(comm, call); });
}

[[gnu::noinline]] inline operation_state* isend(comm_core& comm, const message_call& call) {
    if (call.who.group != nullptr) return join(comm, call, false, false);
    check(comm, call, false);
    if (comm.at.process.checking) [[unlikely]]
        return mind_if_dropped(launch<comm_checked_send>(comm, operation_kind::send, call));
    if (!comm.observed && try_send_entering(comm, call)) return nullptr;
    return launch<comm_send>(comm, operation_kind::send, call);
}

inline operation_state* irecv(comm_core& comm, const message_call& call) {
    if (call.who.group != nullptr) [[unlikely]]
        return join(comm, call, true, false);
    check(comm, call, true);
    return launch<comm_receive>(comm, operation_kind::receive, call);
}

inline status sendrecv(comm_core& comm, message_call out, const message_call& in) {
    check(comm, out, false);
    check(comm, in, true);
    comm.require_waiting_allowed(out.name);
    byte_vector copy;
    if (out.memory.overlaps(in.memory))
        out.memory.data = (copy = {out.memory.data, out.memory.data + out.memory.size}).data();
    const bool sent = out.memory.contiguous() && comm.has(out.peer) &&
                      try_send(comm, out.memory.data, out.memory.size, out.peer, out.tag);
    request sending(sent ? nullptr : isend(comm, out));
    status result{in.peer, in.tag, declined};
    try {
        if (in.memory.contiguous() && comm.has(in.peer))
            result.bytes = try_recv(comm, in.memory.data, in.memory.size, in.peer, in.tag, fit_of(in));
        if (result.bytes == declined) result = recv(comm, in);
    } catch (const error&) {
        std::error_code ignored;
        sending.wait(ignored);  // a truncation is no reason to abort the job
        throw;
    }
    sending.wait();
    return result;
}

// It waits for the oldest of the sends that fill the limit. A report reads `oldest` only while it rests.
[[gnu::cold]] inline void await_room_to_give(comm_core& comm, const message_call& call) {
    comm.require_waiting_allowed(call.name);
    wait_description oldest;
    const auto has_room = [&] {
        if (comm.at.given.has_room_for(call.memory.size)) return true;
        return comm.at.given.oldest().describe_wait(oldest), false;
    };
    await(
        comm.at, [&] { return comm.enter<engine::query_scope>(call.name, has_room); },
        [&](wait_description& into) { into.set(call.name, comm.at, oldest.until); });
}

inline void give(comm_core& comm, message_call call) {
    check(comm, call, false);
    if (call.peer == no_rank) {
        request(isend(comm, call)).wait();
        return call.vector.calls->destroy(call.vector.calls->take(call.vector.address));
    }
    const int world = comm.world_rank(call.peer);
    call.synchronous = comm.at.process.endpoints.find(world) != nullptr;
    const auto start = [&] {
        auto op =
            make_owned<give_op>(comm.at, call, header_of(comm, call.tag), world, comm.at.process.checking);
        return static_cast<operation*>(comm.launch(std::move(op), seen(operation_kind::send, call),
                                                   [&](give_op& own) { comm.at.start(own); }));
    };
    const auto try_give = [&] {
        if (!comm.at.given.has_room_for(call.memory.size)) return false;
        comm.at.given.keep(call.memory.size, start);
        comm.at.job().guard([&] { comm.at.out.hurry(comm.at.peer(world)); });
        return true;
    };
    while (!comm.enter(call.name, try_give)) await_room_to_give(comm, call);
}

// Calls `found` while it holds the endpoint, with the message that a receive would take, or null for no_rank.
inline void look_for_message(comm_core& comm, const message_call& call, bool blocks,
                             function_ref<void(early_message*)> found) {
    check(comm, call, true);
    bool done = false;  // a wait may look again
    const auto look = [&] {
        if (done) return true;
        early_message* const kept =
            call.peer != no_rank ? comm.at.in.find({comm.context, call.peer, call.tag}) : nullptr;
        if (kept == nullptr && call.peer != no_rank) return false;
        found(kept);
        return done = true;
    };
    if (blocks) {
        comm.require_waiting_allowed(call.name);
        comm.await_held(call.name, look, {awaited::message, comm.context, call.peer, call.tag});
    } else if (!comm.enter<engine::query_scope>(call.name, look)) {
        progress_once(thread_state::get());
        comm.enter<engine::query_scope>(call.name, look);
    }
}

inline std::optional<status> probe(comm_core& comm, const message_call& call, bool blocks) {
    std::optional<status> found;
    look_for_message(comm, call, blocks,
                     [&](const early_message* kept) { found = kept != nullptr ? kept->status() : status{}; });
    return found;
}

}  // namespace weft::detail::message_calls
