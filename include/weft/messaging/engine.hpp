// An endpoint's messaging: it joins the switchboard, the inbox and the outbox, and runs their rounds.
#pragma once

#include <weft/messaging/inbox.hpp>
#include <weft/messaging/local_rendezvous.hpp>
#include <weft/messaging/outbox.hpp>
#include <weft/messaging/port.hpp>
#include <weft/messaging/remote_rendezvous.hpp>
#include <weft/profile.hpp>
#include <weft/progress/wait.hpp>

#include <memory>
#include <optional>

namespace weft::detail {

template <profile Profile>
class engine final : public port {
    static constexpr bool networked = Profile::network;

public:
    engine(commons& process, int world_rank, thread_level level)
        : port(process, world_rank, level), board_(*this, process.process) {}

    neighbourhood::neighbour as_neighbour() noexcept { return {this, &board_}; }

    void connect(std::unique_ptr<link> to_others) requires networked {
        board_.connect(std::move(to_others));
        remote_ = std::make_unique<remote_side>(*this);
    }

    [[gnu::always_inline]] bool try_send(int to, const packet_header& header, byte_view data) override {
        if constexpr (Profile::shared_endpoints) {
            if (to == world_rank() && level() == thread_level::multiple) [[unlikely]]
                return try_hand_over({header.context, header.source, header.tag}, header.check, data);
        }
        return out_.try_send(to, header, data);
    }

    [[gnu::always_inline]] bool try_receive(int world_source, const envelope& key, std::uint8_t check,
                                            std::span<std::byte> into) override {
        peer* const from = board_.cached(world_source);
        if (from == nullptr || from->in.get() == nullptr || into.size() >= cooperative_copy::smallest)
            return false;
        if (!in_.idle() || !underway_.empty() || out_.stalled() || !activities_.empty()) return false;
        const packet_header* header = nullptr;
        if (!glimpse([&] { return (header = from->in.peek()) != nullptr; })) return false;
        if (envelope{header->context, header->source, header->tag} != key || header->check != check)
            return false;
        if (header->kind != packet_kind::eager) [[unlikely]]
            return try_fetch(*from, *header, into);
        if (header->size != into.size() || into.size() > from->in.max_payload()) return false;
        copy_bytes(into.data(), header + 1, into.size());
        pass(*from, into.size(), charge_for(into.size()));
        return true;
    }

    [[gnu::noinline]] void start(send_op& op) noexcept override {
        underway_.push_back(op);
        if (fate().halted()) return;
        fate().guard([&] {
            peer& to = board_.peer(op.destination);
            if (to.credit < credit_window / 8) poll_rings();  // more may have come
            out_.send(to, op);
        });
    }

    [[gnu::always_inline]] void start(receive_op& op) noexcept override {
        try {
            op.group == nullptr ? in_.post(op) : in_.post_gated(op);
        } catch (...) {
            give_up(op);
        }
    }

    bool withdraw(send_op& op) noexcept override {
        if (op.queued && !fate().halted()) fate().guard([&] { out_.release(board_.peer(op.destination)); });
        if (!op.queued) return false;
        list<transfer>::remove(op);
        op.fail(op.describe(errc::cancelled, "cancelled"));
        return true;
    }

    bool withdraw(receive_op& op) noexcept override {
        if (!in_.withdraw(op)) return false;
        op.fail(op.describe(errc::cancelled, "cancelled"));
        return true;
    }

    void notify(int to, const packet_header& header, byte_view lead, const region& data, std::size_t offset,
                std::size_t count) override {
        if constexpr (Profile::one_sided) out_.notify(board_.peer(to), header, lead, data, offset, count);
    }

    // A notice may wait while its channel moves to a ring, so it must fit either.
    std::size_t max_notice(int to) override {
        return (shared().process.find(to) != nullptr ? local_ring_shape : shared_ring_shape).max_payload;
    }

    bool has_sent_all(int to) override {
        return board_.peer(to).notices.empty() && (network() == nullptr || network()->pending(to) == 0);
    }

    service_desk& services() noexcept override {
        if constexpr (Profile::one_sided) return services_;
        std::terminate();  // every way here is a compile error
    }

    link* network() noexcept override {
        return board_.trunk() != nullptr ? &board_.trunk()->link() : nullptr;
    }

    std::optional<status> probe(const envelope& wanted) { return in_.probe(wanted); }

    [[gnu::noinline]] bool poll(effort how) noexcept override {
        if (fate().halted()) [[unlikely]]
            return wind_up();
        try {
            bool advanced = open_mail();
            advanced |= poll_rings();
            if constexpr (networked) {
                if (remote_ && (how == effort::thorough || remote_->heat > 0)) advanced |= remote_->poll();
            }
            if (out_.stalled()) advanced |= out_.pump();
            if (in_.has_chores()) advanced |= in_.do_chores(false);
            if (!copies_.empty()) advanced |= copies_.work();
            activities_.for_each([&](activity& each) { advanced |= each.advance(); });
            if constexpr (Profile::one_sided) {
                if (services_.due) advanced |= services_.run();
            }
            if (how == effort::thorough) board_.thin_out();
            return advanced;
        } catch (...) {
            fate().fail(cause_of(std::current_exception()));
            return true;
        }
    }

    bool has_ring(int world_rank, bool incoming) const noexcept {
        const peer* const other = board_.cached(world_rank);
        return other != nullptr && (incoming ? other->in.get() : other->out.get()) != nullptr;
    }

    // What this endpoint adds to the job's sums. Whatever its link has not finished counts as in flight.
    traffic_count traffic() const noexcept {
        if (board_.trunk() == nullptr) return {};
        return board_.trunk()->count() += {.sent = board_.trunk()->link().pending()};
    }

    // Ends all that is pending, if the job has halted and it is safe to. False if it must be called again.
    [[gnu::cold]] bool fail_pending() noexcept {
        const cause* const why = fate().reason();
        if (why == nullptr) return false;
        if (network() != nullptr) network()->shut(why->code);
        out_.drop_shipments();
        if (!fate().quiet()) return false;
        open_mail();
        copies_.clear();
        out_.surrender();
        in_.surrender();
        if constexpr (networked) {
            if (remote_) remote_->rendezvous.forget();
        }
        if constexpr (Profile::one_sided) services_.abandon();
        while (!underway_.empty()) {
            transfer& op = underway_.pop_front();
            op.fail(op.describe(why->code, why->text));
        }
        while (!activities_.empty()) activities_.front().abandon(*why);
        return true;
    }

    // After fail_pending(), once no other endpoint runs.
    [[gnu::cold]] void disconnect() noexcept {
        close_for_good();
        board_.for_each_peer([](peer& each) { each.remote.reset(); });
        board_.disconnect();
        if constexpr (Profile::one_sided) services_.clear();  // last: the link may write to windows
    }

private:
    friend inbox<engine, Profile::wildcards, networked>;

    struct remote_side final : link::sink {
        // A link that has carried something lately is polled in light rounds too, this many times.
        static constexpr int warm_rounds = 1000;

        explicit remote_side(engine& of)
            : own(of), rendezvous(of, of.board_, of.out_, [](station& lane) -> remote_rendezvous& {
                  return static_cast<engine&>(lane).remote_->rendezvous;
              }) {}

        [[gnu::noinline]] bool poll() {
            trunk& channels = *own.board_.trunk();
            const bool advanced = channels.link().poll(*this);
            heat = advanced || channels.link().pending() > 0 ? warm_rounds : std::max(heat - 1, 0);
            return channels.open_rings() || advanced;
        }

        void arrived(int rank, byte_view packet) override {
            peer& from = own.board_.peer(rank);
            expect(from.remote != nullptr, "it claims to come from this process");
            own.board_.trunk()->receive(from, packet, [&](const packet_header& header, byte_view payload) {
                own.deliver(from, header, payload);
            });
        }

        void arrived(const link::bulk& held) override { rendezvous.on_bulk(held); }
        void lost(int rank, const std::string& why) override { own.shared().on_lost(rank, why); }

        engine& own;
        remote_rendezvous rendezvous;
        int heat = 0;
    };
    template <int>
    struct left_out {};

    bool arm(sleep_plan& plan) noexcept override {
        if (fate().halted()) {
            plan.limit(nap);
            return wind_up();
        }
        bool advanced = false;
        fate().guard([&] {
            advanced = in_.has_chores() && in_.do_chores(true);
            out_.arm();
            if (board_.trunk() != nullptr) board_.trunk()->arm(plan);
        });
        advanced |= poll(effort::thorough);
        if (advanced) plan.limit({});
        return advanced;
    }

    // From one agent to another of the same endpoint. Delivering it now spares the receiver the lock.
    [[gnu::noinline]] bool try_hand_over(envelope key, std::uint8_t check, byte_view data) {
        const packet_header header{
            .check = check, .source = key.source, .tag = key.tag, .context = key.context};
        peer& self = board_.peer(world_rank());
        const bool in_order = self.sends.empty() && self.out.position() == self.in.position();
        if (!in_order || data.size() > local_ring_shape.max_payload || self.credit < charge_for(data.size()))
            return false;
        self.credit -= charge_for(data.size());
        fate().guard([&] { in_.on_eager(self, header, data); });
        return true;
    }

    // The rest of try_receive(), for a message that a neighbour has announced.
    [[gnu::noinline]] bool try_fetch(peer& from, const packet_header& header, std::span<std::byte> into) {
        if (header.kind != packet_kind::announce || board_.is_remote(from)) return false;
        const auto offer = wire_reader(from.in.payload(header)).value<announcement>();
        if (offer.bytes != into.size() || !fetch_small(from, offer, {into.data(), into.size()}, into.size()))
            return false;
        pass(from, sizeof offer, offer.charge);
        return true;
    }

    // Is done with the first packet in a peer's ring.
    [[gnu::always_inline]] void pass(peer& from, std::size_t payload, std::size_t charge) {
        from.in.skip(payload);
        board_.release(from);
        out_.refund(from, charge);
    }

    [[gnu::cold, gnu::noinline]] void give_up(receive_op& op) noexcept {
        if (!op.done() && !list<transfer>::linked(op)) underway_.push_back(op);
        fate().fail(cause_of(std::current_exception()));
    }

    [[gnu::cold, gnu::noinline]] bool wind_up() noexcept {
        if (wound_up_ && underway_.empty() && in_.idle() && activities_.empty()) return false;
        wound_up_ = fail_pending();
        return wound_up_;
    }

    // It stops where the last transfer ends. A reply may be next, and is taken fastest by its own receive.
    [[gnu::always_inline]] bool poll_rings() {
        return board_.poll_rings([this](peer & from, const packet_header& header, byte_view payload)
                                     __attribute__((always_inline)) {
                                         deliver(from, header, payload);
                                         return header.kind != packet_kind::copied || !underway_.empty();
                                     });
    }

    [[gnu::always_inline]] void deliver(peer& from, const packet_header& header, byte_view payload) {
        header.kind == packet_kind::eager ? in_.on_eager(from, header, payload)
                                          : deliver_other(from, header, payload);
    }

    [[gnu::noinline]] void deliver_other(peer& from, const packet_header& header, byte_view payload) {
        const bool remote = board_.is_remote(from);
        if constexpr (Profile::one_sided) {
            if (header.kind == packet_kind::service) return services_.deliver(from.rank, header, payload);
        }
        if (header.kind == packet_kind::announce) {
            const auto offer = wire_reader(payload).value<announcement>();
            expect(!remote || offer.charge == 0, "it offers memory of another process");
            return in_.on_announce(from, header, offer);
        }
        if (header.kind == packet_kind::credit) {
            expect(header.context <= credit_window - from.credit, "it returns credit that was never spent");
            return void(from.credit += header.context);
        }
        if (header.kind == packet_kind::copied && !remote) {
            return announcement{.ticket = header.context}.local_send().settle();
        }
        if constexpr (networked) {
            if (header.kind == packet_kind::bundle && remote) {
                return bundle::unpack(wire_reader(payload), [&](const packet_header& own, byte_view data) {
                    in_.on_eager(from, own, data);
                });
            }
            if (header.kind == packet_kind::clear && remote)
                return remote_->rendezvous.on_clear(from, wire_reader(payload));
            if (header.kind == packet_kind::fragment && remote)
                return remote_->rendezvous.on_fragment(wire_reader(payload));
        }
        expect(false, "it is of no known kind");
    }

    // Moves the first `bytes` of an announced message into a receive that is underway.
    void fetch(peer& from, receive_op& op, const announcement& offer, std::size_t bytes) {
        if constexpr (networked) {
            if (board_.is_remote(from)) return remote_->rendezvous.clear(from, op, offer, bytes);
        }
        if (bytes < cooperative_copy::smallest) {
            if (fetch_small(from, offer, op.buffer, bytes)) op.settle();
        } else if (const fate::access access(fate()); access) {
            cooperative_copy::begin(offer.local_send(), op, bytes,
                                    static_cast<engine*>(from.neighbour)->copies_, copies_);
        }
    }

    // Copies from a neighbour, and ends its send. False if the job has halted.
    bool fetch_small(peer& from, const announcement& offer, const region& into, std::size_t bytes) {
        const fate::access access(fate());
        if (!access) return false;
        into.copy_from(0, offer.local_data(), 0, bytes, bytes);
        // A packet is the cheaper way to say so, but mail never has to wait for room.
        if (from.out.get() != nullptr && from.out.reserve(0) != nullptr) {
            board_.publish(from, {.kind = packet_kind::copied, .context = offer.ticket});
        } else {
            from.neighbour->post(offer.local_send());
        }
        return true;
    }

    typename outbox<networked>::switchboard board_;
    list<transfer> underway_;  // transfers that wait for another endpoint, a helper or the link
    outbox<networked> out_{*this, board_, underway_};
    inbox<engine, Profile::wildcards, networked> in_{*this, out_, underway_};
    copy_queue copies_;
    [[no_unique_address]] std::conditional_t<networked, std::unique_ptr<remote_side>, left_out<0>> remote_;
    [[no_unique_address]] std::conditional_t<Profile::one_sided, service_desk, left_out<1>> services_;
    bool wound_up_ = false;
};

}  // namespace weft::detail
