/* Sums a number of each rank, many times over. With a second argument, the last rank first sleeps that long. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, size;
    long total = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 2 && rank == size - 1) sleep(atoi(argv[2]));
    for (long round = 0; round < atol(argv[1]); round++) {
        long own = rank + round, sum;
        MPI_Allreduce(&own, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        total += sum;
    }
    printf("rank %d of %d: %ld\n", rank, size, total);
    return MPI_Finalize();
}
