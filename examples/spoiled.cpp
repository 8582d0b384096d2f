// A heat equation with a source term that goes wrong after a while. docs/nan.md finds out where.
#include <Kokkos_Core.hpp>
#include <cmath>
#include <cstdio>

int main(int argc, char** argv) {
    Kokkos::ScopeGuard kokkos(argc, argv);
    const int n = 500;
    Kokkos::View<double*> T("T", n), Tnew("Tnew", n);
    const Kokkos::RangePolicy<> inner(1, n - 1);
    for (int step = 0; step < 100; ++step) {
        Kokkos::Profiling::pushRegion("time step");
        Kokkos::parallel_for("stencil", inner, KOKKOS_LAMBDA(int i) { Tnew(i) = (T(i - 1) + 2 * T(i) + T(i + 1)) / 4; });
        Kokkos::parallel_for("source", inner, KOKKOS_LAMBDA(int i) {
            if (i == n / 2) Tnew(i) += 0.2 + 0.1 * sqrt(1.4 - T(i));
        });
        Kokkos::deep_copy(T, Tnew);
        Kokkos::Profiling::popRegion();
    }
    double heat = 0;
    Kokkos::parallel_reduce("total", n, KOKKOS_LAMBDA(int i, double& sum) { sum += T(i); }, heat);
    std::printf("heat: %g\n", heat);
}
