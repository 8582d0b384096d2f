/* Arrays named through wakeline.h, in a program with signal handlers and threads of its own. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "modes.h"
#include "wakeline.h"

static double cube[4][5][6];
static long twins[2][1 << 20];

static void say_and_raise(int number) {
    CHECK(write(1, "handled\n", 8) == 8);
    raise(number);
}

static void just_return(int number) {}

/* Keeps both arrays within one of each other. */
static void *count_up(void *unused) {
    for (volatile long *a = twins[0], *b = twins[1];;) ++*a, ++*b;
    return NULL;
}

static void *overflow_by_one_frame(void *unused) {
    volatile char frame[1 << 30];
    return frame[0] = 1, (void *)(size_t)frame[0];
}

static void *crash_in_a_region(void *unused) {
    wakeline_push("worker's"), *(volatile int *)8 = 1;
    return NULL;
}

int main(int argc, char **argv) {
    const size_t shape[] = {4, 5, 6}, length = 1 << 20;
    for (int n = 0; n < 120; ++n) cube[n / 30][n / 6 % 5][n % 6] = n;
    wakeline_array("cube", cube, WAKELINE_FLOAT64, 3, shape, WAKELINE_ORDER_C);

    MODE("odd-values") cube[0][0][0] = __builtin_nan(""), cube[0][0][1] = __builtin_inf(), abort();
    MODE("one-shot-handler") {
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = say_and_raise, .sa_flags = SA_RESETHAND}, NULL);
        *(volatile int *)24 = 1;
    }
    MODE("abort-handled") signal(SIGABRT, just_return), abort();
    MODE("abort-survived") signal(SIGABRT, just_return), raise(SIGABRT);
    MODE("null-call") {
        void (*volatile nothing)(void) = NULL;
        nothing();
    }
    MODE("busy-thread") {
        pthread_t thread;
        wakeline_array("a", twins[0], WAKELINE_INT64, 1, &length, WAKELINE_ORDER_C);
        wakeline_array("b", twins[1], WAKELINE_INT64, 1, &length, WAKELINE_ORDER_C);
        pthread_create(&thread, NULL, count_up, NULL), usleep(20000);
        argc > 2 ? exit(1) : abort();
    }
    MODE("forgot-free") {
        void *gone = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        wakeline_alloc("gone", gone, length), munmap(gone, length);
        mmap(gone, length, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        wakeline_push("step"), abort();
    }
    MODE("guard-page") {
        const size_t bytes = length * atoi(argv[2]);
        const int file = memfd_create("short", 0);
        char *guarded = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        wakeline_alloc("guarded", guarded, bytes), mprotect(guarded + bytes / 2, 4096, PROT_NONE);
        CHECK(ftruncate(file, bytes / 2) == 0);
        wakeline_alloc("past the file", mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), bytes);
        wakeline_push("step"), wakeline_pop();
    }
    MODE("large-frame") overflow_by_one_frame(NULL);
    MODE("worker") {
        pthread_t thread;
        wakeline_push("main's"), pthread_create(&thread, NULL, crash_in_a_region, NULL), pthread_join(thread, NULL);
    }
    MODE("growing") {
        wakeline_alloc("large", calloc(32, length), 32 * length);
        for (size_t step = 1;; ++step) {
            wakeline_alloc("more", calloc(step, length), step * length), wakeline_push("step"), wakeline_pop();
            if (step == 1) SAY("%d", getpid());
        }
    }
    MODE("bad-type") wakeline_array("odd", cube, 99, 3, shape, WAKELINE_ORDER_C);
    MODE("child-dies") {
        if (fork() == 0) {
            wakeline_array("own", twins[0], WAKELINE_INT64, 0, NULL, WAKELINE_ORDER_C);
            twins[0][0] = 77, wakeline_push("step"), raise(SIGKILL);
        }
        wait(NULL), SAY("reaped"), getchar();
    }
    return 0;
}
