// The profiling interface: what a profile's `observer` is told.
#pragma once

#include <weft/detail/api/decomposition.hpp>
#include <weft/profile.hpp>
#include <weft/status.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <system_error>

namespace weft {

enum class operation_kind { send, receive, collective, one_sided };

enum class transport {
    none,  // there is no one peer, or it is not known yet
    in_process,
    shared_memory,  // another process, through memory that both have mapped
    network,        // another process, through UCX's own transports
};

struct observed_operation {
    std::uint64_t id = 0;  // the same at its start and its end; unique at its endpoint
    operation_kind kind = operation_kind::send;
    std::string_view name{};  // of the call, such as "isend"; a literal
    int rank = 0;             // in the world, as is `peer`
    int peer = no_rank;       // a receive's is any_source until its end, if it asked for that
    int tag = 0;
    std::uint64_t communicator = 0;  // the same on all its ranks
    std::size_t bytes = 0;           // a receive's are those of its buffer, then those of the message
    weft::transport transport = transport::none;
    std::error_code error{};               // at its end
    std::string_view communicator_name{};  // from set_name(); valid only while the observer is being called
};

template <>
struct detail::bound_members<observed_operation>
    : members<&observed_operation::id, &observed_operation::kind, &observed_operation::name,
              &observed_operation::rank, &observed_operation::peer, &observed_operation::tag,
              &observed_operation::communicator, &observed_operation::bytes, &observed_operation::transport,
              &observed_operation::error> {};

// Each endpoint has an observer of its own, which one thread calls at a time. It must not throw or call weft.
template <class O>
concept observer = std::same_as<O, null_observer> || requires(O& watching, const observed_operation& op) {
    watching.on_start(op);
    watching.on_end(op);
};

}  // namespace weft
