// What members say to each other. Any message may be lost, late or repeated.
//
// Each collective call ends an epoch, by one round of Paxos among that epoch's members.
#pragma once

#include <weft/detail/membership/view.hpp>

#include <compare>

namespace weft::detail::membership {

using instant = std::chrono::steady_clock::time_point;
using std::chrono::milliseconds;

inline constexpr instant never = instant::max();

struct ballot {
    int deaths = 0;  // among the members, that were known before it began
    std::uint64_t round = 0;
    int leader = 0;

    static void fields(auto& self, auto& visit) { visit(self.deaths, self.round, self.leader); }
    auto operator<=>(const ballot&) const = default;  // NOLINT(modernize-use-nullptr): its comparisons with 0
};

struct contribution {
    std::uint64_t call = 0;  // counted by its member, which may have given up one and begun the next
    bytes data;

    static void fields(auto& self, auto& visit) { visit(self.call, self.data); }
};

struct proposal {
    std::uint64_t epoch = 0;  // that it begins
    ballot origin{};          // in which it was first made, which tells it from others
    activity call = activity::idle;
    view group{};
    std::vector<contribution> gathered{};
    std::vector<int> left{};  // by a shrink, with the numbers that they had

    static void fields(auto& self, auto& visit) {
        visit(self.epoch, self.origin, self.call, self.group, self.gathered, self.left);
    }
};

struct vote {
    ballot in{};
    std::shared_ptr<const proposal> value{};  // null for none

    static void fields(auto& self, auto& visit) { visit(self.in, self.value); }
};

// `poll` is Paxos's prepare, and so is `collect`, which also brings the contributions.
enum class step : std::uint8_t { poll, collect, accept, last = accept };

struct wave_name {
    ballot in{};
    step asks = step::poll;

    static void fields(auto& self, auto& visit) { visit(self.in, self.asks); }
    bool operator==(const wave_name&) const = default;
};

// Why the calls cannot end, as far as the leader knows.
struct obstacle {
    std::string words{};
    bool fatal = false;  // to all calls but shrink(); otherwise they wait for their limits

    static void fields(auto& self, auto& visit) { visit(self.words, self.fatal); }
};

// For the members from its receiver up to `end`.
struct question {
    wave_name name{};
    int end = 0;
    milliseconds patience{};  // after which one that says nothing counts as silent
    obstacle news{};
    std::shared_ptr<const proposal> value{};

    static void fields(auto& self, auto& visit) {
        visit(self.name, self.end, self.patience, self.news, self.value);
    }
};

// The answer is on its way.
struct still_asking {
    wave_name name{};
    int first = 0;

    static void fields(auto& self, auto& visit) { visit(self.name, self.first); }
};

struct answer {
    wave_name name{};
    int first = 0;
    std::vector<activity> members{};
    std::vector<contribution> gathered{};          // of the same members, for `collect`
    ballot promised{};                             // the highest
    vote accepted{};                               // the latest
    milliseconds time_left = milliseconds::max();  // until the first of the callers' cutoffs

    static void fields(auto& self, auto& visit) {
        visit(self.name, self.first, self.members, self.gathered, self.promised, self.accepted,
              self.time_left);
    }
};

// Its receiver passes it on to the new epoch's members after itself, up to `end`.
struct decision {
    vote chosen{};
    int end = 0;

    static void fields(auto& self, auto& visit) { visit(self.chosen, self.end); }
};

// To a member with a lower number: somebody is in a call, and needs a leader.
struct reminder {
    milliseconds patience{};

    static void fields(auto& self, auto& visit) { visit(self.patience); }
};

struct presence {};   // answers a reminder, or a message of an epoch that has yet to begin here
struct dismissal {};  // to an absentee
struct farewell {};   // from it

// A job joins in three messages, so that one which has given up, or a recording of one, is not admitted.
struct application {};

struct invitation {
    ballot in{};

    static void fields(auto& self, auto& visit) { visit(self.in); }
};

struct enrolment {
    std::uint64_t epoch = 0;  // of the invitation
    ballot in{};
    std::vector<contact> party{};

    static void fields(auto& self, auto& visit) { visit(self.epoch, self.in, self.party); }
};

using content = std::variant<question, still_asking, answer, decision, reminder, presence, dismissal,
                             farewell, application, invitation, enrolment>;

struct message {
    contact from{};
    std::uint64_t epoch = 0;  // of its sender; 0 until that is admitted
    content body{};

    static void fields(auto& self, auto& visit) { visit(self.from, self.epoch, self.body); }
};

struct envelope {
    contact to;
    message inside;
};

}  // namespace weft::detail::membership
