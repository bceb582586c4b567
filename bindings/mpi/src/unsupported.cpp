// The calls that exist only so that programs link.
#include "entry.hpp"

namespace weft_mpi {
namespace {

void unsupported(MPI_Comm /*blamed*/) {
    refuse(MPI_ERR_UNSUPPORTED_OPERATION, "weft does not support this call");
}

}  // namespace
}  // namespace weft_mpi

#define WEFT_MPI_UNSUPPORTED(name, blamed, ...)                                                        \
    int PMPI_##name(__VA_ARGS__) {                                                                     \
        return weft_mpi::enter<weft_mpi::unsupported>("MPI_" #name, std::index_sequence<0>(), blamed); \
    }                                                                                                  \
    WEFT_MPI_ALIAS(MPI_##name);

#define WEFT_MPI_TOOL(name, ...)                                           \
    int PMPI_##name(__VA_ARGS__) { return MPI_ERR_UNSUPPORTED_OPERATION; } \
    WEFT_MPI_ALIAS(MPI_##name);

#include <weft_mpi/unsupported_calls.h>
