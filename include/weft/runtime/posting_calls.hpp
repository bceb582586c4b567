// The active-message calls of a comm.
#pragma once

#include <weft/one_sided/active_messages.hpp>
#include <weft/runtime/collective_calls.hpp>
#include <weft/runtime/comm_core.hpp>
#include <weft/subscription.hpp>

#include <functional>
#include <optional>

namespace weft::detail {

template <profile Profile>
class posting_calls {
public:
    explicit posting_calls(const comm_core<Profile>& of) noexcept : comm_(of) {}

    subscription subscribe(int id, message_handler handler) const {
        constexpr const char* name = "on_message";
        check(name, no_rank, id);
        if (!handler) refuse(comm_.site(name), errc::invalid_argument, "the handler is empty");
        return subscription(
            comm_.enter(name, [&] { return messages().subscribe(comm_.context, id, std::move(handler)); }));
    }

    void post(const region& data, int to, int id) const {
        constexpr const char* name = "post";
        check(name, to, id);
        while (!attempt(name, data, to, id)) {
            comm_.await_held(name, [&] { return messages().has_room(address(to, id)); });
        }
    }

    // It tests, so that a loop around it is sure to end.
    bool try_post(const region& data, int to, int id) const {
        constexpr const char* name = "try_post";
        check(name, to, id);
        return attempt(name, data, to, id) ||
               (progress_once(thread_state::get()) && attempt(name, data, to, id));
    }

    // Two censuses in a row that agree show a moment at which nothing was in flight.
    void quiesce() const {
        constexpr const char* name = "quiesce";
        comm_.require_alive(name);
        comm_.require_waiting_allowed(name);
        for (std::optional<active_messages::census> last;;) {
            comm_.enter(name, [] {});
            progress_once(thread_state::get());
            active_messages::census sum = comm_.enter(name, [&] { return messages().count(comm_.context); });
            collective_calls<allreduce, Profile>(comm_).run(arguments_of(sum, sum, std::plus{}), {});
            if (std::exchange(last, sum) != sum || sum.posted != sum.handled + sum.unhandled) continue;
            if (sum.unhandled == 0) return;
            refuse(comm_.site(name), errc::mismatch, sum.unhandled,
                   " messages wait for a handler that their rank has not set");
        }
    }

private:
    active_messages& messages() const {
        auto& engine = comm_.engine();
        auto& own = engine.services().template get<active_messages>(service_desk::active_messages, engine);
        if (comm_.first_post()) [[unlikely]]
            own.enrol(comm_.context, comm_.keep_alive());
        return own;
    }

    active_messages::address address(int to, int id) const noexcept {
        return {comm_.context, id, comm_.world_rank(to)};
    }

    void check(const char* name, int to, int id) const {
        to == no_rank ? comm_.require_alive(name) : comm_.require_rank(name, to);
        if (id < 0) refuse(comm_.site(name), errc::invalid_argument, "id ", id, " is negative");
    }

    // A handler cannot wait, so its posts always go through.
    bool attempt(const char* name, const region& data, int to, int id) const {
        return comm_.enter(name, [&] {
            if (to == no_rank) return true;
            active_messages& own = messages();
            if (!own.has_room(address(to, id)) && !thread_state::current()->in_handler) return false;
            comm_.observe({operation_kind::one_sided, name, to, id, data.size}, [&] {
                own.post(address(to, id), comm_.rank, data);
                return status{};
            });
            return true;
        });
    }

    const comm_core<Profile>& comm_;
};

}  // namespace weft::detail
