/* Programs with no annotations, whose time goes to known places. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "modes.h"
#include "wakeline.h"

#define APART __attribute__((noinline, noclone))

static volatile double sink;

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

#define SPIN(seconds) \
    for (double end = cpu_seconds() + (seconds); cpu_seconds() < end;) \
        for (int i = 0; i < 2000000; ++i) sink = sink * 0.5 + i

static inline __attribute__((always_inline)) void inlined(double seconds) { SPIN(seconds); /* @inlined */ }
APART void heavy(double seconds) { inlined(seconds); /* @heavy */ }
APART void light(double seconds) { SPIN(seconds); }
APART void nap(int ms) { usleep(1000 * ms); sink = 0; /* @nap */ }

APART void copy_zeros(double seconds) {
    static char buffer[8 << 20];
    const int zeros = open("/dev/zero", O_RDONLY);
    for (double end = cpu_seconds() + seconds; cpu_seconds() < end;) CHECK(read(zeros, buffer, sizeof buffer) > 0);
}

/* Far more than a sample copies. */
APART void large_frame(void (*work)(void)) {
    volatile char array[200000];
    memset((char *)array, 1, sizeof array);
    work();
    sink = array[7];
}

/* GCC realigns this frame, and finds its caller through memory. */
APART void realigned(int count, void (*work)(void)) {
    volatile double aligned[8] __attribute__((aligned(64))), sized[count];
    aligned[0] = sized[0] = 1;
    work();
    sink = aligned[0] + sized[0];
}

static void spin_and_nap(void) { light(0.15), nap(150), sink = 0; }
static void in_handler(int signal) { spin_and_nap(), sink = signal; }
APART void signalled(void) { signal(SIGUSR1, in_handler), raise(SIGUSR1), sink = 0; }

#ifdef __x86_64__
/* sub rsp, 40; call rdi; add rsp, 40; ret */
APART void generated(void) {
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, "\x48\x83\xec\x28\xff\xd7\x48\x83\xc4\x28\xc3", 11);
    ((void (*)(void (*)(void)))code)(spin_and_nap), sink = 0;
}

/* Like OpenBLAS's kernels, it has no table, and a large, aligned frame that it leaves as it finds it. */
void assembly(long turns);
__asm__(".text; assembly: push %rbx; mov %rsp, %rbx; sub $28000, %rsp; and $-4096, %rsp;"
        "1: dec %rdi; jnz 1b; mov %rbx, %rsp; pop %rbx; ret");
#else
APART void generated(void) { spin_and_nap(), sink = 0; }
APART void assembly(long turns) { light(turns * 3e-10); }
#endif

/* Leaves frames of the loader and of the C library behind on the stack. */
APART void litter(int depth) {
    char text[500];
    if (depth) litter(depth - 1);
    sink = snprintf(text, sizeof text, "%1$f", cpu_seconds()) + strtod(text, NULL);
}

APART void hand_written(void) { assembly(2000000000), sink = 0; }

APART int descend(int depth) { return depth ? descend(depth - 1) + (int)sink : (light(0.3), 0); }

static void *worker(void *seconds) { return light(*(double *)seconds), NULL; }

static void fill(size_t mebibytes) {
    static char *volatile memory;
    memory = malloc(mebibytes << 20);
    memset(memory, 1, mebibytes << 20);
}

APART void give_up(int status) { exit(status); /* @exit */ }
APART void poke(int *volatile address) { *address = 1; /* @poke */ }

int main(int argc, char **argv) {
    const double number = argc > 2 ? atof(argv[2]) : 0;
    MODE("shares") heavy(0.9), light(0.3), nap(400);
    MODE("spin") SAY("%d", getpid()), heavy(number);
    MODE("kernel") light(0.2), copy_zeros(0.6);
    MODE("large-frame") large_frame(spin_and_nap);
    MODE("realigned") realigned(argc, spin_and_nap);
    MODE("signalled") signalled();
    MODE("generated") generated();
    MODE("hand-written") litter(8), hand_written();
    MODE("too-deep") descend(3000);
    MODE("threads") {
        pthread_t threads[64];
        double seconds = atof(argv[3]);
        for (int i = 0; i < number; ++i) pthread_create(threads + i, NULL, worker, &seconds);
        for (int i = 0; i < number; ++i) pthread_join(threads[i], NULL);
    }
    MODE("main-ends") {
        static double seconds = 0.8;
        pthread_create(&(pthread_t){0}, NULL, worker, &seconds), pthread_exit(NULL);
    }
    MODE("unlinked") light(0.1), unlink(argv[0]), mmap(NULL, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), heavy(0.5);
    MODE("regions") {
        for (int step = 0; step < 10; ++step) {
            wakeline_push("solve"), heavy(0.05), wakeline_pop();
            for (int i = 0; i < number; ++i) wakeline_push("tiny"), wakeline_pop();
            light(0.03);
        }
    }
    MODE("late-source") light(0.7), wakeline_push("solve"), heavy(0.2), wakeline_pop();
    MODE("peak") {
        nap(300), fill(400);
        if (argc > 2) raise(SIGKILL);
    }
    MODE("traffic") {
        static char buffer[1 << 20];
        const int zeros = open("/dev/zero", O_RDONLY), nowhere = open("/dev/null", O_WRONLY);
        for (int i = 0; i < 30; ++i) CHECK(read(zeros, buffer, sizeof buffer) > 0);
        for (int i = 0; i < 50; ++i) CHECK(write(nowhere, buffer, sizeof buffer) > 0);
    }
    MODE("exit") give_up(3);
    MODE("crash") poke(NULL);
    MODE("forked-crash") {
        if (fork() == 0) poke(NULL);
        wait(NULL);
    }
    return 0;
}
