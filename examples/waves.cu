// A wave on a string, in plain CUDA with NVTX ranges. Nothing in it knows of Wakeline.
//
//   nvcc -O2 waves.cu -o waves
//   wakeline run -- ./waves
#include <cmath>
#include <cstdio>
#include <utility>
#include <vector>

#include <nvtx3/nvToolsExt.h>

constexpr int points = 1 << 24, threads = 256, blocks = points / threads, steps = 1000;
constexpr size_t bytes = points * sizeof(float);

__global__ void pluck(float* now, float* before) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    const float x = (i - points / 2) / 100.0f;
    now[i] = before[i] = expf(-x * x);
}

// The next state overwrites the one before.
__global__ void advance(const float* now, float* before) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i > 0 && i < points - 1) before[i] = 2 * now[i] - before[i] + 0.25f * (now[i - 1] - 2 * now[i] + now[i + 1]);
}

int main() {
    float *now, *before;
    cudaMalloc(&now, bytes);
    cudaMalloc(&before, bytes);
    std::vector<float> string(points);
    pluck<<<blocks, threads>>>(now, before);

    for (int step = 1; step <= steps; ++step) {
        nvtxRangePushA("step");
        advance<<<blocks, threads>>>(now, before);
        std::swap(now, before);
        nvtxRangePop();

        if (step % 250 == 0) {
            nvtxRangePushA("output");
            if (cudaError_t error = cudaMemcpy(string.data(), now, bytes, cudaMemcpyDeviceToHost)) {
                std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
                return 1;
            }
            std::printf("step %d: the crest is %.3f high\n", step, string[points / 2 + step / 2]);
            nvtxRangePop();
        }
    }
    cudaFree(now);
    cudaFree(before);
}
