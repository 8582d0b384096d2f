// The baselines of benches/scan.py: a plain kernel that counts the doubles that are not finite.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

__global__ void count(const double2 *values, size_t pairs, unsigned long long *total) {
    unsigned found = 0;
    for (size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < pairs; at += gridDim.x * blockDim.x) {
        double2 pair = values[at];
        found += !isfinite(pair.x) + !isfinite(pair.y);
    }
    if (found) atomicAdd(total, found);
}

template <class Work> void report(const char *name, Work work) {
    std::vector<double> times(21);
    for (double &time : times) {
        auto start = std::chrono::steady_clock::now();
        work();
        cudaDeviceSynchronize();
        time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    std::sort(times.begin(), times.end());
    printf("%s: %.9f\n", name, times[times.size() / 2]);
}

int main() {
    const size_t bytes = 4ull << 30;
    double2 *values;
    unsigned long long *total;
    cudaMalloc(&values, bytes);
    cudaMalloc(&total, sizeof *total);
    cudaMemset(values, 0x3f, bytes);
    report("large", [&] { count<<<16384, 256>>>(values, bytes / 16, total); });
    report("one launch", [&] { count<<<1, 256>>>(values, 512, total); });
    report("small", [&] {
        for (int array = 0; array < 200; ++array) count<<<1, 256>>>(values + 512 * array, 512, total);
    });
    return cudaGetLastError() != cudaSuccess;
}
