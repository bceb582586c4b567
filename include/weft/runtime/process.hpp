// One process's part of a job, from its start to its end. Comms and agents share it, and may outlive its set.
#pragma once

#include <weft/collectives/communicator.hpp>
#include <weft/messaging/engine.hpp>
#include <weft/messaging/overlay.hpp>
#include <weft/observer.hpp>
#include <weft/progress/wait.hpp>
#include <weft/runtime/handshake.hpp>
#include <weft/transport/ucx/worker.hpp>

#include <deque>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

namespace weft::detail {

// All that an endpoint owns.
template <profile Profile>
struct endpoint_state {
    static_assert(weft::observer<typename Profile::observer>, "an observer needs on_start and on_end");

    endpoint_state(commons& process, int world_rank, thread_level level)
        : messaging(process, world_rank, level) {}

    engine<Profile> messaging;
    collective_resources collectives;
    [[no_unique_address]] typename Profile::observer observer;
    std::uint64_t observed = 0;
};

// The part that is the same for every profile.
class process_base : public std::enable_shared_from_this<process_base> {
public:
    commons shared;
    job_map job;
    shape_registry shapes;

    // A pointer to one of its parts, which keeps the whole alive.
    template <class Part>
    std::shared_ptr<Part> share(Part& part) {
        return {shared_from_this(), &part};
    }

    bool closed() const noexcept { return closed_; }

    [[gnu::cold]] void abort(std::string why) noexcept {
        shared.fate.fail({errc::aborted, std::move(why)});
        linger(100ms);
    }

    void lend(const std::stop_token& stop) {
        thread_state& me = thread_state::get();
        if (me.in_handler) raise(errc::invalid_argument, "lend: an active-message handler must not wait");
        task_board& board = shared.lenders.board;
        const std::stop_callback on_stop(stop, [&] { board.bell.ring(); });
        const lending counted(shared.lenders);
        caretaker::rosters watched;
        const auto assist = [&] {
            bool advanced = board.work(end::back);
            shared.endpoints.for_each_unattended([&](drivable& each) { advanced |= each.drive(&me); });
            return advanced;
        };
        const auto watch = [&](sleep_plan& plan) {
            plan.listen(board.bell);
            watched = caretaker::get().watch(me, plan);
        };
        wait({[&] { return stop.stop_requested(); }, assist, watch});
    }

protected:
    // Runs `use` while holding the overlay.
    auto with_overlay(auto use) {
        const thread_state* me = &thread_state::get();
        overlay_->hold(me);
        const std::unique_ptr<overlay, decltype([](overlay* held) { held->release(); })> guard(
            overlay_.get());
        return use(*overlay_);
    }

    // Gives a verdict some time to leave this process.
    [[gnu::cold]] void linger(clock::duration longest) noexcept {
        if (!overlay_) return;
        const auto sent = [](overlay& own) { return !own.poll(effort::thorough) && own.flushed(); };
        for (const auto deadline = clock::now() + longest; !with_overlay(sent) && clock::now() < deadline;) {
            std::this_thread::sleep_for(100us);
        }
    }

    [[gnu::cold]] void start_overlay(std::unique_ptr<link> network, const std::vector<introduction>& all) {
        std::vector<std::string> hosts;
        hosts.reserve(all.size());
        for (const introduction& each : all) hosts.push_back(each.host);
        overlay_ = std::make_unique<overlay>(shared.fate, std::move(network), job.process, job.processes(),
                                             [this, hosts](int process) { return describe(process, hosts); });
        shared.on_lost = [this](int world_rank, const std::string& why) {
            require_spare_descriptors();  // a lack of them looks like a peer that cannot be reached
            overlay_->suspect(world_rank >= 0 ? job.process_of(world_rank) : -1, why);
        };
        shared.fate.on_verdict = [this] {
            if (!overlay_->held_by(&thread_state::get()))
                with_overlay([](overlay& own) { own.poll(effort::thorough); });
        };
        overlay_roster_.add(*overlay_);
        caretaker::get().enlist(share(overlay_roster_));
        shared.fate.guard([&] { with_overlay([](overlay& own) { own.greet(); }); });
        const auto connected = [](overlay& own) { return own.connected(); };
        wait({.reached = [&] { return with_overlay(connected) || shared.fate.halted(); },
              .assist = [&] { return overlay_->drive(&thread_state::get()); },
              .watch = [&](sleep_plan& plan) { overlay_->prepare_sleep(&thread_state::get(), plan); }});
    }

    std::unique_ptr<overlay> overlay_;  // null in a job of one process
    roster overlay_roster_;
    bool closed_ = false;

private:
    struct lending {
        explicit lending(detail::lenders& of) noexcept : all(of) {
            ++all.count;
            crowding::add_threads(1);
        }
        lending(lending&&) = delete;
        ~lending() {
            crowding::add_threads(-1);
            --all.count;
        }
        detail::lenders& all;
    };

    [[gnu::cold]] std::string describe(int process, const std::vector<std::string>& hosts) const {
        if (process < 0) return "a process that was sending to this one";
        const int first = job.start(process);
        const int count = job.count(process);
        const std::string ranks = count == 0   ? "no ranks"
                                  : count == 1 ? text("world rank ", first)
                                               : text("world ranks ", first, " to ", first + count - 1);
        return text("process ", process, " (", ranks, ", on ", hosts[static_cast<std::size_t>(process)], ")");
    }
};

template <profile Profile>
class process final : public process_base {
public:
    // Collective. Whatever fails in one process fails in all.
    [[gnu::cold]] void start(const bootstrap& others, int count, thread_level level) {
        check_bootstrap(others);
        accept_fences();
        introduction own{
            .switches = switches_of<Profile>, .count = count, .host = host_name(), .cpus = allowed_cpus()};
        std::vector<std::unique_ptr<link>> links;
        try {
            check_settings(others, count, level);
            if constexpr (Profile::network) {
                if (others.size > 1) links = ucx::make_workers(count, own.addresses);
            }
        } catch (...) {
            own.failure = cause_of(std::current_exception());
        }
        std::vector<introduction> all = meet_processes(others, own);
        job = map_job(all, others.rank);
        crowding::set_room(cores_left(all, all[static_cast<std::size_t>(others.rank)]));

        shared.process.first_rank = job.start(job.process);
        shared.process.world_size = job.starts.back();
        for (int index = 0; index < count; ++index) {
            endpoints.emplace_back(shared, shared.process.first_rank + index, level);
            shared.process.members.push_back(endpoints.back().messaging.as_neighbour());
        }
        if constexpr (Profile::network) {
            if (!links.empty()) connect(std::move(links), all);
        }
        caretaker::get().enlist(share(shared.endpoints));
    }

    // Returns why the job failed meanwhile, unless that was known before.
    [[gnu::cold]] std::optional<cause> close() noexcept {
        if (std::exchange(closed_, true)) return std::nullopt;
        const thread_state* me = &thread_state::get();
        const bool known = shared.fate.halted();
        caretaker::get().dismiss(shared.endpoints);
        for_each_engine([](engine<Profile>& each) { each.close_doors(); });
        for_each_engine([&](engine<Profile>& each) { each.hold(me); });

        if (!known) shared.fate.guard([&] { drain(); });
        std::optional<cause> failure;
        if (shared.fate.halted()) {
            while (shared.fate.reason() == nullptr) std::this_thread::sleep_for(nap);
            shared.fate.fail(*shared.fate.reason());
            if (!known) failure = *shared.fate.verdict();
            fail_pending();
            linger(1s);
            settle_links();
        }
        caretaker::get().dismiss(overlay_roster_);
        if (overlay_) with_overlay([](overlay& own) { own.disconnect(); });
        shared.fate.fail({errc::cancelled, "the endpoint set was closed"});
        fail_pending();
        for_each_engine([](engine<Profile>& each) {
            each.disconnect();
            each.release();
        });
        return failure;
    }

    std::deque<endpoint_state<Profile>> endpoints;

private:
    static void check_settings(const bootstrap& others, int count, thread_level level) {
        if (count < 0) raise(errc::invalid_argument, "endpoint_set: the count ", count, " is negative");
        if (count > max_endpoints) {
            raise(errc::limit_exceeded, "endpoint_set: ", count, " endpoints, and the most is ",
                  max_endpoints, ": use more processes");
        }
        if (!Profile::network && others.size > 1) {
            raise(errc::invalid_argument, "endpoint_set: ", others.size,
                  " processes, but the profile's `network` is false");
        }
        if (!Profile::shared_endpoints && level == thread_level::multiple) {
            raise(errc::thread_level,
                  "endpoint_set: level multiple, but the profile's `shared_endpoints` is false");
        }
    }

    void for_each_engine(auto visit) {
        for (endpoint_state<Profile>& each : endpoints) visit(each.messaging);
    }

    [[gnu::cold]] void fail_pending() noexcept {
        for_each_engine([](engine<Profile>& each) {
            while (!each.fail_pending()) std::this_thread::yield();
        });
    }

    // UCX 1.13 fails an assertion if a tcp connection ends while it is being set up. So a job that has failed
    // lets those that are under way finish.
    [[gnu::cold]] void settle_links() noexcept {
        if (!Profile::network || !overlay_) return;
        const clock::time_point deadline = clock::now() + 1s;
        for (auto quiet_since = clock::now(); clock::now() < std::min(quiet_since + 50ms, deadline);) {
            bool advanced = with_overlay([](overlay& own) { return own.poll(effort::thorough); });
            for_each_engine([&](engine<Profile>& each) { advanced |= each.network()->settle(); });
            if (advanced) quiet_since = clock::now();
            std::this_thread::sleep_for(100us);
        }
    }

    [[gnu::cold]] void connect(std::vector<std::unique_ptr<link>> links, std::vector<introduction>& all) {
        const auto overlays = std::make_shared<address_book>();
        const auto ranks = std::make_shared<address_book>();
        for (introduction& each : all) {
            const bool same_host = each.host == all[static_cast<std::size_t>(job.process)].host;
            for (byte_vector& address : each.addresses) {
                (&address == each.addresses.data() ? overlays : ranks)
                    ->push_back({std::move(address), same_host});
            }
        }
        for (std::size_t i = 0; i < endpoints.size(); ++i) {
            links[i + 1]->introduce(ranks, endpoints[i].messaging.world_rank());
            endpoints[i].messaging.connect(std::move(links[i + 1]));
        }
        links[0]->introduce(overlays, job.process);
        start_overlay(std::move(links[0]), all);
    }

    // Drives every endpoint until nothing is in flight anywhere in the job.
    [[gnu::cold]] void drain() {
        const thread_state* me = &thread_state::get();
        bool idle = false;
        const auto assist = [&] {
            bool advanced = false;
            for_each_engine([&](engine<Profile>& each) { advanced |= each.poll(effort::thorough); });
            idle = !advanced;
            return overlay_ ? with_overlay([&](overlay& own) { return take_census(own, idle); }) || advanced
                            : advanced;
        };
        const auto watch = [&](sleep_plan& plan) {
            for_each_engine([&](engine<Profile>& each) { each.prepare_sleep(me, plan); });
            if (overlay_) overlay_->prepare_sleep(me, plan);
        };
        const auto finished = [](overlay& own) { return own.finished(); };
        wait({[&] { return shared.fate.halted() || (overlay_ ? with_overlay(finished) : idle); }, assist,
              watch});
    }

    bool take_census(overlay& own, bool idle) {
        const bool advanced = own.poll(effort::thorough);
        if (!idle || !own.wants_report()) return advanced;
        traffic_count total;
        for_each_engine([&](engine<Profile>& each) { total += each.traffic(); });
        own.report(total);
        return true;
    }
};

}  // namespace weft::detail
