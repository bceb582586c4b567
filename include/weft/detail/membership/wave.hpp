// Puts a question to a range of members, through a tree that forms around the dead and the silent.
//
// A range goes to its first member, who answers for all of it and divides the rest likewise.
#pragma once

#include <weft/detail/api/function_ref.hpp>
#include <weft/detail/membership/standing.hpp>

#include <map>

namespace weft::detail::membership {

inline constexpr int fan_out = 4;

// Into so many ranges at most, none of them empty.
inline void divide(int first, int end, int parts, function_ref<void(int, int)> take) {
    const int length = (end - first + parts - 1) / parts;
    for (; first < end; first += length) take(first, std::min(first + length, end));
}

class wave {
public:
    // The leader's, to all.
    wave(standing& own, question asked) : own_(own), asked_(std::move(asked)) {
        make_room();
        delegate(0, asked_.end);
    }

    // A member's, which starts from its answer for itself.
    wave(standing& own, question asked, answer for_itself)
        : own_(own), asked_(std::move(asked)), sum_(std::move(for_itself)) {
        make_room();
        delegate_among(own_.number + 1, asked_.end, fan_out);
    }

    const question& asked() const noexcept { return asked_; }
    bool finished() const noexcept { return branches_.empty(); }
    answer take_answer() noexcept { return std::move(sum_); }

    void receive(const still_asking& word) {
        if (const auto found = branches_.find(word.first); found != branches_.end() && word.name == sum_.name)
            found->second.deadline = own_.now + asked_.patience;
    }

    void receive(const answer& part) {
        const auto found = branches_.find(part.first);
        if (found == branches_.end() || part.name != sum_.name) return;
        if (std::ssize(part.members) != found->second.end - part.first) return;
        if (part.gathered.size() != (collects() ? part.members.size() : 0)) return;
        branches_.erase(found);
        std::ranges::copy(part.members, sum_.members.begin() + (part.first - sum_.first));
        if (collects()) std::ranges::copy(part.gathered, sum_.gathered.begin() + (part.first - sum_.first));
        sum_.promised = std::max(sum_.promised, part.promised);
        if (part.accepted.in > sum_.accepted.in) sum_.accepted = part.accepted;
        sum_.time_left = std::min(sum_.time_left, part.time_left);
    }

    // For a member that was an epoch behind when it was asked.
    void ask_again(member_id id) {
        for (const auto& [first, each] : branches_)
            if (own_.member(first).id == id) ask(first, each.end);
    }

    void advance() {
        for (auto at = branches_.begin(); at != branches_.end();) {
            const auto [first, each] = *at;
            if (own_.is_dead(first)) {
                branches_.erase(at), delegate(first, each.end);
            } else if (own_.now >= each.deadline) {
                branches_.erase(at), delegate_among(first + 1, each.end, fan_out_past_silence);
            }
            at = branches_.upper_bound(first);
        }
    }

    instant next_time() const noexcept {
        instant next = never;
        for (const auto& [first, each] : branches_) next = std::min(next, each.deadline);
        return next;
    }

private:
    // A host falls silent with all its processes, and each level of the tree that they fill costs a wait.
    static constexpr int fan_out_past_silence = 16;

    struct branch {
        int end;
        instant deadline;
    };

    bool collects() const noexcept { return asked_.name.asks == step::collect; }

    void make_room() {
        sum_.name = asked_.name;
        sum_.members.resize(static_cast<std::size_t>(asked_.end - sum_.first), activity::silent);
        sum_.gathered.resize(collects() ? sum_.members.size() : 0);
    }

    void delegate_among(int first, int end, int parts) {
        divide(first, end, parts, [&](int from, int to) { delegate(from, to); });
    }

    void delegate(int first, int end) {
        for (; first < end && own_.is_dead(first); ++first)
            sum_.members[static_cast<std::size_t>(first - sum_.first)] = activity::dead;
        if (first == end) return;
        branches_[first] = {end, own_.now + asked_.patience};
        ask(first, end);
    }

    void ask(int first, int end) {
        question part = asked_;
        part.end = end;
        own_.send(own_.member(first), std::move(part));
    }

    standing& own_;
    const question asked_;
    answer sum_;
    std::map<int, branch> branches_;  // that have yet to answer, by their first members
};

}  // namespace weft::detail::membership
