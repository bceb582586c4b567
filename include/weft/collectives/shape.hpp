// Who is in a communicator. Its ranks in one process share one copy, and with it their team.
#pragma once

#include <weft/collectives/team.hpp>
#include <weft/detail/function_ref.hpp>
#include <weft/transport/switchboard.hpp>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

namespace weft::detail {

// Which process holds which world ranks.
struct job_map {
    int process = 0;          // this one
    std::vector<int> starts;  // each process's first world rank, and then the size of the world
    std::vector<int> hosts;   // for each process, the first process on its host

    int processes() const noexcept { return static_cast<int>(hosts.size()); }
    int start(int of) const noexcept { return starts[static_cast<std::size_t>(of)]; }
    int count(int of) const noexcept { return start(of + 1) - start(of); }

    int process_of(int world_rank) const noexcept {
        return static_cast<int>(std::ranges::upper_bound(starts, world_rank) - starts.begin()) - 1;
    }
};

// Messages of a communicator carry its context, and those of its collectives the next number. A context is
// made from the world rank of the communicator's rank 0 and a count that this rank keeps: it is never reused.
inline constexpr unsigned world_rank_bits = 24;

constexpr std::uint64_t make_context(int world_rank, std::uint64_t serial) noexcept {
    return (serial << world_rank_bits | static_cast<std::uint64_t>(world_rank)) << 1;
}

class comm_shape {
public:
    comm_shape(std::uint64_t id, std::vector<int> members, const job_map& job, const neighbourhood& process,
               bool tuned)
        : context(id), size(static_cast<int>(members.size())), first(members.front()) {
        std::vector<station*> here;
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
            here.push_back(process.find(world_rank)->endpoint);
        }
        consecutive ? starts.push_back(size) : starts.clear();
        if (tuned && widest > 1) local_team.emplace(std::move(here));
        const auto gap = [](int a, int b) { return b != a + 1; };
        if (std::ranges::adjacent_find(members, gap) != members.end()) listed = std::move(members);
    }

    int world_rank(int rank) const noexcept {
        return listed.empty() ? first + rank : listed[static_cast<std::size_t>(rank)];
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

// Lets the ranks of a process find the shape that the first of them made.
class shape_registry {
public:
    // Each of the shape's local ranks calls this once, and the last takes it off the registry.
    std::shared_ptr<comm_shape> share(std::uint64_t context,
                                      function_ref<std::shared_ptr<comm_shape>()> make) {
        const std::scoped_lock lock(mutex_);
        auto& [shape, takers] = waiting_[context];
        if (!shape) shape = make();
        return ++takers < shape->local_ranks.size() ? shape : waiting_.extract(context).mapped().first;
    }

private:
    std::mutex mutex_;
    std::unordered_map<std::uint64_t, std::pair<std::shared_ptr<comm_shape>, std::size_t>> waiting_;
};

}  // namespace weft::detail
