// Where the types of partitioned messages stop. A null core is that of an object that was moved from.
#pragma once

#include <weft/detail/api/comm_calls.hpp>
#include <weft/detail/api/owned.hpp>

namespace weft::detail {

class partitioned_sender;
class partitioned_receiver;

void release_sender(partitioned_sender*) noexcept;
void release_receiver(partitioned_receiver*) noexcept;

using sender_handle = owned<partitioned_sender*, release_sender>;
using receiver_handle = owned<partitioned_receiver*, release_receiver>;

message_call partitioned_call(const char* name, auto& buffer, int peer, int tag) noexcept {
    return {name, region_of(buffer), datatype_of(buffer), peer, tag};
}

sender_handle make_sender(const comm_handle&, const message_call&, std::size_t parts);
request start_round(partitioned_sender*);
void mark_ready(partitioned_sender*, std::size_t part);

receiver_handle make_receiver(const comm_handle&, const message_call&, std::size_t parts);
request start_round(partitioned_receiver*);
bool has_arrived(partitioned_receiver*, std::size_t part);

}  // namespace weft::detail
