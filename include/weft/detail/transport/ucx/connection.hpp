// A worker's connection with one peer, and the kinds of message that it carries.
#pragma once

#include <ucp/api/ucp.h>

#include <functional>
#include <vector>

namespace weft::detail::ucx {

enum message_id : unsigned { packet_id, bulk_id, greeting_id };

class arrivals;

struct connection {
    arrivals* reports = nullptr;  // for its loss
    int peer = -1;
    ucp_ep_h opened = nullptr;
    ucp_ep_h handle = nullptr;  // the same, once greetings are over
    std::size_t pending = 0;
    bool greets = false;  // its greeting has yet to go
    bool greeted = false;
    bool heard = false;  // the peer's
    bool broken = false;
    std::vector<std::function<void()>> held{};  // operations that wait for the greetings
};

}  // namespace weft::detail::ucx
