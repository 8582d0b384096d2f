/* 200 rows: 20 regions of 9 kernels each. An argument gives the number of kernels run. */
#include <stdio.h>
#include <stdlib.h>

#include "wakeline.h"

int main(int argc, char **argv) {
    const int calls = argc > 1 ? atoi(argv[1]) : 200000;
    char name[64];
    for (int call = 0; call < calls; ++call) {
        const int phase = call / 9 % 20, kernel = call % 9;
        sprintf(name, "Solver::phase %d", phase), wakeline_push(name);
        sprintf(name, "Solver::phase %d::compute_fluxes<%d>", phase, kernel);
        wakeline_kernel_begin(name), wakeline_kernel_end(), wakeline_pop();
    }
}
