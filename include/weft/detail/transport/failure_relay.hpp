// Whom a process tells that its job has failed. It does no I/O.
//
// The processes form a ring. The first to know answers for all of it, and hands stretches of 1, 2, 4, ...
// processes to the neighbours at which they start, who do likewise. One that does not answer in time may be
// computing, stopped or dead, so its stretch is divided again without it. Only that opens connections.
#pragma once

#include <weft/detail/api/function_ref.hpp>
#include <weft/detail/base/wire.hpp>
#include <weft/detail/progress/sleeper.hpp>

#include <map>
#include <optional>

namespace weft::detail {

class failure_relay {
public:
    // Goes with the failure. Both are lengths of stretches.
    struct notice {
        int asked;     // from its receiver on
        int promised;  // from its sender on
    };

    // Several of the scheduler's time slices. Through 4,096 silent processes, it adds up to 0.6 s.
    static constexpr clock::duration answer_time = 50ms;

    failure_relay(int rank, int size) noexcept : rank_(rank), size_(size) {}

    // A neighbour is told in any case, or it would take the end of its connection for a death.
    void add_neighbour(int process) { contact_of(process).neighbour = true; }

    [[gnu::cold]] void heard(int from, notice got) {
        expect(got.asked >= 0 && got.asked <= size_ && got.promised >= 1 && got.promised <= size_,
               "it names more processes than the job has");
        contact& sender = contact_of(from);
        sender.theirs = {std::max(sender.theirs.asked, got.asked),
                         std::max(sender.theirs.promised, got.promised)};
        stretch_ = std::max({stretch_, got.asked, 1});
    }

    // Once the job has failed. True if it waits for an answer, and must be called again.
    [[gnu::cold]] bool advance(clock::time_point now, function_ref<void(int, notice)> send) {
        if (stretch_ == 0) stretch_ = size_;
        divide(0, stretch_);
        bool waits = false;
        int covered = 0;  // up to this distance, by the promises of those that are no farther than `each`
        for (auto& [distance, each] : contacts_) {
            if (each.theirs.promised > 0) covered = std::max(covered, distance + each.theirs.promised);
            const int asked = covered < distance + each.stretch ? each.stretch : 0;
            const bool asks = asked > each.ours.asked;
            const bool greets = each.neighbour && each.theirs.promised == 0 && each.ours.promised == 0;
            const bool answers = each.theirs.asked > std::max(each.ours.promised, 1);
            if (asks || greets || answers) send((rank_ + distance) % size_, each.ours = {asked, stretch_});
            // A stretch of one needs no answer, but a new connection needs the time.
            if (asks && (asked > 1 || !each.neighbour)) each.deadline = now + answer_time;
            if (asked == 0) each.deadline.reset();
            if (each.deadline && now >= *each.deadline) each.deadline.reset(), divide(distance, asked);
            waits |= each.deadline.has_value();
        }
        return waits;
    }

private:
    struct contact {
        bool neighbour = false;
        int stretch = 0;  // that it is to answer for
        notice ours{};
        notice theirs{};
        std::optional<clock::time_point> deadline;
    };

    contact& contact_of(int process) { return contacts_[(process - rank_ + size_) % size_]; }

    // Among all of a stretch but its first.
    void divide(int first, int length) {
        for (int step = 1; step < length; step *= 2) {
            int& stretch = contacts_[first + step].stretch;
            stretch = std::max(stretch, std::min(step, length - step));
        }
    }

    const int rank_;
    const int size_;
    int stretch_ = 0;                  // that this process answers for; none until it is told
    std::map<int, contact> contacts_;  // by their distance ahead
};

}  // namespace weft::detail
