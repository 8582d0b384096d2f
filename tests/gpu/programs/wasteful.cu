// CUDA programs that each have one fault, or with the argument "mended" do not.
#include <unistd.h>

#include "../../programs/modes.h"
#include "wakeline.h"

__global__ void spin(long cycles) {
    for (const long start = clock64(); clock64() - start < cycles;) continue;
}

int main(int argc, char** argv) {
    const bool is_mended = argc > 2;
    const size_t size = 256 << 20;
    char *on_device, *on_host = (char*)calloc(size, 1);
    cudaMalloc(&on_device, size);
    if (is_mended) cudaMallocHost(&on_host, size);
    MODE("launch-bound") for (int i = 0; i < (is_mended ? 100 : 200000); ++i) spin<<<1, 1>>>(is_mended ? 2000000 : 0);
    MODE("needless-fences") for (int i = 0; i < 30000; ++i) {
        spin<<<1, 1>>>(40000);
        if (!is_mended) cudaDeviceSynchronize();
    }
    MODE("gpu-idle") for (int i = 0; i < 20; ++i) {
        spin<<<1, 1>>>(50000000);
        if (!is_mended) cudaDeviceSynchronize();
        wakeline_push("prepare"), usleep(20000), wakeline_pop();
        cudaDeviceSynchronize();
    }
    MODE("pageable-transfers") for (int i = 0; i < 20; ++i) cudaMemcpy(on_device, on_host, size, cudaMemcpyHostToDevice);
    MODE("tiny-transfers") for (size_t at = 0, step = is_mended ? 400000 : 8; at < 400000; at += step) {
        cudaMemcpy(on_host + at, on_device + at, step, cudaMemcpyDeviceToHost);
    }
    CHECK(cudaDeviceSynchronize() == cudaSuccess);
}
