/* Conway's Life on a torus, as plain MPI in C: the state is in globals, and the start comes from rand().
   It prints the same whether its ranks are threads, processes or both.

     weft-mpicc -O2 life.c -o life
     WEFT_RANKS_PER_PROCESS=4 ./life [-g generations] */
#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { side = 256 };

static int rank, ranks;
static int rows;                   /* this rank's, from 1 */
static char cells[side + 2][side]; /* with a row from each neighbour */

static void sow(void) {
    const int first = rank * side / ranks;
    rows = (rank + 1) * side / ranks - first;
    for (int row = 1; row <= rows; ++row) {
        srand(first + row);
        for (int column = 0; column < side; ++column) cells[row][column] = rand() % 3 == 0;
    }
}

static void exchange_edges(void) {
    const int above = (rank + ranks - 1) % ranks, below = (rank + 1) % ranks;
    MPI_Sendrecv(cells[1], side, MPI_CHAR, above, 0, cells[rows + 1], side, MPI_CHAR, below, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(cells[rows], side, MPI_CHAR, below, 1, cells[0], side, MPI_CHAR, above, 1, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

static void step(void) {
    static char next[side + 2][side];
    for (int row = 1; row <= rows; ++row) {
        for (int column = 0; column < side; ++column) {
            int block = 0;
            for (int near = row - 1; near <= row + 1; ++near)
                block += cells[near][(column + side - 1) % side] + cells[near][column] +
                         cells[near][(column + 1) % side];
            next[row][column] = block == 3 || (block == 4 && cells[row][column]);
        }
    }
    memcpy(cells[1], next[1], rows * sizeof cells[1]);
}

static long census(void) {
    long alive = 0;
    for (int row = 1; row <= rows; ++row)
        for (int column = 0; column < side; ++column) alive += cells[row][column];
    MPI_Allreduce(MPI_IN_PLACE, &alive, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    return alive;
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int generations = 200;
    while (getopt(argc, argv, "g:") == 'g') generations = atoi(optarg);
    if (ranks > side) {
        if (rank == 0) fprintf(stderr, "life: at most %d ranks\n", side);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }

    sow();
    for (int generation = 0; generation < generations; ++generation) {
        exchange_edges();
        step();
    }
    const long alive = census();
    if (rank == 0) printf("life: %ld cells alive after %d generations\n", alive, generations);
    MPI_Finalize();
    return 0;
}
