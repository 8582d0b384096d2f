// Raises each kind of Kokkos event a known number of times, on the default execution space.
#include <Kokkos_Core.hpp>
#include <alloca.h>
#include <cmath>
#include <csignal>
#include <unistd.h>

#include "modes.h"

using Vector = Kokkos::View<double*>;
namespace profiling = Kokkos::Profiling;

namespace physics {
namespace detail {
template <class Scalar, int Order>
struct AdvectionWithAnExceedinglyLongName {
    KOKKOS_FUNCTION void operator()(int) const {}
};
}  // namespace detail
}  // namespace physics

void everything() {
    Vector a("a", 1000), b("b", 3000);
    { Vector passing("passing", 100000); }
    uint32_t section;
    profiling::createProfileSection("overlap", &section);
    Kokkos::Tools::declareMetadata("grid", "1000 cells");
    double sum = 0;
    for (int step = 0; step < 7; ++step) {
        profiling::pushRegion("step");
        profiling::startSection(section);
        Kokkos::parallel_for("fill", 1000, KOKKOS_LAMBDA(int i) { a(i) = i; });
        profiling::pushRegion("inner");
        Kokkos::parallel_reduce("sum", 1000, KOKKOS_LAMBDA(int i, double& s) { s += a(i); }, sum);
        profiling::popRegion();
        profiling::popRegion();
        Kokkos::parallel_scan("prefix", 1000, KOKKOS_LAMBDA(int i, double& s, bool last) {
            s += a(i);
            if (last) b(i) = s;
        });
        profiling::stopSection(section);
        profiling::markEvent("stepped");
    }
    profiling::destroyProfileSection(section);
    auto mirror = Kokkos::create_mirror(b);
    Kokkos::deep_copy(mirror, b);
    Kokkos::deep_copy(mirror, b);
    Kokkos::parallel_for(10, physics::detail::AdvectionWithAnExceedinglyLongName<double, 2>());
    Kokkos::parallel_for(10, physics::detail::AdvectionWithAnExceedinglyLongName<float, 2>());
    SAY("%.0f %.0f", sum, mirror(999));
}

// Labels of one length, one after another at one address.
void reused_address() {
    std::string label = "kernel 0";
    for (int call = 0; call < 30; ++call) {
        label[7] = '0' + call % 3;
        Kokkos::parallel_for(label, 1, KOKKOS_LAMBDA(int){});
    }
}

void count_fences() {
    for (int call = 0; call < 100; ++call) {
        profiling::pushRegion("region");
        Kokkos::parallel_for("kernel", 1, KOKKOS_LAMBDA(int){});
        profiling::popRegion();
    }
}

void die(const std::string& how) {
    Vector temperature("T", 5000), pressure("p", 2000);
    { Vector gone("gone", 100); }
    for (int step = 1; step <= 31; ++step) {
        profiling::pushRegion("step");
        Kokkos::parallel_for("source", Kokkos::RangePolicy<Kokkos::DefaultHostExecutionSpace>(0, 1), [&](int) {
            if (step < 31) return;
            if (how == "segv") *(volatile int*)8 = 1;
            if (how == "abort") Kokkos::abort("on purpose");
            if (how == "_exit") _exit(3);
            if (how == "kill") raise(SIGKILL);
            if (how == "wait") SAY("%d", getpid()), getchar();
        });
        profiling::popRegion();
    }
}

void throw_from_kernel() {
    profiling::pushRegion("attempt");
    try {
        Kokkos::parallel_for("thrower", Kokkos::RangePolicy<Kokkos::Serial>(0, 1), [](int) { throw 1; });
    } catch (int) {
    }
    profiling::popRegion();
    Kokkos::parallel_for("after", 1, KOKKOS_LAMBDA(int){});
}

void throw_outside_any_region() {
    for (int call = 0; call < 3; ++call) {
        try {
            Kokkos::parallel_for("thrower", Kokkos::RangePolicy<Kokkos::Serial>(0, 1), [=](int) { if (call < 2) throw 1; });
        } catch (int) {
        }
    }
}

// Its kernel is begun deeper in the stack than any of its caller's.
__attribute__((noinline)) void spoil(Vector a) {
    volatile char* room = static_cast<char*>(alloca(4096));
    room[0] = 0;
    [&]() __attribute__((noinline)) {
        Kokkos::parallel_for("spoil", 1, KOKKOS_LAMBDA(int) { a(3) = NAN; });
    }();
}

void throw_and_spoil(const std::string& from) {
    Vector a("a", 10), b("b", 20);
    if (from == "kernel") profiling::pushRegion("attempt");
    for (int call = 0; call < 2; ++call) {
        try {
            if (from == "copy") Kokkos::deep_copy(a, b);
            Kokkos::parallel_for("thrower", Kokkos::RangePolicy<Kokkos::Serial>(0, 1), [](int) { throw 1; });
        } catch (...) {
        }
    }
    if (from == "kernel") profiling::popRegion();
    spoil(a);
}

void region_in_kernel() {
    Kokkos::parallel_for("outer", Kokkos::RangePolicy<Kokkos::Serial>(0, 2), [](int) {
        profiling::pushRegion("within"), profiling::popRegion();
    });
}

// Two sections of one name, each 200 ms long, the second starting halfway through the first.
void namesake_sections() {
    uint32_t first, second;
    profiling::createProfileSection("io", &first), profiling::createProfileSection("io", &second);
    profiling::startSection(first), usleep(100000), profiling::startSection(second), usleep(100000);
    profiling::stopSection(first), usleep(100000), profiling::stopSection(second);
}

int main(int argc, char** argv) {
    Kokkos::ScopeGuard kokkos(argc, argv);
    MODE("everything") everything();
    MODE("reused-address") reused_address();
    MODE("count-fences") count_fences();
    MODE("die") die(argv[2]);
    MODE("throw") throw_from_kernel();
    MODE("throw-outside") throw_outside_any_region();
    MODE("throw-and-spoil") throw_and_spoil(argv[2]);
    MODE("region-in-kernel") region_in_kernel();
    MODE("namesakes") namesake_sections();
}
