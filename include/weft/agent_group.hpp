// Many threads in one operation.
#pragma once

#include <weft/error.hpp>
#include <weft/progress/crew.hpp>

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

namespace weft {

// Threads of one process that carry out one operation together on behalf of one rank. Each makes the same
// call on the same comm object, passing its own group[i] last; a member's nth call joins operation n.
//
// Member 0 is an agent of that comm's endpoint, and its call fixes the operation's place in message and
// collective order. The others need not be attached; those that are, and block, lend their endpoints as
// further lanes. Buffers are touched only after every member has called.
//
// Nonblocking forms give each member a request of its own, and one thread may make the calls of several
// members. None completes before all have called, or needs another to wait. One member's error fails them
// all. Results never depend on a group or its size; other ranks may use another size, or none.
class agent_group {
public:
    static constexpr int max_size = 1 << 16;

    // Default-constructed: the calling thread, on its own.
    class member {
    public:
        member() = default;

        explicit operator bool() const noexcept { return group_ != nullptr; }
        int index() const noexcept { return index_; }

        // For the library: the operation that this member's next call joins.
        std::shared_ptr<detail::crew> next_crew(std::shared_ptr<detail::station> home) const {
            return group_->next_crew(index_, std::move(home));
        }

    private:
        friend agent_group;
        member(agent_group& group, int index) noexcept : group_(&group), index_(index) {}

        agent_group* group_ = nullptr;
        int index_ = 0;
    };

    explicit agent_group(int size) {
        if (size < 1)
            detail::raise(errc::invalid_argument, "agent_group: ", size, " members; it needs at least 1");
        if (size > max_size)
            detail::raise(errc::limit_exceeded, "agent_group: ", size, " members; the most is ", max_size);
        calls_.resize(static_cast<std::size_t>(size));
    }
    agent_group(agent_group&&) = delete;

    // Cancels the operations that some member has yet to call.
    ~agent_group() {
        for (const auto& [crew, missing] : forming_) {
            crew->resign(
                {errc::cancelled, "weft: agent group: it was destroyed before all members had called"},
                missing);
        }
    }

    int size() const noexcept { return static_cast<int>(calls_.size()); }

    member operator[](int index) {
        if (index < 0 || index >= size()) {
            detail::raise(errc::invalid_argument, "agent_group: index ", index, " is not among the ", size(),
                          " members");
        }
        return {*this, index};
    }

private:
    struct forming {
        std::shared_ptr<detail::crew> crew;
        int missing;
    };

    std::shared_ptr<detail::crew> next_crew(int index, std::shared_ptr<detail::station> home) {
        const std::scoped_lock lock(mutex_);
        std::uint64_t& calls = calls_[static_cast<std::size_t>(index)];
        const std::size_t place = calls - formed_;
        if (place == forming_.size())
            forming_.push_back({std::make_shared<detail::crew>(size(), std::move(home)), size()});
        ++calls;
        std::shared_ptr<detail::crew> joined = forming_[place].crew;
        if (--forming_[place].missing == 0) {
            forming_.pop_front();
            ++formed_;
        }
        return joined;
    }

    std::mutex mutex_;
    std::vector<std::uint64_t> calls_;  // by each member
    std::uint64_t formed_ = 0;          // operations that all have called
    std::deque<forming> forming_;
};

}  // namespace weft
