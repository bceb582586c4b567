// What is behind a comm: whose rank it is, and how an operation gets from a call to its endpoint.
#pragma once

#include <weft/agent_group.hpp>
#include <weft/collectives/communicator.hpp>
#include <weft/request.hpp>
#include <weft/runtime/observation.hpp>
#include <weft/runtime/process.hpp>

#include <memory>
#include <utility>

namespace weft::detail {

template <profile Profile>
class comm_core {
public:
    using communicator = detail::communicator<Profile::tuned_collectives>;

    comm_core(process<Profile>& owner, endpoint_state<Profile>& at, std::shared_ptr<comm_shape> shape,
              int own)
        : state(&at),
          context(shape->context),
          rank(own),
          size(shape->size),
          first_(shape->first),
          listed_(shape->listed.empty() ? nullptr : shape->listed.data()),
          shared_(std::make_shared<shared>(owner, at, std::move(shape), own)) {}

    comm_core(comm_core&& other) noexcept { *this = std::move(other); }

    // What was moved from has no ranks, so every call on it is refused.
    comm_core& operator=(comm_core&& other) noexcept {
        if (this == &other) return *this;
        state = other.state;
        context = other.context;
        rank = other.rank;
        size = std::exchange(other.size, 0);
        first_ = other.first_;
        listed_ = other.listed_;
        shared_ = std::move(other.shared_);
        return *this;
    }

    ~comm_core() = default;

    detail::engine<Profile>& engine() const noexcept { return state->messaging; }
    call_site site(const char* name) const noexcept { return engine().site(name); }

    bool has(int other) const noexcept { return static_cast<unsigned>(other) < static_cast<unsigned>(size); }
    int world_rank(int other) const noexcept { return listed_ == nullptr ? first_ + other : listed_[other]; }

    void require_rank(const char* name, int other) const {
        if (has(other)) [[likely]]
            return;
        require_alive(name);
        refuse(site(name), errc::invalid_argument, "rank ", other, " is not among the ", size,
               " ranks of the communicator");
    }

    void require_alive(const char* name) const {
        if (size == 0) [[unlikely]]
            refuse(site(name), errc::invalid_argument, "this comm was moved from");
    }

    void require_waiting_allowed(const char* name) const {
        if constexpr (Profile::one_sided) refuse_in_handler(site(name));
    }

    // These need a comm that was not moved from.
    process<Profile>& owner() const noexcept { return *shared_->owner; }
    communicator& collectives() const noexcept { return shared_->collectives; }
    std::shared_ptr<const comm_shape> shape() const noexcept { return {shared_, &collectives().shape()}; }
    std::shared_ptr<void> keep_alive() const noexcept { return shared_; }
    bool first_post() const noexcept { return !std::exchange(shared_->has_posts, true); }  // for the holder

    // Runs the body of a blocking call, which returns a status, where the observer sees it.
    [[gnu::always_inline]] status observe([[maybe_unused]] const sighting& seen, auto body) const {
        if constexpr (is_observed<Profile>) {
            auto watching = holding(seen.name, [&] { return observation<Profile>(*state, shape(), seen); });
            status result;
            std::exception_ptr failure;
            try {
                result = body();
            } catch (...) {
                failure = std::current_exception();
            }
            holding(seen.name, [&] { watching.end(result, failure); });
            if (failure) std::rethrow_exception(failure);
            return result;
        } else {
            return body();
        }
    }

    // Runs `step` as a call by an agent, in a job that is still on.
    template <class Entry = station::entry>
    [[gnu::always_inline]] decltype(auto) enter(const char* name, auto step) const {
        {
            const Entry entered(engine(), name);
            if (!engine().fate().halted()) [[likely]]
                return step();
        }
        engine().fate().refuse(site(name));
    }

    // Waits for something that only the holder may look at, and that lends no buffer to anyone.
    void await_held(const char* name, auto reached) const {
        await(engine(), [&] { return enter<station::glance>(name, reached); });
    }

    // Starts a nonblocking operation with `start(op)`.
    template <class Op>
    [[gnu::always_inline]] std::unique_ptr<operation> launch(std::unique_ptr<Op> op, const sighting& seen,
                                                             auto start) const {
        return enter(
            seen.name, [&]() __attribute__((always_inline)) {
                Op& started = *op;
                std::unique_ptr<operation> handle = observed(std::move(op), seen);
                start(started);
                return handle;
            });
    }

    // A member's call. `make()` checks its arguments and makes the operation, which only member 0 starts.
    std::unique_ptr<operation> join(agent_group::member who, bool blocks, const sighting& seen,
                                    joint_call call, auto make, auto start) const {
        require_alive(seen.name);
        const std::shared_ptr<crew> group = who.next_crew(owner().share(static_cast<station&>(engine())));
        try {
            if (blocks) require_waiting_allowed(seen.name);
            if (who.index() == 0) engine().require_agent(seen.name);
            engine().fate().check(site(seen.name));
            auto op = make();
            if (who.index() == 0 && group->is_at(engine())) {
                auto& started = *op;
                started.group = group.get();
                if (!blocks) engine().begin_loan();
                const station::entry entered(engine(), seen.name);
                group->adopt(observed(std::move(op), seen), !blocks);
                start(started);
            }
        } catch (...) {
            group->resign(cause_of(std::current_exception()));
            throw;
        }
        call.comm = shared_.get();
        return group->join(who.index(), call, blocks && who.index() != 0 ? own_lane() : nullptr);
    }

    endpoint_state<Profile>* state = nullptr;
    std::uint64_t context = 0;
    int rank = 0;
    int size = 0;

private:
    struct shared {
        shared(process<Profile>& of, endpoint_state<Profile>& at, std::shared_ptr<comm_shape> shape, int rank)
            : owner(of.share(of)), collectives(at.messaging, at.collectives, std::move(shape), rank) {}

        std::shared_ptr<process<Profile>> owner;
        communicator collectives;
        bool has_posts = false;
    };

    decltype(auto) holding(const char* name, auto step) const {
        const station::glance entered(engine(), name);
        return step();
    }

    std::unique_ptr<operation> observed(std::unique_ptr<operation> op,
                                        [[maybe_unused]] const sighting& seen) const {
        if constexpr (is_observed<Profile>) {
            return std::make_unique<observed_op<Profile>>(std::move(op),
                                                          observation<Profile>(*state, shape(), seen));
        }
        return op;
    }

    // Another endpoint of this set that the calling thread drives, if there is one.
    station* own_lane() const noexcept {
        const attachment* const found = thread_state::get().find([&](const attachment& each) {
            return each.endpoint.get() != &engine() &&
                   &static_cast<station&>(*each.endpoint).fate() == &engine().fate();
        });
        return found != nullptr ? static_cast<station*>(found->endpoint.get()) : nullptr;
    }

    int first_ = 0;
    const int* listed_ = nullptr;
    std::shared_ptr<shared> shared_;
};

// One rank's side of a new communicator. Only a process's first rank asks for `members`, the world ranks.
template <profile Profile>
comm_core<Profile> make_comm(process<Profile>& owner, endpoint_state<Profile>& at, std::uint64_t context,
                             int rank, std::invocable auto members) {
    const auto make = [&] {
        return std::make_shared<comm_shape>(context, members(), owner.job, owner.shared.process,
                                            Profile::tuned_collectives);
    };
    return {owner, at, owner.shapes.share(context, make), rank};
}

}  // namespace weft::detail
