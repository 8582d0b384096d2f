// Kernels whose bytes and operations are known.
#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "../../programs/modes.h"
#include "wakeline.h"

constexpr long N = 1 << 27;
static double *a, *b, *c;

__global__ void triad(double* a, const double* b, const double* c) {
    const long i = blockIdx.x * blockDim.x + threadIdx.x;
    a[i] = b[i] + 3.0 * c[i];
}

// Replaying it must not add twice.
__global__ void increment(double* a) { a[blockIdx.x * blockDim.x + threadIdx.x] += 1; }

__global__ void arithmetic(float* out) {
    float x = threadIdx.x, y = x + 1, z = x + 2, w = x + 3;
    for (int i = 0; i < 4096; ++i) x = x * 0.9f + 1, y = y * 0.9f + 1, z = z * 0.9f + 1, w = w * 0.9f + 1;
    if (x == 0) *out = y + z + w;
}

static void run_triad() { triad<<<N / 256, 256>>>(a, b, c); }

static int set_of(const char* counter) {
    int set;
    if (wakeline_events_create(&set) || wakeline_events_add(set, counter)) SAY("%s", wakeline_last_error(NULL)), exit(1);
    return set;
}

int main(int argc, char** argv) {
    for (double** array : {&a, &b, &c}) cudaMalloc(array, 8 * N), cudaMemset(*array, 0, 8 * N);
    MODE("kernels") {
        run_triad(), run_triad();
        wakeline_kernel_begin("labelled"), increment<<<4, 256>>>(a), increment<<<4, 256>>>(a), wakeline_kernel_end();
        arithmetic<<<4096, 256>>>((float*)b);
        double first;
        CHECK(cudaMemcpy(&first, a, 8, cudaMemcpyDeviceToHost) == cudaSuccess && cudaGetLastError() == cudaSuccess);
        SAY("%g", first);
    }
    MODE("threads") {
        std::thread other([] { for (int i = 0; i < 5; ++i) increment<<<4, 256, 0, cudaStreamPerThread>>>(c); });
        for (int i = 0; i < 5; ++i) run_triad();
        other.join(), cudaDeviceSynchronize(), cudaDeviceReset();
        cudaMalloc(&a, 1 << 20), arithmetic<<<1, 32>>>((float*)a);
        CHECK(cudaDeviceSynchronize() == cudaSuccess);
    }
    MODE("set") {
        const int set = set_of("cuda:::dram__bytes.sum:device=0"), rival = set_of("cuda:::dram__bytes_read.sum");
        int64_t bytes[3] = {};
        cudaDeviceSynchronize();
        if (wakeline_events_start(set)) return SAY("%s", wakeline_last_error(NULL)), 1;
        CHECK(wakeline_events_start(rival) == WAKELINE_ERROR_CONFLICT);
        run_triad(), CHECK(!wakeline_events_read(set, bytes));
        run_triad(), CHECK(!wakeline_events_read(set, bytes + 1));
        CHECK(!wakeline_events_reset(set));
        run_triad(), CHECK(!wakeline_events_stop(set, bytes + 2));
        CHECK(!wakeline_events_start(rival) && !wakeline_events_stop(rival, NULL));
        int status = 0;
        for (auto more : {"sm__sass_thread_inst_executed_op_dfma_pred_on.sum", "lts__t_sectors.sum", "lts__t_sectors_op_read.sum",
                          "lts__t_sectors_op_write.sum", "lts__t_sectors_lookup_miss.sum", "lts__t_sectors_lookup_hit.sum"}) {
            status = status ? status : wakeline_events_add(set, (std::string("cuda:::") + more).c_str());
        }
        SAY("%ld %ld %ld %d", bytes[0], bytes[1], bytes[2], status);
    }
    MODE("owners") {
        std::atomic<int> owners{0}, won{0}, refused{0};
        std::vector<std::thread> threads;
        for (int i = 0; i < 8; ++i) {
            threads.emplace_back([&, set = set_of("cuda:::dram__bytes.sum")] {
                int status;
                while ((status = wakeline_events_start(set)) == WAKELINE_ERROR_CONFLICT) ++refused, std::this_thread::yield();
                CHECK(status == WAKELINE_OK && ++owners == 1);
                run_triad(), ++won, --owners;
                CHECK(!wakeline_events_stop(set, NULL));
            });
        }
        for (auto& thread : threads) thread.join();
        SAY("%d %d", won.load(), refused > 0);
    }
}
