/* Prints the nanoseconds that one MPI call takes when it has next to nothing to do. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    const int calls = 1000000;
    const char kind = argv[1][0];
    int value = 0, sum;
    MPI_Request none = MPI_REQUEST_NULL;
    MPI_Init(NULL, NULL);
    const double start = MPI_Wtime();
    for (int i = 0; i < calls; i++) {
        if (kind == 'W') MPI_Wait(&none, MPI_STATUS_IGNORE);
        if (kind == 'A') MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        if (kind == 'R') MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    printf("%.1f\n", (MPI_Wtime() - start) * 1e9 / calls);
    return MPI_Finalize();
}
