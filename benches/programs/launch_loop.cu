// A loop bound by the cost of launching. Prints nanoseconds per kernel.
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "wakeline.h"

__global__ void tiny(int* counter) { ++*counter; }

int main(int argc, char** argv) {
    const int kernels = argc > 1 ? std::atoi(argv[1]) : 100000;
    int* counter;
    wakeline_mark("start");  // So that it is sampled even when the GPU is not traced.
    cudaMalloc(&counter, sizeof *counter);
    for (int i = 0; i < 5000; ++i) tiny<<<1, 1>>>(counter);
    cudaDeviceSynchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kernels; ++i) tiny<<<1, 1>>>(counter);
    if (cudaDeviceSynchronize() != cudaSuccess) return 1;
    std::printf("%f\n", std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / kernels);
}
