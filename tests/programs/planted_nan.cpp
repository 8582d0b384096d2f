// Steps of three kernels over Views of several types. One call plants a value in one of them.
// Arguments: a mode, then the kernel, the call, the array and the index, and nan or inf.
#include <Kokkos_Core.hpp>
#include <Kokkos_Complex.hpp>
#include <limits>

#include "modes.h"

template <class T>
using Vector = Kokkos::View<T*>;
constexpr int LENGTH = 5001, STEPS = 20;

struct Particle {
    double x;
    int id;
};

// Leaves NaNs in memory that the next allocation is likely to get, and fills only its start.
template <class T>
Vector<T> dirty(const char* label, int length) {
    using Space = Kokkos::DefaultExecutionSpace::memory_space;
    const size_t bytes = (length * sizeof(T) + 7) / 8 * 8 + 128;
    auto* raw = static_cast<unsigned char*>(Space().allocate("Kokkos::raw", bytes));
    Kokkos::parallel_for("soil", bytes, KOKKOS_LAMBDA(size_t i) { raw[i] = 0xff; });
    Kokkos::fence(), Space().deallocate("Kokkos::raw", raw, bytes);
    Vector<T> view(Kokkos::ViewAllocateWithoutInitializing(label), length);
    Kokkos::parallel_for("start", length / 2, KOKKOS_LAMBDA(int i) { view(i) = T(1); });
    return view;
}

int main(int argc, char** argv) {
    Kokkos::ScopeGuard kokkos;
    const int culprit = atoi(argv[2]), when = atoi(argv[3]), array = atoi(argv[4]), index = atoi(argv[5]);
    using Limits = std::numeric_limits<double>;
    // Its bits are not those of the garbage.
    const double value = strcmp(argv[6], "inf") ? Limits::quiet_NaN() : -Limits::infinity();
    Vector<double> doubles("doubles", LENGTH), empty("empty", 0), namesake("doubles", 3);
    Vector<float> floats("floats", LENGTH);
    Vector<Kokkos::complex<double>> waves("waves", LENGTH);
    Vector<double> partial = dirty<double>("partial", LENGTH), tiny = dirty<double>("tiny", 5);
    Vector<float> partial_floats = dirty<float>("partial floats", LENGTH);
    Vector<int> counts("counts", LENGTH);
    Vector<Particle> particles("particles", 10);
    Kokkos::deep_copy(counts, -1);
    MODE("infinities") Kokkos::deep_copy(namesake, Limits::infinity());

    for (int call = 1; call <= STEPS; ++call) {
        Kokkos::Profiling::pushRegion("step");
        Vector<double> passing = dirty<double>("passing", 40 + call);
        Kokkos::resize(namesake, 3 + call);
        for (int kernel = 0; kernel < 3; ++kernel) {
            const int target = kernel == culprit && call == when ? array : -1;
            Kokkos::parallel_for("kernel " + std::to_string(kernel), LENGTH, KOKKOS_LAMBDA(int i) {
                doubles(i) += 1, floats(i) += 1;
                if (i != index) return;
                if (target == 0) doubles(i) = value;
                if (target == 1) floats(i) = value;
                if (target == 2) waves(i) = Kokkos::complex<double>(value, value);
                if (target == 3) partial(i) = value;
                if (target == 4) partial_floats(i) = value;
            });
        }
        Kokkos::Profiling::popRegion();
        SAY("step %d", call);
    }
    MODE("copy") Kokkos::deep_copy(floats, float(value));
}
