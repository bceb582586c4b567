// What is behind a comm: whose rank it is, and how an operation gets from a call to its endpoint.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/progress/requests.hpp>
#include <weft/detail/runtime/observation.hpp>

namespace weft::detail {

class composite_op;

class comm_core {
public:
    // One rank's side of a new communicator. Only a process's first rank asks for `members`, the world ranks.
    [[gnu::cold]] static comm_handle make(endpoint_state& at, std::uint64_t context, int rank,
                                          function_ref<std::vector<int>()> members) {
        process& owner = at.owner;
        const auto make_map = [&] {
            return make_counted<rank_map>(context, members(), owner.map, owner.shared.endpoints,
                                          owner.switches.tuned_collectives);
        };
        const auto made = make_counted<comm_core>(at, owner.rank_maps.share(context, make_map), rank);
        made->self_ = made;
        return {owner.calls, *made, rank, made->size, at.core.world_rank()};
    }

    // When its handle goes. Pending collectives keep it a little longer.
    static void release(comm_core* core) noexcept { const auto last = std::move(core->self_); }

    comm_core(endpoint_state& of, std::shared_ptr<rank_map> map, int own)
        : owner(of.owner.shared_from_this()),
          state(of),
          at(of.core),
          ranks(std::move(map)),
          context(ranks->context),
          rank(own),
          size(ranks->size),
          observed(of.observer.observer != nullptr),
          tag_limit(owner->switches.tags ? 1U << 31 : 1),
          quick_tag_limit(observed || at.process.checking ? 0 : tag_limit),
          collectives(at, of.collectives, *ranks, own),
          listing_(at.comms, context, ranks->first, ranks->listed.empty() ? nullptr : ranks->listed.data()) {}

    call_site site(const char* name) const noexcept { return {name, at.world_rank(), &listing_}; }
    std::shared_ptr<void> keep_alive() const noexcept { return self_; }

    bool has(int other) const noexcept { return static_cast<unsigned>(other) < static_cast<unsigned>(size); }
    int world_rank(int other) const noexcept { return listing_.world_rank(other); }

    void require_rank(const char* name, int other) const {
        if (has(other)) [[likely]]
            return;
        refuse_rank(name, other);
    }

    [[noreturn, gnu::cold, gnu::noinline]] void refuse_rank(const char* name, int other) const {
        const std::string words = other == any_source ? "any_source"
                                  : other == no_rank  ? "no_rank"
                                                      : text("rank ", other);
        refuse(site(name), errc::invalid_argument, words, " is not among the ", size,
               " ranks of the communicator");
    }

    void require_waiting_allowed(const char* name) const { refuse_in_handler(site(name)); }

    // Runs `step` as a call by an agent, in a job that is still on.
    template <class Scope = engine::call_scope>
    [[gnu::always_inline]] decltype(auto) enter(const char* name, auto step) const {
        {
            const Scope entered(at, name);
            if (!at.job().halted()) [[likely]]
                return step();
        }
        at.job().refuse(site(name));
    }

    // Waits for something that only the holder may look at, and that lends no buffer to anyone.
    [[gnu::noinline]] void await_held(const char* name, function_ref<bool()> reached,
                                      awaited what = {}) const {
        what.context = context;
        await(
            at, [&] { return enter<engine::query_scope>(name, reached); },
            [&](wait_description& into) { into.set(name, at, what); });
    }

    // Runs the body of a blocking call, which returns a status, where the observer sees it.
    [[gnu::always_inline]] status observe(const observed_call& seen, auto body) const {
        return observed ? run_observed(seen, body) : body();
    }

    // Starts a nonblocking operation with `start(op)`.
    template <class Op>
    [[gnu::always_inline]] operation_state* launch(owned<Op> op, const observed_call& seen,
                                                   auto start) const {
        return enter(
            seen.name, [&]() __attribute__((always_inline)) {
                Op& started = *op;
                operation_state* const handle =
                    hand_out(observed ? watch(std::move(op), seen) : std::move(op));
                start(started);
                return handle;
            });
    }

    // A member's call. `make` checks its arguments and makes the group's operation, which only member 0
    // starts.
    [[gnu::cold, gnu::noinline]] operation_state* join_group(group_member who, bool blocks,
                                                             const observed_call& seen, group_signature call,
                                                             function_ref<owned<operation>(group_call*)> make,
                                                             function_ref<void(operation&)> start) const {
        const std::shared_ptr<group_call> group = who.group->next_call(who.index, {owner, &at});
        try {
            if (blocks) require_waiting_allowed(seen.name);
            if (who.index == 0) at.require_agent(seen.name);
            at.job().check(site(seen.name));
            owned<operation> op = make(group.get());
            if (who.index == 0 && group->is_at(at)) {
                operation& started = *op;
                if (!blocks) at.begin_delegation();
                const engine::call_scope entered(at, seen.name);
                group->adopt(observed ? watch(std::move(op), seen) : std::move(op), !blocks);
                start(started);
            }
        } catch (...) {
            group->resign(cause_of(std::current_exception()));
            throw;
        }
        call.comm = this;
        return hand_out(group->join(who.index, call, blocks && who.index != 0 ? own_lane() : nullptr));
    }
    request join(const auto&... arguments) const { return request(join_group(arguments...)); }

    [[gnu::cold]] void set_name(std::string_view name) {
        enter<engine::query_scope>("set_name", [&] {
            listing_.rename(name);
            if (observed) observed_name_ = make_counted<std::string>(name);
        });
    }

    const std::shared_ptr<process> owner;
    endpoint_state& state;
    endpoint_core& at;
    const std::shared_ptr<rank_map> ranks;
    const std::uint64_t context;
    const int rank;
    const int size;
    const bool observed;
    const unsigned tag_limit;
    const unsigned quick_tag_limit;  // zero where no message may take a short cut
    collective_queue collectives;
    neighbourhood neighbours;  // of a graph's communicator
    bool has_posts = false;    // these four are for the holder
    std::uint64_t composites_made = 0;
    std::uint64_t composites_begun = 0;
    composite_op* last_in_order = nullptr;

private:
    [[gnu::noinline]] status run_observed(const observed_call& seen, function_ref<status()> body) const {
        const auto holding = [&](auto step) {
            const engine::query_scope entered(at, seen.name);
            return step();
        };
        observation watching = holding([&] { return observation(state, ranks, observed_name_, seen); });
        status result;
        std::exception_ptr failure;
        try {
            result = body();
        } catch (...) {
            failure = std::current_exception();
        }
        holding([&] { watching.end(result, failure); });
        if (failure) std::rethrow_exception(failure);
        return result;
    }

    [[gnu::noinline]] owned<operation> watch(owned<operation> op, observed_call seen) const {
        return make_owned<observed_op>(std::move(op), observation(state, ranks, observed_name_, seen));
    }

    // Another endpoint of this set that the calling thread drives, if there is one.
    engine* own_lane() const noexcept {
        const attachment* const found = thread_state::get().find([&](const attachment& each) {
            return each.endpoint.get() != &at && &each.endpoint->job() == &at.job();
        });
        return found != nullptr ? found->endpoint.get() : nullptr;
    }

    comm_listing listing_;
    std::shared_ptr<const std::string> observed_name_;  // for the holder
    std::shared_ptr<comm_core> self_;                   // for its handle
};

}  // namespace weft::detail
