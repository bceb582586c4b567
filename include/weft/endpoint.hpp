// A rank.
#pragma once

#include <weft/comm.hpp>
#include <weft/profile.hpp>
#include <weft/runtime/process.hpp>

#include <numeric>
#include <optional>
#include <vector>

namespace weft {

// It owns its matching state and, in a job of several processes, a UCX worker. Messages that arrive before
// any thread attaches are kept.
template <profile Profile>
class basic_endpoint {
public:
    // For the library.
    basic_endpoint(detail::process<Profile>& owner, int index)
        : owner_(owner),
          state_(owner.endpoints[static_cast<std::size_t>(index)]),
          index_(index),
          world_(consecutive(0, 0, owner.job.starts.back())),
          process_(consecutive(1, owner.job.start(owner.job.process), owner.job.count(owner.job.process))) {
        if (index == 0) leaders_.emplace(make_leaders());
    }
    std::shared_ptr<detail::station> station() const {
        return owner_.share(static_cast<detail::station&>(state_.messaging));
    }

    basic_endpoint(basic_endpoint&&) = delete;

    // In its set, and its rank in process().
    int index() const noexcept { return index_; }

    // All endpoints, by process and then by index.
    basic_comm<Profile>& world() noexcept { return world_; }

    // The endpoints of this process.
    basic_comm<Profile>& process() noexcept { return process_; }

    // Endpoint 0 of each process that has one, in order; null at the other endpoints.
    basic_comm<Profile>* leaders() noexcept { return leaders_ ? &*leaders_ : nullptr; }

    weft::thread_level thread_level() const noexcept { return state_.messaging.level(); }

    // Local; operations may be pending. Called by an agent, outside handlers, or by any thread while there is
    // none. Lowering fails while several agents remain.
    void set_thread_level(weft::thread_level level) {
        static_assert(Profile::shared_endpoints,
                      "the level is always funneled: the profile's `shared_endpoints` is false");
        state_.messaging.set_level(level);
    }

    weft::progress_level progress_level() const noexcept {
        if (!state_.messaging.unattended()) return progress_level::on_call;
        return owner_.shared.lenders.count > 0 ? progress_level::asynchronous : progress_level::process;
    }

    // The profile's observer. Read it while no thread drives the endpoint, or as its only agent.
    typename Profile::observer& observer() noexcept { return state_.observer; }

private:
    basic_comm<Profile> consecutive(std::uint64_t serial, int first, int count) {
        const auto members = [&] {
            std::vector<int> ranks(static_cast<std::size_t>(count));
            std::iota(ranks.begin(), ranks.end(), first);
            return ranks;
        };
        const int rank = state_.messaging.world_rank() - first;
        return {*this, detail::make_comm(owner_, state_, detail::make_context(first, serial), rank, members)};
    }

    basic_comm<Profile> make_leaders() {
        std::vector<int> members(owner_.job.starts);
        members.erase(std::unique(members.begin(), members.end()), members.end());
        members.pop_back();
        const auto rank = std::ranges::find(members, state_.messaging.world_rank()) - members.begin();
        return {*this, detail::make_comm(owner_, state_, detail::make_context(0, 2), static_cast<int>(rank),
                                         [&] { return members; })};
    }

    detail::process<Profile>& owner_;
    detail::endpoint_state<Profile>& state_;
    int index_;
    basic_comm<Profile> world_;
    basic_comm<Profile> process_;
    std::optional<basic_comm<Profile>> leaders_;
};

using endpoint = basic_endpoint<default_profile>;

}  // namespace weft
