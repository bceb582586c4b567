// Declarations of weft's types, for headers that only name them.
#pragma once

#include <weft/profile.hpp>

namespace weft {

template <profile Profile>
class basic_endpoint_set;
template <profile Profile>
class basic_endpoint;
template <profile Profile>
class basic_agent;
template <profile Profile>
class basic_comm;
template <profile Profile>
class basic_cartesian;
template <profile Profile>
class basic_partitioned_send;
template <profile Profile>
class basic_partitioned_recv;
template <profile Profile>
class basic_graph;
template <profile Profile>
class basic_file;
template <class T, profile Profile = default_profile>
class window;

using endpoint_set = basic_endpoint_set<default_profile>;
using endpoint = basic_endpoint<default_profile>;
using agent = basic_agent<default_profile>;
using comm = basic_comm<default_profile>;
using cartesian = basic_cartesian<default_profile>;
using partitioned_send = basic_partitioned_send<default_profile>;
using partitioned_recv = basic_partitioned_recv<default_profile>;
using graph = basic_graph<default_profile>;
using file = basic_file<default_profile>;

enum class errc;
class agent_group;
class composite;
class datatype;
class error;
class event;
class membership;
class message;
class request;
class shape;
class subscription;
struct binding;
struct bootstrap;
struct options;
struct status;

}  // namespace weft
