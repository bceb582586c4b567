// A rank.
#pragma once

#include <weft/comm.hpp>
#include <weft/detail/api/set_calls.hpp>
#include <weft/observer.hpp>

#ifndef WEFT_SEPARATE_COMPILATION
#include <weft/detail/runtime/set_calls.hpp>
#endif

#include <optional>

namespace weft {

// It owns its matching state and, in a job of several processes, a UCX worker. Messages that arrive before
// any thread attaches are kept.
template <profile Profile>
class basic_endpoint {
    using observer_type = typename Profile::observer;
    static_assert(weft::observer<observer_type>, "an observer needs on_start and on_end");

public:
    // For the library.
    basic_endpoint(detail::endpoint_state& state, int index)
        : state_(observed(state)),
          index_(index),
          world_(*this, predefined_comm(state, detail::predefined::world)),
          process_(*this, predefined_comm(state, detail::predefined::process)) {
        if (index == 0) leaders_.emplace(*this, predefined_comm(state, detail::predefined::leaders));
    }
    detail::endpoint_state& core() const noexcept { return state_; }

    basic_endpoint(basic_endpoint&&) = delete;

    // In its set, and its rank in process().
    int index() const noexcept { return index_; }

    // All endpoints, by process and then by index.
    basic_comm<Profile>& world() noexcept { return world_; }

    // The endpoints of this process.
    basic_comm<Profile>& process() noexcept { return process_; }

    // Endpoint 0 of each process that has one, in order; null at the other endpoints.
    basic_comm<Profile>* leaders() noexcept { return leaders_ ? &*leaders_ : nullptr; }

    weft::thread_level thread_level() const noexcept { return thread_level_of(state_); }

    // Local; operations may be pending. Called by an agent, outside handlers, or by any thread while there is
    // none. Lowering fails while several agents remain.
    void set_thread_level(weft::thread_level level) {
        static_assert(Profile::shared_endpoints,
                      "the level is always funneled: the profile's `shared_endpoints` is false");
        set_thread_level_of(state_, level);
    }

    weft::progress_level progress_level() const noexcept { return progress_level_of(state_); }

    // Whether options::checking, or its variable, has turned that on.
    bool checking() const noexcept { return is_checking(state_); }

    // The profile's observer. Read it while no thread drives the endpoint, or as its only agent.
    observer_type& observer() noexcept { return observer_; }

private:
    detail::endpoint_state& observed(detail::endpoint_state& state) noexcept {
        if constexpr (!std::same_as<observer_type, null_observer>) {
            using op = const observed_operation&;
            set_observer(state, {&observer_,
                                 [](void* own, op seen) { static_cast<observer_type*>(own)->on_start(seen); },
                                 [](void* own, op seen) { static_cast<observer_type*>(own)->on_end(seen); }});
        }
        return state;
    }

    [[no_unique_address]] observer_type observer_{};
    detail::endpoint_state& state_;
    int index_;
    basic_comm<Profile> world_;
    basic_comm<Profile> process_;
    std::optional<basic_comm<Profile>> leaders_;
};

}  // namespace weft
