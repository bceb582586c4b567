// The cores of agent groups, events and generalized requests, which need no endpoint set.
#pragma once

#include <weft/request.hpp>

#include <functional>
#include <memory>

namespace weft::detail {

class group_state;
class event_state;

group_state* make_group(int size);
void destroy_group(group_state*) noexcept;

std::shared_ptr<event_state> make_event();
void finish_event(std::shared_ptr<event_state>, bool cancelled) noexcept;
request next_event(const std::shared_ptr<event_state>&);

request make_polled_request(std::function<bool()> poll);
bool progress_this_thread();

}  // namespace weft::detail
