// Who is in a communicator. Its ranks in one process share one copy, and with it their team.
#pragma once

#include <weft/detail/api/set_calls.hpp>
#include <weft/detail/collectives/team.hpp>
#include <weft/detail/transport/router.hpp>

namespace weft::detail {

class rank_map {
public:
    [[gnu::cold]] rank_map(std::uint64_t id, std::vector<int> members, const job_map& job,
                           const local_endpoints& process, bool tuned)
        : context(id), size(static_cast<int>(members.size())), first(members.front()) {
        std::vector<engine*> here;
        std::unordered_map<int, int> ranks_in;
        bool consecutive = true;
        for (int rank = 0, previous = -1; rank < size; ++rank) {
            const int world_rank = members[static_cast<std::size_t>(rank)];
            const int holder = job.process_of(world_rank);
            widest = std::max(widest, ++ranks_in[holder]);
            if (std::exchange(previous, holder) != holder) {
                consecutive = consecutive && ranks_in[holder] == 1;
                if (holder == job.process) own_process = static_cast<int>(starts.size());
                starts.push_back(rank);
            }
            if (holder != job.process) continue;
            local_ranks.push_back(rank);
            here.push_back(&process.find(world_rank)->owner);
        }
        consecutive ? starts.push_back(size) : starts.clear();
        if (tuned && widest > 1) local_team.emplace(std::move(here));
        const auto gap = [](int a, int b) { return b != a + 1; };
        if (std::ranges::adjacent_find(members, gap) != members.end()) listed = std::move(members);
    }

    int world_rank(int rank) const noexcept {
        return listed.empty() ? first + rank : listed[static_cast<std::size_t>(rank)];
    }

    // Of a rank of this process, in its team.
    int local_index(int rank) const noexcept {
        return static_cast<int>(std::lower_bound(local_ranks.begin(), local_ranks.end(), rank) -
                                local_ranks.begin());
    }

    bool in_one_process() const noexcept { return std::ssize(local_ranks) == size; }

    // One object for the ranks of this process to share, which the first to ask makes.
    template <class T>
    std::shared_ptr<T> attachment(std::invocable auto make) const {
        const std::scoped_lock lock(mutex_);
        if (!attachment_) attachment_ = make();
        return std::static_pointer_cast<T>(attachment_);
    }

    const std::uint64_t context;
    const int size;
    const int first;               // the world rank of rank 0
    std::vector<int> listed;       // all world ranks, unless they are consecutive
    std::vector<int> local_ranks;  // those in this process
    std::vector<int> starts;       // see `hierarchy`; empty unless each process has consecutive ranks
    int own_process = 0;           // in `starts`
    int widest = 0;
    std::optional<team> local_team;  // only if some process has several ranks

private:
    mutable std::mutex mutex_;
    mutable std::shared_ptr<void> attachment_;
};

// Lets the ranks of a process find the map that the first of them made.
class rank_map_registry {
public:
    // Each of the map's local ranks calls this once, and the last takes it off the registry.
    std::shared_ptr<rank_map> share(std::uint64_t context, function_ref<std::shared_ptr<rank_map>()> make) {
        const std::scoped_lock lock(mutex_);
        auto& [map, takers] = waiting_[context];
        if (!map) map = make();
        return ++takers < map->local_ranks.size() ? map : waiting_.extract(context).mapped().first;
    }

private:
    std::mutex mutex_;
    std::unordered_map<std::uint64_t, std::pair<std::shared_ptr<rank_map>, std::size_t>> waiting_;
};

}  // namespace weft::detail
