// One process's part of a job, from its start to its end. Comms and agents share it, and may outlive its set.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/search.hpp>
#include <weft/detail/bootstrap/exit.hpp>
#include <weft/detail/collectives/queue.hpp>
#include <weft/detail/diagnosis/watchdog.hpp>
#include <weft/detail/runtime/handshake.hpp>
#include <weft/detail/runtime/settings.hpp>

namespace weft::detail {

// All that an endpoint owns.
struct endpoint_state {
    endpoint_state(process& of, process_state& shared, int world_rank, thread_level level)
        : core(shared, world_rank, level), owner(of) {}

    endpoint_core core;
    process& owner;
    collective_resources collectives;
    observer_ref observer;
    std::uint64_t observed = 0;
};

class process : public std::enable_shared_from_this<process> {
public:
    process(const profile_switches& chosen, const comm_calls& table, const algorithm_table& collectives)
        : switches(chosen), calls(table), algorithms(collectives) {}

    // Collective. Whatever fails in one process fails in all. Without a count, the environment gives it, or
    // this process takes its share of the cores.
    [[gnu::cold]] void start(const profile_data& profile, const bootstrap& others, std::optional<int> count,
                             const options& given) {
        check_bootstrap(others);
        accept_fences();
        open_.emplace(others.rank);
        std::vector<std::unique_ptr<link>> links;
        const bool counted = count.has_value();
        std::exception_ptr unreadable;  // is thrown in step with the other processes
        try {
            settings = detail::settings(given);
            if (!count) count = settings::count_in_environment();
        } catch (const error&) {
            unreadable = std::current_exception(), count = 0;
        }
        const auto prepare = [&](int chosen) {
            if (unreadable) std::rethrow_exception(unreadable);
            check_settings(others, chosen, given.thread_level);
            if (others.size > 1) profile.make_links(others.size, chosen, links);
            std::vector<byte_vector> addresses;
            for (const auto& each : links) addresses.push_back(each->address());
            return addresses;
        };
        roster_ = meet_processes(others, std::bit_cast<switch_values>(switches), count, prepare);
        map = std::move(roster_->map);
        if (!counted && map.world_size() == 0)
            raise(errc::invalid_argument,
                  "WEFT_RANKS_PER_PROCESS is 0 in every process, so the job has no rank");
        cores::set_available(roster_->cores);

        shared.checking = settings.checking;
        shared.job.waiting = settings.waiting;
        shared.endpoints.first_rank = map.start(map.process);
        shared.endpoints.world_size = map.world_size();
        for (int index = 0; index < map.count(map.process); ++index)
            endpoints.push_back(make_owned<endpoint_state>(*this, shared, map.start(map.process) + index,
                                                           given.thread_level));
        if (profile.plug_in != nullptr) profile.plug_in(*this);
        start_overlay(links.empty() ? nullptr : connect(std::move(links)));
        background::get().add({shared_from_this(), &shared.engines});
        // Another process may have started, and aborted, by now. That is for the first call to report.
        if (const cause* why = shared.job.failure(); why != nullptr && why->code >= errc::peer_failed)
            raise(why->code, "endpoint_set: ", why->text);
    }

    [[gnu::cold]] void abort(std::string why) noexcept {
        if (!shared.job.halted()) aborted_here_ = true;
        shared.job.fail({errc::aborted, std::move(why)});
        linger(100ms);
    }

    // Returns the job's failure, unless a call has reported it, or else what the messages left over show.
    [[gnu::cold]] std::optional<cause> close() noexcept {
        if (std::exchange(closed_, true)) return std::nullopt;
        const thread_state* me = &thread_state::get();
        job_state& job = shared.job;
        if (watchdog) watchdog->closing = true;
        background::get().remove(shared.engines);
        for (const auto& each : endpoints) each->core.detach_all();
        for (const auto& each : endpoints) each->core.hold(me);

        std::optional<cause> failure;
        if (!job.halted()) job.guard([&] { drain(), failure = check_leftovers(); });
        if (job.halted()) {
            while (job.reason() == nullptr) std::this_thread::sleep_for(short_sleep);
            job.fail(*job.reason());
            failure = job.reported.exchange(true) ? std::nullopt : std::optional(*job.failure());
            // After a stall, some process may be stopped for good.
            const errc code = job.failure()->code;
            if (open_)
                open_->ended_by(code == errc::deadlock && settings.stall_limit ? errc::peer_failed : code);
            fail_pending();
            linger(1s);
            drain_links();
        }
        background::get().remove(overlay_list_);
        if (overlay_) with_overlay([](overlay& own) { own.disconnect(); });
        job.fail({errc::cancelled, "the endpoint set was closed"});
        fail_pending();
        for (const auto& each : endpoints) each->core.disconnect(), each->core.release();
        open_.reset();
        return failure;
    }

    // Whether the job's failure is a call of abort() in this process.
    bool aborted_here() const noexcept { return aborted_here_; }

    [[gnu::cold]] void close_by_exception() noexcept {
        if (!closed_) abort(text("process ", map.process, " left its endpoint set by an exception"));
        close();
    }

    const profile_switches switches;
    comm_calls calls;
    const algorithm_table algorithms;
    process_state shared;
    job_map map;
    const pid_t creator = ::getpid();
    std::atomic<int> running{0};  // calls of run()
    rank_map_registry rank_maps;
    std::vector<owned<endpoint_state>> endpoints;
    detail::settings settings;
    owned<detail::watchdog> watchdog;

private:
    // Runs `use` while holding the overlay.
    template <class Use>
    std::invoke_result_t<Use, overlay&> with_overlay(Use use) {
        const overlay::holding held(*overlay_);
        return use(*overlay_);
    }

    // Gives a failure some time to leave this process.
    [[gnu::cold]] void linger(clock::duration longest) noexcept {
        if (!overlay_) return;
        const auto sent = [](overlay& own) { return !own.poll(effort::thorough) && own.flushed(); };
        for (const auto deadline = clock::now() + longest; !with_overlay(sent) && clock::now() < deadline;)
            std::this_thread::sleep_for(100us);
    }

    [[gnu::cold]] void start_overlay(std::unique_ptr<link> network) {
        overlay_ = make_owned<overlay>(shared.job, overlay_list_, std::move(network), map.process,
                                       map.processes(), [this](int process) { return describe(process); });
        std::vector<endpoint_core*> cores;
        for_each_endpoint([&](endpoint_core& each) { cores.push_back(&each); });
        watchdog =
            make_owned<detail::watchdog>(shared, map, *overlay_, std::move(cores), settings.stall_limit);
        if (map.processes() == 1) return;

        shared.on_lost = [this](int world_rank, const std::string& why) {
            require_spare_descriptors();  // a lack of them looks like a peer that cannot be reached
            overlay_->suspect(world_rank >= 0 ? map.process_of(world_rank) : -1, why);
        };
        shared.job.on_failure = [this] {
            if (!overlay_->held_by(&thread_state::get()))
                with_overlay([](overlay& own) { own.poll(effort::thorough); });
        };
        background::get().add({shared_from_this(), &overlay_list_});
        shared.job.guard([&] { with_overlay([](overlay& own) { own.greet(); }); });
        const auto connected = [](overlay& own) { return own.connected(); };
        wait({.reached = [&] { return with_overlay(connected) || shared.job.halted(); },
              .assist = [&] { return overlay_->drive(&thread_state::get()); },
              .watch = [&](wait_set& wakeups) { overlay_->prepare_sleep(&thread_state::get(), wakeups); },
              .job = &shared.job});
    }

    [[gnu::cold]] std::string describe(int process) const {
        if (process < 0) return "a process that was sending to this one";
        const int first = map.start(process);
        const int count = map.count(process);
        const std::string ranks = count == 0   ? "no ranks"
                                  : count == 1 ? text("world rank ", first)
                                               : text("world ranks ", first, " to ", first + count - 1);
        return text("process ", process, " (", ranks, ", on ", roster_->host_name(process), ")");
    }

    void check_settings(const bootstrap& others, int count, thread_level level) const {
        if (count < 0) raise(errc::invalid_argument, "endpoint_set: the count ", count, " is negative");
        if (count > max_endpoints) {
            raise(errc::limit_exceeded, "endpoint_set: ", count, " endpoints, and the most is ",
                  max_endpoints, ": use more processes");
        }
        if (!switches.network && others.size > 1) {
            raise(errc::invalid_argument, "endpoint_set: ", others.size,
                  " processes, but the profile's `network` is false");
        }
        if (!switches.shared_endpoints && level == thread_level::multiple) {
            raise(errc::thread_level,
                  "endpoint_set: level multiple, but the profile's `shared_endpoints` is false");
        }
    }

    void for_each_endpoint(auto visit) {
        for (const auto& each : endpoints) visit(each->core);
    }

    [[gnu::cold]] void fail_pending() noexcept {
        for_each_endpoint([](endpoint_core& each) {
            while (!each.fail_pending()) std::this_thread::yield();
        });
    }

    // UCX 1.13 fails an assertion if a tcp connection ends while it is being set up. So a job that has failed
    // lets those that are under way finish.
    [[gnu::cold]] void drain_links() noexcept {
        if (!overlay_ || map.processes() == 1) return;
        const clock::time_point deadline = clock::now() + 1s;
        for (auto quiet_since = clock::now(); clock::now() < std::min(quiet_since + 50ms, deadline);) {
            bool advanced = with_overlay([](overlay& own) { return own.poll(effort::thorough); });
            for_each_endpoint([&](endpoint_core& each) { advanced |= each.link()->drain(); });
            if (advanced) quiet_since = clock::now();
            std::this_thread::sleep_for(100us);
        }
    }

    // Returns the overlay's link.
    [[gnu::cold]] std::unique_ptr<link> connect(std::vector<std::unique_ptr<link>> links) {
        const auto near = [this](int process) { return roster_->shares_memory(process); };
        const auto overlays = make_counted<address_book>(
            map.processes(), near, [this](int process) { return roster_->address(process, 0); });
        const auto ranks = make_counted<address_book>(
            map.world_size(), [this, near](int rank) { return near(map.process_of(rank)); },
            [this](int rank) {
                const int process = map.process_of(rank);
                return roster_->address(process, 1 + rank - map.start(process));
            });
        for (std::size_t i = 0; i < endpoints.size(); ++i) {
            links[i + 1]->introduce(ranks, endpoints[i]->core.world_rank());
            endpoints[i]->core.connect(std::move(links[i + 1]));
        }
        links[0]->introduce(overlays, map.process);
        return std::move(links[0]);
    }

    // Drives every endpoint until nothing is in flight anywhere in the job.
    [[gnu::cold]] void drain() {
        const thread_state* me = &thread_state::get();
        const auto assist = [&] {
            bool advanced = false;
            for_each_endpoint([&](endpoint_core& each) { advanced |= each.drive(me); });
            const survey::answer complete = advanced ? std::nullopt : watchdog->ranks.add_closing();
            watchdog->report(complete);
            return overlay_->drive(me) || advanced || complete;
        };
        const auto watch = [&](wait_set& wakeups) {
            for_each_endpoint([&](endpoint_core& each) { each.prepare_sleep(me, wakeups); });
            overlay_->prepare_sleep(me, wakeups);
        };
        const auto finished = [](overlay& own) { return own.finished(); };
        wait({.reached = [&] { return shared.job.halted() || with_overlay(finished); },
              .assist = assist,
              .watch = watch,
              .job = &shared.job});
    }

    // Ranks that disagree about a collective may only have left a message behind. Checking minds the user's
    // too.
    [[gnu::cold]] std::optional<cause> check_leftovers() {
        std::optional<std::string> stray;
        std::string unhandled;
        std::vector<rank_report> unreceived;
        for (const auto& each : endpoints) {
            each->core.in.for_each_unmatched([&](const early_message& kept) {
                if (stray || !(stray = each->collectives.history.leftover(kept))) return;
                *stray += text(" (", comm_words(each->core, kept.key().context));
                if (const int source = kept.key().source; source != kept.from.rank)
                    *stray += text(", whose rank ", source, " is world rank ", kept.from.rank);
                *stray += ")";
            });
            if (!settings.checking) continue;
            inspection::add(unreceived, each->core, rank_state::closing, {});
            for (const auto& plugged : each->core.services)
                if (plugged && unhandled.empty()) unhandled = plugged->unreceived();
        }
        if (stray) return cause{errc::mismatch, *stray};
        drop_if(unreceived, [](const rank_report& each) { return each.unmatched.empty(); });
        if (unreceived.empty() && unhandled.empty()) return std::nullopt;
        return cause{errc::mismatch,
                     "messages were never received" + watchdog->compose(unreceived) + unhandled};
    }

    std::optional<roster> roster_;
    owned<overlay> overlay_;
    engine_list overlay_list_;
    std::optional<open_set> open_;
    bool closed_ = false;
    std::atomic<bool> aborted_here_{false};
};

}  // namespace weft::detail
