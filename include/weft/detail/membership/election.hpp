// Finds a member with a lower number that answers, and keeps reminding it. One that finds none leads.
//
// Nothing but progress depends on there being only one leader.
#pragma once

#include <weft/detail/membership/standing.hpp>

namespace weft::detail::membership {

class election {
public:
    explicit election(standing& own) noexcept : own_(own) {}

    bool won() const noexcept { return won_; }
    instant next_time() const noexcept { return won_ ? never : deadline_; }

    void restart() noexcept {
        asked_.clear();
        tried_ = 0, width_ = 1;
        answered_ = won_ = false;
    }

    void heard(member_id id) {
        const auto found = std::ranges::find(asked_, id, [&](int each) { return own_.member(each).id; });
        if (found != asked_.end()) follow(*found);
    }

    void follow(int senior) {
        restart();
        asked_ = {senior};
        answered_ = true;
    }

    void advance(milliseconds patience) {
        if (won_) return;
        std::erase_if(asked_, [&](int each) { return own_.is_dead(each); });
        if (!asked_.empty() && own_.now < deadline_) return;
        if (!std::exchange(answered_, false) || asked_.empty()) choose_next();
        won_ = asked_.empty();
        for (const int each : asked_) own_.send(own_.member(each), reminder{patience});
        deadline_ = own_.now + patience;
    }

private:
    // The dead are passed at once, one by one. The silent cost a wait, so more and more share it.
    static constexpr std::size_t widening = 16;
    static constexpr std::size_t widest = 256;

    // Half the own number comes first, which makes a tree. Then all, downwards, so that few pass the same
    // dead.
    void choose_next() {
        if (!asked_.empty() && tried_ > 1) width_ = std::min(width_ * widening, widest);
        for (asked_.clear(); asked_.size() < width_ && tried_ <= own_.number; ++tried_) {
            const int half = own_.number / 2;
            const int next = tried_ == 0 ? half : own_.number - tried_;
            if (next < own_.number && (tried_ == 0 || next != half) && !own_.is_dead(next))
                asked_.push_back(next);
        }
    }

    standing& own_;
    std::vector<int> asked_;
    instant deadline_{};
    int tried_ = 0;
    std::size_t width_ = 1;
    bool answered_ = false;
    bool won_ = false;
};

}  // namespace weft::detail::membership
