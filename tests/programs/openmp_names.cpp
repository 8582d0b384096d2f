// Constructs in C++ functions, as a library for Python to load privately.
namespace physics {
template <class T> __attribute__((noinline)) T advance(T x) {
#pragma omp target map(tofrom : x)  // @advance
    x += 1;
    return x;
}

struct Grid {
    static __attribute__((noinline)) int relax(int n) {
        int threads = 0;
#pragma omp parallel num_threads(n) reduction(+ : threads)  // @relax
        ++threads;
        return threads;
    }
};
}  // namespace physics

extern "C" int solve(int n) { return physics::advance(physics::Grid::relax(n)); }
