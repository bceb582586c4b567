// For the few tests that look inside an endpoint.
#pragma once

#include "support/harness.hpp"

#include <weft/detail/runtime/process.hpp>

namespace test {

inline weft::detail::endpoint_core& core_of(const comm& world) { return world.endpoint().core().core; }

}  // namespace test
