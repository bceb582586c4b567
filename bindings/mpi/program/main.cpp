// What makes a shared object run as a program. The file has no tables for unwinding, so an exception that
// leaves main() terminates where it was thrown, as in any process.
#include "copy.hpp"

#include <unistd.h>

extern "C" {

[[gnu::used, gnu::retain, gnu::section(".interp")]] static const char interpreter[] = WEFT_MPI_INTERPRETER;

int __real_main(int argc, char** argv, char** environment);

[[gnu::visibility("hidden")]] int __wrap_main(int argc, char** argv) {
    if (weft_mpi::role() == weft_mpi::program_role::whole_process) weft_mpi::run_main(argc, argv);
    return weft_mpi_run_ranks(argc, argv);
}
}

void weft_mpi::run_main(int argc, char** argv) {
    std::exit(__real_main(argc, argv, environ));  // NOLINT(concurrency-mt-unsafe)
}
