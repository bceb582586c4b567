// The settings of an endpoint set.
#pragma once

#include <weft/profile.hpp>

namespace weft {

struct options {
    weft::thread_level thread_level = weft::thread_level::funneled;
};

}  // namespace weft
