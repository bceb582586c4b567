// What every chapter of a communicator's interface stands on: its ranks, and the handle on its core.
#pragma once

#include <weft/agent_group.hpp>
#include <weft/detail/api/comm_calls.hpp>

#include <string_view>
#include <utility>

namespace weft {

class comm_base {
public:
    using member = agent_group::member;

    // For the library.
    explicit comm_base(detail::comm_handle core) noexcept : core_(std::move(core)) {}
    const detail::comm_handle& core() const noexcept { return core_; }

    int rank() const noexcept { return core_.rank(); }
    int size() const noexcept { return core_.size(); }
    int world_rank(int rank) const { return core_.call<&calls::world_rank>("world_rank", rank); }

    // Local. Errors, deadlock reports and traces call it by this name.
    void set_name(std::string_view name) { core_.call<&calls::set_name>("set_name", name); }

    // Tells every rank of the job why; their pending and later calls fail with errc::aborted. Any thread may.
    void abort(std::string_view why) noexcept {
        if (size() != 0) core_.call<&calls::abort>("abort", why);
    }

    // abort(why), and then throws errc::aborted.
    [[noreturn]] void fail(std::string_view why) {
        core_.call<&calls::fail>("fail", why);
        __builtin_unreachable();
    }

    // Starts an operation that is made of others: see <weft/composite.hpp>. Those of one comm take their
    // first steps in the order of these calls. `name` is a literal, for errors, reports and traces. In a
    // group, member 0's steps are taken once all have called with the same name and `arguments`, a digest of
    // their choice.
    request compose(const char* name, std::shared_ptr<composite> steps, member who = {},
                    std::uint64_t arguments = 0) {
        return core_.call<&calls::compose>(name, name, std::move(steps), who.core(), arguments);
    }

protected:
    using calls = detail::comm_calls;

    detail::comm_handle core_;
};

}  // namespace weft
