#include <weft/core.hpp>

int size_by_sum() { return weft::agent::current()->world().allreduce(1, std::plus{}); }
