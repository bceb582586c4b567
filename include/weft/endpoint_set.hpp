// A process's endpoints, and with them its part in a job.
#pragma once

#include <weft/agent.hpp>
#include <weft/bootstrap/bootstrap.hpp>
#include <weft/endpoint.hpp>
#include <weft/runtime/process.hpp>
#include <weft/runtime/threads.hpp>

#include <concepts>
#include <deque>
#include <exception>
#include <memory>
#include <stop_token>

namespace weft {

struct options {
    weft::thread_level thread_level = weft::thread_level::funneled;
};

struct location {
    int process, index;
    bool operator==(const location&) const = default;
};

// Construction and close() are collective over the job's processes, whose counts may differ and may be zero.
// Several sets may be alive at once.
template <profile Profile>
class basic_endpoint_set {
public:
    explicit basic_endpoint_set(int count, const options& settings = {})
        : basic_endpoint_set(bootstrap::detect(), count, settings) {}

    basic_endpoint_set(const bootstrap& others, int count, const options& settings = {}) {
        try {
            process_->start(others, count, settings.thread_level);
            // Another process may have started, and aborted, by now. That is for the first call to report.
            if (const detail::cause* why = process_->shared.fate.verdict();
                why != nullptr && why->code >= errc::peer_failed) {
                detail::raise(why->code, "endpoint_set: ", why->text);
            }
            for (int index = 0; index < count; ++index) endpoints_.emplace_back(*process_, index);
        } catch (...) {
            break_off();
            throw;
        }
    }

    basic_endpoint_set(basic_endpoint_set&&) = delete;

    // close(), or an abort while an exception unwinds. Never throws.
    ~basic_endpoint_set() {
        if (std::uncaught_exceptions() > exceptions_) break_off();
        process_->close();
    }

    // While no other thread is inside a call: drives every endpoint until all processes have entered and
    // nothing is in flight. Only then are unmatched messages dropped and pending requests cancelled. Agents
    // that remain are detached, and may be destroyed later. Comms, windows and finished requests may be
    // destroyed on any thread, before or after. Throws if the job fails meanwhile; following a failure, it
    // only releases.
    void close() {
        if (detail::thread_state::get().in_handler)
            detail::raise(errc::invalid_argument, "close: a handler must not wait");
        if (const auto failure = process_->close()) detail::raise(failure->code, "close: ", failure->text);
    }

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
    int world_size() const noexcept { return job().starts.back(); }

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
    // run() rethrows that first exception.
    template <std::invocable<basic_agent<Profile>&> Body>
    void run(Body body) {
        detail::run_threads(*process_, size(), [&](int index, detail::function_ref<void()> on_throw) {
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
    void lend(const std::stop_token& stop) { std::shared_ptr(process_)->lend(stop); }

private:
    const detail::job_map& job() const noexcept { return process_->job; }

    void break_off() noexcept {
        if (!process_->closed())
            process_->abort(
                detail::text("process ", process_rank(), " left its endpoint set by an exception"));
        process_->close();
    }

    std::shared_ptr<detail::process<Profile>> process_ = std::make_shared<detail::process<Profile>>();
    std::deque<basic_endpoint<Profile>> endpoints_;
    int exceptions_ = std::uncaught_exceptions();
};

using endpoint_set = basic_endpoint_set<default_profile>;

}  // namespace weft
