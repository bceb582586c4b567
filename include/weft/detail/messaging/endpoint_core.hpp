// An endpoint: the engine that joins a router, an inbox and an outbox, and runs their rounds.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/messaging/give.hpp>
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
    bool checking = false;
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

    // False while it has work that rounds alone will bring about, though the last did nothing.
    bool settled() const noexcept { return !in.has_deferred() && !local_.has_deferred(); }

    // Sends a small message if that takes no operation. `header` gives its envelope.
    [[gnu::always_inline]] bool try_send(int to, const packet_header& header, byte_view data) {
        detail::peer* const known = cached(to);
        return known != nullptr && outbox::try_send(*known, header, data);
    }

    // The same from one agent to another of this endpoint. Delivering it now spares the receiver the lock.
    [[gnu::noinline]] bool try_hand_over(const packet_header& header, byte_view data) {
        detail::peer& self = peer(world_rank());
        const bool in_order = self.quick_below != 0 && self.out.position() == self.in.position();
        if (!in_order || data.size() > local_ring_shape.max_payload ||
            !self.credit.covers(charge_for(data.size())))
            return false;
        self.credit.spend(charge_for(data.size()));
        job().guard([&] { on_packet(self, header, data); });
        return true;
    }

    // A blocking receive's short cut, for a thread that may spin: it takes its message straight from the
    // sender's ring, if that is the next there and comes soon. Returns its size, or `declined`.
    [[gnu::always_inline]] std::size_t try_take(int world_source, const envelope& key,
                                                std::span<std::byte> into, fit sizes) {
        detail::peer* const from = cached(world_source);
        if (from == nullptr || from->in.get() == nullptr) return declined;
        const packet_header* const header = from->in.peek();
        if (header == nullptr || !in.idle() || header->kind != packet_kind::eager ||
            header->size != into.size() || into.size() > ring_shape::one_line)
            return await_and_take(*from, key, into, sizes, 0);
        if (!carries(*header, key, 0)) return declined;
        copy_short(into.data(), reinterpret_cast<const std::byte*>(header + 1), into.size());
        return pass(*from, 0, least_charge, into.size());
    }

    // The same for a message of just this size, from a collective with this check.
    bool try_receive(int world_source, const envelope& key, std::uint8_t check, std::span<std::byte> into) {
        detail::peer* const from = cached(world_source);
        return from != nullptr && from->in.get() != nullptr &&
               await_and_take(*from, key, into, {.exact = true}, check) != declined;
    }

    // From here on the operation finishes, come what may.
    [[gnu::noinline]] void start(send_op& op) noexcept {
        underway_.push_back(op);
        if (job().halted()) return;
        job().guard([&] {
            detail::peer& to = peer(op.destination);
            if (!to.credit.covers(largest_buffered)) collect_credit(to);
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

    void start(receive_op& op, early_message& claimed) noexcept {
        try {
            in.take_claimed(op, claimed);
        } catch (...) {
            give_up(op);
        }
    }

    // Files the messages that wait in rings, and runs none of the user's code but an observer.
    [[gnu::cold]] void take_in() noexcept {
        if (!job().halted())
            job().guard([&] { counted(deliver_mail()), counted(poll_rings(effort::thorough)); });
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
            bool advanced = poll_transfers(how);
            if (!hooks_.empty()) advanced |= advance_hooks();
            if (due_ != nullptr) advanced |= std::exchange(due_, nullptr)->run();
            if (how == effort::thorough) thin_out();
            return advanced;
        } catch (...) {
            job().fail_with_current_exception();
            return true;
        }
    }

    // From any thread: a round that runs none of the user's code but an observer, unless the endpoint is
    // held.
    bool drive_as_helper(const thread_state* me) noexcept {
        if (job().halted() || !try_hold(me)) return false;
        bool advanced = false;
        job().guard([&] {
            if (job().halted()) return;  // it may have closed meanwhile
            advanced = poll_transfers(effort::thorough);
            hooks_.for_each([&](progress_hook& each) { advanced |= each.advance_for_helper(); });
        });
        counted(advanced);
        release();
        if (advanced) sleepers().notify_without_waiting();
        return advanced;
    }

    // Ends all that is pending, if the job has halted and it is safe to. False if it must be called again.
    [[gnu::cold]] bool fail_pending() noexcept {
        const cause* const why = job().reason();
        if (why == nullptr) return false;
        if (link() != nullptr) link()->shut(why->code);
        remote_.stop();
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
        ++hook_passes_;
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
    std::array<owned<service>, service::slots> services;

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
            advanced |= local_.has_deferred() && local_.do_deferred(true);
            out.arm();
            remote_.arm();
            hooks_.for_each([&](progress_hook& each) { each.arm(wakeups); });
            if (network() != nullptr) network()->arm(wakeups);
        });
        advanced |= poll(effort::thorough);
        if (advanced) wakeups.limit({});
        return advanced;
    }

    static bool carries(const packet_header& header, const envelope& key, std::uint8_t check) noexcept {
        return header.context == key.context && header.source == key.source && header.tag == key.tag &&
               header.check == check;
    }

    // The rest of try_take(). It does not spin while other work needs rounds.
    [[gnu::noinline]] std::size_t await_and_take(detail::peer& from, envelope key, std::span<std::byte> into,
                                                 fit sizes, std::uint8_t check) {
        if (!in.idle() && !in.is_next(key)) return declined;
        const bool busy = !underway_.empty() || out.stalled() || !hooks_.empty();
        const packet_header* header = nullptr;
        if (!spin_briefly([&] { return (header = from.in.peek()) != nullptr; },
                          busy ? 1 : brief_spin_loads) ||
            !carries(*header, key, check))
            return declined;
        const byte_view payload = from.in.payload(*header);
        if (header->kind == packet_kind::eager) {
            if (!sizes.admits(payload.size(), into.size())) return declined;
            prefetch_start(payload.data(), payload.size());
            copy_bytes(into.data(), payload.data(), payload.size());
            return pass(from, payload.size(), charge_for(payload.size()), payload.size());
        }
        if (header->kind != packet_kind::announce) return declined;
        const auto offer = wire_reader(payload).value<announcement>();
        if (offer.bytes >= cooperative_copy::smallest || !sizes.admits(offer.bytes, into.size()) ||
            !from.rendezvous->try_copy(from, offer, {into.data(), into.size()}, offer.bytes))
            return declined;
        return pass(from, sizeof offer, offer.charge, offer.bytes);
    }

    // Is done with the first packet in a peer's ring. Returns `bytes`, so that its calls are tail calls.
    [[gnu::always_inline]] std::size_t pass(detail::peer& from, std::size_t payload, std::size_t charge,
                                            std::size_t bytes) {
        from.in.skip(payload);
        from.in.release();
        return from.credit.owe(charge) || from.writer_may_sleep() ? answer(from, bytes) : bytes;
    }

    [[gnu::noinline]] std::size_t answer(detail::peer& from, std::size_t bytes) {
        if (from.writer_may_sleep()) from.wake_writer();
        if (from.credit.in_debt()) out.return_credit(from);
        return bytes;
    }

    [[gnu::cold, gnu::noinline]] void give_up(receive_op& op) noexcept {
        if (!op.done() && !list<transfer>::linked(op)) underway_.push_back(op);
        job().fail_with_current_exception();
    }

    [[gnu::cold, gnu::noinline]] bool poll_halted() noexcept {
        if (failed_pending_ && underway_.empty() && in.idle() && hooks_.empty()) return false;
        return failed_pending_ = fail_pending();
    }

    [[gnu::always_inline]] bool poll_transfers(effort how) {
        bool advanced = deliver_mail();
        advanced |= poll_rings(how);
        if (network() != nullptr && (how == effort::thorough || warm_rounds_ > 0)) advanced |= poll_link();
        if (out.stalled()) advanced |= out.flush();
        if (remote_.busy()) advanced |= remote_.advance();
        if (in.has_deferred()) advanced |= in.do_deferred(false);
        if (local_.has_deferred()) advanced |= local_.do_deferred(false);
        if (local_.copying()) advanced |= local_.copy();
        return advanced;
    }

    // A hook that runs the user's code may wait after all, in the destructor of a request. The passes within
    // that can take any hook off the list, so this one then goes no further.
    [[gnu::noinline]] bool advance_hooks() {
        const unsigned pass = ++hook_passes_;
        bool advanced = false;
        for (progress_hook* next = &hooks_.front(); next != nullptr;) {
            advanced |= std::exchange(next, hooks_.after(*next))->advance();
            if (hook_passes_ != pass) return true;
        }
        return advanced;
    }

    // It stops where the last transfer ends. A reply may be next, and is taken fastest by its own receive.
    [[gnu::always_inline]] bool poll_rings(effort how) {
        return router::poll_rings(
            how, [this](detail::peer & from, const packet_header& header, byte_view payload)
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

    // A round of the link may take a system call, which is not worth it behind other sends that wait.
    [[gnu::noinline]] void collect_credit(const detail::peer& from) {
        deliver_mail();
        poll_rings(effort::thorough);
        if (from.way->incoming() == transport::network && from.sends.empty()) poll_link();
    }

    void on_parcel(int rank, const packet_header& header, byte_view payload) override {
        const auto take = [this](detail::peer& from, const packet_header& own, byte_view data) {
            return on_packet(from, own, data), true;
        };
        detail::peer& from = peer(rank);
        drain_all(from, take);
        take(from, header, payload);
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
            case packet_kind::credit: return from.credit.regain(header.context), from.held.note_credit();
            case packet_kind::held: return in.backlogs.add(from, {header.context, header.source, header.tag});
            case packet_kind::none_held: return in.backlogs.forget(from);
            case packet_kind::demand:
                return from.held.on_demand({header.context, header.source, header.tag}, from.sends);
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
    unsigned hook_passes_ = 0;
    local_rendezvous local_{*this, process.endpoints, process.lent};
    remote_rendezvous remote_{*this, *this, out, process.endpoints, process.lanes};
    bool failed_pending_ = false;
    std::mutex closing_;
    std::atomic<bool> disconnected_{false};

public:
    given_sends given;
};

}  // namespace weft::detail
