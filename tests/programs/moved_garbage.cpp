// Views whose garbage, a NaN that differs from run to run, is moved elsewhere. Argument: a mode.
#include <unistd.h>

#include <Kokkos_Core.hpp>
#include <cmath>
#include <thread>

#include "modes.h"
#include "wakeline.h"

using namespace Kokkos;

double garbage() { return std::nan(std::to_string(getpid()).c_str()); }

template <class V, class... Extents>
V dirty(Extents... extents) {
    const size_t bytes = 600 * sizeof(double) + 128;
    auto* raw = static_cast<volatile double*>(HostSpace().allocate("Kokkos::raw", bytes));
    for (size_t at = 0; at < bytes / sizeof(double); ++at) raw[at] = garbage();
    HostSpace().deallocate("Kokkos::raw", const_cast<double*>(raw), bytes);
    return V(view_alloc(WithoutInitializing, "dirty"), extents...);
}

int main(int argc, char** argv) {
    ScopeGuard kokkos(argc, argv);
    using Vector = View<double*, HostSpace>;
    const RangePolicy<DefaultHostExecutionSpace> some(0, 100), all(0, 600);
    MODE("resize") {
        auto view = dirty<Vector>(600);
        parallel_for("fill", some, [=](int i) { view(i) = i; });
        resize(view, 900), resize(view, 1200);
        parallel_for("again", some, [=](int i) { view(i) += 1; });
    }
    MODE("transpose") {
        const View<double**, LayoutRight, HostSpace> copy("copy", 20, 30);
        deep_copy(copy, dirty<View<double**, LayoutLeft, HostSpace>>(20, 30));
    }
    MODE("return") {
        const auto view = dirty<Vector>(600);
        const double same = garbage();
        parallel_for("fill", all, [=](int i) { view(i) = 1; });
        parallel_for("spoil", all, [=](int i) { view(i) = i == 599 ? same : 2; });
    }
    MODE("threads") {
        const Vector view("shared", 600);
        wakeline_kernel_begin("guilty");
        view(3) = NAN;
        std::thread([] { wakeline_kernel_begin("innocent"), wakeline_kernel_end(); }).join();
        wakeline_kernel_end();
    }
}
