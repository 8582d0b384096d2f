/* What the page has to cope with. */
#include <math.h>
#include <signal.h>

#include "modes.h"
#include "wakeline.h"

static double plate[3][4] = {{0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9, NAN, 11}};

int main(int argc, char **argv) {
    MODE("labels") {
        for (int i = 2; i < argc; i++) {
            wakeline_alloc(argv[i], argv[i], 1);
            wakeline_mark(argv[i]);
            wakeline_push(argv[i]);
            wakeline_kernel_begin(argv[i]);
            if (i + 1 < argc) wakeline_kernel_end();
        }
        raise(SIGSEGV);
    }
    MODE("plates") {
        static double copy[3][4];
        memcpy(copy, plate, sizeof plate);
        wakeline_array("by rows", plate, WAKELINE_FLOAT64, 2, (const size_t[]){3, 4}, WAKELINE_ORDER_C);
        wakeline_array("by columns", copy, WAKELINE_FLOAT64, 2, (const size_t[]){4, 3}, WAKELINE_ORDER_F);
        wakeline_push("solve"), wakeline_kernel_begin("smooth");
        raise(SIGSEGV);
    }
    MODE("kernels") {
        wakeline_push("all");
        for (long i = atol(argv[2]); i > 0; i--) wakeline_kernel_begin("tick"), wakeline_kernel_end();
        wakeline_pop();
    }
}
