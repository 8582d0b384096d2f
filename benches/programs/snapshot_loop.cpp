// One large array, and the median seconds of an empty region, before which a snapshot is taken, or
// of a plain copy. Built by nvcc, the array is on the GPU.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

#include "wakeline.h"

#ifdef __CUDACC__
const size_t bytes = 4ull << 30;
const char* const space = "Cuda";

void* allocate(bool on_host) {
    void* memory = nullptr;
    on_host ? cudaMallocHost(&memory, bytes) : cudaMalloc(&memory, bytes);
    return memory;
}

void copy(void* to, void* from) { cudaMemcpy(to, from, bytes, cudaMemcpyDefault), cudaDeviceSynchronize(); }
#else
const size_t bytes = 1ull << 30;
const char* const space = "Host";

void* allocate(bool) { return std::memset(new char[bytes], 1, bytes); }
void* (*volatile unoptimised)(void*, const void*, size_t) = std::memcpy;
void copy(void* to, void* from) { unoptimised(to, from, bytes); }
#endif

int main(int, char** argv) {
    const std::string way = argv[1];
    void *array = allocate(false), *spare = way == "region" ? nullptr : allocate(way == "copy-out");
    wakeline_alloc_in(space, "array", array, bytes);
    std::vector<double> times;
    for (int round = 0; round < 11; ++round) {
        const auto start = std::chrono::steady_clock::now();
        wakeline_push("step"), wakeline_pop();
        if (spare) copy(spare, array);
        times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    std::sort(times.begin(), times.end());
    std::printf("%f\n", times[times.size() / 2]);
}
