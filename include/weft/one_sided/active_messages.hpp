// An endpoint's active messages: a topic for each communicator and id, with room for each sender.
#pragma once

#include <weft/detail/recycler.hpp>
#include <weft/detail/region.hpp>
#include <weft/messaging/port.hpp>
#include <weft/messaging/service.hpp>
#include <weft/subscription.hpp>

#include <map>
#include <memory>
#include <unordered_map>
#include <utility>

namespace weft::detail {

class active_messages final : public service {
public:
    // Of one communicator, at one rank or summed over all.
    struct census {
        std::uint64_t posted = 0;
        std::uint64_t handled = 0;
        std::uint64_t unhandled = 0;  // have arrived, and have no handler

        bool operator==(const census&) const = default;
        census operator+(const census& other) const noexcept {
            return {posted + other.posted, handled + other.handled, unhandled + other.unhandled};
        }
    };

    struct address {
        std::uint64_t context;
        int id;
        int world_rank;
    };

    explicit active_messages(port& at) noexcept : at_(at) {}
    active_messages(active_messages&&) = delete;
    ~active_messages() override { abandon(); }

    // Says what a context's topics are kept for. Once that is gone, so may be those without a handler.
    void enrol(std::uint64_t context, const std::shared_ptr<void>& communicator) {
        if (owners_.size() >= next_sweep_ && !thread_state::get().in_handler) sweep();
        owners_.emplace(context, communicator);
    }

    std::shared_ptr<handler_slot> subscribe(std::uint64_t context, int id, message_handler handler) {
        topic& wanted = find(context, id);
        if (wanted.handler && wanted.handler->is_set()) {
            refuse(at_.site("on_message"), errc::invalid_argument, "id ", id, " has a handler already");
        }
        wanted.handler = std::make_shared<handler_slot>(std::move(handler));
        if (!wanted.waiting.empty()) schedule(wanted);
        return wanted.handler;
    }

    // A message of any size is let through while there is any room.
    bool has_room(const address& to) { return find(to.context, to.id).with(to.world_rank).unreturned < room; }

    // `source` is this rank in the communicator.
    void post(const address& to, int source, const region& data) {
        topic& about = find(to.context, to.id);
        about.with(to.world_rank).unreturned += charge(data.size);
        ++about.posted;
        packet_header header{.kind = packet_kind::service,
                             .check = check(whole),
                             .source = source,
                             .tag = to.id,
                             .context = to.context};
        const std::size_t most = at_.max_notice(to.world_rank) - sizeof(std::uint64_t);
        if (data.size <= most) return at_.notify(to.world_rank, header, {}, data, 0, data.size);
        header.check = check(part);
        for (std::size_t offset = 0; offset < data.size; offset += most) {
            at_.notify(to.world_rank, header, raw(std::uint64_t{data.size}), data, offset,
                       std::min(most, data.size - offset));
        }
    }

    census count(std::uint64_t context) {
        census total;
        for (auto each = topics_.lower_bound({context, 0});
             each != topics_.end() && each->first.first == context; ++each) {
            topic& one = each->second;
            total = total + census{one.posted, one.handled, one.is_handled() ? 0 : one.arrived - one.handled};
        }
        return total;
    }

    void on_packet(int sender, const packet_header& header, byte_view payload) override {
        wire_reader packet(payload);
        if (header.check == check(refund)) return take_refund(sender, header, packet.value<std::uint64_t>());
        topic& about = find(header.context, header.tag);
        partner& from = about.with(sender);
        byte_view bytes = payload;
        if (header.check == check(part)) {
            // Memory follows the bytes that come, not the size that is claimed.
            const auto size = packet.value<std::uint64_t>();
            bytes = from.parts.rest(packet.rest()).view();
            expect(bytes.size() <= size, "an active message is longer than announced");
            if (bytes.size() < size) return;
        }
        about.waiting.push_back(*new message(from, sender, header.source, bytes));
        if (header.check == check(part)) from.parts = {};
        ++about.arrived;
        schedule(about);
    }

    // Topics take turns, for a bounded number of messages.
    bool run() override {
        thread_state& me = thread_state::get();
        if (me.in_handler) return false;
        int budget = messages_per_round;
        for (; budget > 0 && !ready_.empty() && !at_.fate().halted(); --budget) {
            topic& next = ready_.pop_front();
            if (next.handler && handle(me, next) && !next.waiting.empty()) schedule(next);
        }
        at_.services().due = !ready_.empty();
        return budget < messages_per_round;
    }

    void abandon() noexcept override {
        while (!ready_.empty()) ready_.pop_front();
        for (auto& [key, each] : topics_) {
            while (!each.waiting.empty()) delete &each.waiting.pop_front();
        }
    }

private:
    enum : std::uint8_t { whole, part, refund };

    static constexpr std::size_t room = 128 << 10;  // for each sender and id
    static constexpr int messages_per_round = 64;

    static constexpr std::size_t charge(std::size_t bytes) noexcept { return bytes + 128; }
    static constexpr std::uint8_t check(std::uint8_t what) noexcept {
        return service_desk::check_of(service_desk::active_messages, what);
    }

    struct partner;

    struct message : list_hook<message>, recycled {
        message(partner& sent_by, int world_rank, int rank, byte_view bytes)
            : from(sent_by),
              sender(world_rank),
              source(rank),
              size(bytes.size()),
              data(size <= small.size() ? small.data() : static_cast<std::byte*>(recycler::allocate(size))) {
            copy_bytes(data, bytes.data(), size);
        }
        ~message() {
            if (size > small.size()) recycler::release(data, size);
        }

        alignas(std::max_align_t) std::array<std::byte, 128> small;
        partner& from;
        int sender;
        int source;
        std::size_t size;
        std::byte* data;
    };

    struct partner {
        std::size_t unreturned = 0;  // room that this endpoint has taken there
        std::size_t owed = 0;
        wire_writer parts;  // of a long message
    };

    struct topic : list_hook<topic> {
        partner& with(int rank) {
            if (rank != last_rank) [[unlikely]]
                last = &partners[rank], last_rank = rank;
            return *last;
        }
        bool is_handled() const noexcept { return handler && handler->is_set(); }
        bool is_idle() const noexcept {
            const auto assembling = [](const auto& each) { return !each.second.parts.view().empty(); };
            return !is_handled() && waiting.empty() && !list<topic>::linked(*this) &&
                   std::ranges::none_of(partners, assembling);
        }

        std::pair<std::uint64_t, int> key;
        std::shared_ptr<handler_slot> handler;
        list<message> waiting;
        std::uint64_t posted = 0;
        std::uint64_t arrived = 0;
        std::uint64_t handled = 0;
        std::unordered_map<int, partner> partners;
        int last_rank = -1;
        partner* last = nullptr;
    };

    topic& find(std::uint64_t context, int id) {
        const std::pair key(context, id);
        topic*& recent = recent_[static_cast<unsigned>(id) % recent_.size()];
        if (recent == nullptr || recent->key != key) [[unlikely]]
            (recent = &topics_[key])->key = key;
        return *recent;
    }

    // It may come after its topic was swept.
    void take_refund(int sender, const packet_header& header, std::uint64_t returned) {
        const auto about = topics_.find({header.context, header.tag});
        if (about == topics_.end()) return;
        std::size_t& unreturned = about->second.with(sender).unreturned;
        unreturned -= std::min(unreturned, returned);
    }

    [[gnu::noinline]] void sweep() noexcept {
        decltype(topics_) dropped;  // last, since what a handler has captured may call in here as it goes
        for (auto next = topics_.begin(); next != topics_.end();) {
            const auto each = next++;
            const auto owner = owners_.find(each->first.first);
            if (owner != owners_.end() && owner->second.expired() && each->second.is_idle())
                dropped.insert(topics_.extract(each));
        }
        std::erase_if(owners_, [&](const auto& owner) {
            const auto left = topics_.lower_bound({owner.first, 0});
            return owner.second.expired() && (left == topics_.end() || left->first.first != owner.first);
        });
        recent_ = {};
        next_sweep_ = 2 * owners_.size() + topics_.size() + 16;
    }

    void schedule(topic& ready) noexcept {
        if (!list<topic>::linked(ready)) ready_.push_back(ready);
        at_.services().due = true;
    }

    // False if the handler has been unset.
    bool handle(thread_state& me, topic& about) {
        std::unique_ptr<message> next(&about.waiting.pop_front());
        const std::shared_ptr<handler_slot> handler = about.handler;  // it may replace itself
        bool called = true;
        try {
            const station::handling scope(at_, me);
            called = handler->call(me, {next->data, next->size}, next->source);
        } catch (...) {
            raise(errc::aborted, "the handler of id ", about.key.second, " on world rank ", at_.world_rank(),
                  " threw: ", cause_of(std::current_exception()).text);
        }
        if (!called) {
            about.waiting.push_front(*next.release());
            return false;
        }
        ++about.handled;
        if ((next->from.owed += charge(next->size)) >= room / 4) {
            const packet_header header{.kind = packet_kind::service,
                                       .check = check(refund),
                                       .tag = about.key.second,
                                       .context = about.key.first};
            at_.notify(next->sender, header, raw(std::uint64_t{std::exchange(next->from.owed, 0)}), {}, 0, 0);
        }
        return true;
    }

    port& at_;
    std::map<std::pair<std::uint64_t, int>, topic> topics_;
    std::array<topic*, 16> recent_{};
    list<topic> ready_;
    std::unordered_map<std::uint64_t, std::weak_ptr<void>> owners_;  // by context
    std::size_t next_sweep_ = 0;
};

}  // namespace weft::detail
