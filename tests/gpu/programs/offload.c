/* Target regions that time themselves, by the host's clock. Prints milliseconds. */
#include <omp.h>
#include <unistd.h>

#include "../../programs/modes.h"
#include "wakeline.h"

enum { N = 1 << 20, ROUNDS = 2000000 };
static double u[N];

#pragma omp declare target
static inline double iterate(double x) {
    for (int round = 0; round < ROUNDS; ++round) x = x * 0.5 + 1;
    return x;
}
#pragma omp end declare target

static void wait_for_it(void) {
#pragma omp target teams distribute parallel for /* @synchronous */
    for (int i = 0; i < N; ++i) u[i] = iterate(u[i]);
}

static void leave_it(void) {
#pragma omp target teams distribute parallel for nowait /* @nowait */
    for (int i = 0; i < N; ++i) u[i] = iterate(u[i]);
}

int main(int argc, char **argv) {
#pragma omp target enter data map(to : u) /* @enter */
    MODE("time") {
        double start = omp_get_wtime();
        for (int i = 0; i < 4; ++i) wait_for_it();
        SAY("%f", 1e3 * (omp_get_wtime() - start));
        /* The runtime starts its helper threads at the first of these. */
#pragma omp target nowait
        u[0] = 0;
#pragma omp taskwait
        start = omp_get_wtime();
        for (int i = 0; i < 4; ++i) {
            wakeline_push("step"), leave_it(), usleep(40000), wakeline_pop();
#pragma omp taskwait
        }
        SAY("%f", 1e3 * (omp_get_wtime() - start));
    }
    MODE("abort") wait_for_it(), abort();
}
