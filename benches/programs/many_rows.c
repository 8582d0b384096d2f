/* 200 rows: 20 regions of 9 kernels each. */
#include <stdio.h>

#include "wakeline.h"

int main(void) {
    char name[64];
    for (int call = 0; call < 200000; ++call) {
        const int phase = call / 9 % 20, kernel = call % 9;
        sprintf(name, "Solver::phase %d", phase), wakeline_push(name);
        sprintf(name, "Solver::phase %d::compute_fluxes<%d>", phase, kernel);
        wakeline_kernel_begin(name), wakeline_kernel_end(), wakeline_pop();
    }
}
