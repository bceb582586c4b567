// An endpoint: the engine that joins a router, an inbox and an outbox, and runs their rounds.
#pragma once

#include <weft/detail/messaging/inbox.hpp>
#include <weft/detail/messaging/local_rendezvous.hpp>
#include <weft/detail/messaging/remote_rendezvous.hpp>
#include <weft/detail/messaging/service.hpp>
#include <weft/detail/progress/wait.hpp>

namespace weft::detail {

// What the endpoints of one process have in common.
struct process_state {
    job_state job;
    engine_list engines;
    local_endpoints endpoints;
    std::vector<remote_rendezvous*> lanes;  // of each endpoint, by index
    lent_threads lent;
    std::function<void(int world_rank, const std::string& why)> on_lost;  // a link to it has failed
};

// Every function here is for the holder, unless it says otherwise.
class endpoint_core final : public engine, router<peer>, link::sink {
public:
    // The endpoints of a process are made in the order of their ranks.
    [[gnu::cold]] endpoint_core(process_state& of, int world_rank, thread_level level)
        : engine(of.job, of.engines, world_rank, level), router(*this, of.endpoints), process(of) {
        of.endpoints.members.push_back(this);
        of.lanes.push_back(&remote_);
    }

    using router::connect;
    using router::peer;

    // Null in a job of one process.
    detail::link* link() noexcept { return network() != nullptr ? network()->link.get() : nullptr; }
    traffic_count traffic() noexcept { return network() != nullptr ? network()->traffic() : traffic_count{}; }

    // Sends a small message if that takes no operation. `header` gives its envelope.
    [[gnu::always_inline]] bool try_send(int to, const packet_header& header, byte_view data) {
        detail::peer* const known = cached(to);
        return known != nullptr && outbox::try_send(*known, header, data);
    }

    // The same from one agent to another of this endpoint. Delivering it now spares the receiver the lock.
    [[gnu::noinline]] bool try_hand_over(const packet_header& header, byte_view data) {
        detail::peer& self = peer(world_rank());
        const bool in_order = self.sends.empty() && self.out.position() == self.in.position();
        if (!in_order || data.size() > local_ring_shape.max_payload ||
            !self.credit.covers(charge_for(data.size())))
            return false;
        self.credit.spend(charge_for(data.size()));
        job().guard([&] { on_packet(self, header, data); });
        return true;
    }

    // A blocking receive's short cut, for a thread that may spin: while nothing else is pending or kept, it
    // takes a message of just this size straight from the sender's ring, if one comes soon.
    [[gnu::always_inline]] bool try_receive(int world_source, const envelope& key, std::uint8_t check,
                                            std::span<std::byte> into) {
        detail::peer* const from = cached(world_source);
        if (from == nullptr || from->in.get() == nullptr || into.size() >= cooperative_copy::smallest)
            return false;
        if (!in.idle() || !underway_.empty() || out.stalled() || !hooks_.empty()) return false;
        const packet_header* header = nullptr;
        if (!spin_briefly([&] { return (header = from->in.peek()) != nullptr; })) return false;
        if (envelope{header->context, header->source, header->tag} != key || header->check != check)
            return false;
        if (header->kind != packet_kind::eager) [[unlikely]]
            return try_fetch(*from, *header, into);
        if (header->size != into.size() || into.size() > from->in.max_payload()) return false;
        copy_bytes(into.data(), header + 1, into.size());
        pass(*from, into.size(), charge_for(into.size()));
        return true;
    }

    // From here on the operation finishes, come what may.
    [[gnu::noinline]] void start(send_op& op) noexcept {
        underway_.push_back(op);
        if (job().halted()) return;
        job().guard([&] {
            detail::peer& to = peer(op.destination);
            if (!to.credit.covers(credit_window / 8)) poll_rings();  // more may have come
            out.send(to, op);
        });
    }

    [[gnu::always_inline]] void start(receive_op& op) noexcept {
        try {
            op.group == nullptr ? in.post(op) : in.post_gated(op);
        } catch (...) {
            give_up(op);
        }
    }

    // No control packet to it needs this endpoint's progress any more.
    bool has_sent_all(int to) { return peer(to).controls.empty() && peer(to).way->flushed(); }

    void add_hook(progress_hook& work) noexcept {
        if (!list<progress_hook>::linked(work)) hooks_.push_back(work);
    }

    // Has a service run at the end of the round.
    void schedule(service& ready) noexcept { due_ = &ready; }

    // From any thread, at any time: mail that is delivered even after the set has closed, if need be here.
    void post_even_if_closed(mail& item) noexcept {
        std::unique_lock lock(closing_);
        if (!disconnected_) return post(item);
        lock.unlock();
        item.deliver();
    }
    bool disconnected() const noexcept { return disconnected_; }

    [[gnu::noinline]] bool poll(effort how) noexcept override {
        if (job().halted()) [[unlikely]]
            return poll_halted();
        try {
            bool advanced = deliver_mail();
            advanced |= poll_rings();
            if (network() != nullptr && (how == effort::thorough || warm_rounds_ > 0))
                advanced |= poll_link();
            if (out.stalled()) advanced |= out.flush();
            if (remote_.sending()) advanced |= remote_.send_fragments();
            if (in.has_deferred()) advanced |= in.do_deferred(false);
            if (local_.copying()) advanced |= local_.copy();
            hooks_.for_each([&](progress_hook& each) { advanced |= each.advance(); });
            if (due_ != nullptr) advanced |= std::exchange(due_, nullptr)->run();
            if (how == effort::thorough) thin_out();
            return advanced;
        } catch (...) {
            job().fail_with_current_exception();
            return true;
        }
    }

    // Ends all that is pending, if the job has halted and it is safe to. False if it must be called again.
    [[gnu::cold]] bool fail_pending() noexcept {
        const cause* const why = job().reason();
        if (why == nullptr) return false;
        if (link() != nullptr) link()->shut(why->code);
        remote_.drop_fragments();
        if (!job().quiet()) return false;
        deliver_mail();
        local_.clear();
        remote_.clear();
        out.clear();
        in.clear();
        while (!underway_.empty()) {
            transfer& op = underway_.pop_front();
            op.fail(op.describe(why->code, why->text));
        }
        while (!hooks_.empty()) hooks_.front().abandon(*why);
        return true;
    }

    // After fail_pending(), once no other endpoint runs.
    [[gnu::cold]] void disconnect() noexcept {
        {
            const std::scoped_lock lock(closing_);
            disconnected_ = true;
        }
        deliver_mail();
        router::disconnect();
        due_ = nullptr;
        for (auto& each : services) each.reset();  // last: the link may write to windows
    }

    process_state& process;
    std::array<std::unique_ptr<service>, service::slots> services;

private:
    list<transfer> underway_;  // transfers that wait for another endpoint, a helper or the link

public:
    outbox out{job(), underway_};
    inbox in{out, underway_};

private:
    // A link that has carried something lately is polled in light rounds too, this many times.
    static constexpr int warm_rounds = 1000;

    void opened(detail::peer& added, bool in_process) noexcept override {
        added.rendezvous = in_process ? static_cast<rendezvous*>(&local_) : &remote_;
    }

    bool arm(wait_set& wakeups) noexcept override {
        if (job().halted()) {
            wakeups.limit(short_sleep);
            return poll_halted();
        }
        bool advanced = false;
        job().guard([&] {
            advanced = in.has_deferred() && in.do_deferred(true);
            out.arm();
            remote_.arm();
            if (network() != nullptr) network()->arm(wakeups);
        });
        advanced |= poll(effort::thorough);
        if (advanced) wakeups.limit({});
        return advanced;
    }

    // The rest of try_receive(), for a message that has been announced.
    [[gnu::noinline]] bool try_fetch(detail::peer& from, const packet_header& header,
                                     std::span<std::byte> into) {
        if (header.kind != packet_kind::announce) return false;
        const auto offer = wire_reader(from.in.payload(header)).value<announcement>();
        if (offer.bytes != into.size() ||
            !from.rendezvous->try_copy(from, offer, {into.data(), into.size()}, into.size()))
            return false;
        pass(from, sizeof offer, offer.charge);
        return true;
    }

    // Is done with the first packet in a peer's ring.
    [[gnu::always_inline]] void pass(detail::peer& from, std::size_t payload, std::size_t charge) {
        from.in.skip(payload);
        from.release();
        out.refund(from, charge);
    }

    [[gnu::cold, gnu::noinline]] void give_up(receive_op& op) noexcept {
        if (!op.done() && !list<transfer>::linked(op)) underway_.push_back(op);
        job().fail_with_current_exception();
    }

    [[gnu::cold, gnu::noinline]] bool poll_halted() noexcept {
        if (failed_pending_ && underway_.empty() && in.idle() && hooks_.empty()) return false;
        return failed_pending_ = fail_pending();
    }

    // It stops where the last transfer ends. A reply may be next, and is taken fastest by its own receive.
    [[gnu::always_inline]] bool poll_rings() {
        return router::poll_rings(
            [this](detail::peer & from, const packet_header& header, byte_view payload)
                __attribute__((always_inline)) {
                    header.kind == packet_kind::eager ? in.on_eager(from, header, payload)
                                                      : on_packet(from, header, payload);
                    return header.kind != packet_kind::copied || !underway_.empty();
                });
    }

    [[gnu::noinline]] bool poll_link() {
        const bool advanced = link()->poll(*this);
        warm_rounds_ = advanced || link()->pending() > 0 ? warm_rounds : std::max(warm_rounds_ - 1, 0);
        return network()->open_rings() || advanced;
    }

    void arrived(int rank, byte_view packet) override {
        detail::peer& from = peer(rank);
        from.way->receive(packet, [&](const packet_header& header, byte_view payload) {
            on_packet(from, header, payload);
        });
    }

    void arrived(const link::bulk& held) override { remote_.on_bulk(held); }
    void lost(int rank, const std::string& why) override { process.on_lost(rank, why); }

    [[gnu::noinline]] void on_packet(detail::peer& from, const packet_header& header, byte_view payload) {
        switch (header.kind) {
            case packet_kind::eager: return in.on_eager(from, header, payload);
            case packet_kind::announce:
                return in.on_announce(from, header, wire_reader(payload).value<announcement>());
            case packet_kind::credit: return from.credit.regain(header.context);
            case packet_kind::bundle:
                return bundle::for_each(wire_reader(payload), [&](const packet_header& own, byte_view data) {
                    on_packet(from, own, data);
                });
            case packet_kind::service:
                expect(service::slot_of(header) < services.size() && services[service::slot_of(header)],
                       "it is for no known service");
                return services[service::slot_of(header)]->on_packet(from.rank, header, payload);
            default: return from.rendezvous->on_packet(from, header, payload);
        }
    }

    list<progress_hook> hooks_;
    service* due_ = nullptr;
    int warm_rounds_ = 0;
    local_rendezvous local_{*this, process.endpoints, process.lent};
    remote_rendezvous remote_{*this, *this, out, process.endpoints, process.lanes};
    bool failed_pending_ = false;
    std::mutex closing_;
    std::atomic<bool> disconnected_{false};
};

}  // namespace weft::detail
