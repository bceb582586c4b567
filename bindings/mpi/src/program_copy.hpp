// Loading the running program once more, with globals of its own.
#pragma once

namespace weft_mpi {

// Its constructors run on the calling thread. It stays for good.
void load_program_copy();

}  // namespace weft_mpi
