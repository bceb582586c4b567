// weft's reports of deadlocks and mismatches, in MPI's names.
#pragma once

#include <string>

namespace weft_mpi {

// The tags of a window's own messages, by which a report tells what they are for. Each target's lock has one.
inline constexpr int post_tag = 2'140'000'000, completion_tag = post_tag + 1, lock_tag = post_tag + 2;
inline constexpr int most_window_ranks = (1 << 20) - 1;

// The numbers by which ranks compare the operations that weft has no name for.
enum class op_number { narrow_product, logical_xor, minloc, maxloc };

std::string in_mpi_names(std::string report);

}  // namespace weft_mpi
