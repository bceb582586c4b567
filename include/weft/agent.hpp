// A thread as a rank.
#pragma once

#include <weft/binding.hpp>
#include <weft/endpoint.hpp>

namespace weft {

// The calling thread, attached to an endpoint for this object's lifetime. A new thread starts detached. One
// thread may be an agent of several endpoints, and may attach to the same one again: levels count threads.
template <profile Profile>
class basic_agent {
public:
    explicit basic_agent(basic_endpoint<Profile>& endpoint, const weft::binding& wish = {})
        : endpoint_(endpoint), core_(attach(endpoint.core(), wish, this, &type_mark)) {}
    basic_agent(basic_agent&&) = delete;

    // Detaches, and restores the thread's affinity.
    ~basic_agent() { detach(core_); }

    // This thread's newest, or null.
    static basic_agent* current() noexcept {
        return static_cast<basic_agent*>(detail::newest_agent(&type_mark));
    }

    basic_endpoint<Profile>& endpoint() const noexcept { return endpoint_; }
    basic_comm<Profile>& world() const noexcept { return endpoint_.world(); }
    basic_comm<Profile>& process() const noexcept { return endpoint_.process(); }

    // What was granted: no CPUs if the thread was left where it was.
    weft::binding binding() const { return granted_to(*core_); }

private:
    static inline char type_mark = 0;  // its address tells the profiles apart

    basic_endpoint<Profile>& endpoint_;
    detail::agent_core* core_;
};

}  // namespace weft
