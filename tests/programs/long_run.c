/* Many events from several threads, which keep their own count in the file `counts`.
 * Arguments: a mode, the number of threads, and the steps of each. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "modes.h"
#include "wakeline.h"

enum { MOST_THREADS = 64, APART = 8 };
static volatile int64_t *counts;
static long steps;
static char arrays[MOST_THREADS][2];

static void *work(void *number) {
    const intptr_t own = (intptr_t)number;
    for (long step = 0; step < steps; ++step) {
        wakeline_push("step");
        if (step % 100 == 0) wakeline_alloc("work array", arrays[own], 1000);
        wakeline_kernel_begin("kernel"), wakeline_kernel_end();
        if (step % 100 == 0) wakeline_mark("hundred"), wakeline_free(arrays[own]);
        wakeline_pop();
        counts[own * APART] += 1;
    }
    return NULL;
}

static void in_threads(int count) {
    pthread_t threads[MOST_THREADS];
    for (intptr_t at = 1; at < count; ++at) CHECK(pthread_create(&threads[at], NULL, work, (void *)at) == 0);
    work(0);
    for (int at = 1; at < count; ++at) pthread_join(threads[at], NULL);
}

int main(int argc, char **argv) {
    static double kept[4] = {1, 2, 3, 4};
    static char early;
    const int file = open("counts", O_RDWR | O_CREAT | O_TRUNC, 0600), size = MOST_THREADS * APART * 8;
    CHECK(ftruncate(file, size) == 0);
    counts = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    steps = atol(argv[3]);
    wakeline_push("whole run");
    wakeline_alloc("kept", kept, sizeof kept);
    wakeline_alloc("early peak", &early, 1 << 30), wakeline_free(&early);
    SAY("%d", getpid());
    in_threads(atoi(argv[2]));
    MODE("short-threads") for (int round = 0; round < 2000; ++round) in_threads(2);
    MODE("labels") {
        char label[200];
        for (int at = 0; at < 20000; ++at) sprintf(label, "%0150d", at), wakeline_push(label), wakeline_pop();
    }
    MODE("crash") wakeline_kernel_begin("kernel"), raise(SIGSEGV);
    MODE("wait") SAY("done"), getchar();
    wakeline_pop();
}
