// Pairs messages with receives. The cost of each step is the same whatever the depth of the queues.
//
// A receive is filed under its envelope, wildcards and all, so a message looks in up to four queues and
// takes the receive that was posted first. A message is filed under its envelope, and under each kind
// of wildcard pattern that this endpoint has ever asked for.
#pragma once

#include <weft/detail/base/list.hpp>
#include <weft/detail/messaging/queue_table.hpp>
#include <weft/status.hpp>

#include <array>

namespace weft::detail {

// Whether some message fits both. Either may have wildcards.
constexpr bool overlap(const envelope& a, const envelope& b) noexcept {
    return a.context == b.context &&
           (a.source == b.source || a.source == any_source || b.source == any_source) &&
           (a.tag == b.tag || a.tag == any_tag || b.tag == any_tag);
}

struct posted : queue_node {
    std::uint64_t order;
};

struct unexpected : list_hook<unexpected> {
    struct entry : queue_node {
        unexpected* owner;
    };

    const envelope& key() const noexcept { return entries[0].key; }

    // A claimed message keeps its place in the order of arrival, but is in no queue.
    bool claimed() const noexcept { return entries[0].owner == nullptr; }

    std::array<entry, 4> entries;
};

class matcher {
public:
    using message = unexpected;

    bool has_messages() const noexcept { return !messages_.empty(); }
    bool idle() const noexcept { return receives_.empty() && messages_.empty(); }

    // Whether a message with this envelope would go to a receive for it that was posted now.
    bool is_next(const envelope& key) noexcept {
        return messages_.front(key) == nullptr && earliest(key) == nullptr;
    }

    // Whether a receive is posted for such a message. With any_tag that takes a search, counted in `steps`.
    bool awaits(const envelope& key, std::size_t& steps) noexcept {
        if (key.tag != any_tag) return ++steps, earliest(key) != nullptr;
        return receives_.any_of([&](const envelope& wanted) { return overlap(wanted, key); }, steps);
    }

    // The receives that have ever been posted.
    std::uint64_t posts() const noexcept { return wild_.posts; }

    // In the order of their arrival.
    void for_each_message(auto visit) { arrivals_.for_each(visit); }

    [[gnu::always_inline]] void post(posted& receive) {
        receives_.push_back(receive);
        receive.order = wild_.posts++;
        wild_.receives += pattern_of(receive.key) != exact;
    }

    void withdraw(posted& receive) noexcept {
        receives_.erase(receive);
        wild_.receives -= pattern_of(receive.key) != exact;
    }

    // Takes the receive that a message with this envelope goes to.
    [[gnu::always_inline]] posted* match(const envelope& key) noexcept {
        if (wild_.receives != 0) [[unlikely]]
            return match_earliest(key);
        return static_cast<posted*>(receives_.pop_front(key));
    }

    // Files a message that no receive matched: last, or first if it is being put back.
    void keep(message& kept, const envelope& key, bool first = false) {
        kept.entries[0].key = key;
        first ? arrivals_.push_front(kept) : arrivals_.push_back(kept);
        for (unsigned pattern = 0; pattern < kept.entries.size(); ++pattern)
            if (indexed(pattern)) file(kept, pattern, first);
    }

    // The oldest message that a receive with this envelope admits.
    message* find(const envelope& wanted) {
        if (messages_.empty()) return nullptr;
        if (!indexed(pattern_of(wanted))) [[unlikely]]
            build_index(pattern_of(wanted));
        auto* const found = static_cast<message::entry*>(messages_.front(wanted));
        return found != nullptr ? found->owner : nullptr;
    }

    void remove(message& kept) noexcept {
        list<message>::remove(kept);
        unfile(kept);
    }

    // Hides a message from find(), until it is put back or forgotten.
    void claim(message& kept) noexcept {
        unfile(kept);
        kept.entries[0].owner = nullptr;
    }

    static void forget(message& claimed) noexcept { list<message>::remove(claimed); }

    [[gnu::cold]] void put_back(message& claimed) {
        for (unsigned pattern = 0; pattern < claimed.entries.size(); ++pattern)
            if (indexed(pattern)) file_in_place(claimed, pattern);
    }

    void drain(auto take_receive, auto take_message) {
        if (!receives_.empty())
            receives_.drain([&](queue_node& node) { take_receive(static_cast<posted&>(node)); });
        if (!messages_.empty()) messages_.drain([](queue_node& /*node*/) {});
        while (!arrivals_.empty()) take_message(arrivals_.pop_front());
        wild_ = {};
    }

private:
    enum : unsigned { exact = 0, wild_source = 1, wild_tag = 2 };

    struct wildcard_state {
        std::uint64_t posts = 0;
        std::size_t receives = 0;  // posted with a wildcard
        unsigned indexes = 1;      // a bit for each pattern that messages are filed under
    };

    static unsigned pattern_of(const envelope& key) noexcept {
        return (key.source == any_source ? wild_source : exact) | (key.tag == any_tag ? wild_tag : exact);
    }

    static envelope blur(envelope key, unsigned pattern) noexcept {
        if ((pattern & wild_source) != 0) key.source = any_source;
        if ((pattern & wild_tag) != 0) key.tag = any_tag;
        return key;
    }

    bool indexed(unsigned pattern) const noexcept { return (wild_.indexes >> pattern & 1) != 0; }

    static message::entry& label(message& kept, unsigned pattern) noexcept {
        message::entry& entry = kept.entries[pattern];
        entry.key = blur(kept.key(), pattern);
        entry.owner = &kept;
        return entry;
    }

    void file(message& kept, unsigned pattern, bool first) {
        message::entry& entry = label(kept, pattern);
        first ? messages_.push_front(entry) : messages_.push_back(entry);
    }

    // Beside the nearest message of its queue. Looking one way only would be quadratic in one order of calls.
    void file_in_place(message& kept, unsigned pattern) {
        message::entry& entry = label(kept, pattern);
        const auto is_queued = [&](const message& other) {
            return !other.claimed() && other.entries[pattern].key == entry.key;
        };
        const queue_node* const head = messages_.front(entry.key);
        message* earlier = &kept;
        message* later = &kept;
        while (head != nullptr && (earlier = arrivals_.before(*earlier)) != nullptr) {
            if (is_queued(*earlier)) return queue_table::insert_after(earlier->entries[pattern], entry);
            if ((later = arrivals_.after(*later)) == nullptr) return messages_.push_back(entry);
            if (&later->entries[pattern] == head) break;
            if (is_queued(*later)) return queue_table::insert_after(*later->entries[pattern].previous, entry);
        }
        messages_.push_front(entry);
    }

    void unfile(message& kept) noexcept {
        for (unsigned pattern = 0; pattern < kept.entries.size(); ++pattern)
            if (indexed(pattern)) messages_.erase(kept.entries[pattern]);
    }

    [[gnu::noinline]] void build_index(unsigned pattern) {
        arrivals_.for_each([&](message& kept) {
            if (!kept.claimed()) file(kept, pattern, false);
        });
        wild_.indexes |= 1U << pattern;
    }

    posted* earliest(const envelope& key) noexcept {
        posted* found = nullptr;
        for (unsigned pattern = 0; pattern < (wild_.receives != 0 ? 4 : 1); ++pattern) {
            auto* const candidate = static_cast<posted*>(receives_.front(blur(key, pattern)));
            if (candidate != nullptr && (found == nullptr || candidate->order < found->order))
                found = candidate;
        }
        return found;
    }

    [[gnu::noinline]] posted* match_earliest(const envelope& key) noexcept {
        posted* const found = earliest(key);
        if (found != nullptr) withdraw(*found);
        return found;
    }

    queue_table receives_;
    queue_table messages_;
    list<message> arrivals_;
    wildcard_state wild_;
};

}  // namespace weft::detail
