// The entry points of partitioned messages.
#pragma once

#include <weft/detail/api/entry_point.hpp>
#include <weft/detail/api/partitioned_calls.hpp>
#include <weft/detail/partitioned/receiver.hpp>

namespace weft::detail {

template <class Side>
Side& side_of(Side* core, const char* name) {
    if (core == nullptr) [[unlikely]]
        raise(errc::invalid_argument, name, ": this partitioned message was moved from");
    return *core;
}

WEFT_ENTRY_POINT sender_handle make_sender(const comm_handle& on, const message_call& call,
                                           std::size_t parts) {
    return sender_handle(partitioned_side::make<partitioned_sender>(on.core(call.name), call, parts));
}
WEFT_ENTRY_POINT void release_sender(partitioned_sender* core) noexcept { core->release(); }
WEFT_ENTRY_POINT request start_round(partitioned_sender* core) { return side_of(core, "start").start(); }
WEFT_ENTRY_POINT void mark_ready(partitioned_sender* core, std::size_t part) {
    side_of(core, "ready").ready(part);
}

WEFT_ENTRY_POINT receiver_handle make_receiver(const comm_handle& on, const message_call& call,
                                               std::size_t parts) {
    return receiver_handle(partitioned_side::make<partitioned_receiver>(on.core(call.name), call, parts));
}
WEFT_ENTRY_POINT void release_receiver(partitioned_receiver* core) noexcept { core->release(); }
WEFT_ENTRY_POINT request start_round(partitioned_receiver* core) { return side_of(core, "start").start(); }
WEFT_ENTRY_POINT bool has_arrived(partitioned_receiver* core, std::size_t part) {
    return side_of(core, "arrived").arrived(part);
}

}  // namespace weft::detail
