// Four seconds of arithmetic, then two of rest.
#include <chrono>
#include <unistd.h>

#include "wakeline.h"

__global__ void multiply(float* out) {
    float a = threadIdx.x, b = a + 1;
    for (int i = 0; i < 200000; ++i) a = a * 0.999f + 1, b = b * 0.998f + a;
    *out = b;
}

int main() {
    float* out;
    cudaMalloc(&out, sizeof *out);
    wakeline_push("burn");
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(4);
    while (std::chrono::steady_clock::now() < end) multiply<<<2048, 256>>>(out), cudaDeviceSynchronize();
    wakeline_pop();
    wakeline_push("rest"), sleep(2), wakeline_pop();
}
