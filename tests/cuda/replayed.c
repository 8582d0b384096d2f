/* Launches to capture, on a GPU and on the double. The arguments are a mode and a seed. */
#include <math.h>
#include <pthread.h>
#include <unistd.h>

#include "store.h"
#include "wakeline.h"

enum { ARRAYS = 8, ROWS = 25, COLUMNS = 40, LENGTH = ROWS * COLUMNS, WAYS = 8, STEPS = 2 * WAYS };

static CUdeviceptr arrays[ARRAYS];

static CUdeviceptr holding(CUdeviceptr address) {
    CUdeviceptr table;
    return CUDA(cuMemAlloc(&table, 8)), CUDA(cuMemcpyHtoD(table, &address, 8)), table;
}

/* Element i of array a is 1000 a + i. Each lies a little way into its block, as a View does. */
static void make_arrays(void) {
    static double values[LENGTH];
    char label[16];
    for (int a = 0; a < ARRAYS; ++a) {
        for (int i = 0; i < LENGTH; ++i) values[i] = 1000 * a + i;
        CUDA(cuMemAlloc(&arrays[a], 128 + sizeof values)), arrays[a] += 128, sprintf(label, "a%d", a);
        CUDA(cuMemcpyHtoD(arrays[a], values, sizeof values));
        wakeline_array_in("CUDA", label, (void *)arrays[a], WAKELINE_FLOAT64, 2, (uint64_t[]){ROWS, COLUMNS}, WAKELINE_ORDER_C);
    }
}

/* Each step adds its number to one element, and prints how it got to which. */
static void ways(unsigned seed) {
    CUdeviceptr variable, table, *pinned;
    CUDA(cuModuleGetGlobal(&variable, NULL, module, "variable")), CUDA(cuModuleGetGlobal(&table, NULL, module, "table"));
    CUDA(cuMemHostAlloc((void **)&pinned, 8, 0));
    for (int step = 1; step <= STEPS; ++step) {
        const int way = step % WAYS, which = rand_r(&seed) % ARRAYS, index = rand_r(&seed) % LENGTH;
        CUdeviceptr start = arrays[which], inner = holding(start), outer = holding(inner), aim = way == 3 ? start : table;
        CUDA(cuMemcpyHtoD(variable, &aim, 8)), CUDA(cuCtxSynchronize()), *pinned = start;
        SAY("%d a%d %d", way, which, index);
        wakeline_kernel_begin("step");
        if (way == 0) store("store_sum", start, 0, index, step);
        if (way == 1) store("store_sum", inner, 1, index, step);
        if (way == 2) store("store_sum", outer, 2, index, step);
        if (way == 3) store("store_sum", 0, 1, index, step);
        if (way == 4) store("store_sum", (CUdeviceptr)pinned, 1, index, step);
        if (way == 5) store("store_sum", start + 8 * LENGTH, 0, index - LENGTH, step);
        if (way == 6) store("store_sum", table, 0, index % 8, step);
        if (way == 7) store("store_sum", 0, 1, index % 8, step);
        wakeline_kernel_end();
    }
    double sum = 0, values[LENGTH];
    for (int a = 0; a < ARRAYS; ++a) {
        CUDA(cuMemcpyDtoH(values, arrays[a], sizeof values));
        for (int i = 0; i < LENGTH; ++i) sum += values[i] * (i + a);
    }
    SAY("%.0f", sum);
}

static void labelled(const char *label, const char *kernel, int which, uint64_t index, double value) {
    wakeline_kernel_begin(label), store(kernel, arrays[which], 0, index, value), wakeline_kernel_end();
}

static CUresult launch_with(CUfunction function, unsigned threads, unsigned shared, CUstream stream, uint64_t index) {
    return cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, shared, stream, (void *[]){&arrays[0], &(uint64_t){0}, &index, &(double){1}}, NULL);
}

/* As CUDA's runtime does it, from an image that is gone by the launch. */
static void from_a_file(const char *path) {
    char *image = calloc(1, 1 << 20);
    CHECK(fread(image, 1, 1 << 20, fopen(path, "rb")) > 0);
    const struct { int magic, version; void *image, *name; } wrapper = {0x466243b1, 1, image};
    CUlibrary library;
    CUkernel kernel;
    CUDA(cuLibraryLoadData(&library, strstr(path, ".fatbin") ? (void *)&wrapper : image, NULL, NULL, 0, NULL, NULL, 0));
    CUDA(cuLibraryGetKernel(&kernel, library, "store_sum"));
    CUDA(launch_with((CUfunction)kernel, 1, 0, NULL, 3));
    memset(image, 0, 1 << 20);
    CUDA(launch_with((CUfunction)kernel, 1, 0, NULL, 3));
}

static void *add_often(void *context) {
    CUDA(cuCtxSetCurrent(context));
    for (int i = 0; i < 3000; ++i) store("store_sum", arrays[0], 0, 1, 1);
    return NULL;
}

static void *add_once(void *context) { return CUDA(cuCtxSetCurrent(context)), store("store_sum", arrays[1], 0, 1, 1), NULL; }

static volatile uint32_t flag;

/* What the GPU waits for comes only after a launch. */
static void *add_and_signal(void *context) { return sleep(2), add_once(context), flag = 1, NULL; }

int main(int argc, char **argv) {
    CUfunction sum;
    CUcontext context;
    CUstream stream;
    CUgraph graph;
    CUtexObject texture;
    pthread_t other;
    begin(), make_arrays(), CUDA(cuModuleGetFunction(&sum, module, "store_sum")), CUDA(cuCtxGetCurrent(&context));
    MODE("code") fputs(CODE, stdout);
    MODE("ways") ways(atoi(argv[2]));
    MODE("file") from_a_file(argv[2]);
    MODE("several") for (int call = 1; call <= 3; ++call) {
        wakeline_kernel_begin("sweep *");
        for (int which = 0; which < 3; ++which) store("store_sum", arrays[which], 0, 87, call);
        wakeline_kernel_end(), labelled("other", "store", 5, 0, call);
        if (call == 3) CUDA(cuCtxSynchronize()); /* Or the last kernel may rightly be reported as unfinished. */
    }
    MODE("plain") for (int call = 1; call <= 3; ++call) {
        CUdeviceptr block;
        CUDA(cuMemAlloc(&block, 80)); /* @block */
        store("_Z5storePdmmd", block, 0, 4, call);
    }
    MODE("nan") for (int call = 1; call <= 5; ++call) labelled("flux", "store_sum", 2, 87, call == 4 ? atof(argv[2]) : 1);
    MODE("overrun") for (int call = 1; call <= 5; ++call) labelled("flux", "store", 2, call == 4 ? LENGTH : 0, 1);
    MODE("fault") {
        for (int call = 1; call <= 5; ++call) {
            wakeline_kernel_begin("scatter"), launch_with(sum, 1, 0, NULL, call == 3 ? (1ull << 40) + 5 : 5), wakeline_kernel_end();
        }
        SAY("%d", cuCtxSynchronize());
    }
    MODE("clock") labelled("racy", "store_clock", 1, 2, 0);
    MODE("shared") CUDA(cuFuncSetAttribute(sum, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 60000)), CUDA(launch_with(sum, 1, 60000, NULL, 0));
    MODE("refused") SAY("%d", launch_with(sum, 2048, 0, NULL, 0));
    MODE("host") store("_Z5storePdmmd", (CUdeviceptr)calloc(1, 8), 0, 1ull << 40, 1);
    MODE("graph") {
        CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING)), CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        CUDA(launch_with(sum, 1, 0, stream, 0)), CUDA(cuStreamEndCapture(stream, &graph));
    }
    MODE("texture") {
        const CUDA_RESOURCE_DESC source = {CU_RESOURCE_TYPE_LINEAR, .res.linear = {arrays[1] - 128, CU_AD_FORMAT_FLOAT, 1, 512}};
        CUDA(cuTexObjectCreate(&texture, &source, &(CUDA_TEXTURE_DESC){0}, NULL));
        for (int call = 1; call <= 2; ++call) CUDA(launch_with(sum, 1, 0, NULL, texture));
    }
    MODE("threads") {
        pthread_create(&other, NULL, add_often, context);
        for (int call = 1; call <= 20; ++call) labelled("main", "store_sum", 0, 2, 1);
        pthread_join(other, NULL);
    }
    MODE("backward") for (int call = 1; call <= 3; ++call) {
        wakeline_push("step"), store("store_sum", arrays[0], 0, 0, 1);
        pthread_create(&other, NULL, add_once, context), pthread_join(other, NULL), wakeline_pop();
    }
    MODE("partner") {
        CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING)), CUDA(cuStreamWaitValue32(stream, (CUdeviceptr)&flag, 1, 0));
        pthread_create(&other, NULL, add_and_signal, context), labelled("main", "store_sum", 0, 2, 1), pthread_join(other, NULL);
    }
    MODE("integers") {
        const CUdeviceptr table = holding(arrays[3]);
        wakeline_array_in("CUDA", "table", (void *)table, WAKELINE_UINT64, 1, (uint64_t[]){1}, WAKELINE_ORDER_C);
        store("store_sum", table, 1, 5, 1);
    }
    MODE("cpu") wakeline_kernel_begin("on the host"), wakeline_kernel_end();
}
