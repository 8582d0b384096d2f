// Heat spreading through a plate, in plain Kokkos. Nothing in it knows of Wakeline.
//
//   wakeline run -- ./heat [SIDE] [STEPS]
#include <Kokkos_Core.hpp>
#include <cstdio>
#include <cstdlib>
#include <utility>

using Field = Kokkos::View<double**>;
using Cells = Kokkos::MDRangePolicy<Kokkos::Rank<2>>;

void simulate(int side, int steps) {
    Field now("T", side, side), next("Tnew", side, side);
    const Cells inner({1, 1}, {side - 1, side - 1});

    for (int step = 1; step <= steps; ++step) {
        Kokkos::Profiling::pushRegion("step");
        Kokkos::parallel_for("stencil", inner, KOKKOS_LAMBDA(int i, int j) {
            const double around = now(i - 1, j) + now(i + 1, j) + now(i, j - 1) + now(i, j + 1);
            next(i, j) = now(i, j) + 0.2 * (around - 4 * now(i, j));
        });
        Kokkos::parallel_for("source", side / 2, KOKKOS_LAMBDA(int k) { next(side / 2, side / 4 + k) += 1; });
        std::swap(now, next);
        Kokkos::Profiling::popRegion();

        if (step % 50 == 0) {
            Kokkos::Profiling::pushRegion("output");
            double heat = 0;
            Kokkos::parallel_reduce("total heat", inner, KOKKOS_LAMBDA(int i, int j, double& sum) { sum += now(i, j); }, heat);
            auto copy = Kokkos::create_mirror(now);
            Kokkos::deep_copy(copy, now);
            std::printf("step %d: total heat %.1f, centre %.4f\n", step, heat, copy(side / 2, side / 2));
            Kokkos::Profiling::popRegion();
        }
    }
}

int main(int argc, char** argv) {
    Kokkos::ScopeGuard kokkos(argc, argv);
    simulate(argc > 1 ? std::atoi(argv[1]) : 500, argc > 2 ? std::atoi(argv[2]) : 200);
}
