/* Regions with known page faults, on one thread and on several. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "modes.h"
#include "pages.h"
#include "wakeline.h"

static pthread_barrier_t meeting;

static void region(const char *name, long pages) { wakeline_push(name), touch(pages), wakeline_pop(); }

static void *worker(void *unused) {
    pthread_barrier_wait(&meeting), touch(1000), pthread_barrier_wait(&meeting);
    return NULL;
}

/* Its region is open while the main thread's begin and end. */
static void *namer(void *unused) {
    wakeline_push("their own");
    worker(NULL), pthread_barrier_wait(&meeting);
    wakeline_pop();
    return NULL;
}

static void *passer_by(void *unused) { return region("passing", 100), NULL; }

static long reads(void) {
    long count = -1;
    FILE *file = fopen("/proc/thread-self/io", "r");
    CHECK(file && fscanf(file, "%*s %*d %*s %*d %*s %ld", &count) == 1);
    return fclose(file), count;
}

int main(int argc, char **argv) {
    pthread_t threads[4];
    pthread_barrier_init(&meeting, NULL, 5);
    MODE("nested") {
        wakeline_push("outer"), touch(2000), region("inner", 5000), touch(1000), region("idle", 0), wakeline_pop();
        touch(7000);
    }
    MODE("workers") {
        for (int i = 0; i < 4; ++i) pthread_create(&threads[i], NULL, worker, NULL);
        wakeline_push("pool"), pthread_barrier_wait(&meeting), pthread_barrier_wait(&meeting), wakeline_pop();
    }
    MODE("namers") {
        for (int i = 0; i < 4; ++i) pthread_create(&threads[i], NULL, namer, NULL);
        wakeline_push("main"), worker(NULL), wakeline_pop();
        pthread_barrier_wait(&meeting);
        for (int i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
        for (int i = 0; i < 300; ++i) pthread_create(threads, NULL, passer_by, NULL), pthread_join(threads[0], NULL);
        region("after", 3000);
    }
    MODE("named") {
        for (int i = 2; i < argc; ++i) region(argv[i], 1);
    }
    MODE("fork") {
        wakeline_push("parent");
        if (fork() == 0) region("child", 4000), exit(0);
        wait(NULL), touch(1000), wakeline_pop();
    }
    MODE("close") {
        char text[8] = "";
        region("before", 1000), closefrom(3);
        int ends[2];
        CHECK(pipe(ends) == 0 && ends[0] == 3 && write(ends[1], "mine", 4) == 4);
        region("after", 1000);
        CHECK(read(ends[0], text, 4) == 4);
        SAY("%s", text);
    }
    MODE("reads") {
        region("warm", 0);
        const long first = reads(), second = reads();
        for (int i = 0; i < 1000; ++i) wakeline_push("warm"), wakeline_pop();
        SAY("%ld", reads() - second - (second - first));
    }
    /* Runs the rest of its arguments as a container does that denies perf_event_open. */
    MODE("denied") {
        struct sock_filter steps[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        };
        struct sock_fprog filter = {4, steps};
        CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
        execv(argv[2], argv + 2);
    }
}
