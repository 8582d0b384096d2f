// CUDA work of known counts and lengths. Each mode prints what CUDA's own events measured, in ms.
#include <csignal>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include "../../programs/modes.h"
#include "wakeline.h"

#define CUDA(call) CHECK((call) == cudaSuccess)

__device__ void burn(int microseconds) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < microseconds * 1000ull);
}

__global__ void spin(int microseconds) { burn(microseconds); }
__global__ void other(int microseconds) { burn(microseconds); }
__global__ void tiny() {}
__global__ void poke(int* address) { *address = 1; }
__global__ void count_down(cudaGraphConditionalHandle loop, int* left) { cudaGraphSetConditional(loop, --*left > 0); }

cudaStream_t new_stream() {
    cudaStream_t stream;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

struct Timer {
    cudaEvent_t start, stop;
    Timer() { cudaEventCreate(&start), cudaEventCreate(&stop), cudaEventRecord(start); }
    void print() {
        float ms;
        cudaEventRecord(stop), cudaEventSynchronize(stop), cudaEventElapsedTime(&ms, start, stop);
        SAY("%f", ms);
    }
};

void basics() {
    const size_t size = 32 << 20;
    char *device, *pinned, *pageable = (char*)calloc(size, 1);
    CUDA(cudaMalloc(&device, size));
    CUDA(cudaMallocHost(&pinned, size));
    nvtxRangePushA("phase");
    // The timer also takes in the first launch's own millisecond or two.
    Timer timer;
    for (int i = 0; i < 20; ++i) spin<<<dim3(4, 2), 64>>>(30000);
    timer.print();
    nvtxRangePop();
    for (int i = 0; i < 1000; ++i) tiny<<<1, 1>>>();
    wakeline_kernel_begin("labelled");
    other<<<1, 1>>>(1000);
    wakeline_kernel_end();
    CUDA(cudaMemset(device, 1, size));
    for (int i = 0; i < 3; ++i) CUDA(cudaMemcpy(device, pinned, size, cudaMemcpyHostToDevice));
    CUDA(cudaMemcpy(pageable, device, size, cudaMemcpyDeviceToHost));
    CUDA(cudaFree(device));
}

// One kernel behind host work, then one for each way of waiting.
void waits() {
    cudaStream_t first = new_stream(), second = new_stream();
    char *device, host[64];
    CUDA(cudaMalloc(&device, sizeof host));
    auto launch = [](const char* name, cudaStream_t stream, int microseconds) {
        wakeline_kernel_begin(name);
        spin<<<1, 1, 0, stream>>>(microseconds);
        wakeline_kernel_end();
    };
    launch("hidden", first, 20000), usleep(40000);
    launch("by device", first, 20000), CUDA(cudaDeviceSynchronize());
    launch("bystander", second, 15000), launch("by stream", first, 20000), CUDA(cudaStreamSynchronize(first));
    cudaEvent_t event;
    cudaEventCreate(&event);
    launch("by event", first, 20000), cudaEventRecord(event, first), CUDA(cudaEventSynchronize(event));
    launch("by copy", 0, 20000), CUDA(cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost));
    launch("by pageable copy", first, 20000), CUDA(cudaMemcpyAsync(host, device, sizeof host, cudaMemcpyDefault, first));
    launch("by own stream", cudaStreamPerThread, 20000), CUDA(cudaStreamSynchronize(cudaStreamPerThread));
    launch("by free", first, 20000), CUDA(cudaFree(device));
}

void graph() {
    cudaStream_t stream = new_stream();
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    spin<<<1, 1, 0, stream>>>(100), other<<<1, 1, 0, stream>>>(100), other<<<1, 1, 0, stream>>>(100);
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphInstantiate(&ready, graph));
    for (int i = 0; i < 25; ++i) CUDA(cudaGraphLaunch(ready, stream));
    CUDA(cudaStreamSynchronize(stream));
}

void while_graph() {
    int *left, rounds = 10;
    CUDA(cudaMalloc(&left, sizeof rounds));
    CUDA(cudaMemcpy(left, &rounds, sizeof rounds, cudaMemcpyHostToDevice));
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphExec_t ready;
    cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
    CUDA(cudaGraphCreate(&graph, 0));
    CUDA(cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
    loop.conditional.type = cudaGraphCondTypeWhile, loop.conditional.size = 1;
#if CUDART_VERSION >= 13000
    CUDA(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
#else
    CUDA(cudaGraphAddNode(&node, graph, nullptr, 0, &loop));
#endif
    cudaStream_t stream = new_stream();
    CUDA(cudaStreamBeginCaptureToGraph(stream, loop.conditional.phGraph_out[0], nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
    count_down<<<1, 1, 0, stream>>>(loop.conditional.handle, left);
    CUDA(cudaStreamEndCapture(stream, nullptr));
    CUDA(cudaGraphInstantiate(&ready, graph));
    CUDA(cudaGraphLaunch(ready, stream));
    CUDA(cudaStreamSynchronize(stream));
}

// A pending error and errno must come through our callbacks untouched.
void errors() {
    char *device, host[8];
    CUDA(cudaMalloc(&device, sizeof host));
    tiny<<<1, 4096>>>();
    const cudaError_t pending = cudaPeekAtLastError();
    errno = EDOM;
    wakeline_push("region"), nvtxRangePushA("range"), nvtxRangePop(), wakeline_pop();
    CHECK(errno == EDOM);
    CUDA(cudaMemcpyAsync(host, device, sizeof host, cudaMemcpyDefault));
    CUDA(cudaStreamSynchronize(new_stream()));
    CHECK(pending != cudaSuccess && cudaGetLastError() == pending);
    CUDA(cudaGetLastError());
}

void fault() {
    int* good;
    CUDA(cudaMalloc(&good, 4));
    for (int i = 0; i < 500; ++i) tiny<<<1, 1>>>();
    CUDA(cudaDeviceSynchronize());
    nvtxRangePushA("doomed");
    other<<<1, 1>>>(100), poke<<<1, 1>>>((int*)8), spin<<<1, 1>>>(100);
    CHECK(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
    abort();
}

// Killed with the queue full, once 1,000 kernels of a millisecond each are known to have run.
void killed_while_busy(int microseconds) {
    cudaEvent_t mark;
    cudaEventCreate(&mark);
    const int finished = 1000000 / microseconds;
    for (int i = 0; i < finished; ++i) spin<<<1, 1>>>(microseconds);
    cudaEventRecord(mark);
    for (int i = 0; i < 50; ++i) spin<<<1, 1>>>(microseconds);
    cudaEventSynchronize(mark);
    raise(SIGKILL);
}

int main(int argc, char** argv) {
    // Kernels load at their first launch, which waits for the device. Get that over with.
    cudaFuncAttributes ignored;
    for (auto kernel : {(void*)spin, (void*)other, (void*)tiny, (void*)poke}) CUDA(cudaFuncGetAttributes(&ignored, kernel));
    MODE("basics") basics();
    MODE("waits") waits();
    MODE("graph") graph();
    MODE("while-graph") while_graph();
    MODE("errors") errors();
    MODE("fault") fault();
    MODE("killed") killed_while_busy(atoi(argv[2]));
    MODE("end") {
        for (int i = 0; i < 100; ++i) tiny<<<1, 1>>>();
        CUDA(cudaDeviceSynchronize());
        if (strcmp(argv[2], "_exit") == 0) _exit(0);
        if (strcmp(argv[2], "abort") == 0) abort();
        if (strcmp(argv[2], "reset") == 0) cudaDeviceReset();
    }
}
