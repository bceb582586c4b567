// The core's definitions. A program that is built with WEFT_SEPARATE_COMPILATION includes this in one file,
// or links weft::compiled, which has done so.
#pragma once

#ifndef WEFT_SEPARATE_COMPILATION
#error "<weft/src.hpp> is for programs that define WEFT_SEPARATE_COMPILATION, in every file"
#endif

#include <weft/detail/base/affinity.hpp>
#include <weft/detail/bootstrap/detect.hpp>
#include <weft/detail/one_sided/active_message_calls.hpp>
#include <weft/detail/one_sided/window_calls.hpp>
#include <weft/detail/partitioned/entry_points.hpp>
#include <weft/detail/progress/thread_calls.hpp>
#include <weft/detail/runtime/set_calls.hpp>
#include <weft/detail/transport/ucx/links.hpp>

template void weft::detail::make_ucx_links<>(int, int, std::vector<std::unique_ptr<link>>&);
