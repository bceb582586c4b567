// Who is in a group, which of its parts may decide, and which groups may follow it.
#pragma once

#include <weft/detail/membership/codec.hpp>

#include <optional>
#include <set>

namespace weft::detail::membership {

using member_id = std::uint64_t;                   // random, and new with each listener
using ip_address = std::array<unsigned char, 16>;  // IPv4 is mapped into IPv6

struct contact {
    member_id id = 0;
    ip_address host{};
    std::uint16_t port = 0;

    static void fields(auto& self, auto& visit) { visit(self.id, self.host, self.port); }
};

// What is known of a member. From `shrink` on, it is in that call; join() takes two.
enum class activity : std::uint8_t {
    silent,
    dead,  // its port refuses connections
    idle,
    shrink,
    admit,
    allgather,
    join_contacts,
    join_verdict,
    last = join_verdict
};

inline bool answers(activity of) noexcept { return of >= activity::idle; }

// Half will do if process 0 is in it. The dead count against it: they may have been in another majority.
inline bool is_majority(std::span<const activity> all) noexcept {
    return 2 * std::ranges::count_if(all, answers) + (answers(all.front()) ? 1 : 0) > std::ssize(all);
}

// A majority, or all the living in a ballot that knows of each death. That ballot outranks any in which the
// dead took part, whose messages may still be on their way.
inline bool is_quorum(std::span<const activity> all, int known_deaths) noexcept {
    return is_majority(all) || (std::ranges::count(all, activity::silent) == 0 &&
                                std::ranges::count(all, activity::dead) <= known_deaths);
}

// One that was left out, and is not known to have heard of that or to have died. Once all whom it knows are
// dead, it will go on alone. So the group lasts only while one of those, a witness, is in it.
struct absentee {
    contact who;
    int witnesses = 0;  // the group's first so many

    static void fields(auto& self, auto& visit) { visit(self.who, self.witnesses); }
};

struct view {
    std::vector<contact> members;
    int established = 0;  // the first so many. Some of them may not yet know of the rest
    std::vector<absentee> absent{};

    static void fields(auto& self, auto& visit) { visit(self.members, self.established, self.absent); }

    int size() const noexcept { return static_cast<int>(members.size()); }

    std::optional<int> number_of(member_id id) const noexcept {
        const auto found = std::ranges::find(members, id, &contact::id);
        return found != members.end() ? std::optional(static_cast<int>(found - members.begin()))
                                      : std::nullopt;
    }

    view with(std::span<const contact> newcomers) const {
        view next{members, size(), absent};
        next.members.insert(next.members.end(), newcomers.begin(), newcomers.end());
        return next;
    }

    // Those that have called shrink(); nothing if an absentee would have no witness among them.
    std::optional<view> survivors(std::span<const activity> all) const {
        view next{{}, 0, absent};
        std::vector<int> kept_before{0};
        for (std::size_t i = 0; i < members.size(); ++i) {
            const bool may_lag = all[i] == activity::silent && static_cast<int>(i) < established;
            if (all[i] == activity::shrink)
                next.members.push_back(members[i]);
            else if (all[i] != activity::dead)
                next.absent.push_back({members[i], may_lag ? established : size()});
            kept_before.push_back(next.size());
        }
        for (absentee& each : next.absent) {
            each.witnesses = kept_before[static_cast<std::size_t>(std::min(each.witnesses, size()))];
            if (each.witnesses == 0) return std::nullopt;
        }
        next.established = next.size();
        return next;
    }

    void forget(const std::set<member_id>& settled) {
        std::erase_if(absent, [&](const absentee& each) { return settled.contains(each.who.id); });
    }
};

}  // namespace weft::detail::membership
