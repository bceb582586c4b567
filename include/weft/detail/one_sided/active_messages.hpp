// An endpoint's active messages: a topic for each communicator and id, with room for each sender.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/hash_map.hpp>
#include <weft/detail/base/search.hpp>
#include <weft/detail/messaging/endpoint_core.hpp>

#include <map>

namespace weft::detail {

class handler_slot {
public:
    explicit handler_slot(message_handler handler) noexcept : handler_(std::move(handler)) {}

    bool is_set() const noexcept { return !unset_; }

    // False if it has been unset.
    bool call(const thread_state& me, std::span<const std::byte> bytes, int source) {
        struct running {
            handler_slot& slot;
            ~running() { slot.runner_.store(nullptr, std::memory_order_release); }  // pairs with unset()
        } const guard{*this};
        runner_ = &me;
        if (unset_) return false;
        handler_(bytes, source);
        return true;
    }

    void unset() noexcept {
        unset_ = true;
        if (thread_state::current() != nullptr && runner_ == thread_state::current())
            return;  // by the handler itself
        while (runner_ != nullptr) std::this_thread::yield();
        handler_ = nullptr;
    }

private:
    message_handler handler_;
    std::atomic<bool> unset_{false};
    std::atomic<const thread_state*> runner_{nullptr};
};

class active_messages final : public service {
public:
    // Of one communicator, at one rank or summed over all.
    struct totals {
        std::uint64_t posted = 0;
        std::uint64_t handled = 0;
        std::uint64_t unhandled = 0;  // have arrived, and have no handler
    };

    struct address {
        std::uint64_t context;
        int id;
        int world_rank;
    };

    explicit active_messages(endpoint_core& at) noexcept : at_(at) {}

    [[gnu::cold]] ~active_messages() override {
        for (auto& [key, each] : topics_)
            while (!each.waiting.empty()) delete &each.waiting.pop_front();
    }

    // Says what a context's topics are kept for. Once that is gone, so may be those without a handler.
    [[gnu::cold]] void enrol(std::uint64_t context, const std::shared_ptr<void>& communicator) {
        if (owners_.size() >= next_sweep_ && !thread_state::get().in_handler) sweep();
        owners_[context].communicator = communicator;
    }

    [[gnu::cold]] std::shared_ptr<handler_slot> subscribe(std::uint64_t context, int id,
                                                          message_handler handler) {
        topic& wanted = find(context, id);
        if (wanted.handler && wanted.handler->is_set())
            refuse(at_.site("on_message"), errc::invalid_argument, "id ", id, " has a handler already");
        if (wanted.handler.get() == running_ && running_ != nullptr) replaced_ = std::move(wanted.handler);
        wanted.handler = make_counted<handler_slot>(std::move(handler));
        if (!wanted.waiting.empty()) schedule(wanted);
        return wanted.handler;
    }

    // Once a handler has been unset. Its senders get all their room back, so that they can forget the id too.
    [[gnu::cold]] void unsubscribed(std::uint64_t context, int id) {
        const auto found = topics_.find({context, id});
        if (found == topics_.end() || found->second.is_handled()) return;
        topic& about = found->second;
        const auto last = std::move(about.handler);  // what it has captured may call in here as it goes
        for (auto next = about.partners.begin(); next != about.partners.end();) {
            auto& [rank, each] = *next;
            ++next;
            send_refund(about, rank, each);
            about.forget_if_settled(rank);
        }
        drop_if_empty(about);
    }

    // A message of any size is let through while there is any room.
    bool has_room(const address& to) {
        return find(to.context, to.id).with(to.world_rank).credit.available() > 0;
    }

    // A small message, straight into the ring, if its topic and rank are at hand and nothing waits before it.
    [[gnu::always_inline]] bool try_post(const address& to, int source, byte_view data) {
        topic* const about = recent(to.context, to.id);
        if (about == nullptr || about->last_rank != to.world_rank || about->last->credit.available() <= 0)
            return false;
        peer& destination = at_.peer(to.world_rank);
        if (data.size() > ring_shape::one_line || !destination.controls.empty() ||
            !destination.out.has_clean_line() || !destination.way->direct())
            return false;
        packet_header label = header(slot::active_messages, whole, to.context, source, to.id);
        label.size = static_cast<std::uint16_t>(data.size());
        destination.out.write_line(label, data.data());
        about->last->credit.spend(charge_for(data.size()));
        ++about->posted;
        if (destination.reader_may_sleep()) destination.wake_reader();
        return true;
    }

    // `source` is this rank in the communicator. False if some of it may still need this endpoint's progress.
    bool post(const address& to, int source, const region& data) {
        topic& about = find(to.context, to.id);
        about.with(to.world_rank).credit.spend(charge_for(data.size));
        ++about.posted;
        peer& destination = at_.peer(to.world_rank);
        const bool fits = data.size <= destination.way->safe_payload();
        const packet_header label =
            header(slot::active_messages, fits ? whole : part, to.context, source, to.id);
        fits ? at_.out.send_control(destination, label, data)
             : at_.out.send_fragments(destination, label, raw(std::uint64_t{data.size}), data, 0, data.size);
        return destination.controls.empty() && destination.way->flushed();
    }

    [[gnu::cold]] totals count(std::uint64_t context) {
        totals sum = owners_[context].of_dropped_topics;
        for (auto each = topics_.lower_bound({context, 0});
             each != topics_.end() && each->first.first == context; ++each) {
            const topic& one = each->second;
            sum.posted += one.posted;
            sum.handled += one.handled;
            sum.unhandled += one.is_handled() ? 0 : one.arrived - one.handled;
        }
        return sum;
    }

    [[gnu::cold]] std::string unreceived() const override {
        for (const auto& [key, each] : topics_)
            if (!each.waiting.empty())
                return text("\n  rank ", at_.world_rank(), " has not handled posts with id ", key.second);
        return {};
    }

    void on_packet(int sender, const packet_header& header, byte_view payload) override {
        if (verb_of(header) == whole) [[likely]]
            return file(find(header.context, header.tag), sender, header.source, payload);
        verb_of(header) == part ? take_part(sender, header, payload) : take_refund(sender, header, payload);
    }

    // Topics take turns, for a bounded number of messages.
    bool run() override {
        thread_state& me = thread_state::get();
        int budget = messages_per_round;
        for (; budget > 0 && !me.in_handler && !ready_.empty() && !at_.job().halted(); --budget) {
            topic& next = ready_.pop_front();
            if (next.handler && handle(me, next) && !next.waiting.empty()) schedule(next);
        }
        if (!ready_.empty()) at_.schedule(*this);
        return budget < messages_per_round;
    }

private:
    enum : std::uint8_t { whole, part, refund };

    static constexpr std::size_t room = 128 << 10;  // for each sender and id
    static constexpr int messages_per_round = 64;

    struct partner;

    struct message : list_hook<message>, recycled {
        message(partner& sent_by, int world_rank, int rank, byte_view bytes)
            : from(sent_by), sender(world_rank), source(rank), size(bytes.size()) {
            copy_bytes(copy.allocate(size).data(), bytes.data(), size);
        }

        small_buffer<128> copy;
        partner& from;
        int sender;
        int source;
        std::size_t size;
    };

    struct partner {
        credit_account<room> credit;
        wire_writer parts;  // of a long message
    };

    struct owner {
        std::weak_ptr<void> communicator;
        totals of_dropped_topics;
    };

    struct topic : list_hook<topic> {
        partner& with(int rank) { return rank == last_rank ? *last : turn_to(rank); }
        [[gnu::noinline]] partner& turn_to(int rank) {
            return last = &partners[rank], last_rank = rank, *last;
        }
        // Messages and a running handler refer to their partners.
        void forget_if_settled(int rank) {
            const partner& known = with(rank);
            if (handler || !waiting.empty() || known.credit.available() < std::int64_t{room} ||
                !known.parts.view().empty())
                return;
            partners.erase(rank);
            last_rank = -1;
        }
        bool is_handled() const noexcept { return handler && handler->is_set(); }
        bool is_idle() const noexcept {
            const auto assembling = [](const auto& each) { return !each.value.parts.view().empty(); };
            return !is_handled() && waiting.empty() && !list<topic>::linked(*this) &&
                   !any_of(partners, assembling);
        }

        std::pair<std::uint64_t, int> key;
        std::shared_ptr<handler_slot> handler;
        list<message> waiting;
        std::uint64_t posted = 0;
        std::uint64_t arrived = 0;
        std::uint64_t handled = 0;
        hash_map<int, partner> partners;
        int last_rank = -1;
        partner* last = nullptr;
    };

    topic*& recent_slot(int id) noexcept { return recent_[static_cast<unsigned>(id) % recent_.size()]; }

    topic* recent(std::uint64_t context, int id) noexcept {
        topic* const found = recent_slot(id);
        return found != nullptr && found->key == std::pair(context, id) ? found : nullptr;
    }

    topic& find(std::uint64_t context, int id) {
        topic* const known = recent(context, id);
        return known != nullptr ? *known : look_up(context, id);
    }

    [[gnu::noinline]] topic& look_up(std::uint64_t context, int id) {
        topic& found = topics_[{context, id}];
        found.key = {context, id};
        return *(recent_slot(id) = &found);
    }

    // It is copied, since a handler may start an operation that reads on in the same ring.
    [[gnu::always_inline]] void file(topic& about, int sender, int source, byte_view bytes) {
        about.waiting.push_back(*new message(about.with(sender), sender, source, bytes));
        ++about.arrived;
        schedule(about);
    }

    // Memory follows the bytes that come, not the size that is claimed.
    [[gnu::noinline]] void take_part(int sender, const packet_header& header, byte_view payload) {
        topic& about = find(header.context, header.tag);
        partner& from = about.with(sender);
        const fragment::parsed<std::uint64_t> next{wire_reader(payload)};
        expect(next.offset == from.parts.view().size(), "a part of an active message is missing");
        const byte_view bytes = from.parts.rest(next.bytes).view();
        expect(bytes.size() <= next.lead, "an active message is longer than announced");
        if (bytes.size() < next.lead) return;
        file(about, sender, header.source, bytes);
        from.parts = {};
    }

    // It may come after its topic was swept.
    [[gnu::noinline]] void take_refund(int sender, const packet_header& header, byte_view payload) {
        const auto returned = wire_reader(payload).value<std::uint64_t>();
        const auto about = topics_.find({header.context, header.tag});
        if (about == topics_.end()) return;
        about->second.with(sender).credit.regain(returned);
        about->second.forget_if_settled(sender);
        drop_if_empty(about->second);
    }

    [[gnu::noinline]] void send_refund(const topic& about, int world_rank, partner& to) {
        const std::uint64_t debt = to.credit.take_debt();
        if (debt == 0) return;
        at_.out.send_control(at_.peer(world_rank),
                             header(slot::active_messages, refund, about.key.first, 0, about.key.second),
                             read_only(raw(debt)));
    }

    void drop_if_empty(topic& about) {
        if (about.handler || !about.partners.empty()) return;
        const auto key = about.key;
        totals& kept = owners_[key.first].of_dropped_topics;
        kept.posted += about.posted;
        kept.handled += about.handled;
        if (list<topic>::linked(about)) list<topic>::remove(about);
        recent_slot(key.second) = nullptr;
        topics_.erase(key);
    }

    [[gnu::cold]] void sweep() noexcept {
        decltype(topics_) dropped;  // last, since what a handler has captured may call in here as it goes
        for (auto next = topics_.begin(); next != topics_.end();) {
            const auto each = next++;
            const owner* const of = owners_.find(each->first.first);
            if (of != nullptr && of->communicator.expired() && each->second.is_idle())
                dropped.insert(topics_.extract(each));
        }
        owners_.erase_if([&](const auto& each) {
            const auto left = topics_.lower_bound({each.key, 0});
            return each.value.communicator.expired() &&
                   (left == topics_.end() || left->first.first != each.key);
        });
        recent_ = {};
        next_sweep_ = 2 * owners_.size() + topics_.size() + 16;
    }

    void schedule(topic& ready) noexcept {
        if (!list<topic>::linked(ready)) ready_.push_back(ready);
        at_.schedule(*this);
    }

    // False if the handler has been unset.
    bool handle(thread_state& me, topic& about) {
        owned<message> next(&about.waiting.pop_front());
        running_ = about.handler.get();
        bool called = true;
        try {
            const engine::handling scope(at_, me);
            called = running_->call(me, {next->copy.data(), next->size}, next->source);
        } catch (...) {
            raise(errc::aborted, "the handler of id ", about.key.second, " on world rank ", at_.world_rank(),
                  " threw: ", cause_of(std::current_exception()).text);
        }
        running_ = nullptr;
        if (replaced_) [[unlikely]]
            replaced_.reset();
        if (!called) {
            about.waiting.push_front(*next.release());
            return false;
        }
        ++about.handled;
        if (next->from.credit.owe(charge_for(next->size))) send_refund(about, next->sender, next->from);
        return true;
    }

    endpoint_core& at_;
    std::map<std::pair<std::uint64_t, int>, topic> topics_;
    std::array<topic*, 16> recent_{};
    list<topic> ready_;
    handler_slot* running_ = nullptr;
    std::shared_ptr<handler_slot> replaced_;  // keeps the running one, if it has set another in its place
    hash_map<std::uint64_t, owner> owners_;   // by context
    std::size_t next_sweep_ = 0;
};

}  // namespace weft::detail
