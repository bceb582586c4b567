/* A shared library, which all ranks of a process use. */
#include <mpi.h>

#include <stdlib.h>

int rank_in_library(void) {
    int rank = -1;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

int threads_of_rank(int rank, int threads) {
    int agreeing = 0;
#pragma omp parallel num_threads(threads) reduction(+ : agreeing)
    agreeing += rank_in_library() == rank;
    return agreeing;
}

int rand_in_library(void) { return rand(); }
void exit_in_library(int status) { exit(status); }
