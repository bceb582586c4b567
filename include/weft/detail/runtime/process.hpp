// One process's part of a job, from its start to its end. Comms and agents share it, and may outlive its set.
#pragma once

#include <weft/detail/bootstrap/exit.hpp>
#include <weft/detail/collectives/queue.hpp>
#include <weft/detail/runtime/handshake.hpp>
#include <weft/detail/runtime/overlay.hpp>
#include <weft/options.hpp>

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

    // Collective. Whatever fails in one process fails in all. Without a count, this process takes its share
    // of the cores.
    [[gnu::cold]] void start(const profile_data& profile, const bootstrap& others, std::optional<int> count,
                             const options& settings) {
        check_bootstrap(others);
        accept_fences();
        open_.emplace(others.rank);
        std::vector<std::unique_ptr<link>> links;
        const auto prepare = [&](int chosen) {
            check_settings(others, chosen, settings.thread_level);
            if (others.size > 1) profile.make_links(chosen, links);
            std::vector<byte_vector> addresses;
            for (const auto& each : links) addresses.push_back(each->address());
            return addresses;
        };
        std::vector<process_info> all =
            meet_processes(others, std::bit_cast<switch_values>(switches), count, prepare);
        map = map_job(all, others.rank);
        cores::set_available(cores_left(all, all[static_cast<std::size_t>(others.rank)]));

        shared.endpoints.first_rank = map.start(map.process);
        shared.endpoints.world_size = map.world_size();
        for (int index = 0; index < map.count(map.process); ++index)
            endpoints.push_back(std::make_unique<endpoint_state>(
                *this, shared, map.start(map.process) + index, settings.thread_level));
        if (profile.plug_in != nullptr) profile.plug_in(*this);
        if (!links.empty()) connect(std::move(links), all);
        background::get().add({shared_from_this(), &shared.engines});
        // Another process may have started, and aborted, by now. That is for the first call to report.
        if (const cause* why = shared.job.failure(); why != nullptr && why->code >= errc::peer_failed)
            raise(why->code, "endpoint_set: ", why->text);
    }

    [[gnu::cold]] void abort(std::string why) noexcept {
        shared.job.fail({errc::aborted, std::move(why)});
        linger(100ms);
    }

    // Returns why the job failed meanwhile, unless that was known before.
    [[gnu::cold]] std::optional<cause> close() noexcept {
        if (std::exchange(closed_, true)) return std::nullopt;
        const thread_state* me = &thread_state::get();
        job_state& job = shared.job;
        const bool known = job.halted();
        background::get().remove(shared.engines);
        for (const auto& each : endpoints) each->core.detach_all();
        for (const auto& each : endpoints) each->core.hold(me);

        if (!known) job.guard([&] { drain(); });
        std::optional<cause> failure;
        if (job.halted()) {
            while (job.reason() == nullptr) std::this_thread::sleep_for(short_sleep);
            job.fail(*job.reason());
            if (!known) failure = *job.failure();
            if (open_) open_->ended_by(*job.failure());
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

    [[gnu::cold]] void close_by_exception() noexcept {
        if (!closed_) abort(text("process ", map.process, " left its endpoint set by an exception"));
        close();
    }

    const profile_switches switches;
    comm_calls calls;
    const algorithm_table algorithms;
    process_state shared;
    job_map map;
    rank_map_registry rank_maps;
    std::vector<std::unique_ptr<endpoint_state>> endpoints;

private:
    // Runs `use` while holding the overlay.
    template <class Use>
    std::invoke_result_t<Use, overlay&> with_overlay(Use use) {
        const thread_state* me = &thread_state::get();
        overlay_->hold(me);
        const std::unique_ptr<overlay, decltype([](overlay* held) { held->release(); })> guard(
            overlay_.get());
        return use(*overlay_);
    }

    // Gives a failure some time to leave this process.
    [[gnu::cold]] void linger(clock::duration longest) noexcept {
        if (!overlay_) return;
        const auto sent = [](overlay& own) { return !own.poll(effort::thorough) && own.flushed(); };
        for (const auto deadline = clock::now() + longest; !with_overlay(sent) && clock::now() < deadline;)
            std::this_thread::sleep_for(100us);
    }

    [[gnu::cold]] void start_overlay(std::unique_ptr<link> network, const std::vector<process_info>& all) {
        std::vector<std::string> hosts;
        hosts.reserve(all.size());
        for (const process_info& each : all) hosts.push_back(each.host.name);
        overlay_ = std::make_unique<overlay>(shared.job, overlay_list_, std::move(network), map.process,
                                             map.processes(),
                                             [this, hosts](int process) { return describe(process, hosts); });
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
              .watch = [&](wait_set& wakeups) { overlay_->prepare_sleep(&thread_state::get(), wakeups); }});
    }

    [[gnu::cold]] std::string describe(int process, const std::vector<std::string>& hosts) const {
        if (process < 0) return "a process that was sending to this one";
        const int first = map.start(process);
        const int count = map.count(process);
        const std::string ranks = count == 0   ? "no ranks"
                                  : count == 1 ? text("world rank ", first)
                                               : text("world ranks ", first, " to ", first + count - 1);
        return text("process ", process, " (", ranks, ", on ", hosts[static_cast<std::size_t>(process)], ")");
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
        if (!overlay_) return;
        const clock::time_point deadline = clock::now() + 1s;
        for (auto quiet_since = clock::now(); clock::now() < std::min(quiet_since + 50ms, deadline);) {
            bool advanced = with_overlay([](overlay& own) { return own.poll(effort::thorough); });
            for_each_endpoint([&](endpoint_core& each) { advanced |= each.link()->drain(); });
            if (advanced) quiet_since = clock::now();
            std::this_thread::sleep_for(100us);
        }
    }

    [[gnu::cold]] void connect(std::vector<std::unique_ptr<link>> links, std::vector<process_info>& all) {
        const auto overlays = std::make_shared<address_book>();
        const auto ranks = std::make_shared<address_book>();
        for (process_info& each : all) {
            const bool same_host =
                each.host.shares_memory_with(all[static_cast<std::size_t>(map.process)].host);
            for (byte_vector& address : each.addresses) {
                (&address == each.addresses.data() ? overlays : ranks)
                    ->push_back({std::move(address), same_host});
            }
        }
        for (std::size_t i = 0; i < endpoints.size(); ++i) {
            links[i + 1]->introduce(ranks, endpoints[i]->core.world_rank());
            endpoints[i]->core.connect(std::move(links[i + 1]));
        }
        links[0]->introduce(overlays, map.process);
        start_overlay(std::move(links[0]), all);
    }

    // Drives every endpoint until nothing is in flight anywhere in the job.
    [[gnu::cold]] void drain() {
        const thread_state* me = &thread_state::get();
        bool idle = false;
        const auto assist = [&] {
            bool advanced = false;
            for_each_endpoint([&](endpoint_core& each) { advanced |= each.poll(effort::thorough); });
            idle = !advanced;
            return overlay_
                       ? with_overlay([&](overlay& own) { return report_traffic(own, idle); }) || advanced
                       : advanced;
        };
        const auto watch = [&](wait_set& wakeups) {
            for_each_endpoint([&](endpoint_core& each) { each.prepare_sleep(me, wakeups); });
            if (overlay_) overlay_->prepare_sleep(me, wakeups);
        };
        const auto finished = [](overlay& own) { return own.finished(); };
        wait({[&] { return shared.job.halted() || (overlay_ ? with_overlay(finished) : idle); }, assist,
              watch});
    }

    bool report_traffic(overlay& own, bool idle) {
        const bool advanced = own.poll(effort::thorough);
        if (!idle || !own.wants_report()) return advanced;
        traffic_count total;
        for_each_endpoint([&](endpoint_core& each) { total = total + each.traffic(); });
        own.report(total);
        return true;
    }

    std::unique_ptr<overlay> overlay_;  // null in a job of one process
    engine_list overlay_list_;
    std::optional<open_set> open_;
    bool closed_ = false;
};

}  // namespace weft::detail
