/* Work of known counts and lengths, through the driver's own interface. It runs on a GPU and on the double. */
#define _GNU_SOURCE
#include <cuda.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../programs/modes.h"
#include "wakeline.h"

#define CUDA(call) CHECK((call) == CUDA_SUCCESS)

/* Each kernel spins for as many nanoseconds as its argument says. */
#define SPIN(name)                                                                              \
    ".visible .entry " name "(.param .u64 ns) { .reg .u64 a, b; .reg .pred p;"                  \
    "ld.param.u64 a, [ns]; mov.u64 b, %globaltimer; add.u64 a, a, b;"                           \
    "again: mov.u64 b, %globaltimer; setp.lt.u64 p, b, a; @p bra again; ret; }\n"
static const char CODE[] = ".version 7.0\n.target sm_70\n.address_size 64\n" SPIN("brief") SPIN("slow")
    SPIN("extended") SPIN("cooperative") SPIN("own") SPIN("first") SPIN("second");

enum { US = 1000, MS = 1000000, MIB = 1 << 20 };
static CUcontext context;
static CUmodule module;

static void use(int device) {
    CUDA(cuDevicePrimaryCtxRetain(&context, device)), CUDA(cuCtxSetCurrent(context));
    CUDA(cuModuleLoadData(&module, CODE));
}

static CUfunction function(const char *name) {
    CUfunction found;
    return CUDA(cuModuleGetFunction(&found, module, name)), found;
}

static void launch(CUfunction it, uint64_t ns, CUstream stream) {
    CUDA(cuLaunchKernel(it, 4, 1, 1, 32, 1, 1, 0, stream, (void *[]){&ns}, NULL));
}

static CUstream new_stream(void) {
    CUstream stream;
    return CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING)), stream;
}

static void launches(uint64_t slow_ns) {
    CUlibrary library;
    CUkernel brief;
    CUDA(cuLibraryLoadData(&library, CODE, NULL, NULL, 0, NULL, NULL, 0)), CUDA(cuLibraryGetKernel(&brief, library, "brief"));
    for (int i = 0; i < 5000; ++i) launch((CUfunction)brief, 20 * US, NULL);
    for (int i = 0; i < 10; ++i) launch(function("slow"), slow_ns, NULL);
    void *arguments[] = {&(uint64_t){100 * US}};
    for (int i = 0; i < 3; ++i) CUDA(cuLaunchKernelEx(&(CUlaunchConfig){2, 3, 1, 64, 1, 1}, function("extended"), arguments, NULL));
    for (int i = 0; i < 4; ++i) CUDA(cuLaunchCooperativeKernel(function("cooperative"), 1, 1, 1, 32, 1, 1, 0, NULL, arguments));
    launch(function("own"), 100 * US, CU_STREAM_PER_THREAD);
    CUDA(cuCtxSynchronize());
}

static void copies(void) {
    CUdeviceptr a, b;
    char *host = calloc(4 * MIB, 1);
    CUstream stream = new_stream();
    CUDA(cuMemAlloc(&a, 4 * MIB)), CUDA(cuMemAlloc(&b, 4 * MIB));
    for (int i = 0; i < 3; ++i) CUDA(cuMemcpyHtoD(a, host, 4 * MIB));
    for (int i = 0; i < 50; ++i) CUDA(cuMemcpyDtoH(host, a, 8));
    CUDA(cuMemsetD32Async(a, 0, 1000, stream)), CUDA(cuMemcpyAsync(b, a, MIB, stream)), CUDA(cuMemcpyAsync(b, a, 0, stream));
    CUDA_MEMCPY2D plane = {.srcMemoryType = CU_MEMORYTYPE_DEVICE, .srcDevice = a, .srcPitch = 512, .WidthInBytes = 100,
                           .dstMemoryType = CU_MEMORYTYPE_DEVICE, .dstDevice = b, .dstPitch = 512, .Height = 30};
    CUDA(cuMemcpy2DAsync(&plane, stream));
    launch(function("slow"), 200 * MS, stream), CUDA(cuMemcpyAsync((CUdeviceptr)host, b, 64, stream));
    CUDA(cuMemFree(a)), CUDA(cuMemFree(b));
}

static void memory(void) {
    CUdeviceptr pitched, range, never;
    CUmemGenericAllocationHandle handle;
    size_t pitch;
    const CUmemAllocationProp where = {CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE}};
    CUDA(cuMemAllocPitch(&pitched, &pitch, 1000, 1024, 4));
    CUDA(cuMemAddressReserve(&range, 6 * MIB, 0, 0, 0));
    for (int i = 0; i < 3; ++i) {
        CUDA(cuMemCreate(&handle, 2 * MIB, &where, 0));
        CUDA(cuMemMap(range + i * 2 * MIB, 2 * MIB, 0, handle, 0)), CUDA(cuMemRelease(handle));
    }
    CUDA(cuMemUnmap(range, 4 * MIB)), CUDA(cuMemFree(pitched));
    CHECK(cuMemAlloc(&never, 1ull << 45) == CUDA_ERROR_OUT_OF_MEMORY);
}

/* The capture lasts through several flushes, while another stream is timed. */
static void graph(void) {
    CUstream stream = new_stream(), other = new_stream();
    CUfunction first = function("first"), second = function("second"), slow = function("slow");
    CUgraph captured;
    CUgraphExec ready;
    launch(first, MS, stream), launch(second, 3 * MS, stream), launch(slow, 150 * MS, other);
    CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(first, MS, stream), launch(second, 3 * MS, stream), launch(second, 3 * MS, stream);
    launch(slow, 150 * MS, other), usleep(350 * 1000);
    CUDA(cuStreamEndCapture(stream, &captured)), CUDA(cuGraphInstantiate(&ready, captured, 0));
    for (int i = 0; i < 25; ++i) CUDA(cuGraphLaunch(ready, stream));
    CUDA(cuCtxSynchronize());
}

static void streams(void) {
    CUstream one = new_stream(), two = new_stream(), three = new_stream();
    CUfunction first = function("first"), second = function("second"), own = function("own");
    CUevent event;
    CUDA(cuEventCreate(&event, 0));
    launch(first, 200 * MS, one), launch(own, 100 * MS, three), CUDA(cuEventRecord(event, one));
    CUDA(cuStreamWaitEvent(two, event, 0)), launch(second, 200 * MS, two), CUDA(cuStreamSynchronize(two));
}

static void turns(int waits) {
    CUstream streams[] = {new_stream(), new_stream()};
    CUfunction brief = function("brief");
    for (int i = 0; i < 1000; ++i) {
        launch(brief, 50 * US, streams[i % 2]);
        if (waits) CUDA(cuStreamSynchronize(streams[i % 2]));
    }
    CUDA(cuCtxSynchronize());
}

/* One kernel, whose length is drawn anew each time. Prints the sum. */
static void varying(unsigned seed) {
    CUfunction brief = function("brief");
    uint64_t sum = 0;
    for (int i = 0; i < 4000; ++i) {
        const uint64_t ns = 20 * US + rand_r(&seed) % (200 * US);
        launch(brief, ns, NULL), sum += ns;
        if (seed % 3) CUDA(cuCtxSynchronize());
    }
    CUDA(cuCtxSynchronize()), SAY("%lu", sum);
}

static void *work(void *launches) {
    CUDA(cuCtxSetCurrent(context));
    CUstream stream = new_stream();
    CUfunction brief = function("brief");
    for (int i = 1; i <= *(int *)launches; ++i) {
        launch(brief, 10 * US, stream);
        if (i % 100 == 0) CUDA(cuStreamSynchronize(stream));
    }
    return NULL;
}

int main(int argc, char **argv) {
    CUDA(cuInit(0)), use(0);
    MODE("launches") launches(argc > 2 ? atoi(argv[2]) * US : 5 * MS);
    MODE("copies") copies();
    MODE("memory") memory();
    MODE("graph") graph();
    MODE("turns") turns(argc > 2);
    MODE("streams") streams();
    MODE("varying") varying(atoi(argv[2]));
    MODE("threads") {
        pthread_t threads[4];
        int launches = argc > 2 ? atoi(argv[2]) : 2000;
        for (int i = 0; i < 4; ++i) pthread_create(&threads[i], NULL, work, &launches);
        for (int i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
    }
    MODE("refused") {
        void *arguments[] = {&(uint64_t){US}};
        errno = EDOM;
        for (int i = 0; i < 3; ++i) CHECK(cuLaunchKernel(function("brief"), 1, 1, 1, 4096, 1, 1, 0, NULL, arguments, NULL) == CUDA_ERROR_INVALID_VALUE);
        CHECK(cuLaunchKernel(NULL, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL) != CUDA_SUCCESS && errno == EDOM);
        launch(function("slow"), MS, NULL), CUDA(cuCtxSynchronize());
    }
    MODE("end") {
        for (int i = 0; i < 100; ++i) launch(function("brief"), 10 * US, NULL);
        if (strcmp(argv[2], "unawaited") == 0) return usleep(50 * 1000), 0;
        CUDA(cuCtxSynchronize());
        if (strcmp(argv[2], "_exit") == 0) _exit(0);
        if (strcmp(argv[2], "abort") == 0) abort();
        if (strcmp(argv[2], "fork") == 0 && (fork() == 0 || wait(NULL))) exit(0);
        CUDA(cuDevicePrimaryCtxReset(0)), use(0);
        for (int i = 0; i < 10; ++i) launch(function("slow"), 10 * US, NULL);
        CUDA(cuCtxSynchronize());
    }
    MODE("loading") {
        launch(function("first"), 200 * MS, NULL);
        CUDA(cuLaunchCooperativeKernel(function("second"), 1, 1, 1, 32, 1, 1, 0, NULL, (void *[]){&(uint64_t){200 * MS}}));
        CUDA(cuCtxSynchronize());
    }
    /* It is killed while it waits for its last kernel, or its last two. */
    MODE("hang") {
        CUstream stream = new_stream();
        CUfunction brief = function("brief"), first = function("first"), slow = function("slow");
        for (int i = 0; i < 10; ++i) launch(brief, 10 * US, stream), launch(slow, 10 * US, stream), CUDA(cuStreamSynchronize(stream));
        if (argc > 2) launch(first, 10 * US, stream);
        launch(slow, 6000ull * MS, stream), alarm(2), CUDA(cuStreamSynchronize(stream));
    }
    /* The rest need the double. */
    MODE("fault") {
        launch(function("brief"), US, NULL), CUDA(cuCtxSynchronize());
        launch(function("stray"), US, NULL);
        use(1), launch(function("slow"), US, NULL), CUDA(cuCtxSynchronize());
        use(0), CHECK(cuCtxSynchronize() == CUDA_ERROR_ILLEGAL_ADDRESS);
        return 1;
    }
}
