// The entry points of endpoint sets, endpoints and agents, and the table that a set gives its comms.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/runtime/claim_calls.hpp>
#include <weft/detail/runtime/composite_op.hpp>
#include <weft/detail/runtime/new_comms.hpp>
#include <weft/detail/runtime/resizing_calls.hpp>
#include <weft/detail/runtime/sparse_exchange.hpp>
#include <weft/detail/runtime/threads.hpp>

namespace weft::detail {

inline std::string abort_words(const comm_core& comm, std::string_view why) {
    return text("world rank ", comm.at.world_rank(), " aborted: ", why);
}

inline constexpr comm_calls comm_table{
    .try_send = message_calls::try_send,
    .try_recv = message_calls::try_recv,
    .try_irecv = message_calls::try_irecv,
    .send = message_calls::send,
    .recv = message_calls::recv,
    .isend = message_calls::isend,
    .irecv = message_calls::irecv,
    .sendrecv = message_calls::sendrecv,
    .give = message_calls::give,
    .probe = message_calls::probe,
    .claim = message_calls::claim,
    .recv_claimed = message_calls::recv_claimed,
    .check_message = message_calls::check,
    .run = collective_calls::run,
    .start = collective_calls::start,
    .compose = composite_op::start,
    .run_resizing = run_resizing,
    .exchange = sparse_exchange::run,
    .neighbours = [](comm_core& comm) -> neighbourhood& { return comm.neighbours; },
    .dup = duplicate,
    .idup = start_duplicate,
    .create = create,
    .split = split,
    .world_rank = [](comm_core& comm,
                     int rank) { return comm.require_rank("world_rank", rank), comm.world_rank(rank); },
    .process_of = [](comm_core& comm, int rank) { return comm.owner->map.process_of(comm.world_rank(rank)); },
    .host =
        [](comm_core& comm) {
            return comm.owner->map.hosts[static_cast<std::size_t>(comm.owner->map.process)];
        },
    .enter = [](comm_core& comm, const char* name, function_ref<void()> step) { comm.enter(name, step); },
    .abort = [](comm_core& comm, std::string_view why) { comm.owner->abort(abort_words(comm, why)); },
    .fail =
        [](comm_core& comm, std::string_view why) {
            comm.owner->abort(abort_words(comm, why));
            if (comm.owner->aborted_here()) comm.at.job().reported = true;
            refuse(comm.site("fail"), errc::aborted, abort_words(comm, why));
        },
    .set_name = [](comm_core& comm, std::string_view name) { comm.set_name(name); },
    .release = comm_core::release,
};

// ---- Sets

[[gnu::cold]] WEFT_ENTRY_POINT std::shared_ptr<process> start_process(const profile_data& profile,
                                                                      const bootstrap& others,
                                                                      std::optional<int> count,
                                                                      const options& settings) {
    auto made = std::make_shared<process>(profile.switches, comm_table, algorithms_with(profile.plans));
    try {
        made->start(profile, others, count, settings);
    } catch (...) {
        made->close_by_exception();
        throw;
    }
    return made;
}

WEFT_ENTRY_POINT const job_map& set_handle::map() const noexcept { return process_->map; }

WEFT_ENTRY_POINT endpoint_state& set_handle::endpoint(int index) const noexcept {
    return *process_->endpoints[static_cast<std::size_t>(index)];
}

[[gnu::cold]] WEFT_ENTRY_POINT void set_handle::close() {
    if (thread_state::get().in_handler) raise(errc::invalid_argument, "close: a handler must not wait");
    const std::optional<cause> failure = process_->close();
    if (failure && !process_->aborted_here()) raise(failure->code, "close: ", failure->text);
    if (failure) print_error(failure->text);
}

// A failure that nobody has heard of is the one thing that weft prints.
[[gnu::cold]] WEFT_ENTRY_POINT void set_handle::leave() noexcept {
    // A forked child has only copies of its parent's connections, and must leave them alone.
    if (process_->creator != ::getpid()) return;
    // Only exit() destroys a set under its own run(). The set stays open, and the exit goes on without it.
    if (process_->running > 0) std::exit(EXIT_FAILURE);  // NOLINT(concurrency-mt-unsafe)
    if (std::uncaught_exceptions() > exceptions_) return process_->close_by_exception();
    const std::optional<cause> failure = process_->close();
    if (failure) print_error(failure->text);
    // Messages that were left over: no other process knows of them.
    if (failure && process_->shared.job.failure()->code == errc::cancelled) exit_watch::fail_at_exit();
}

[[gnu::cold]] WEFT_ENTRY_POINT std::string set_handle::describe() const {
    return process_->watchdog->describe(true);
}

WEFT_ENTRY_POINT void set_handle::run(function_ref<void(int, function_ref<void()>)> body) const {
    run_threads(*process_, body);
}

WEFT_ENTRY_POINT void set_handle::lend(const std::stop_token& stop) const {
    lend_thread(*std::shared_ptr(process_), stop);
}

// ---- Endpoints

WEFT_ENTRY_POINT comm_handle predefined_comm(endpoint_state& at, predefined which) {
    return make_predefined(at, which);
}
WEFT_ENTRY_POINT void set_observer(endpoint_state& at, const observer_ref& observer) noexcept {
    at.observer = observer;
}
WEFT_ENTRY_POINT thread_level thread_level_of(const endpoint_state& at) noexcept { return at.core.level(); }
WEFT_ENTRY_POINT void set_thread_level_of(endpoint_state& at, thread_level level) {
    at.core.set_level(level);
}

WEFT_ENTRY_POINT progress_level progress_level_of(const endpoint_state& at) noexcept {
    if (!at.core.unattended()) return progress_level::on_call;
    return at.owner.shared.lent.count > 0 ? progress_level::asynchronous : progress_level::process;
}

WEFT_ENTRY_POINT bool is_checking(const endpoint_state& at) noexcept { return at.owner.shared.checking; }

// ---- Agents

class agent_core {
public:
    agent_core(const binding& wish, survey& among) : affinity(wish), ranks(among) {}

    const affinity_scope affinity;
    survey& ranks;  // the attachment keeps it alive
    const std::shared_ptr<thread_state> thread = thread_state::get().share();
    const std::shared_ptr<attachment> tie = make_counted<attachment>();
};

[[gnu::cold]] WEFT_ENTRY_POINT agent_core* attach(endpoint_state& at, const binding& wish, void* agent,
                                                  const void* type) {
    auto made = make_owned<agent_core>(wish, at.owner.watchdog->ranks);
    made->tie->endpoint = {at.owner.shared_from_this(), &at.core};
    made->tie->thread = made->thread.get();
    made->tie->agent = agent;
    made->tie->agent_type = type;
    at.core.attach(*made->tie);
    made->ranks.note_agents(at.core, 1);
    made->thread->add(made->tie);
    return made.release();
}

[[gnu::cold]] WEFT_ENTRY_POINT void detach(agent_core* agent) noexcept {
    const owned<agent_core> own(agent);
    const bool own_thread = own->thread.get() == thread_state::current();
    if (own_thread && !own->tie->ended) own->thread->announce_detach(*own->tie);
    own->tie->endpoint->detach(*own->tie);
    own->ranks.note_agents(*own->tie->endpoint, -1);
    if (own_thread) own->thread->prune();
}

WEFT_ENTRY_POINT const binding& granted_to(const agent_core& agent) noexcept {
    return agent.affinity.granted();
}

WEFT_ENTRY_POINT void* newest_agent(const void* type) noexcept {
    const thread_state* const me = thread_state::current();
    const attachment* const found =
        me != nullptr ? me->find([&](const attachment& each) { return each.agent_type == type; }) : nullptr;
    return found != nullptr ? found->agent : nullptr;
}

}  // namespace weft::detail
