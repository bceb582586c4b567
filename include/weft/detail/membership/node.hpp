// One member's side of the protocol: its call, its votes, and its part in others' waves. It does no I/O.
//
// It takes part whether or not its program is in a call. So one that is late still votes, and is not silent.
#pragma once

#include <weft/detail/membership/election.hpp>
#include <weft/detail/membership/leader.hpp>

namespace weft::detail::membership {

struct outcome {
    std::shared_ptr<const proposal> value;  // null if the call has failed
    std::string failure{};
};

struct call {
    activity kind = activity::idle;
    instant deadline = never;
    bytes data{};  // for an allgather, and the steps of join()

    // For a newcomer, whose call is `admit`: whom to ask, and for whom. One process asks for the whole party.
    std::vector<contact> contacts{};
    std::vector<contact> party{};
};

class node {
public:
    // Without founders it is a newcomer.
    node(const contact& self, std::shared_ptr<const proposal> founding) : own_{self} {
        if (!founding) return;
        own_.number = founding->group.number_of(self.id).value();
        own_.latest.value = std::move(founding);
    }
    node(node&&) = delete;

    static std::shared_ptr<const proposal> found(std::vector<contact> founders) {
        const int count = static_cast<int>(founders.size());
        return std::make_shared<const proposal>(proposal{.epoch = 1, .group = {std::move(founders), count}});
    }

    // Each of these is followed by advance().

    void begin(call next, instant now) {
        own_.now = now;
        call_.emplace(std::move(next), now);
        ++calls_;
        if (out_) return fail(left_out);
        if (unreported_ == call_->kind) return succeed();
        if (unreported_ && call_->kind != activity::shrink) return fail(changed);
        if (now >= call_->deadline) return fail(too_late);
        if (!election_.won()) election_.restart();
        if (leader_) leader_->hurry();
    }

    // The call, if there is one.
    void fail(std::string why) {
        if (call_) outcome_ = {nullptr, std::move(why)};
        call_.reset();
    }

    // Makes process 0's admit() fail in all members, once all have called.
    void object(std::string why) {
        if (call_) call_->objection = std::move(why);
        if (leader_) leader_->hurry();
    }

    void receive(const message& got, instant now) {
        own_.now = now;
        std::visit([&](const auto& body) { dispatch(got, body); }, got.body);
    }

    // Its port refuses connections.
    void died(member_id id) {
        own_.dead.insert(id);
        settle(id);
    }

    // Its port takes connections and closes them, as it does for one that has another secret.
    void rejected_by(member_id id) {
        if (call_ && std::erase_if(call_->contacts, [&](const contact& each) { return each.id == id; }) > 0)
            call_->rejected = true;
    }

    void advance(instant now) {
        own_.now = now;
        for (advance_parts(); !own_.to_self.empty(); advance_parts()) {
            const message next = std::move(own_.to_self.front());
            own_.to_self.pop_front();
            receive(next, now);
        }
        if (call_ && now >= call_->deadline)
            fail(too_late + (call_->obstacle.empty() ? "" : ": " + call_->obstacle));
    }

    // When advance() is due if nothing happens.
    instant next_time() const noexcept {
        instant next = call_ ? call_->deadline : never;
        if (call_ && own_.epoch() == 0) next = std::min(next, call_->next_application);
        if (out_) return next;
        if (dismisses()) next = std::min(next, next_dismissal_);
        if (patience()) next = std::min(next, election_.next_time());
        if (leader_) next = std::min(next, leader_->next_time());
        for (const auto& [asker, each] : relays_)
            next = std::min({next, each.next_word, each.part.next_time()});
        return next;
    }

    std::vector<envelope> take_outgoing() noexcept { return std::exchange(own_.outgoing, {}); }
    std::optional<outcome> take_outcome() noexcept { return std::exchange(outcome_, std::nullopt); }

    // The latest decision; null once it is out.
    const proposal* latest() const noexcept { return out_ ? nullptr : own_.latest.value.get(); }

private:
    static constexpr const char* too_late = "the limit has passed";
    static constexpr const char* left_out =
        "this process has been left out: the others have gone on without it";
    static constexpr const char* changed =
        "a call that this process gave up has changed the group after all: repeat it, or call shrink()";
    static constexpr milliseconds between_applications{50};
    static constexpr milliseconds between_dismissals{500};
    static constexpr std::size_t dismissals_at_once = 32;

    struct running_call : call {
        // A wave past silent members takes up to four times the patience, and a shrink may need two of them
        // after its cutoff. The shortest is several of the scheduler's time slices.
        running_call(call given, instant now) : call(std::move(given)), next_application(now) {
            const auto limit = std::chrono::duration_cast<milliseconds>(std::max(deadline, now) - now);
            patience = std::clamp(limit / 24, milliseconds(100), milliseconds(2000));
            // However short its limit, a shrink takes nobody for late who has not had time to call.
            cutoff = kind == activity::shrink ? std::max(deadline - limit / 3, now + patience)
                                              : deadline - std::min(limit / 3, patience);
        }

        milliseconds patience;
        instant cutoff;  // from which a shrink waits for nobody, and an admit takes nobody in
        instant next_application;
        std::string obstacle;
        std::string objection;
        bool rejected = false;
    };

    struct relay {
        relay(standing& own, const contact& from, const question& asked, answer for_itself)
            : asker(from), part(own, asked, std::move(for_itself)), next_word(own.now + asked.patience / 4) {}

        contact asker;
        wave part;
        instant next_word;
    };

    // ---- Calls

    void succeed() {
        unreported_.reset();
        outcome_ = {own_.latest.value};
        call_.reset();
    }

    // The shortest among the calls that it knows to be under way.
    std::optional<milliseconds> patience() const noexcept {
        std::optional<milliseconds> least;
        if (own_.now < reminded_until_) least = reminded_patience_;
        if (call_ && own_.epoch() > 0) least = std::min(least.value_or(call_->patience), call_->patience);
        return least;
    }

    // ---- Time

    void advance_parts() {
        if (out_) return;
        if (own_.epoch() == 0) return apply();
        for (auto at = relays_.begin(); at != relays_.end();)
            at = advance_relay(at->second) ? relays_.erase(at) : std::next(at);
        advance_leader();
        if (dismisses() && own_.now >= next_dismissal_) dismiss();
    }

    // True once it has answered.
    bool advance_relay(relay& each) {
        each.part.advance();
        if (each.part.finished()) return own_.send(each.asker, each.part.take_answer()), true;
        if (own_.now < each.next_word) return false;
        own_.send(each.asker, still_asking{each.part.asked().name, own_.number});
        each.next_word = own_.now + each.part.asked().patience / 4 + milliseconds(1);
        return false;
    }

    void advance_leader() {
        if (const auto wanted = patience()) {
            leading_patience_ = *wanted;
            election_.advance(*wanted);
            if (election_.won() && !leader_) leader_.emplace(own_, promised_);
        } else if (!leader_ || !leader_->proposes()) {
            return leader_.reset(), election_.restart();
        }
        if (!leader_) return;
        leader_->advance(leading_patience_, call_ ? call_->objection : "");
        if (call_ && !leader_->news().fatal) hear(leader_->news());
        if (applicant_ && leader_->admits()) leader_->invite(*std::exchange(applicant_, std::nullopt));
        if (const auto senior = leader_->senior()) leader_.reset(), election_.follow(*senior);
    }

    bool dismisses() const noexcept {
        return own_.number == 0 && own_.settled.size() < own_.group().absent.size();
    }

    void dismiss() {
        const std::vector<absentee>& absent = own_.group().absent;
        for (std::size_t seen = 0, sent = 0; seen < absent.size() && sent < dismissals_at_once; ++seen) {
            const contact& next = absent[dismissed_++ % absent.size()].who;
            if (!own_.settled.contains(next.id)) own_.send(next, dismissal{}), ++sent;
        }
        next_dismissal_ = own_.now + between_dismissals;
    }

    void settle(member_id id) {
        const auto is_it = [&](const absentee& each) { return each.who.id == id; };
        if (std::ranges::any_of(own_.group().absent, is_it)) own_.settled.insert(id);
    }

    void apply() {
        if (!call_) return;
        std::erase_if(call_->contacts, [&](const contact& each) { return own_.dead.contains(each.id); });
        if (call_->contacts.empty()) {
            return fail(call_->rejected
                            ? "what listens at the address does not accept its secret"
                            : "nothing listens at the address: its group has ended, or needs WEFT_INTERFACE");
        }
        if (own_.now < call_->next_application) return;
        for (const contact& each : call_->contacts) own_.send(each, application{});
        call_->next_application = own_.now + between_applications;
        call_->obstacle = "the group at the address has not admitted this one";
    }

    // ---- Messages of any epoch

    void dispatch(const message& /*got*/, const decision& made) {
        const proposal* const value = made.chosen.value.get();
        if (out_ || value == nullptr) return;
        // A quorum of all the living may have overruled one whose members have died since they sent this.
        const bool overruled = value->epoch == own_.epoch() + 1 && accepted_.in > made.chosen.in &&
                               accepted_.value->origin != value->origin;
        if (value->epoch > own_.epoch() && !overruled) adopt(made.chosen);
        if (out_ || value->epoch != own_.epoch() || made.end > own_.group().size()) return;
        divide(own_.number + 1, made.end, fan_out, [&](int first, int end) {
            own_.send(own_.member(first), decision{own_.latest, end});
        });
    }

    void dispatch(const message& got, dismissal /*body*/) {
        if (got.epoch > own_.epoch()) leave();
        if (out_) own_.send(got.from, farewell{});
    }

    void dispatch(const message& got, farewell /*body*/) { settle(got.from.id); }

    void dispatch(const message& got, application /*body*/) {
        if (own_.epoch() == 0 || own_.group().members.empty()) return;
        if (own_.group().number_of(got.from.id)) return own_.send(got.from, decision{own_.latest});
        if (own_.member(0).id == own_.self.id) return void(applicant_ = got.from);
        if (got.epoch < own_.epoch())  // which each step raises, so that it cannot go round in circles
            own_.outgoing.push_back({own_.member(0), {got.from, own_.epoch(), application{}}});
    }

    void dispatch(const message& got, const invitation& offer) {
        if (own_.epoch() == 0 && call_ && own_.now < call_->cutoff)
            own_.send(got.from, enrolment{got.epoch, offer.in, call_->party});
    }

    void dispatch(const message& /*got*/, const enrolment& offer) {
        if (leader_) leader_->receive(offer);
    }

    // The rest count only within an epoch. Whoever is behind is brought up to date.
    void dispatch(const message& got, const auto& body) {
        if (got.epoch < own_.epoch()) {
            if (got.from.id == own_.self.id || !needs_decision(body)) return;
            own_.send(got.from, decision{own_.latest});
            for_each_wave([&](wave& each) { each.ask_again(got.from.id); });
        } else if (!out_ && got.epoch > own_.epoch()) {
            own_.send(got.from, presence{});
        } else if (!out_ && got.epoch > 0) {
            handle(got.from, body);
        }
    }

    // One that only answers has asked nothing, and the decision is on its way to it.
    template <class Body>
    static bool needs_decision(const Body& /*body*/) noexcept {
        return !std::same_as<Body, answer> && !std::same_as<Body, still_asking>;
    }

    // ---- Messages of this epoch

    void handle(const contact& from, const reminder& word) {
        own_.send(from, presence{});
        const auto before = patience();
        if (own_.now >= reminded_until_ || word.patience <= reminded_patience_) {
            reminded_patience_ = std::max(word.patience, milliseconds(1));
            reminded_until_ = own_.now + 3 * reminded_patience_;
        }
        if (patience() != before && !election_.won()) election_.restart();
    }

    void handle(const contact& from, presence /*body*/) { election_.heard(from.id); }

    void handle(const contact& /*from*/, const auto& reply) {
        for_each_wave([&](wave& each) { each.receive(reply); });
    }

    // The acceptor of Paxos.
    void handle(const contact& from, const question& asked) {
        const bool accepts = asked.name.asks == step::accept;
        if (asked.end <= own_.number || asked.end > own_.group().size()) return;
        if (accepts && (!asked.value || asked.value->group.members.empty())) return;
        if (asked.name.in >= promised_) {
            if (call_ && asked.name.in > promised_) hear(asked.news);
            promised_ = asked.name.in;
            if (accepts) accepted_ = {promised_, asked.value};
        }
        answer own{.first = own_.number, .members = {activity::idle}, .promised = promised_};
        if (!accepts) own.accepted = accepted_;
        if (call_) {
            own.members = {call_->kind};
            if (asked.name.asks == step::collect) own.gathered = {{calls_, call_->data}};
            own.time_left = std::chrono::ceil<milliseconds>(call_->cutoff - own_.now);
        }
        relays_.erase(from.id);
        relays_.try_emplace(from.id, own_, from, asked, std::move(own));
    }

    void hear(const obstacle& news) {
        if (news.fatal && call_->kind != activity::shrink) return fail(news.words);
        if (!news.words.empty()) call_->obstacle = news.words;
    }

    void for_each_wave(function_ref<void(wave&)> visit) {
        if (leader_ && leader_->current() != nullptr) visit(*leader_->current());
        for (auto& [asker, each] : relays_) visit(each.part);
    }

    // ---- Epochs

    void end_epoch() {
        relays_.clear();
        leader_.reset();
        election_.restart();
        promised_ = {}, accepted_ = {}, reminded_until_ = {};
        own_.dead.clear();
    }

    void leave() {
        end_epoch();
        out_ = true;
        fail(left_out);
    }

    void adopt(const vote& chosen) {
        const proposal& value = *chosen.value;
        const std::optional<int> number = value.group.number_of(own_.self.id);
        end_epoch();
        own_.latest = chosen;
        if (!number) return leave();
        own_.number = *number;
        for (const member_id each : std::exchange(own_.settled, {})) settle(each);
        next_dismissal_ = own_.now;

        if (value.call == activity::shrink || value.call == activity::admit) {
            unreported_ = value.call;
            if (call_ && call_->kind == value.call) return succeed();
            if (call_ && call_->kind != activity::shrink) fail(changed);
        } else if (call_ && *number < std::ssize(value.gathered) &&
                   value.gathered[static_cast<std::size_t>(*number)].call == calls_) {
            succeed();
        }
    }

    standing own_;
    bool out_ = false;

    std::optional<running_call> call_;
    std::uint64_t calls_ = 0;
    std::optional<outcome> outcome_;
    std::optional<activity> unreported_;  // a change that no call here has returned

    ballot promised_;
    vote accepted_;
    std::map<member_id, relay> relays_;  // by who has asked

    election election_{own_};
    instant reminded_until_{};
    milliseconds reminded_patience_{};
    std::optional<leader> leader_;
    milliseconds leading_patience_{};
    std::optional<contact> applicant_;  // the latest

    instant next_dismissal_{};
    std::size_t dismissed_ = 0;
};

}  // namespace weft::detail::membership
