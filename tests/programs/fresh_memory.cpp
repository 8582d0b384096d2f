// Memory that Kokkos's tools are told of, and that is not fresh, or not the host's. Arguments: a mode.
#include <sys/mman.h>

#include <Kokkos_Core.hpp>
#include <cmath>
#include <numeric>
#include <vector>

#include "modes.h"

void show(const char* space, const char* label, void* block, size_t bytes) {
    Kokkos::Profiling::allocateData(Kokkos::Profiling::make_space_handle(space), label, block, bytes);
}

// The block is as large as a View of that size would take, and comes straight from the allocator.
void show_a_pool(double* pool) {
    std::fill_n(pool, 1016, 1.0);
    show("Host", "mine", pool, 1000 * sizeof(double));
    Kokkos::parallel_for("idle", 1, KOKKOS_LAMBDA(int){});
    SAY("%g", std::accumulate(pool, pool + 1016, 0.0));
}

int main(int argc, char** argv) {
    using namespace Kokkos;
    ScopeGuard kokkos(argc, argv);
    MODE("pool") {
        show_a_pool(static_cast<double*>(malloc(1016 * sizeof(double))));
        show_a_pool(static_cast<double*>(aligned_alloc(64, 1016 * sizeof(double))));
    }
#ifdef KOKKOS_ENABLE_CUDA
    MODE("device-pool") {
        std::vector<double> values(1016, 1.0);
        void* pool;
        cudaMalloc(&pool, 1016 * sizeof(double));
        cudaMemcpy(pool, values.data(), 1016 * sizeof(double), cudaMemcpyDefault);
        show("Cuda", "mine", pool, 1000 * sizeof(double));
        cudaMemcpy(values.data(), pool, 1016 * sizeof(double), cudaMemcpyDefault);
        SAY("%g", std::accumulate(values.begin(), values.end(), 0.0));
    }
#endif
    MODE("uninitialised") {
        volatile double *old = static_cast<double*>(malloc(100000)), *fence = static_cast<double*>(malloc(100000));
        for (int i = 0; i < 12500; ++i) old[i] = NAN;
        free(const_cast<double*>(old));
        const View<double*, HostSpace> force(view_alloc(WithoutInitializing, "force"), 10000);
        parallel_for("add force", RangePolicy<DefaultHostExecutionSpace>(0, 10000), [=](int i) { force(i) += 1; });
        fence[0] = force(5000), SAY("%g", fence[0]);
    }
    MODE("empty") {
        const View<double*, HostSpace> field("field", 100);
        show("Cuda", "scratch", nullptr, 0);
        parallel_for("step", 1, KOKKOS_LAMBDA(int){});
        exit(4);
    }
    MODE("foreign") {
        void* device = mmap(nullptr, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        show("SYCLDeviceUSM", "far", device, 1 << 19);
        parallel_for("step", 1, KOKKOS_LAMBDA(int){});
        exit(4);
    }
}
