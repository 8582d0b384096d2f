/* A library that is loaded and closed again and again, and says how often this copy of it has run. */
__attribute__((noinline)) static int NAME(void) {
    static int calls;
#pragma omp parallel num_threads(2)
#pragma omp master
    ++calls;
    return calls;
}

int run(void) { return NAME(); }
