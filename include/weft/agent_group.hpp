// Many threads in one operation.
#pragma once

#include <weft/detail/api/comm_calls.hpp>
#include <weft/detail/api/thread_calls.hpp>
#include <weft/error.hpp>

#ifndef WEFT_SEPARATE_COMPILATION
#include <weft/detail/progress/thread_calls.hpp>
#endif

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

        explicit operator bool() const noexcept { return core_.group != nullptr; }
        int index() const noexcept { return core_.index; }

        // For the library.
        const detail::group_member& core() const noexcept { return core_; }

    private:
        friend agent_group;
        explicit member(detail::group_member core) noexcept : core_(core) {}

        detail::group_member core_;
    };

    explicit agent_group(int size) : size_(size) {
        if (size < 1)
            detail::raise(errc::invalid_argument, "agent_group: ", size, " members; it needs at least 1");
        if (size > max_size)
            detail::raise(errc::limit_exceeded, "agent_group: ", size, " members; the most is ", max_size);
        state_ = detail::make_group(size);
    }
    agent_group(agent_group&&) = delete;

    // Cancels the operations that some member has yet to call.
    ~agent_group() { detail::destroy_group(state_); }

    int size() const noexcept { return size_; }

    member operator[](int index) {
        if (index < 0 || index >= size()) {
            detail::raise(errc::invalid_argument, "agent_group: index ", index, " is not among the ", size(),
                          " members");
        }
        return member({state_, index});
    }

private:
    int size_;
    detail::group_state* state_ = nullptr;
};

}  // namespace weft
