// A heated rod, before and after a tidying that should have changed nothing.
// docs/diverge.md finds where it did.
//
//   ./cooling old; ./cooling new
#include <Kokkos_Core.hpp>
#include <cstdio>
#include <string>

void simulate(bool is_new) {
    const int cells = 10000;
    Kokkos::View<double*> T("T", cells), flux("flux", cells + 1), loss("loss", cells);

    for (int step = 1; step <= 200; ++step) {
        Kokkos::parallel_for("flux", cells - 1, KOKKOS_LAMBDA(int i) { flux(i + 1) = 0.3 * (T(i) - T(i + 1)); });
        Kokkos::parallel_for("radiate", cells, KOKKOS_LAMBDA(int i) {
            const double t = T(i), fourth = is_new ? (t * t) * (t * t) : t * t * t * t;
            loss(i) = t > 300 ? 1e-10 * fourth : 0;
        });
        Kokkos::parallel_for("update", cells, KOKKOS_LAMBDA(int i) {
            const double heating = i >= 4000 && i < 4100 ? 7.1 : 0;
            T(i) += flux(i) - flux(i + 1) + heating - loss(i);
        });
    }
    auto result = Kokkos::create_mirror_view(T);
    Kokkos::deep_copy(result, T);
    for (int i = 4000; i < 4050; i += 7) std::printf("T(%d) = %.17g\n", i, result(i));
}

int main(int argc, char** argv) {
    Kokkos::ScopeGuard kokkos(argc, argv);
    simulate(argc > 1 && std::string(argv[1]) == "new");
}
