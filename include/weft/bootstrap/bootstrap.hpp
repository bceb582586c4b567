// weft::bootstrap, with the clients of the launchers that detect() knows.
#pragma once

#include <weft/bootstrap/exchange.hpp>

#ifndef WEFT_SEPARATE_COMPILATION
#include <weft/detail/bootstrap/detect.hpp>
#endif
