/* A plain MPI library, which knows nothing of weft or of threads. */
#pragma once

#include <mpi.h>

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Collective. Of all ranks' values, the one that would have this index if they were sorted. */
long statistics_select(const long* values, size_t count, long index, MPI_Comm comm);

#ifdef __cplusplus
}
#endif
