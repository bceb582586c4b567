// One call's access to a part of a window that only the link, or that part's server, can reach.
#pragma once

#include <weft/detail/one_sided/remote_access.hpp>
#include <weft/detail/one_sided/window_state.hpp>

namespace weft::detail {

class far_target {
public:
    far_target(window_state& window, const char* name, int rank) noexcept
        : window_(window), name_(name), rank_(rank) {}

    [[gnu::noinline]] void transfer(direction way, const region& local, const destination& remote) const {
        core().require_waiting_allowed(name_);
        const window_access access = access_for(way, local, remote);
        if (way == direction::get || !core().enter(name_, [&] { return try_order_put(access); }))
            return void(launch(access, local, true).wait());
        await_departure();
    }

    request start_transfer(direction way, const region& local, const destination& remote) const {
        return launch(access_for(way, local, remote), local, false);
    }

    [[gnu::noinline]] void accumulate(const window_access& access) const {
        const auto [offset, bytes, layout] = access.where;
        window_server::word_update one{0, offset, static_cast<std::uint8_t>(access.how.type),
                                       static_cast<std::uint8_t>(access.how.op)};
        if (bytes != size_of(access.how.type) || bytes > sizeof one.operand || layout != nullptr ||
            offset >= one.offset_limit)
            return order(access);
        pack(access.operands, 0, std::as_writable_bytes(std::span(&one.operand, 1)).first(bytes));
        order([&](int to) { server().gather(to, core().context, one); });
    }

    // Returns the old value.
    std::uint64_t atomic(std::size_t start, const word_atomic& word) const {
        core().require_waiting_allowed(name_);
        window_server::answer reply;
        core().enter(name_, [&] {
            window_server::order lead{.offset = start, .word = word};
            lead.ticket = server().expect_answer(reply);
            server().send(world_rank(), core().context, window_server::atomic, lead);
        });
        core().await_held(
            name_, [&] { return reply.arrived; }, awaiting());
        if (reply.why != refusal::none) window_.refuse_access(name_, reply.why, world_rank());
        return reply.value;
    }

    // The server carries out orders in the order of their calls, and the next flush waits for them.
    void order(std::size_t start, const word_atomic& word) const {
        order([&](int to) {
            server().send(to, core().context, window_server::atomic, {.offset = start, .word = word});
        });
    }

    void order(const window_access& access) const {
        for (std::size_t sent = 0; sent < access.where.bytes;) {
            order([&](int to) {
                sent = server().send(to, core().context, access, sent, sent + served_access::waiting_bytes);
            });
        }
    }

    // A call that `blocks` is observed as a whole.
    [[gnu::noinline]] request launch(const window_access& access, const region& fetched, bool blocks) const {
        if (blocks) core().require_waiting_allowed(name_);
        const bool fetches_old = access.what == action::fetch_accumulate;
        const pattern* const layout = access.where.layout;
        const bool linked = window_.allocated() && !fetches_old &&
                            (layout == nullptr || layout->mean_run() >= shortest_linked_run);
        // Under one hold, so that another agent's flush sees both the mark and the access, or neither.
        return request(core().enter(name_, [&] {
            target& there = window_.reach(rank_);
            owned<remote_access> op;
            if (linked)
                op = make_owned<link_access>(window_.at, name_, awaiting(), access, fetched, there.memory);
            else
                op = make_owned<served_access>(window_.at, name_, awaiting(), access, fetched, server(),
                                               there.world_rank, blocks || !fetches_old);
            if (access.what != action::read)
                window_.remote->mark(there, linked ? &target::unflushed_puts : &target::unflushed_orders);
            const auto start = [&count = window_.accesses](remote_access& made) { made.start(count); };
            if (!blocks)
                return core().launch(std::move(op),
                                     {operation_kind::one_sided, name_, rank_, 0, access.where.bytes}, start);
            start(*op);
            return hand_out(std::move(op));
        }));
    }

private:
    using target = remote_targets::target;

    // A put or a get of the link's takes a microsecond or more, in which a packet carries this much.
    static constexpr std::size_t shortest_linked_run = 4096;

    static window_access access_for(direction way, const region& local, const destination& remote) noexcept {
        return way == direction::put ? window_access{action::write, remote, local}
                                     : window_access{action::read, remote};
    }

    comm_core& core() const noexcept { return window_.core; }
    window_server& server() const noexcept { return window_.remote->server; }
    int world_rank() const noexcept { return core().world_rank(rank_); }
    awaited awaiting() const noexcept { return {.context = core().context, .peer = rank_}; }

    // Where the link would send a packet anyway, one of weft's own spares the flush a round trip.
    bool try_order_put(window_access put) const {
        const int to = world_rank();
        if (put.where.layout != nullptr || (window_.allocated() && !window_.at.link()->emulates_access()) ||
            !server().fits_one_packet(to, put.where.bytes))
            return false;
        put.ticket = window_.remote->mark_order(window_.reach(rank_));
        server().send(to, core().context, put, 0, 0);
        return true;
    }

    [[gnu::noinline]] void order(function_ref<void(int to)> send) const {
        core().enter(name_, [&] {
            window_.remote->mark(window_.reach(rank_), &target::unflushed_orders);
            send(world_rank());
        });
        await_departure();
    }

    // Then it needs no further call to arrive, unless it is in the open batch. That bounds the memory too.
    void await_departure() const {
        if (!thread_state::current()->in_handler)
            core().await_held(
                name_, [&] { return window_.at.has_sent_all(world_rank()); }, awaiting());
        window_state::serve(window_state::light_call);
    }

    window_state& window_;
    const char* const name_;
    const int rank_;
};

}  // namespace weft::detail
