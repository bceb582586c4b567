// A process's endpoints, and with them its part in a job.
#pragma once

#include <weft/agent.hpp>
#include <weft/bootstrap/bootstrap.hpp>
#include <weft/endpoint.hpp>
#include <weft/options.hpp>

#ifndef WEFT_SEPARATE_COMPILATION
#include <weft/detail/one_sided/active_message_calls.hpp>
#include <weft/detail/transport/ucx/links.hpp>
#endif

#include <concepts>
#include <deque>
#include <stop_token>
#include <utility>

namespace weft {

namespace detail {

template <class Profile, collective Kind>
constexpr plan_function plan_of() noexcept {
    if constexpr (requires(schedule & s, const collective_call& c) {
                      Profile::plan(collective_tag<Kind>{}, s, c);
                  })
        return [](schedule& s, const collective_call& c) { Profile::plan(collective_tag<Kind>{}, s, c); };
    return nullptr;
}

template <profile P, std::size_t... Kinds>
constexpr profile_data data_of(std::index_sequence<Kinds...> /*all*/) noexcept {
    profile_data data{
        {P::network, P::wildcards, P::tags, P::shared_endpoints, P::one_sided, P::tuned_collectives},
        {plan_of<P, collective{Kinds}>()...}};
    if constexpr (P::network) data.make_links = &make_ucx_links<std::void_t<P>>;
    if constexpr (P::one_sided) data.plug_in = &plug_in_active_messages;
    return data;
}

template <profile P>
inline constexpr profile_data profile_data_of = data_of<P>(std::make_index_sequence<collective_count>{});

}  // namespace detail

struct location {
    int process, index;
    bool operator==(const location&) const = default;
};

// Construction and close() are collective over the job's processes, whose counts may differ and may be zero.
// Several sets may be alive at once.
template <profile Profile>
class basic_endpoint_set {
public:
    // WEFT_RANKS_PER_PROCESS endpoints; else this process's share of the cores that it may use.
    basic_endpoint_set() : basic_endpoint_set(options{}) {}
    template <std::same_as<options> Options>  // so that `endpoint_set({})` still means a count
    explicit basic_endpoint_set(const Options& settings)
        : basic_endpoint_set(detail::profile_data_of<Profile>, bootstrap::detect(), std::nullopt, settings) {}

    explicit basic_endpoint_set(int count, const options& settings = {})
        : basic_endpoint_set(bootstrap::detect(), count, settings) {}

    basic_endpoint_set(const bootstrap& others, int count, const options& settings = {})
        : basic_endpoint_set(detail::profile_data_of<Profile>, others, count, settings) {}

    // For the library.
    basic_endpoint_set(const detail::profile_data& profile, const bootstrap& others, std::optional<int> count,
                       const options& settings)
        : core_(start_process(profile, others, count, settings)) {
        for (int index = 0; index < job().count(job().process); ++index)
            endpoints_.emplace_back(core_.endpoint(index), index);
    }

    basic_endpoint_set(basic_endpoint_set&&) = delete;

    // close(), or an abort while an exception unwinds. It prints what close() would throw.
    ~basic_endpoint_set() { core_.leave(); }

    // While no other thread is inside a call: drives every endpoint until all processes have entered and
    // nothing is in flight. Only then are unmatched messages dropped and pending requests cancelled. Agents
    // that remain are detached, and may be destroyed later. Comms, windows and finished requests may be
    // destroyed on any thread, before or after. Throws the job's failure, unless a call in this process has
    // reported it or was the abort().
    void close() { core_.close(); }

    // What each rank of this process waits for, and its unmatched messages. Any thread may ask, at any time.
    std::string describe() const { return core_.describe(); }

    int size() const noexcept { return static_cast<int>(endpoints_.size()); }
    auto begin() noexcept { return endpoints_.begin(); }
    auto end() noexcept { return endpoints_.end(); }

    basic_endpoint<Profile>& operator[](int index) {
        if (index < 0 || index >= size()) {
            detail::raise(errc::invalid_argument, "index ", index, " is not among the ", size(),
                          " endpoints of this set");
        }
        return endpoints_[static_cast<std::size_t>(index)];
    }

    int process_rank() const noexcept { return job().process; }
    int process_count() const noexcept { return job().processes(); }
    int world_size() const noexcept { return job().world_size(); }

    int world_rank(location where) const {
        if (where.process < 0 || where.process >= process_count() || where.index < 0 ||
            where.index >= job().count(where.process)) {
            detail::raise(errc::invalid_argument, "world_rank: there is no endpoint ", where.index,
                          " in process ", where.process);
        }
        return job().start(where.process) + where.index;
    }

    location locate(int world_rank) const {
        if (world_rank < 0 || world_rank >= world_size()) {
            detail::raise(errc::invalid_argument, "locate: rank ", world_rank, " is not among the ",
                          world_size(), " ranks of the world");
        }
        const int process = job().process_of(world_rank);
        return {process, world_rank - job().start(process)};
    }

    // Calls body(agent&) on one thread per endpoint and joins them. If one throws, the job is aborted and
    // run() rethrows that first exception. It also throws a failure of the job that no call here has
    // reported.
    template <std::invocable<basic_agent<Profile>&> Body>
    void run(Body body) {
        core_.run([&](int index, detail::function_ref<void()> on_throw) {
            basic_agent<Profile> me((*this)[index]);
            try {
                body(me);
            } catch (...) {
                on_throw();  // before detaching, so that the exception's text is the first that anyone hears
            }
        });
    }

    // Lends the calling thread until it is told to stop: it drives every endpoint at level `process`, takes a
    // share of large copies and reductions, and sleeps when idle.
    void lend(const std::stop_token& stop) { core_.lend(stop); }

private:
    const detail::job_map& job() const noexcept { return core_.map(); }

    detail::set_handle core_;
    std::deque<basic_endpoint<Profile>> endpoints_;
};

}  // namespace weft
