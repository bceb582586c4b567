/* Selection by bisection: no value leaves its rank. */
#include "statistics.h"

#include <limits.h>

long statistics_select(const long* values, size_t count, long index, MPI_Comm comm) {
    MPI_Comm own; /* as in any library, to keep clear of the caller's messages */
    MPI_Comm_dup(comm, &own);
    long low = LONG_MAX, high = LONG_MIN;
    for (size_t i = 0; i < count; ++i) {
        if (values[i] < low) low = values[i];
        if (values[i] > high) high = values[i];
    }
    MPI_Allreduce(MPI_IN_PLACE, &low, 1, MPI_LONG, MPI_MIN, own);
    MPI_Allreduce(MPI_IN_PLACE, &high, 1, MPI_LONG, MPI_MAX, own);

    while (low < high) {
        const long middle = low + (long)(((unsigned long)high - (unsigned long)low) / 2);
        long at_most = 0;
        for (size_t i = 0; i < count; ++i) at_most += values[i] <= middle;
        MPI_Allreduce(MPI_IN_PLACE, &at_most, 1, MPI_LONG, MPI_SUM, own);
        if (at_most > index)
            high = middle;
        else
            low = middle + 1;
    }
    MPI_Comm_free(&own);
    return low;
}
