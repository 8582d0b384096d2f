/* OpenMP's constructs. A comment with an @ names a line for the tests. */
#include <dlfcn.h>
#include <omp.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "modes.h"
#include "pages.h"
#include "wakeline.h"

enum { N = 1000 };
static double u[N], v[2 * N];

static void nap(long ms) { usleep(1000 * ms); }

/* The device has a copy of this, and on the host plugin it can call the C library. */
#pragma omp declare target(nap)

static volatile int sink;

/* At -O2 this one ends in a tail call, whose return address is in main. */
__attribute__((noinline)) void last_thing(void) {
#pragma omp parallel num_threads(2) /* @last */
    sink = 1;
}

__attribute__((noinline)) void uneven(void) {
#pragma omp parallel num_threads(4) /* @uneven */
    {
        nap(omp_get_thread_num() == 1 ? 200 : 40);
#pragma omp barrier
    }
#pragma omp parallel num_threads(4) /* @even */
    nap(100);
}

__attribute__((noinline)) void scale(double *a, int n, int device) {
#pragma omp target teams distribute parallel for map(tofrom : a[0 : n]) device(device) /* @scale */
    for (int i = 0; i < n; ++i) a[i] *= 2;
}

__attribute__((noinline)) void launch(int *a, int *b, int *c) {
#pragma omp target nowait map(tofrom : a[0 : 1]) depend(out : a[0]) /* @first */
    nap(200), *a = 1;
#pragma omp target nowait map(tofrom : b[0 : 1]) depend(out : b[0]) /* @beside */
    nap(500), *b = 2;
#pragma omp target nowait map(to : a[0 : 1]) map(from : c[0 : 1]) depend(in : a[0]) depend(out : c[0]) /* @second */
    nap(100), *c = *a + 2;
}

static long fibonacci(int n) {
    long a, b;
    if (n < 2) return n;
#pragma omp task shared(a)
    a = fibonacci(n - 1);
    b = fibonacci(n - 2);
#pragma omp taskwait
    return a + b;
}

static atomic_int has_run;

static void cancelled_tasks(void) {
#pragma omp taskgroup
    {
        for (int i = 0; i < 5; ++i) {
#pragma omp task
            {
                has_run = 1;
#pragma omp cancel taskgroup
            }
        }
        while (!has_run) nap(1);
        nap(30);
    }
}

/* It makes more tasks than a thread's queue holds. */
static void untied_task(void) {
#pragma omp task untied
    {
        for (int i = 0; i < 600; ++i) {
#pragma omp task
            sink = 1;
        }
        has_run = 1;
    }
}

static void first_nowait_during_a_wait(void) {
#pragma omp task
    {
#pragma omp task
        {
#pragma omp target nowait
            sink = 1;
#pragma omp taskwait
        }
#pragma omp taskwait
        has_run = 1;
    }
}

/* The main thread runs the other's tasks, in the first of three barriers. */
static void at_a_barrier(void (*make_tasks)(void)) {
#pragma omp parallel num_threads(2) /* @around-tasks */
    {
        if (omp_get_thread_num() == 1) {
            make_tasks();
            while (!has_run) nap(1);
        }
#pragma omp barrier
#pragma omp barrier
    }
}

int main(int argc, char **argv) {
    int a = 0, b = 0, c = 0;
    for (int i = 0; i < N; ++i) u[i] = i;
    MODE("parallel") {
        for (int i = 0; i < 7; ++i) last_thing();
        uneven();
        omp_set_max_active_levels(2);
#pragma omp parallel num_threads(3) /* @outer */
#pragma omp parallel num_threads(2) /* @inner */
        sink = 2;
    }
    MODE("tasks") {
#pragma omp parallel num_threads(2) /* @tasks */
#pragma omp single
        {
            for (int i = 0; i < 8; ++i) {
#pragma omp task
                nap(50);
            }
            SAY("%ld", fibonacci(22));
        }
    }
    MODE("cancelled") at_a_barrier(cancelled_tasks);
    MODE("untied") at_a_barrier(untied_task);
    MODE("first-nowait") at_a_barrier(first_nowait_during_a_wait);
    MODE("pause") {
        last_thing();
        omp_pause_resource_all(argc > 2 ? omp_pause_hard : omp_pause_soft);
        last_thing(), last_thing();
    }
    MODE("target") {
        for (int i = 0; i < 3; ++i) scale(u, N, i % 2);
#pragma omp target enter data map(to : u) map(alloc : v) /* @enter */
        for (int i = 0; i < 5; ++i) {
            if (i % 2) {
#pragma omp target /* @odd */
                v[i] = u[i];
            } else {
#pragma omp target /* @even-step */
                v[i] = -u[i];
            }
        }
#pragma omp target update from(v[0 : 5]) /* @update */
#pragma omp target exit data map(from : u) map(delete : v) /* @exit */
        double *raw = omp_target_alloc(sizeof u, 2); /* @alloc */
        omp_target_memcpy(raw, u, 800, 0, 0, 2, omp_get_initial_device()); /* @memcpy */
        omp_target_free(raw, 2);
        SAY("%g %g %g", u[1], v[3], v[4]);
    }
    MODE("nowait") {
        wakeline_push("step"), launch(&a, &b, &c), wakeline_pop();
        wakeline_push("host work"), nap(100), wakeline_pop();
#pragma omp taskwait
        SAY("%d", a + b + c);
    }
    MODE("depend") {
        launch(&a, &b, &c);
#pragma omp taskwait depend(in : c)
        SAY("%d", c);
        nap(500);
#pragma omp taskwait
    }
    MODE("barrier") {
#pragma omp parallel num_threads(2)
        if (omp_get_thread_num() == 1) launch(&a, &b, &c);
        SAY("%d", a + b + c);
    }
    MODE("crash") {
        const size_t shape[] = {2, 5};
        wakeline_array("declared", v, WAKELINE_FLOAT64, 2, shape, WAKELINE_ORDER_C);
#pragma omp target data map(to : u[0 : N])
        for (int i = 0; i < 3; ++i) {
            double *none = NULL;
            const int stop = argc > 2 ? SIGKILL : 0;
#pragma omp target map(to : v[0 : 10]) is_device_ptr(none) /* @crash */
            {
                for (int j = 0; j < N; ++j) u[j] += 1;
                if (i == 2 && stop) raise(stop);
                if (i == 2) *(volatile double *)none = 1;
            }
        }
    }
    MODE("nested-waits") {
#pragma omp target nowait depend(out : a)
        nap(50);
#pragma omp parallel num_threads(2)
#pragma omp single
        for (int i = 0; i < 200; ++i) {
#pragma omp task depend(out : b) shared(c)
            {
#pragma omp task depend(out : c)
                usleep(100);
#pragma omp taskwait depend(in : c)
            }
#pragma omp taskwait depend(in : b)
        }
#pragma omp taskwait // LLVM's runtime crashes if the program ends with a target region in flight.
    }
    MODE("host-tasks") {
#pragma omp target nowait
        sink = 0;
#pragma omp taskwait
#pragma omp parallel num_threads(2) /* @idle */
#pragma omp master
        {
            SAY("%ld", fibonacci(18));
#pragma omp task
            nap(300);
            nap(20);
#pragma omp taskwait
        }
    }
    MODE("through-the-host") {
#pragma omp parallel num_threads(2)
#pragma omp master
        {
#pragma omp target nowait depend(out : a) /* @chained */
            nap(200);
#pragma omp task depend(in : a) depend(out : b)
            nap(1);
#pragma omp taskwait depend(in : b)
        }
    }
#ifdef __clang__
    MODE("async-copy") {
        const size_t size = 64 << 20;
        char *host = calloc(size, 1), *raw = omp_target_alloc(size, 0);
        omp_target_memcpy_async(raw, host, size, 0, 0, 0, omp_get_initial_device(), 0, NULL); /* @async */
#pragma omp taskwait
    }
#endif
    MODE("first-touch") {
#pragma omp parallel num_threads(2) /* @touch */
        if (omp_get_thread_num() == 1) nap(50), touch(5000);
    }
    MODE("plugins") {
        for (int i = 2; i < argc; ++i) {
            void *plugin = dlopen(argv[i], RTLD_NOW);
            SAY("%d", ((int (*)(void))dlsym(plugin, "run"))());
            dlclose(plugin);
        }
    }
    MODE("exit") {
#pragma omp parallel num_threads(2)
#pragma omp master
        _exit(3);
    }
}
