/* A test double of the CUDA driver, over two GPUs that only keep time. A kernel's argument is how many
 * nanoseconds it takes, but for those of store.h and Wakeline's check of guard zones, which it runs itself.
 * Like the real one, it binds its own calls directly. */
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define REQUIRE(it) ((it) ? (void)0 : (fprintf(stderr, "the double requires %s\n", #it), abort()))

/* What an event takes, and what starting a kernel does. */
enum { EVENT = 1280, START = 1300, MOST = 64 };
/* Clear of what AddressSanitizer keeps for itself. */
static CUdeviceptr DEVICE = 0x200000000000;
enum { HEAP = 1 << 26, GRANULE = 4096, VARIABLES = 512 };

struct CUctx_st { int device, is_active; unsigned long long id; CUresult fault; struct CUstream_st *legacy; };
struct CUstream_st { CUcontext context; unsigned flags; unsigned long long id; uint64_t end; volatile uint32_t *word; uint32_t value; CUgraph capture; };
struct CUevent_st { CUcontext context; unsigned long long context_id; uint64_t time; };
/* `is_changed` stands for another build of the code. */
struct CUmod_st { int is_changed, has_wider_parameters, has_another_table; };
struct CUfunc_st { const char *name; int is_kernel; CUmodule module; int attributes[16]; };
struct CUgraphNode_st { CUDA_KERNEL_NODE_PARAMS kernel; uint64_t ns; };
struct CUgraph_st { size_t count; struct CUgraphNode_st nodes[MOST]; };

static struct CUctx_st contexts[2];
static CUstream streams[MOST];
static int stream_count, captures, is_spoilt;
static unsigned long long ids;
/* The memory begins with the variables that modules have: `variable`, and then `table`. */
static CUdeviceptr heap;
/* What cuMemMap has mapped outside the heap, and what the host has pinned. */
static struct Range { CUdeviceptr start, end; int is_pinned; } ranges[1024];
static size_t limits[3] = {1024, 1 << 20, 8 << 20};
static size_t bytes_read;
static CUdeviceptr starts[1 << 16], sizes[1 << 16];
static int start_count;
/* Whose memory it reads, once a handle has been opened. */
static int owner;
static __thread CUcontext stack[8];
static __thread int depth;
static __thread CUstreamCaptureMode mode;
static __thread CUstream own;

static uint64_t now(void) {
    struct timespec time;
    return clock_gettime(CLOCK_MONOTONIC, &time), time.tv_sec * 1000000000ull + time.tv_nsec;
}

static CUstream new_stream(unsigned flags) {
    CUstream stream = calloc(1, sizeof *stream);
    *stream = (struct CUstream_st){stack[depth], flags, __sync_add_and_fetch(&ids, 1)};
    return streams[__sync_fetch_and_add(&stream_count, 1)] = stream;
}

static CUstream of(CUstream stream) {
    if (stream == CU_STREAM_PER_THREAD) return own ?: (own = new_stream(0));
    return stream > CU_STREAM_PER_THREAD ? stream : stack[depth]->legacy;
}

static int is_held(CUstream stream) { return stream->word && (int32_t)(*stream->word - stream->value) < 0; }

/* Gives the start. */
static uint64_t enqueue(CUstream stream, uint64_t ns) {
    CUstream legacy = stream->context->legacy;
    if (!stream->flags && stream->end < legacy->end) stream->end = legacy->end;
    const uint64_t start = is_held(stream) || stream->end > now() ? stream->end : now();
    return stream->end = start + ns, start;
}

/* As the driver does at a fault, but the dump is a copy of the file that DOUBLE_CORE names. */
static void dump_core(void) {
    char command[] = "cp \"$DOUBLE_CORE\" \"$(printf %s \"$CUDA_COREDUMP_FILE\" | sed \"s/%h\\.%p$/$(uname -n).$PPID/; s/%%/%/g\")\"";
    REQUIRE(!strstr(getenv("CUDA_COREDUMP_GENERATION_FLAGS"), "skip_abort") && unsetenv("LD_PRELOAD") == 0 && system(command) == 0);
    abort();
}

static CUresult wait_for(CUstream stream) {
    if (stream->context->fault && getenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION")) dump_core();
    while (is_held(stream) || now() < stream->end) usleep(20);
    return stream->context->fault;
}

/* A call that spoils any thread's capture. */
static void unsafe(void) { is_spoilt |= captures && mode != CU_STREAM_CAPTURE_MODE_RELAXED; }
static CUevent alive(CUevent event) { return REQUIRE(event->context_id == event->context->id), event; }

static int is_a_store(CUfunction function) { return strstr(function->name, "store") != NULL; }

static struct Range *range_at(CUdeviceptr address) {
    for (struct Range *it = ranges; it < ranges + 1024; ++it)
        if (it->start <= address && address < it->end) return it;
    return NULL;
}

static CUresult add_range(CUdeviceptr start, size_t bytes, int is_pinned) {
    struct Range *it = ranges;
    while (it->end) ++it;
    return *it = (struct Range){start, start + bytes, is_pinned}, CUDA_SUCCESS;
}

static int is_in_the_heap(CUdeviceptr address) { return address - DEVICE < heap - DEVICE; }

static int can_use(void *address) {
    const int can = (CUdeviceptr)address - DEVICE < HEAP || range_at((CUdeviceptr)address);
    return can || (stack[depth]->fault = CUDA_ERROR_ILLEGAL_ADDRESS, 0);
}

/* The arguments are an address or 0 for the variable, how often to follow it, an index, and a value. */
static void store(CUfunction function, void **arguments) {
    void *place = *(void **)arguments[0] ?: (void *)DEVICE;
    for (uint64_t left = *(uint64_t *)arguments[1]; left; --left) place = can_use(place) ? *(void **)place : NULL;
    const int is_changed = function->module && function->module->is_changed;
    double *element = (double *)place + (is_changed ? (uint16_t)*(uint64_t *)arguments[2] : *(uint64_t *)arguments[2]), value = *(double *)arguments[3];
    if (!can_use(element)) return;
    if (strcmp(function->name, "store_sum") == 0) value = *element + (is_changed ? 2 * value : value) + (function->module->has_another_table ? ((double *)DEVICE)[16] : 0);
    *element = strcmp(function->name, "store_clock") == 0 ? now() : value;
}

/* The task and the report are those of guards/kernels.cu, for blocks with no header. */
static void check_guards(unsigned count, uint64_t *task) {
    uint64_t *report = (uint64_t *)task[0];
    for (uint64_t *array = task + 5; count-- && !*report; array += 2) {
        const unsigned char *before = (void *)(array[0] - 4096), *after = (void *)(array[1] & ~7);
        for (unsigned i = 0; i < 4096; ++i) *report |= before[i] != 0xa5 || (i >= array[1] % 8 && after[i] != 0xa5);
        if (*report) report[1] = array[0], memcpy(report + 2, task + 1, 32), memcpy(report + 6, before, 4096), memcpy(report + 534, after, 4096);
    }
}

static CUresult launch(CUfunction function, unsigned grid, unsigned block, unsigned shared, CUstream stream, void **arguments) {
    if (!function || block > 1024 || shared > function->attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES]) return CUDA_ERROR_INVALID_VALUE;
    if (strcmp(function->name, "wakeline_check_guards") == 0) return check_guards(grid, *arguments), CUDA_SUCCESS;
    if (is_a_store(function) && !stream->capture) store(function, arguments);
    const uint64_t ns = is_a_store(function) ? 1000 : *(uint64_t *)*arguments;
    CUgraph graph = stream->capture;
    if (graph) return graph->nodes[graph->count++] = (struct CUgraphNode_st){{function, grid, 1, 1, block, 1, 1}, ns}, CUDA_SUCCESS;
    if (strcmp(function->name, "stray") == 0) stream->context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    enqueue(stream, START + ns);
    return getenv("DOUBLE_BLOCKS") ? wait_for(stream) : CUDA_SUCCESS;
}

static CUresult copy(size_t bytes, CUstream stream, int blocks) {
    enqueue(stream, START + 1000 + bytes / 40);
    return blocks ? wait_for(stream) : CUDA_SUCCESS;
}

static CUresult allocate(CUdeviceptr *place, size_t bytes) {
    if (bytes >> 40) return CUDA_ERROR_OUT_OF_MEMORY;
    *place = __sync_fetch_and_add(&heap, (bytes + 1023) & ~511);
    const int at = __sync_fetch_and_add(&start_count, 1) & 0xffff;
    return starts[at] = *place, sizes[at] = bytes, CUDA_SUCCESS;
}

static CUdeviceptr start_of(CUdeviceptr address) {
    CUdeviceptr start = 0;
    for (int i = 0; i < start_count && i <= 0xffff; ++i) start = starts[i] <= address && starts[i] > start ? starts[i] : start;
    return start;
}

static struct Range allocation_at(CUdeviceptr address) {
    for (int i = 0; i < start_count && i <= 0xffff; ++i)
        if (address - starts[i] < sizes[i]) return (struct Range){starts[i], starts[i] + sizes[i]};
    return address - DEVICE < VARIABLES ? (struct Range){DEVICE, DEVICE + VARIABLES} : range_at(address) ? *range_at(address) : (struct Range){0};
}

/* Only PTX tells the double anything, by a comment. */
static CUresult load(CUmodule *module, const char *image) {
    if (*(const int *)image == 0x466243b1) image = ((const char **)image)[1];
    const size_t bytes = *(const unsigned *)image == 0xba55ed50 ? 16 + ((const size_t *)image)[1] : strlen(image);
    *module = calloc(1, sizeof **module);
    **module = (struct CUmod_st){!!memmem(image, bytes, "is_changed", 10), !!memmem(image, bytes, "is_wider", 8), !!memmem(image, bytes, "is_another_table", 16)};
    if ((*module)->has_another_table) ((double *)DEVICE)[16] = 0.5;
    return getenv("DOUBLE_IS_ANOTHER_GPU") ? CUDA_ERROR_NO_BINARY_FOR_GPU : CUDA_SUCCESS;
}

static CUresult read_from_owner(void *to, CUdeviceptr from, size_t bytes) {
    char path[32];
    const int memory = open((sprintf(path, "/proc/%d/mem", owner), path), O_RDONLY);
    return REQUIRE(pread(memory, to, bytes, from) == bytes), close(memory), CUDA_SUCCESS;
}

#define OK(...) { __VA_ARGS__; return CUDA_SUCCESS; }
#define SHAPE unsigned x, unsigned y, unsigned z, unsigned bx, unsigned by, unsigned bz, unsigned shared

size_t double_bytes_read(void) { return bytes_read; }

/* The driver never grants an address that was mapped as it started. */
static struct { unsigned long start, end; } at_first[4096];
static int was_mapped(CUdeviceptr start, size_t bytes) {
    for (int i = 0; at_first[i].end; ++i) if (at_first[i].start < start + bytes && start < at_first[i].end) return 1;
    return 0;
}

CUresult cuInit(unsigned flags) {
    FILE *maps = heap ? NULL : fopen("/proc/self/maps", "r");
    for (int i = 0; maps && i < 4095 && fscanf(maps, "%lx-%lx%*[^\n]", &at_first[i].start, &at_first[i].end) == 2; ++i) {}
    if (maps) fclose(maps);
    if (!heap) heap = (DEVICE = (CUdeviceptr)mmap((void *)DEVICE, HEAP, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) + VARIABLES;
    void *tool = getenv("CUDA_INJECTION64_PATH") ? dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW) : NULL;
    if (tool) ((int (*)(void))dlsym(tool, "InitializeInjection"))();
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *place, CUdevice device) {
    if (getenv("DOUBLE_IS_EXCLUSIVE") && strcmp(program_invocation_short_name, "wakeline") == 0) return CUDA_ERROR_DEVICE_UNAVAILABLE;
    CUcontext context = *place = &contexts[device];
    if (!context->is_active) {
        *context = (struct CUctx_st){device, 1, __sync_add_and_fetch(&ids, 1)};
        stack[++depth] = context, context->legacy = new_stream(0), --depth;
    }
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    for (int i = 0; i < stream_count; ++i)
        if (streams[i] && streams[i]->context == stack[depth]) wait_for(streams[i]);
    return stack[depth]->fault;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *which, void **answers, CUdeviceptr address) {
    const struct Range *range = is_in_the_heap(address) ? NULL : range_at(address);
    const int is_ours = is_in_the_heap(address) || range, type = range && range->is_pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    for (unsigned i = 0; i < count; ++i) {
        if (which[i] == CU_POINTER_ATTRIBUTE_CONTEXT) *(CUcontext *)answers[i] = is_ours ? contexts : NULL;
        else if (which[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) *(CUdeviceptr *)answers[i] = allocation_at(address).start;
        else if (which[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE) *(size_t *)answers[i] = allocation_at(address).end - allocation_at(address).start;
        else *(int *)answers[i] = which[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE && is_ours ? type : 0;
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    for (size_t i = 0; nodes && i < graph->count; ++i) nodes[i] = &graph->nodes[i];
    return *count = graph->count, CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) OK(*version = 13000)
CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(it) if (error == it) *name = #it;
    *name = "CUDA_ERROR_ILLEGAL_ADDRESS";
    NAME(CUDA_ERROR_DEVICE_UNAVAILABLE) NAME(CUDA_ERROR_INVALID_VALUE) NAME(CUDA_ERROR_NO_BINARY_FOR_GPU) NAME(CUDA_ERROR_OUT_OF_MEMORY)
    return CUDA_SUCCESS;
}
CUresult cuDeviceGetCount(int *count) OK(*count = 2)
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) OK(*uuid = (CUuuid){{1 + device}})
CUresult cuGetErrorString(CUresult error, const char **text) OK(*text = "an illegal memory access")
CUresult cuDevicePrimaryCtxReset(CUdevice device) OK(contexts[device].is_active = contexts[device].id = 0)
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *is_active) OK(*is_active = contexts[device].is_active)
CUresult cuCtxSetCurrent(CUcontext context) OK(stack[depth] = context)
CUresult cuCtxGetCurrent(CUcontext *context) OK(*context = stack[depth])
CUresult cuCtxPushCurrent(CUcontext context) OK(stack[++depth] = context)
CUresult cuCtxPopCurrent(CUcontext *context) OK(*context = stack[depth--])
CUresult cuCtxGetDevice(CUdevice *device) OK(*device = stack[depth]->device)
CUresult cuCtxGetId(CUcontext context, unsigned long long *id) OK(*id = context->id)

CUresult cuStreamCreate(CUstream *stream, unsigned flags) OK(*stream = new_stream(flags))
CUresult cuStreamGetId(CUstream stream, unsigned long long *id) OK(is_spoilt |= !!of(stream)->capture; *id = of(stream)->id)
CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) { return of(stream)->context->fault ?: (*context = of(stream)->context, CUDA_SUCCESS); }
CUresult cuStreamGetFlags(CUstream stream, unsigned *flags) OK(*flags = of(stream)->flags)
CUresult cuStreamSynchronize(CUstream stream) { return wait_for(of(stream)); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) OK(if (of(stream)->end < event->time) of(stream)->end = event->time)
CUresult cuStreamWaitValue32(CUstream handle, CUdeviceptr word, cuuint32_t value, unsigned flags)
    OK(CUstream stream = of(handle); enqueue(stream, 0); stream->word = (uint32_t *)word, stream->value = value)
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) OK(*status = !!of(stream)->capture)
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode how) OK(++captures; stream->capture = calloc(1, sizeof *stream->capture))
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) OK(REQUIRE(!is_spoilt); --captures; *graph = stream->capture; stream->capture = NULL)
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *other) OK(CUstreamCaptureMode last = mode; mode = *other; *other = last)

CUresult cuEventCreate(CUevent *event, unsigned flags) OK(*event = calloc(1, sizeof **event); **event = (struct CUevent_st){stack[depth], stack[depth]->id})
CUresult cuEventRecord(CUevent event, CUstream stream) OK(REQUIRE(event->context == of(stream)->context && !of(stream)->capture); alive(event)->time = enqueue(of(stream), EVENT))
CUresult cuEventQuery(CUevent event) { return unsafe(), alive(event)->context->fault ?: now() < event->time ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS; }
CUresult cuEventSynchronize(CUevent event) OK(while (now() < event->time) usleep(20))
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *ms, CUevent first, CUevent second) OK(unsafe(); *ms = (int64_t)(alive(second)->time - first->time) / 1e6)

CUresult cuModuleLoadData(CUmodule *module, const void *image) { return load(module, image); }
CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *a, void **b, unsigned c, CUlibraryOption *d, void **e, unsigned f) { return load((CUmodule *)library, code); }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
    OK(*function = malloc(sizeof **function); **function = (struct CUfunc_st){strdup(name), 0, module, {[CU_FUNC_ATTRIBUTE_NUM_REGS] = 24, [CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = 48 << 10}})
CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) OK(cuModuleGetFunction((CUfunction *)kernel, (CUmodule)library, name); ((CUfunction)*kernel)->is_kernel = 1)
CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel) OK(*function = (CUfunction)kernel)
CUresult cuFuncGetModule(CUmodule *module, CUfunction function) OK(*module = function->module)
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute which, CUfunction function) OK(*value = function->attributes[which])
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) OK(function->attributes[which] = value)
CUresult cuCtxGetLimit(size_t *value, CUlimit which) OK(*value = limits[which])
CUresult cuCtxSetLimit(CUlimit which, size_t value) OK(limits[which] = value)
CUresult cuTexObjectCreate(CUtexObject *texture, const CUDA_RESOURCE_DESC *a, const CUDA_TEXTURE_DESC *b, const CUDA_RESOURCE_VIEW_DESC *c) OK(*texture = 77)
CUresult cuKernelGetName(const char **name, CUkernel kernel) { return kernel && ((CUfunction)kernel)->is_kernel ? *name = ((CUfunction)kernel)->name, CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE; }
CUresult cuModuleGetGlobal(CUdeviceptr *place, size_t *bytes, CUmodule module, const char *name) {
    const int is_the_table = strcmp(name, "table") == 0;
    if (!is_the_table && strcmp(name, "variable") != 0) return CUDA_ERROR_NOT_FOUND;
    if (bytes) *bytes = is_the_table ? 64 : 8;
    return *place = DEVICE + (is_the_table ? 64 << module->has_another_table : 0), CUDA_SUCCESS;
}
CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t *offset, size_t *bytes) { return !((CUfunction)kernel)->is_kernel ? CUDA_ERROR_INVALID_VALUE : cuFuncGetParamInfo((CUfunction)kernel, index, offset, bytes); }
CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *bytes) { return *offset = 8 * index, *bytes = function->module && function->module->has_wider_parameters ? 16 : 8, index < (is_a_store(function) ? 4 : 1) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; }
#ifndef OLD
CUresult cuFuncGetName(const char **name, CUfunction function) { return function && !function->is_kernel ? *name = function->name, CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE; }
#endif

CUresult cuLaunchKernel(CUfunction it, SHAPE, CUstream stream, void **arguments, void **extra) { return REQUIRE(!extra), launch(it, x, bx, shared, of(stream), arguments); }
CUresult cuLaunchKernel_ptsz(CUfunction it, SHAPE, CUstream stream, void **arguments, void **extra) { return launch(it, x, bx, shared, of(stream ?: CU_STREAM_PER_THREAD), arguments); }
/* With DOUBLE_LOADS the first one waits for earlier work and returns late, as one may that has to load something. */
CUresult cuLaunchCooperativeKernel(CUfunction it, SHAPE, CUstream stream, void **arguments) {
    static int count;
    if (!getenv("DOUBLE_LOADS") || count++) return launch(it, x, bx, shared, of(stream), arguments);
    return wait_for(of(stream)) ?: launch(it, x, bx, shared, of(stream), arguments) ?: usleep(500);
}
CUresult cuLaunchKernelEx(const CUlaunchConfig *how, CUfunction it, void **arguments, void **extra) { return launch(it, how->gridDimX, how->blockDimX, how->sharedMemBytes, of(how->hStream), arguments); }

CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph graph, unsigned long long flags) OK(*executable = (CUgraphExec)graph)
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) OK(for (size_t i = 0; i < ((CUgraph)executable)->count; ++i) enqueue(of(stream), START + ((CUgraph)executable)->nodes[i].ns))
CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) OK(*type = CU_GRAPH_NODE_TYPE_KERNEL)
CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *kernel) OK(*kernel = node->kernel)

CUresult cuMemAlloc(CUdeviceptr *place, size_t bytes) { return allocate(place, bytes); }
CUresult cuMemAllocPitch(CUdeviceptr *place, size_t *pitch, size_t width, size_t height, unsigned element) { return allocate(place, (*pitch = (width + 511) & ~511) * height); }
CUresult cuMemAddressReserve(CUdeviceptr *place, size_t bytes, size_t alignment, CUdeviceptr wish, unsigned long long flags) {
    if (!wish) return allocate(place, bytes);
    return *place = (CUdeviceptr)mmap(getenv("DOUBLE_REFUSES_ADDRESSES") || was_mapped(wish, bytes) ? NULL : (void *)wish, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0), CUDA_SUCCESS;
}
CUresult cuMemHostAlloc(void **place, size_t bytes, unsigned flags) { return add_range((CUdeviceptr)(*place = calloc(1, bytes)), bytes, 1); }
CUresult cuMemAllocAsync(CUdeviceptr *place, size_t bytes, CUstream stream) { return allocate(place, bytes); }
CUresult cuMemFree(CUdeviceptr address) { return REQUIRE(start_of(address) == address), cuCtxSynchronize(); }
CUresult cuMemGetAddressRange(CUdeviceptr *start, size_t *bytes, CUdeviceptr address) OK(*start = allocation_at(address).start; *bytes = allocation_at(address).end - *start)
CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) { return memcpy(handle, (uint64_t[]){getpid(), start_of(address)}, 16), stack[depth]->fault; }
CUresult cuIpcOpenMemHandle(CUdeviceptr *place, CUipcMemHandle handle, unsigned flags) OK(REQUIRE(!owner); memcpy(&owner, &handle, 4); memcpy(place, handle.reserved + 8, 8))
CUresult cuIpcCloseMemHandle(CUdeviceptr address) OK(owner = 0)
/* A released handle is given out again. */
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *where, unsigned long long flags) { return *handle = 0x100, getenv("DOUBLE_IS_FULL") ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS; }
CUresult cuMemRelease(CUmemGenericAllocationHandle handle) OK()
CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle, unsigned long long flags) {
    if (is_in_the_heap(address)) return CUDA_SUCCESS;
    REQUIRE(address % GRANULE == 0 && bytes % GRANULE == 0 && !range_at(address) && mprotect((void *)address, bytes, PROT_READ | PROT_WRITE) == 0);
    return memset((void *)address, 0xee, bytes), add_range(address, bytes, 0);
}
/* Only an exclusive GPU has room for snapshots, since no other process can import its buffers. */
CUresult cuMemGetInfo(size_t *free, size_t *total) { return *free = *total = 1ull << 32, getenv("DOUBLE_IS_EXCLUSIVE") ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuMemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *where, CUmemAllocationGranularity_flags which) OK(*bytes = GRANULE)
CUresult cuMemExportToShareableHandle(void *place, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType kind, unsigned long long flags) OK(*(int *)place = open("/dev/null", O_RDONLY))
CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *how, size_t count) OK()
CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) OK(if (range_at(address)) *range_at(address) = (struct Range){0})
CUresult cuMemHostRegister(void *address, size_t bytes, unsigned flags) OK(unsafe())
CUresult cuMemHostGetDevicePointer(CUdeviceptr *place, void *address, unsigned flags) OK(*place = (CUdeviceptr)address)
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) { return memcpy((void *)to, from, bytes), copy(bytes, of(0), 1); }
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
    if (owner || stack[depth]->fault) return owner ? read_from_owner(to, from, bytes) : stack[depth]->fault;
    return memcpy(to, (void *)from, bytes), bytes_read += bytes, copy(bytes, of(0), 1);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) OK(memset((void *)to, value, count))
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) { return memcpy((void *)to, (void *)from, bytes), copy(bytes, of(stream), !is_in_the_heap(to)); }
CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *it, CUstream stream) { return copy(it->WidthInBytes * it->Height, of(stream), 0); }
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) { return copy(4 * count, of(stream), 0); }

/* It answers from a table of its own, and not from its symbols. */
CUresult cuGetProcAddress(const char *name, void **place, int version, cuuint64_t flags, CUdriverProcAddressQueryResult *result) {
#define ANSWER(function) if (strcmp(name, #function) == 0) *place = function;
    *place = NULL;
    ANSWER(cuGetProcAddress) ANSWER(cuInit) ANSWER(cuLaunchKernel) ANSWER(cuCtxSynchronize)
    if (*place == cuLaunchKernel && flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) *place = cuLaunchKernel_ptsz;
    return CUDA_SUCCESS;
}

/* What Wakeline looks up, and these tests do not use. */
#define UNUSED(name) int unused_##name(void) __asm__(#name); int unused_##name(void) { return CUDA_ERROR_NOT_SUPPORTED; }
UNUSED(cuDeviceGetAttribute) UNUSED(cuDeviceGetName) UNUSED(cuDeviceTotalMem_v2)
UNUSED(cuDevicePrimaryCtxRelease_v2) UNUSED(cuStreamDestroy_v2) UNUSED(cuModuleUnload)
UNUSED(cuMemAllocHost_v2) UNUSED(cuMemFreeHost) UNUSED(cuMemHostUnregister)
UNUSED(cuMemImportFromShareableHandle)
UNUSED(cuMemAddressFree) UNUSED(cuArray3DGetDescriptor_v2) UNUSED(cuGraphMemcpyNodeGetParams)
UNUSED(cuGraphMemsetNodeGetParams) UNUSED(cuGraphChildGraphNodeGetGraph)
