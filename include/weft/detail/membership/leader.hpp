// Polls the members until their calls can end, and then has that accepted: the proposer of Paxos.
#pragma once

#include <weft/detail/membership/wave.hpp>

namespace weft::detail::membership {

class leader {
public:
    // After which an allgather, which has no limit of its own, gives up on a member that does not answer.
    static constexpr std::chrono::seconds longest_silence{60};

    leader(standing& own, ballot highest_seen) noexcept
        : own_(own), highest_(highest_seen), began_(own.now), next_poll_(own.now) {}

    wave* current() noexcept { return wave_ ? &*wave_ : nullptr; }
    bool proposes() const noexcept { return wave_ && wave_->asked().name.asks == step::accept; }
    std::optional<int> senior() const noexcept { return senior_; }  // that answers, and should lead instead
    const obstacle& news() const noexcept { return news_; }
    instant next_time() const noexcept { return wave_ ? wave_->next_time() : next_poll_; }

    // A call has begun.
    void hurry() noexcept {
        if (!invited_) next_poll_ = std::min(next_poll_, own_.now);
    }

    // `objection` ends an admit() early.
    void advance(milliseconds patience, const std::string& objection) {
        if (2 * patience < patience_ && !proposes()) wave_.reset(), next_poll_ = own_.now;
        patience_ = patience;
        if (wave_) wave_->advance();
        if (wave_ && wave_->finished()) conclude(objection);
        if (!wave_ && !senior_ && own_.now >= next_poll_) start(step::poll);
    }

    // True if the applicant may be invited now.
    bool admits() const noexcept { return !wave_ && own_.now < admits_until_; }

    void invite(const contact& applicant) {
        own_.send(applicant, invitation{ballot_});
        if (!std::exchange(invited_, true)) next_poll_ = own_.now + patience_;
    }

    void receive(const enrolment& offer) {
        if (!admits() || offer.epoch != own_.epoch() || offer.in != ballot_ || offer.party.empty()) return;
        if (!own_.group().number_of(offer.party.front().id))
            propose({.call = activity::admit, .group = own_.group().with(offer.party)});
    }

private:
    // A call ends a quarter of its wait later than it could, within these bounds.
    static constexpr milliseconds shortest_pause{1};
    static constexpr milliseconds longest_pause{100};
    static constexpr int most_slowdown = 32;

    void start(step asks, std::shared_ptr<const proposal> value = nullptr) {
        if (asks != step::accept) ballot_ = {highest_.deaths, ++highest_.round, own_.number};
        admits_until_ = {}, invited_ = false;
        const milliseconds patience = patience_ * (asks == step::poll ? 1 : slowdown_);
        wave_.emplace(own_,
                      question{{ballot_, asks}, own_.group().size(), patience, news_, std::move(value)});
        if (news_.fatal) news_ = {};
    }

    void propose(proposal made) {
        made.epoch = own_.epoch() + 1, made.origin = ballot_;
        made.group.forget(own_.settled);
        news_ = {};
        start(step::accept, std::make_shared<const proposal>(std::move(made)));
    }

    void conclude(const std::string& objection) {
        const std::shared_ptr<const proposal> value = wave_->asked().value;
        answer all = wave_->take_answer();
        wave_.reset();
        const auto waited = std::chrono::duration_cast<milliseconds>(own_.now - began_);
        next_poll_ = own_.now + std::clamp(waited / 4, shortest_pause, longest_pause);
        const std::optional<int> silent = first(all, activity::silent);
        if (!silent) last_complete_ = own_.now;
        // Perhaps it only takes that long to move the data.
        if (silent && all.name.asks != step::poll) slowdown_ = std::min(2 * slowdown_, most_slowdown);

        const auto deaths = static_cast<int>(std::ranges::count(all.members, activity::dead));
        highest_ = {std::max({highest_.deaths, all.promised.deaths, deaths}),
                    std::max(highest_.round, all.promised.round)};
        if (deaths > ballot_.deaths) next_poll_ = own_.now;
        const bool prevails = all.promised <= all.name.in && is_quorum(all.members, ballot_.deaths);
        if (value) return prevails ? announce(value) : void();
        const auto lowest = std::ranges::find_if(all.members, answers) - all.members.begin();
        if (lowest < own_.number) return void(senior_ = static_cast<int>(lowest));
        if (prevails && all.accepted.value) return start(step::accept, all.accepted.value);

        // What has been accepted may yet end the calls, once a ballot prevails.
        if (all.accepted.value && !silent) return;
        news_ = find_obstacle(all, objection);
        if (prevails && first(all, activity::shrink)) {
            consider_shrinking(all);
        } else if (prevails && news_.words.empty()) {
            consider_common_call(all);
        }
        if (news_.fatal && std::ranges::max(all.members) > activity::shrink) next_poll_ = own_.now;
        before_ = std::move(all.members);
    }

    static std::optional<int> first(const answer& all, activity wanted) noexcept {
        const auto found = std::ranges::find(all.members, wanted);
        if (found == all.members.end()) return std::nullopt;
        return static_cast<int>(found - all.members.begin());
    }

    // No words if all are in one call.
    obstacle find_obstacle(const answer& all, const std::string& objection) const {
        const activity highest = std::ranges::max(all.members);
        const bool others_call = highest > activity::shrink;
        if (const auto dead = first(all, activity::dead); dead && others_call)
            return {text("process ", *dead, " has ended: call shrink()"), true};
        if (const auto caller = first(all, activity::shrink); caller && others_call)
            return {text("process ", *caller, " has called shrink()"), true};
        if (const auto silent = first(all, activity::silent)) {
            const auto heard = std::ranges::count_if(all.members, answers);
            const std::string too_few =
                text(": only ", heard, " of ", all.members.size(), " do, which is no majority");
            return {text("process ", *silent, " does not answer", is_majority(all.members) ? "" : too_few),
                    others_call && own_.now - last_complete_ >= longest_silence};
        }
        if (const auto idle = first(all, activity::idle)) return {text("process ", *idle, " has not called")};
        if (const activity lowest = std::ranges::min(all.members); lowest != highest && others_call)
            return {text("processes ", *first(all, lowest), " and ", *first(all, highest),
                         " are in different calls")};
        return {highest == activity::admit ? objection : "",
                highest == activity::admit && !objection.empty()};
    }

    // Past the cutoff it waits for nobody, except that a caller may miss one poll.
    void consider_shrinking(const answer& all) {
        std::vector<int> left;
        for (std::size_t i = 0; i < all.members.size(); ++i) {
            if (all.members[i] == activity::shrink) continue;
            left.push_back(static_cast<int>(i));
            if (all.members[i] == activity::dead) continue;
            if (all.time_left > milliseconds{} || (!before_.empty() && before_[i] == activity::shrink))
                return;
        }
        if (auto next = own_.group().survivors(all.members))
            return propose({.call = activity::shrink, .group = std::move(*next), .left = std::move(left)});
        news_.words = "a process that does not answer knows none of the survivors, and may be going on alone";
    }

    void consider_common_call(answer& all) {
        const activity call = all.members.front();
        if (call == activity::admit) {
            news_.words = "nobody has come to join";
            admits_until_ = own_.now + std::min(all.time_left, milliseconds(INT_MAX));
        } else if (all.name.asks == step::poll) {
            start(step::collect);
        } else {
            propose({.call = call, .group = own_.group().with({}), .gathered = std::move(all.gathered)});
        }
    }

    void announce(const std::shared_ptr<const proposal>& value) {
        const contact& root = value->group.members.front();
        own_.send(root, decision{{ballot_, value}, value->group.size()});
        if (root.id != own_.self.id) own_.send(own_.self, decision{{ballot_, value}});
    }

    standing& own_;
    ballot highest_;  // in each of its parts, that it has met
    ballot ballot_;
    const instant began_;
    instant last_complete_ = began_;  // wave in which none was silent
    instant next_poll_;
    instant admits_until_{};
    bool invited_ = false;  // since the last poll
    milliseconds patience_{};
    int slowdown_ = 1;
    std::optional<wave> wave_;
    std::optional<int> senior_;
    std::vector<activity> before_;  // in the previous poll
    obstacle news_;
};

}  // namespace weft::detail::membership
