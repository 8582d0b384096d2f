/* Kernels that get to their arrays in every way, in an order that a seed decides. It runs on a GPU and
 * on the double. The arguments are a mode, the seed, and the step that stores a NaN. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <signal.h>

#include "store.h"
#include "wakeline.h"

enum { ARRAYS = 20, LENGTH = 1000, STEPS = 60 };

static CUdeviceptr cleared(CUdeviceptr array) {
    static const double ZEROS[LENGTH];
    return CUDA(cuMemcpyHtoD(array, ZEROS, sizeof ZEROS)), array;
}

static CUdeviceptr holding(CUdeviceptr address) {
    CUdeviceptr table;
    return CUDA(cuMemAlloc(&table, 8)), CUDA(cuMemcpyHtoD(table, &address, 8)), table;
}

/* Prints how each step got to which element. */
static void named(unsigned seed, int spoilt) {
    CUdeviceptr arrays[ARRAYS], variable;
    char label[16];
    for (int i = 0; i < ARRAYS; ++i) {
        CUDA(cuMemAlloc(&arrays[i], 8 * LENGTH)), sprintf(label, "a%d", i);
        wakeline_array_in("CUDA", label, (void *)cleared(arrays[i]), WAKELINE_FLOAT64, 1, (uint64_t[]){LENGTH}, WAKELINE_ORDER_C);
    }
    CUDA(cuModuleGetGlobal(&variable, NULL, module, "variable"));
    for (int step = 1; step <= STEPS; ++step) {
        const int way = step % 6, which = rand_r(&seed) % ARRAYS, index = 1 + rand_r(&seed) % (LENGTH - 1);
        const double value = step == spoilt ? NAN : step;
        CUdeviceptr start = arrays[which], table = holding(start), outer = holding(table), copy = holding(0);
        if (way == 3) CUDA(cuMemcpyHtoD(variable, &start, 8));
        if (way == 4) CUDA(cuMemcpyAsync(copy, table, 8, NULL));
        if (way == 5) CUDA(cuMemcpyHtoD(start + 8 * index, &value, 8));
        SAY("%d a%d %d", way, which, index);
        wakeline_kernel_begin(way == 0 ? "direct" : "step");
        if (way == 0) store("store", start + 8, 0, index - 1, value);
        if (way == 1) store("store", table, 1, index, value);
        if (way == 2) store("store", outer, 2, index, value);
        if (way == 3) store("store", 0, 1, index, value);
        if (way == 4) store("store", copy, 1, index, value);
        if (way == 5) store("store", arrays[(which + 1) % ARRAYS], 0, 0, step);
        wakeline_kernel_end();
        CUDA(cuMemFree(table)), CUDA(cuMemFree(outer)), CUDA(cuMemFree(copy));
    }
}

static void plain(int spoilt) {
    CUdeviceptr field, other, carved;
    CUDA(cuMemAlloc(&field, 8 * LENGTH)); /* @field */
    CUDA(cuMemAlloc(&other, 8 * LENGTH)); /* @other */
    CUDA(cuMemAlloc(&carved, 8 * LENGTH)); /* @carved */
    cleared(field), cleared(other), cleared(carved);
    /* As integers, these bits are no NaN. */
    store("_Z5storePdmmd", carved, 0, 0, 1), store("_Z10store_intsPimmd", carved + 800, 0, 0, NAN);
    for (int step = 1; step <= 10; ++step) store("_Z5storePdmmd", step % 2 ? field : other, 0, 7 * step, step == spoilt ? NAN : step);
}

static void points(void) {
    CUdeviceptr points;
    CUDA(cuMemAlloc(&points, 8 * LENGTH)); /* @points */
    cleared(points);
    for (int step = 1; step <= 5; ++step) store("_Z12store_pointsP7double3mmd", points, 0, step, step == 4 ? NAN : step);
}

/* The name of the kernel `store` gives no types. */
static void untold(void) {
    CUdeviceptr never, late, early, unused, scratch;
    CUDA(cuMemAlloc(&never, 8 * LENGTH)); /* @never */
    CUDA(cuMemAlloc(&late, 8 * LENGTH)); /* @late */
    CUDA(cuMemAlloc(&early, 8 * LENGTH));
    CUDA(cuMemAlloc(&unused, 8 * LENGTH));
    CUDA(cuMemAlloc(&scratch, 8 * LENGTH));
    cleared(never), cleared(late), cleared(early);
    store("_Z5storePdmmd", early, 0, 0, 1), store("store", early, 0, 0, 1);
    store("store", late, 0, 0, 1), store("_Z5storePdmmd", late, 0, 0, 1);
    store("store", never, 0, 0, NAN);
    store("_ZN6Kokkos5storeEPdmmd", scratch, 0, 0, NAN);
}

int main(int argc, char **argv) {
    begin();
    MODE("named") named(atoi(argv[2]), atoi(argv[3]));
    MODE("killed") named(atoi(argv[2]), 0), raise(SIGKILL);
    MODE("untold") untold();
    MODE("points") points();
    MODE("plain") plain(atoi(argv[3]));
    CUDA(cuCtxSynchronize());
    size_t (*bytes_read)(void) = dlsym(RTLD_DEFAULT, "double_bytes_read");
    if (bytes_read) SAY("%zu", bytes_read());
}
