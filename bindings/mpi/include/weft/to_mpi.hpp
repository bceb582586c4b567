// Calls an MPI library from a rank of weft's. Link weft::mpi_abi, which is weft's own MPI.
#pragma once

#include <weft/core.hpp>

#include <mpi.h>

namespace weft {

// Local, and for an agent. A new handle on the same ranks and the same messages, which is good while `lent`
// lives and is not moved. MPI_Comm_free releases it, and leaves `lent` as it is.
//
// Unless MPI_Init has been called, this also starts MPI for the calling thread: MPI_COMM_WORLD is then the
// world of that endpoint, and there is no MPI_Finalize to call.
MPI_Comm to_mpi(comm& lent);

}  // namespace weft
