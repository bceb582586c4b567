// All of weft that needs only UCX and Boost.
#pragma once

#include <weft/cartesian.hpp>
#include <weft/core.hpp>
#include <weft/executor.hpp>
#include <weft/graph.hpp>
#include <weft/layout.hpp>
#include <weft/partitioned.hpp>
#include <weft/window.hpp>
