/* Holds arrays with long labels and a NaN in the last, runs one row that nests and one that does not, and aborts. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "wakeline.h"

int main(void) {
    static double arrays[6][8];
    arrays[5][3] = NAN;
    for (int i = 0; i < 6; ++i) {
        char label[64];
        sprintf(label, "the solver's own work array %d", i);
        arrays[i][0] = INFINITY;
        wakeline_array(label, arrays[i], WAKELINE_FLOAT64, 1, (size_t[]){8}, WAKELINE_ORDER_C);
    }
    wakeline_push("alone"), wakeline_pop();
    wakeline_push("outer"), wakeline_push("inner"), wakeline_pop(), wakeline_pop();
    abort();
}
