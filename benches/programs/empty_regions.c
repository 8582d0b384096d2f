/* Empty OpenMP regions. Prints nanoseconds for each. */
#include <omp.h>
#include <stdio.h>
#include <string.h>

static volatile int sink;

static void run(int is_target, int count) {
    for (int i = 0; i < count; ++i) {
        if (is_target) {
#pragma omp target
            ;
        } else {
#pragma omp parallel num_threads(2)
            (void)sink;
        }
    }
}

int main(int argc, char **argv) {
    const int is_target = strcmp(argv[1], "target") == 0, count = 100000;
    run(is_target, 1000);
    const double start = omp_get_wtime();
    run(is_target, count);
    printf("%f\n", (omp_get_wtime() - start) * 1e9 / count);
}
