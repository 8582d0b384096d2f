/* A kernel that stores one value, which both a GPU and the double can run. */
#include <cuda.h>
#include <stdint.h>

#include "../programs/modes.h"

#define CUDA(call) CHECK((call) == CUDA_SUCCESS)

/* It starts at an address, or with 0 at the variable, follows that `depth` times, and stores a value. */
#define STORE_AFTER(name, work)                                                                            \
    ".visible .entry " name "(.param .u64 start, .param .u64 depth, .param .u64 index, .param .f64 value) {" \
    ".reg .u64 a, n; .reg .f64 v, w; .reg .pred p; ld.param.u64 a, [start]; ld.param.u64 n, [depth];"      \
    "setp.eq.u64 p, a, 0; @p mov.u64 a, variable;"                                                         \
    "again: setp.eq.u64 p, n, 0; @p bra done; ld.global.u64 a, [a]; sub.u64 n, n, 1; bra again;"           \
    "done: ld.param.u64 n, [index];" NARROW "mad.lo.u64 a, n, 8, a; ld.param.f64 v, [value];" work "st.global.f64 [a], v; ret; }\n"
#define STORE(name) STORE_AFTER(name, "")

/* The changed build keeps 16 bits of the index, and its sum adds twice. The double knows it by a register's name. */
#ifdef CHANGED
#define NARROW ".reg .u64 is_changed; and.b64 n, n, 65535;"
#define TWICE "add.f64 v, v, v;"
#else
#define NARROW ""
#define TWICE ""
#endif
static const char CODE[] = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .global .u64 variable;\n.visible .global .f64 table[8];\n"
    STORE("store") STORE("_Z5storePdmmd") STORE("_Z10store_intsPimmd") STORE("_Z12store_pointsP7double3mmd") STORE("_ZN6Kokkos5storeEPdmmd") STORE_AFTER("store_sum", TWICE "ld.global.f64 w, [a]; add.f64 v, v, w;")
    STORE_AFTER("store_clock", "mov.u64 n, %clock64; cvt.rn.f64.u64 v, n;");

static CUmodule module;

static void store(const char *kernel, CUdeviceptr start, uint64_t depth, uint64_t index, double value) {
    CUfunction function;
    CUDA(cuModuleGetFunction(&function, module, kernel));
    void *arguments[] = {&start, &depth, &index, &value};
    CUDA(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL));
}

static void begin(void) {
    CUcontext context;
    CUDA(cuInit(0)), CUDA(cuDevicePrimaryCtxRetain(&context, 0)), CUDA(cuCtxSetCurrent(context)), CUDA(cuModuleLoadData(&module, CODE));
}
