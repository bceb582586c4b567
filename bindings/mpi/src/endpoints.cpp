// Endpoints by hand: more ranks for a process's threads, and MPI on the communicators of a C++ program.
#include "lifetime.hpp"

#include <weft/to_mpi.hpp>

#include <deque>
#include <future>
#include <numeric>

namespace weft_mpi {
namespace {

// Ranks that one call of MPIX_Comm_create_endpoints has given this process.
struct added_endpoints {
    added_endpoints(const weft::bootstrap& others, int count) : endpoints(others, count) {}

    weft::endpoint_set endpoints;
    std::deque<rank_state> ranks;
};

struct registry {
    std::mutex mutex;
    std::vector<added_endpoints*> open;
    std::vector<added_endpoints*> closed;  // handles may still refer to them
    std::multimap<const weft::endpoint*, rank_state*> ranks;
};

// It outlives static objects, whose destructors may call MPI.
registry& known() {
    static auto& all = *new registry;
    return all;
}

// The ranks of `leaders` stand for processes.
weft::bootstrap bootstrap_on(weft::comm& leaders) {
    const auto allgather = [&leaders](std::span<const std::byte> own) {
        std::vector<std::size_t> sizes(static_cast<std::size_t>(leaders.size()));
        leaders.allgather(std::array{own.size()}, sizes);
        std::vector<std::byte> packed(std::reduce(sizes.begin(), sizes.end()));
        leaders.allgatherv(own, packed, sizes);
        std::vector<std::vector<std::byte>> all;
        for (const std::byte* next = packed.data(); const std::size_t size : sizes)
            all.emplace_back(next, next + size), next += size;
        return all;
    };
    return {leaders.rank(), leaders.size(), allgather};
}

added_endpoints* add_endpoints(weft::comm& leaders, int count) {
    auto* const made = new added_endpoints(bootstrap_on(leaders), count);
    const std::scoped_lock lock(known().mutex);
    known().open.push_back(made);
    return made;
}

// The ranks that follow one another in `parent`, within this rank's process. A set numbers its ranks by
// process, so only they can share one.
weft::comm adjacent_ranks(weft::comm& parent) {
    weft::comm process = parent.split_by_process();
    return process.split(parent.rank() - process.rank());
}

MPI_Comm publish_endpoint(added_endpoints& added, int index, int level, const communicator& parent) {
    weft::endpoint& endpoint = added.endpoints[index];
    const weft::agent me(endpoint);
    endpoint.set_thread_level(level_for(level));
    std::unique_lock lock(known().mutex);
    rank_state& rank = added.ranks.emplace_back(endpoint, level, false);
    lock.unlock();
    enlist(rank);
    endpoint.world().set_name("endpoints");
    const auto made = std::make_shared<communicator>(rank, endpoint.world());
    made->set_handler(parent.handler());
    return publish(made);
}

void create_endpoints(const communicator& parent, int count, const info* hints, MPI_Comm* made) {
    parent.require_intra();
    const std::span handles = array_of(made, count, "endpoints");
    const bool funneled = hints != nullptr && hints->get("thread_level") == "MPI_THREAD_FUNNELED";

    weft::comm adjacent = adjacent_ranks(parent.core());
    std::vector<int> counts(static_cast<std::size_t>(adjacent.size()));
    adjacent.allgather(std::array{count}, counts);
    const auto total = std::min<long long>(std::accumulate(counts.begin(), counts.end(), 0LL), INT_MAX);

    // The first of them makes the set. If it is refused, it is in every process, and the others hear why.
    std::optional leaders = parent.core().subset(adjacent.rank() == 0);
    std::array<std::uintptr_t, 1> address{};
    std::vector<char> failure;
    try {
        if (leaders) address[0] = bits_of(add_endpoints(*leaders, static_cast<int>(total)));
    } catch (const weft::error&) {
        std::ranges::copy(current_error().text, std::back_inserter(failure));
    }
    adjacent.broadcast_resize(failure, 0);
    if (!failure.empty()) refuse(MPI_ERR_OTHER, std::string_view(failure.data(), failure.size()));
    adjacent.broadcast(address, 0);

    auto& added = *handle_from<added_endpoints*>(address[0]);
    for (int index = std::reduce(counts.begin(), counts.begin() + adjacent.rank()); MPI_Comm & each : handles)
        each = publish_endpoint(added, index++, funneled ? MPI_THREAD_FUNNELED : MPI_THREAD_MULTIPLE, parent);
}

// An endpoint may have the address of one that is gone. That one's communicators refuse every call.
bool is_current(rank_state& rank) {
    try {
        rank.alone.irecv(std::span<std::byte>(), weft::no_rank).wait();
        return true;
    } catch (const weft::error& failure) {
        if (failure.code() != weft::errc::not_attached) throw;
        return false;
    }
}

rank_state& rank_at(weft::endpoint& endpoint) {
    const std::scoped_lock lock(known().mutex);
    const auto [first, last] = known().ranks.equal_range(&endpoint);
    if (first != last && is_current(*std::prev(last)->second)) return *std::prev(last)->second;
    const bool shared = endpoint.thread_level() == weft::thread_level::multiple;
    auto* const made = new rank_state(endpoint, shared ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED, true);
    return *known().ranks.emplace(&endpoint, made)->second;
}

}  // namespace

void enlist(rank_state& rank) {
    const std::scoped_lock lock(known().mutex);
    known().ranks.emplace(&rank.endpoint, &rank);
}

// Processes need not have made them in the same order, so each closes on a thread of its own.
void close_added_endpoints() {
    const std::scoped_lock lock(known().mutex);
    std::vector<std::future<void>> closing;
    for (added_endpoints* each : std::exchange(known().open, {})) {
        known().closed.push_back(each);
        closing.push_back(std::async(std::launch::async, [each] {
            each->endpoints.close();
            for (rank_state& rank : each->ranks) rank.finalized = true, rank.drop_orphans();
        }));
    }
    for (std::future<void>& each : closing) each.get();
}

WEFT_MPI_NAMED_ENTRY(MPIX_Comm_create_endpoints, 4, create_endpoints);

}  // namespace weft_mpi

MPI_Comm weft::to_mpi(comm& lent) {
    using namespace weft_mpi;
    rank_state& rank = rank_at(lent.endpoint());
    if (const rank_state* const own = running_rank(); own == nullptr || own->lent) {
        weft_mpi::this_thread.own = &rank;
        weft_mpi::this_thread.world = nullptr;
    }
    return publish(std::make_shared<communicator>(rank, lent));
}
