// Claiming a message, and then receiving it or putting it back.
#pragma once

#include <weft/detail/runtime/message_calls.hpp>

namespace weft::detail::message_calls {

// It keeps its comm, and so its endpoint, alive.
struct message_claim final : claim_state, mail {
    explicit message_claim(comm_core& of) noexcept
        : claim_state{drop_claim, {}}, comm(of), alive(of.keep_alive()) {}

    static void drop_claim(claim_state* state) noexcept {
        auto* const self = static_cast<message_claim*>(state);
        if (self->kept == nullptr) return delete self;
        const std::shared_ptr<void> meanwhile = self->alive;
        endpoint_core& at = self->comm.at;
        if (const thread_state* me = thread_state::current(); !at.admits(me) || me->in_handler)
            return at.post_even_if_closed(*self);
        const engine::call_scope entered(at, "claim");
        self->deliver();
    }

    // A job that has halted drops the message itself.
    void deliver() noexcept override {
        if (job_state& job = comm.at.job(); !job.halted()) job.guard([&] { comm.at.in.put_back(*kept); });
        delete this;
    }

    comm_core& comm;
    const std::shared_ptr<void> alive;
    early_message* kept = nullptr;  // null for one from no_rank, and once it is being received
};

inline message claim(comm_core& comm, const message_call& call, bool blocks) {
    claim_handle made;
    const auto take = [&](early_message* kept) {
        auto* const own = new message_claim(comm);
        made.reset(own);
        if (kept == nullptr) return;
        comm.at.in.claim(*kept);
        own->kept = kept;
        own->status = kept->status();
    };
    look_for_message(comm, call, blocks, take);
    return message(std::move(made));
}

// If it throws, `claimed` still has its message.
inline operation_state* recv_claimed(comm_core& comm, message_call call, const message& claimed,
                                     bool blocks) {
    auto* const own = static_cast<message_claim*>(claimed.claim());
    if (own == nullptr)
        refuse(comm.site(call.name), errc::invalid_argument, "its message is empty, or was moved from");
    if (&own->comm != &comm)
        refuse(comm.site(call.name), errc::invalid_argument, "its message was claimed on another comm");
    if (blocks) comm.require_waiting_allowed(call.name);
    call.peer = own->status.source;
    call.tag = own->status.tag;
    return comm.launch(make<comm_receive>(comm, call), seen(operation_kind::receive, call),
                       [&](comm_receive& op) {
                           early_message* const kept = std::exchange(own->kept, nullptr);
                           kept != nullptr ? comm.at.start(op, *kept) : op.start(comm);
                       });
}

}  // namespace weft::detail::message_calls
