// Members with no I/O, on a network that delays, loses and partitions, in simulated time.
#pragma once

#include <weft/detail/membership/node.hpp>

#include <functional>
#include <random>

namespace test {

namespace protocol = weft::detail::membership;

class simulated_members {
public:
    using activity = protocol::activity;
    using milliseconds = std::chrono::milliseconds;

    struct process {
        protocol::contact self;
        std::unique_ptr<protocol::node> node;  // null once it is dead
        int side = 0;                          // of a partition
        std::optional<protocol::outcome> outcome{};
        protocol::instant wakes = protocol::never;
        std::set<protocol::member_id> peers{};  // living, that it has sent to
    };

    simulated_members(int founders, unsigned seed) : random(seed) {
        std::vector<protocol::contact> all;
        for (int i = 0; i < founders; ++i) all.push_back({static_cast<protocol::member_id>(i)});
        const auto founding = protocol::node::found(all);
        for (int i = 0; i < founders; ++i) add(founding);
    }

    int add(const std::shared_ptr<const protocol::proposal>& founding = nullptr) {
        const protocol::contact self{processes.size()};
        processes.push_back({self, std::make_unique<protocol::node>(self, founding)});
        return size() - 1;
    }

    int size() const { return static_cast<int>(processes.size()); }
    process& operator[](int number) { return processes[static_cast<std::size_t>(number)]; }
    void kill(int number) { (*this)[number].node.reset(); }

    void begin(int number, activity kind, milliseconds limit, protocol::call rest = {}) {
        process& own = (*this)[number];
        if (!own.node) return;
        rest.kind = kind, rest.deadline = now + limit;
        own.outcome.reset();
        own.node->begin(std::move(rest), now);
        advance(own);
    }

    void begin_all(activity kind, milliseconds limit) {
        for (int number = 0; number < size(); ++number) begin(number, kind, limit);
    }

    void after(std::chrono::microseconds delay, std::function<void()> event) {
        events_.emplace(now + delay, std::move(event));
    }

    void run_for(milliseconds time) {
        const protocol::instant end = now + time;
        while (!events_.empty() && events_.begin()->first <= end) {
            const auto next = events_.extract(events_.begin());
            now = next.key();
            next.mapped()();
        }
        now = end;
    }

    // The ids that its call has returned; none if it has failed.
    std::vector<int> result_of(int number) {
        std::vector<int> ids;
        if (const auto& ended = (*this)[number].outcome; ended && ended->value)
            for (const protocol::contact& each : ended->value->group.members)
                ids.push_back(static_cast<int>(each.id));
        return ids;
    }

    std::deque<process> processes;
    std::mt19937 random;
    protocol::instant now = protocol::instant{} + std::chrono::hours(1);
    unsigned longest_delay = 200;  // in microseconds
    unsigned percent_lost = 0;
    std::size_t delivered = 0;
    std::function<void()> on_delivery = [] {};
    std::function<void(int)> on_outcome = [](int /*number*/) {};

private:
    void advance(process& own) {
        own.node->advance(now);
        for (protocol::envelope& each : own.node->take_outgoing()) {
            if (random() % 100 < percent_lost) continue;
            after(std::chrono::microseconds(1 + random() % longest_delay),
                  [this, &own, sent = std::move(each)] { deliver(own, processes[sent.to.id], sent.inside); });
        }
        if (const protocol::instant next = std::max(own.node->next_time(), now); next < own.wakes) {
            events_.emplace(own.wakes = next, [this, &own] {
                if (own.node && own.wakes == now) own.wakes = protocol::never, advance(own);
            });
        }
        if (auto ended = own.node->take_outcome()) {
            own.outcome = std::move(ended);
            after({}, [this, &own] { on_outcome(static_cast<int>(own.self.id)); });
        }
    }

    // A death shows only to those that can reach the place.
    void deliver(process& from, process& to, const protocol::message& inside) {
        if (from.side != to.side) return;
        if (to.node) {
            from.peers.insert(to.self.id);
            to.node->receive(inside, now);
            advance(to);
        } else if (from.node) {
            from.node->died(to.self.id);
            advance(from);
        }
        ++delivered;
        on_delivery();
    }

    std::multimap<protocol::instant, std::function<void()>> events_;
};

}  // namespace test
