// Runs as many tiny Kokkos kernels as asked, under four labels. Prints nanoseconds per kernel.
// A second argument holds it to that many a second.
#include <Kokkos_Core.hpp>
#include <chrono>
#include <cstdio>
#include <cstdlib>

int main(int argc, char** argv) {
    Kokkos::ScopeGuard kokkos(argc, argv);
    const long kernels = std::atol(argv[1]);
    const std::string labels[] = {"stencil", "apply boundary conditions", "Solver::residual", "axpy"};
    Kokkos::View<double*> values("values", 1);
    double* const value = values.data();
    const auto start = std::chrono::steady_clock::now();
    for (long call = 0; call < kernels; ++call) {
        Kokkos::parallel_for(labels[call % 4], 1, KOKKOS_LAMBDA(int) { *value += 1; });
        if (argc > 2 && call % 1024 == 0) {
            const std::chrono::duration<double> due(call / std::atof(argv[2]));
            while (std::chrono::steady_clock::now() - start < due) continue;
        }
    }
    Kokkos::fence();
    std::printf("%f\n", std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / kernels);
}
