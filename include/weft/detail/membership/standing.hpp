// What all parts of one member's protocol share: its epoch, the time, and the messages that it has to send.
#pragma once

#include <weft/detail/membership/messages.hpp>

#include <deque>

namespace weft::detail::membership {

struct standing {
    contact self;
    vote latest{{}, std::make_shared<const proposal>()};  // the decision that began this epoch
    int number = 0;                                       // in its group
    std::set<member_id> dead{};                           // as found in this epoch
    std::set<member_id> settled{};                        // absentees that are dead, or know
    instant now{};
    std::vector<envelope> outgoing{};
    std::deque<message> to_self{};

    std::uint64_t epoch() const noexcept { return latest.value->epoch; }
    const view& group() const noexcept { return latest.value->group; }
    const contact& member(int of) const noexcept { return group().members[static_cast<std::size_t>(of)]; }
    bool is_dead(int of) const { return dead.contains(member(of).id); }

    void send(const contact& to, content body) {
        if (to.id == self.id)
            to_self.push_back({self, epoch(), std::move(body)});
        else
            outgoing.push_back({to, {self, epoch(), std::move(body)}});
    }
};

}  // namespace weft::detail::membership
