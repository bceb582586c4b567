// Who is in a communicator. Its ranks in one process share one copy, and with it their team.
#pragma once

#include <weft/collectives/schedule.hpp>
#include <weft/detail/api/set_calls.hpp>
#include <weft/detail/base/hash_map.hpp>
#include <weft/detail/collectives/team.hpp>
#include <weft/detail/transport/router.hpp>

namespace weft::detail {

class host_cards;

class rank_map {
public:
    [[gnu::cold]] rank_map(std::uint64_t id, std::vector<int> members, const job_map& job,
                           const local_endpoints& process, bool tuned)
        : context(id), size(static_cast<int>(members.size())), first(members.front()) {
        std::vector<engine*> here;
        hash_map<int, int> ranks_in;
        bool consecutive = true;
        bool one_host = true;
        const auto host_of = [&](int holder) { return job.hosts[static_cast<std::size_t>(holder)]; };
        for (int rank = 0, previous = -1; rank < size; ++rank) {
            const int world_rank = members[static_cast<std::size_t>(rank)];
            const int holder = job.process_of(world_rank);
            widest = std::max(widest, ++ranks_in[holder]);
            if (std::exchange(previous, holder) != holder) {
                consecutive = consecutive && ranks_in[holder] == 1;
                one_host = one_host && host_of(holder) == host_of(job.process);
                if (holder == job.process) own_process = static_cast<int>(starts.size());
                starts.push_back(rank);
            }
            if (holder != job.process) continue;
            local_ranks.push_back(rank);
            here.push_back(&process.find(world_rank)->owner);
        }
        consecutive ? starts.push_back(size) : starts.clear();
        if (tuned && widest > 1) local_team.emplace(std::move(here), !in_one_process());
        suits_host_cards = tuned && consecutive && one_host && !in_one_process();
        if (local_team && consecutive) card_capacity = team::capacity;
        if (!local_team && suits_host_cards) card_capacity = capacity_between(size);
        const auto gap = [](int a, int b) { return b != a + 1; };
        if (std::adjacent_find(members.begin(), members.end(), gap) != members.end())
            listed = std::move(members);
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

    // These three need `starts`.
    int processes() const noexcept { return static_cast<int>(starts.size()) - 1; }
    int process_of(int rank) const noexcept {
        return static_cast<int>(std::upper_bound(starts.begin(), starts.end(), rank) - starts.begin()) - 1;
    }

    // Runs `build` with the first rank of each process as the schedule's ranks.
    void among_processes(schedule& s, auto build) const {
        s.among(
            own_process, processes(), [this](int of) { return starts[static_cast<std::size_t>(of)]; }, build);
    }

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
    std::size_t card_capacity = 0;   // zero where no data goes on cards
    bool suits_host_cards = false;
    std::weak_ptr<host_cards> host;  // set by the first local rank, before a phase of the team

private:
    // Fewer processes have longer cards, since each reads as much in all.
    static std::size_t capacity_between(int processes) noexcept {
        return std::max<std::size_t>(card_tree::fan / static_cast<std::size_t>(processes), 1) *
               team::capacity;
    }

    mutable std::mutex mutex_;
    mutable std::shared_ptr<void> attachment_;
};

// Lets the ranks of a process find what the first of them made, such as their map.
class rank_map_registry {
public:
    // Each of `takers(made)` ranks calls this once, and the last takes it off the registry.
    template <class T>
    std::shared_ptr<T> share(std::uint64_t key, function_ref<std::shared_ptr<T>()> make, auto takers) {
        const std::scoped_lock lock(mutex_);
        auto& [kept, taken] = waiting_[key];
        if (!kept) kept = make();
        auto made = std::static_pointer_cast<T>(kept);
        if (++taken == takers(*made)) waiting_.erase(key);
        return made;
    }

    std::shared_ptr<rank_map> share(std::uint64_t context, function_ref<std::shared_ptr<rank_map>()> make) {
        return share<rank_map>(context, make, [](const rank_map& map) { return map.local_ranks.size(); });
    }

private:
    struct offer {
        std::shared_ptr<void> kept;
        std::size_t taken = 0;
    };

    std::mutex mutex_;
    hash_map<std::uint64_t, offer> waiting_;
};

}  // namespace weft::detail
