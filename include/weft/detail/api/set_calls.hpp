// Where a profile stops being a type, and the cores of endpoint sets, endpoints and agents.
#pragma once

#include <weft/binding.hpp>
#include <weft/detail/api/comm_calls.hpp>
#include <weft/observer.hpp>

#include <stop_token>

namespace weft::detail {

class agent_core;
class link;
class process;
struct endpoint_state;

struct profile_switches {
    bool network;
    bool wildcards;
    bool tags;
    bool shared_endpoints;
    bool one_sided;
    bool tuned_collectives;
};

// Appends the overlay's link, then one for each endpoint.
using link_factory = void (*)(int processes, int endpoints, std::vector<std::unique_ptr<link>>& links);

// The core names neither the network nor one-sided access, so a profile without them links neither.
struct profile_data {
    profile_switches switches;
    std::array<plan_function, collective_count> plans{};  // null where the library's own is used
    link_factory make_links = nullptr;
    void (*plug_in)(process&) = nullptr;
};

template <class Unused = void>
void make_ucx_links(int processes, int endpoints, std::vector<std::unique_ptr<link>>& links);
void plug_in_active_messages(process&);

struct observer_ref {
    void* observer = nullptr;  // null for null_observer
    void (*on_start)(void*, const observed_operation&) = nullptr;
    void (*on_end)(void*, const observed_operation&) = nullptr;
};

// Which process holds which world ranks.
struct job_map {
    int process = 0;          // this one
    std::vector<int> starts;  // each process's first world rank, and then the size of the world
    std::vector<int> hosts;   // for each process, the first process on its host

    int processes() const noexcept { return static_cast<int>(hosts.size()); }
    int world_size() const noexcept { return starts.back(); }
    int start(int of) const noexcept { return starts[static_cast<std::size_t>(of)]; }
    int count(int of) const noexcept { return start(of + 1) - start(of); }

    int process_of(int world_rank) const noexcept {
        return static_cast<int>(std::upper_bound(starts.begin(), starts.end(), world_rank) - starts.begin()) -
               1;
    }
};

// No constructor, of which Clang would emit only one of the two symbols.
std::shared_ptr<process> start_process(const profile_data&, const bootstrap&, std::optional<int> count,
                                       const options&);

class set_handle {
public:
    explicit set_handle(std::shared_ptr<process> started) noexcept : process_(std::move(started)) {}
    set_handle(set_handle&&) = delete;
    ~set_handle() { leave(); }

    const job_map& map() const noexcept;
    endpoint_state& endpoint(int index) const noexcept;

    std::string describe() const;
    void close();
    void leave() noexcept;  // close(), or an abort while an exception unwinds

    // Runs body(index, on_throw) on a thread for each endpoint. It calls on_throw() where it catches.
    void run(function_ref<void(int, function_ref<void()>)> body) const;
    void lend(const std::stop_token& stop) const;

private:
    std::shared_ptr<process> process_;
    int exceptions_ = std::uncaught_exceptions();
};

enum class predefined { world, process, leaders };

comm_handle predefined_comm(endpoint_state&, predefined);
void set_observer(endpoint_state&, const observer_ref&) noexcept;
thread_level thread_level_of(const endpoint_state&) noexcept;
void set_thread_level_of(endpoint_state&, thread_level);
progress_level progress_level_of(const endpoint_state&) noexcept;
bool is_checking(const endpoint_state&) noexcept;

// `type` tells apart the agents of different profiles.
agent_core* attach(endpoint_state&, const binding& wish, void* agent, const void* type);
void detach(agent_core*) noexcept;
const binding& granted_to(const agent_core&) noexcept;
void* newest_agent(const void* type) noexcept;

}  // namespace weft::detail
