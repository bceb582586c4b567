// Endpoints, messages and collectives: all of weft that needs no Boost.
#pragma once

#include <weft/agent.hpp>
#include <weft/agent_group.hpp>
#include <weft/comm.hpp>
#include <weft/endpoint.hpp>
#include <weft/endpoint_set.hpp>
#include <weft/error.hpp>
#include <weft/fwd.hpp>
#include <weft/observer.hpp>
#include <weft/profile.hpp>
#include <weft/request.hpp>
#include <weft/this_thread.hpp>
