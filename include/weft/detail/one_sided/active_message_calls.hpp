// The active-message calls of a comm, and how they plug into a process.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/one_sided/active_messages.hpp>
#include <weft/detail/runtime/collective_calls.hpp>

namespace weft::detail {

namespace active_message_calls {

inline active_messages& service_at(endpoint_core& at) noexcept {
    return static_cast<active_messages&>(*at.services[service::active_messages]);
}

// For the holder.
inline active_messages& service_of(comm_core& comm) {
    active_messages& own = service_at(comm.at);
    if (!std::exchange(comm.has_posts, true)) [[unlikely]]
        own.enrol(comm.context, comm.keep_alive());
    return own;
}

inline void check_id(const comm_core& comm, const char* name, int id) {
    if (id < 0) refuse(comm.site(name), errc::invalid_argument, "id ", id, " is negative");
}

// What a subscription holds. When that goes, on any thread, it unsets the handler and tells the endpoint.
class subscriber final : mail {
public:
    subscriber(comm_core& comm, int id) noexcept
        : process_(comm.owner), at_(comm.at), context_(comm.context), id_(id) {
        ++at_.process.engines.handlers;
    }

    static void end(subscriber* self) noexcept {
        const std::shared_ptr<process> alive = self->process_.lock();
        if (self->slot) std::exchange(self->slot, nullptr)->unset();
        if (alive) --alive->shared.engines.handlers;
        alive ? self->at_.post_even_if_closed(*self) : delete self;
    }

    std::shared_ptr<handler_slot> slot;

private:
    void deliver() noexcept override {
        if (!at_.disconnected() && !at_.job().halted())
            at_.job().guard([&] { service_at(at_).unsubscribed(context_, id_); });
        delete this;
    }

    std::weak_ptr<process> process_;
    endpoint_core& at_;
    std::uint64_t context_;
    int id_;
};

[[gnu::cold]] inline subscription on_message(comm_core& comm, int id, message_handler handler) {
    constexpr const char* name = "on_message";
    check_id(comm, name, id);
    if (!handler) refuse(comm.site(name), errc::invalid_argument, "the handler is empty");

    const std::shared_ptr<subscriber> made(new subscriber(comm, id), subscriber::end);
    made->slot =
        comm.enter(name, [&] { return service_of(comm).subscribe(comm.context, id, std::move(handler)); });
    return subscription(made);
}

// One that blocks returns once the message has left. One that does not tests, so that a loop around it is
// sure to end.
[[gnu::noinline]] inline bool post_in_full(comm_core& comm, const message_call& call, bool blocks) {
    if (call.peer != no_rank) comm.require_rank(call.name, call.peer);
    check_id(comm, call.name, call.tag);
    if (call.peer == no_rank) return comm.enter(call.name, [] { return true; });
    const active_messages::address to{comm.context, call.tag, comm.world_rank(call.peer)};
    bool left = false;
    const auto attempt = [&] {
        active_messages& own = service_of(comm);
        // A handler cannot wait, so its posts always go through.
        if (!own.has_room(to) && !thread_state::current()->in_handler) return false;
        comm.observe({operation_kind::one_sided, call.name, call.peer, call.tag, call.memory.size},
                     [&] { return left = own.post(to, comm.rank, call.memory), status{}; });
        return true;
    };
    for (bool tested = false; !comm.enter(call.name, attempt); tested = true) {
        if (!blocks && (tested || !progress_once(thread_state::get()))) return false;
        if (blocks)
            comm.await_held(call.name, [&] { return service_of(comm).has_room(to); },
                            {awaited::room, 0, call.peer, call.tag});
    }
    if (!left && blocks && to.world_rank != comm.at.world_rank() && !thread_state::current()->in_handler)
        comm.await_held(call.name, [&] { return comm.at.has_sent_all(to.world_rank); },
                        {awaited::room, 0, call.peer, call.tag});
    return true;
}

// The short cut takes only a topic that is in use, whose id has been checked.
inline bool post(comm_core& comm, const message_call& call, bool blocks) {
    const bool quick = comm.at.held_by(thread_state::current()) && !comm.at.job().halted() &&
                       comm.has_posts && !comm.observed && comm.has(call.peer) && call.memory.contiguous();
    return (quick && service_at(comm.at).try_post({comm.context, call.tag, comm.world_rank(call.peer)},
                                                  comm.rank, {call.memory.data, call.memory.size})) ||
           post_in_full(comm, call, blocks);
}

[[gnu::cold]] inline void quiesce(comm_core& comm) {
    constexpr const char* name = "quiesce";
    comm.require_waiting_allowed(name);
    const composite_call within(name);
    active_messages::totals sum;
    const std::span<std::byte> words = std::as_writable_bytes(std::span(&sum, 1));
    std::plus<> add;
    termination_detector waves;
    do {
        comm.enter(name, [] {});
        progress_once(thread_state::get());
        sum = comm.enter(name, [&] { return service_of(comm).count(comm.context); });
        collective_calls::run(comm, {.kind = collective::allreduce,
                                     .in = words,
                                     .out = words,
                                     .type = datatype::of<std::uint64_t>(),
                                     .op = any_reduction::of<std::uint64_t>(add)});
    } while (!waves.terminated({sum.posted, sum.handled + sum.unhandled}));
    if (sum.unhandled != 0)
        refuse(comm.site(name), errc::mismatch, sum.unhandled,
               " messages wait for a handler that their rank has not set");
}

}  // namespace active_message_calls

[[gnu::cold]] WEFT_ENTRY_POINT void plug_in_active_messages(process& into) {
    into.calls.on_message = active_message_calls::on_message;
    into.calls.post = active_message_calls::post;
    into.calls.quiesce = active_message_calls::quiesce;
    for (const auto& each : into.endpoints)
        each->core.services[service::active_messages] = make_owned<active_messages>(each->core);
}

}  // namespace weft::detail
