// A thread as a rank.
#pragma once

#include <weft/binding.hpp>
#include <weft/endpoint.hpp>
#include <weft/progress/thread_state.hpp>

#include <memory>

namespace weft {

// The calling thread, attached to an endpoint for this object's lifetime. A new thread starts detached. One
// thread may be an agent of several endpoints, and may attach to the same one again: levels count threads.
template <profile Profile>
class basic_agent {
public:
    explicit basic_agent(basic_endpoint<Profile>& endpoint, const weft::binding& wish = {})
        : endpoint_(endpoint), affinity_(wish), attachment_(std::make_shared<detail::attachment>()) {
        attachment_->endpoint = endpoint.station();
        attachment_->thread = thread_.get();
        attachment_->agent = this;
        attachment_->agent_type = &type_mark;
        station().attach(*attachment_);
        thread_->add(attachment_);
    }
    basic_agent(basic_agent&&) = delete;

    // Detaches, and restores the thread's affinity.
    ~basic_agent() {
        const bool own_thread = thread_.get() == detail::thread_state::current();
        if (own_thread && !attachment_->ended) thread_->announce_detach(*attachment_);
        station().detach(*attachment_);
        if (own_thread) thread_->prune();
    }

    // This thread's newest, or null.
    static basic_agent* current() noexcept {
        const detail::thread_state* const me = detail::thread_state::current();
        const auto* const found =
            me != nullptr ? me->find([](const auto& each) { return each.agent_type == &type_mark; })
                          : nullptr;
        return found != nullptr ? static_cast<basic_agent*>(found->agent) : nullptr;
    }

    basic_endpoint<Profile>& endpoint() const noexcept { return endpoint_; }
    basic_comm<Profile>& world() const noexcept { return endpoint_.world(); }
    basic_comm<Profile>& process() const noexcept { return endpoint_.process(); }

    // What was granted: no CPUs if the thread was left where it was.
    weft::binding binding() const { return affinity_.granted(); }

private:
    detail::station& station() const noexcept {
        return static_cast<detail::station&>(*attachment_->endpoint);
    }

    static inline char type_mark = 0;  // its address tells the profiles apart

    basic_endpoint<Profile>& endpoint_;
    detail::affinity_scope affinity_;
    std::shared_ptr<detail::thread_state> thread_ = detail::thread_state::get().share();
    std::shared_ptr<detail::attachment> attachment_;
};

using agent = basic_agent<default_profile>;

}  // namespace weft
