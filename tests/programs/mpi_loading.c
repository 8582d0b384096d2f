/* The ways in which MPI gets into a process, or does not. A macro picks one. */
#include <dlfcn.h>
#include <stdio.h>

#if defined(PLUGIN)
#include <mpi.h>
int work(void) {
    MPI_Init(NULL, NULL), MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}

#elif defined(HOST)
/* Calls `work` in the library that it is given, or else MPI itself. */
int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (!library) return puts(dlerror()), 1;
    int (*work)(void) = dlsym(library, "work");
    if (work) return work();
    int (*init)(void *, void *) = dlsym(library, "MPI_Init");
    int (*finalize)(void) = dlsym(library, "MPI_Finalize");
    return init(NULL, NULL) || finalize();
}

#elif defined(WEAK)
extern int MPI_Init(void *, void *) __attribute__((weak));
extern int PMPI_Barrier(int) __attribute__((weak));
int main(void) {
    printf("%d %d %d\n", !!MPI_Init, !!PMPI_Barrier, !!dlsym(RTLD_DEFAULT, "MPI_Allreduce_c"));
}

#elif defined(TOOL)
#include <mpi.h>
static int barriers;
int MPI_Barrier(MPI_Comm communicator) { return barriers++, PMPI_Barrier(communicator); }
int MPI_Finalize(void) {
    return printf("the tool saw %d barriers\n", barriers), fflush(stdout), PMPI_Finalize();
}
#endif
