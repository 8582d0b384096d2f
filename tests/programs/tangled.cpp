// What a trace format finds hard: spans that do not nest, sections that overlap, and labels that look
// like syntax. The arguments after the first are the labels.
#include <Kokkos_Core.hpp>
#include <csignal>
#include <thread>

#include "modes.h"
#include "wakeline.h"

namespace profiling = Kokkos::Profiling;

int main(int argc, char** argv) {
    Kokkos::ScopeGuard kokkos(argc, argv);
    Kokkos::View<double*> kept("kept", 1000);
    uint32_t first, second;
    profiling::createProfileSection("io", &first), profiling::createProfileSection("io", &second);
    wakeline_push("all");
    for (int step = 0; step < 70; ++step) {
        Kokkos::View<double*> passing("passing", 100 * (step + 1));
        profiling::startSection(first), profiling::pushRegion("ends first");
        profiling::startSection(second), wakeline_push("ends last");
        Kokkos::parallel_for("in both", 1, KOKKOS_LAMBDA(int){});
        profiling::stopSection(first), profiling::popRegion();
        Kokkos::parallel_for("in one", 1, KOKKOS_LAMBDA(int){});
        profiling::stopSection(second), wakeline_pop();
    }
    std::thread([] { wakeline_push("left open by its thread"), wakeline_push("and this"); }).join();
    for (int at = 2; at < argc; ++at) wakeline_push(argv[at]), wakeline_mark(argv[at]), wakeline_pop();
    profiling::startSection(first), wakeline_push("last"), wakeline_kernel_begin("fatal");
    MODE("crash") raise(SIGSEGV);
    MODE("kill") raise(SIGKILL);
}
