// A main loop of 40 steps, in the shape that the argument names.
#include <unistd.h>

#include <Kokkos_Core.hpp>
#include <string>

static void kernel(const std::string& name, int microseconds) {
    Kokkos::parallel_for(name, 1, [=](int) {
        if (microseconds) usleep(microseconds);
    });
}

int main(int argc, char** argv) {
    Kokkos::ScopeGuard kokkos(argc, argv);
    const std::string shape = argv[1];
    if (shape == "none") return kernel("fill", 1000), kernel("solve", 20000), 0;
    if (shape == "searches") {
        for (int step = 0; step < 200; ++step) kernel(step % 20 ? "halo" : "search", 100), kernel("forces", 500);
        return 0;
    }

    for (int block = 0; block < 200; ++block) kernel("read", 0);
    Kokkos::Profiling::pushRegion("solve");
    kernel("boundary", 0);
    for (int step = 0; step < 40; ++step) {
        if (shape == "regions") Kokkos::Profiling::pushRegion("step");
        if (shape == "numbered") Kokkos::Profiling::pushRegion("step " + std::to_string(step));
        kernel("limit", 1000);
        for (int direction = 0; direction < 3; ++direction) kernel("flux", 2000);
        kernel("update", 1000);
        kernel("boundary", 0);
        if (shape != "kernels") Kokkos::Profiling::popRegion();
        if (step % 10 == 9) kernel("output", 1000);
    }
    Kokkos::Profiling::popRegion();
}
