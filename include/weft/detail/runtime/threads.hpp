// The threads of endpoint_set::run, which are the only ones that weft starts, and those that are lent to it.
#pragma once

#include <weft/detail/base/thread.hpp>
#include <weft/detail/runtime/process.hpp>

namespace weft::detail {

// Runs body(index, on_throw) on a thread for each endpoint. It calls on_throw() from the handler of what it
// throws.
[[gnu::cold]] inline void run_threads(process& process, function_ref<void(int, function_ref<void()>)> body) {
    job_state& job = process.shared.job;
    const int count = process.map.count(process.map.process);
    std::mutex mutex;
    std::exception_ptr first;
    bool first_is_echo = false;

    // A rank may hear of an exception before the rank that threw it has unwound; its own error is an echo.
    const auto record = [&](int index) noexcept {
        const cause why = cause_of(std::current_exception());
        const bool echo = job.failure() != nullptr && why.text.ends_with(job.failure()->text);
        {
            const std::scoped_lock lock(mutex);
            if (!first || (first_is_echo && !echo)) first = std::current_exception(), first_is_echo = echo;
        }
        if (!echo)
            process.abort(
                text("world rank ", process.shared.endpoints.first_rank + index, " threw: ", why.text));
    };

    // pthread_exit() unwinds with no exception that could be kept, and must not be stopped.
    const auto on_throw = [&](int index) {
        if (std::current_exception()) return record(index);
        process.abort(text("world rank ", process.shared.endpoints.first_rank + index,
                           " left by pthread_exit, or was cancelled"));
        throw;
    };

    const auto thread_main = [&](int index) {
        start_on_nth_cpu(process.shared.endpoints.first_rank + index);
        try {
            body(index, [&] { on_throw(index); });
        } catch (...) {
            on_throw(index);
        }
        job.reason();  // if this thread halted the job, and then caught the exception itself
        process.watchdog->ranks.note_return(process.endpoints[static_cast<std::size_t>(index)]->core);
    };

    make_room_for_sleepers(static_cast<unsigned>(count));
    process.watchdog->ranks.begin_run();
    ++process.running;
    for (const auto& each : process.endpoints) each->core.expect_agent(true);
    std::forward_list<sized_thread> threads;
    for (int index = 0; index < count; ++index) {
        try {
            threads.emplace_front(text("rank ", process.shared.endpoints.first_rank + index),
                                  process.settings.stack_bytes, [&, index] { thread_main(index); });
        } catch (...) {
            record(index);
            break;
        }
    }
    threads.clear();
    for (const auto& each : process.endpoints) each->core.expect_agent(false);
    --process.running;
    const bool unreported = job.reason() != nullptr && !job.reported.exchange(true);
    if (first) std::rethrow_exception(first);
    if (unreported) raise(job.reason()->code, "run: ", job.reason()->text);
}

inline void lend_thread(process& process, const std::stop_token& stop) {
    struct counted {
        explicit counted(lent_threads& among) noexcept : all(among) { ++all.count, cores::add_threads(1); }
        counted(counted&&) = delete;
        ~counted() { cores::add_threads(-1), --all.count; }
        lent_threads& all;
    };
    thread_state& me = thread_state::get();
    if (me.in_handler) raise(errc::invalid_argument, "lend: an active-message handler must not wait");
    task_queue& tasks = process.shared.lent.tasks;
    const std::stop_callback on_stop(stop, [&] { tasks.sleepers.notify(); });
    const counted lent(process.shared.lent);
    const auto assist = [&] {
        bool advanced = tasks.work(end::back);
        process.shared.engines.for_each_unattended([&](engine& each) { advanced |= each.drive(&me); });
        return advanced;
    };
    const auto watch = [&](wait_set& wakeups) {
        wakeups.listen(tasks.sleepers);
        watch_background(me, wakeups);
    };
    wait({.reached = [&] { return stop.stop_requested(); },
          .assist = assist,
          .watch = watch,
          .describe = [](wait_description& into) { into.operation = "lend"; },
          .idles = true});
}

}  // namespace weft::detail
