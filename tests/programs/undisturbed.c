/* Counts what a sampler that interrupts its program would cause. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "modes.h"

static volatile long ticks, strays, sink;

/* Only the program's own interval timer sends SI_KERNEL. */
static void tick(int signal, siginfo_t *info, void *context) {
    ++*(info->si_code == SI_KERNEL ? &ticks : &strays);
}

static int has_time(void) {
    static _Thread_local struct timespec start;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (!start.tv_sec) start = now;
    return (now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < 1200;
}

static void *load_and_allocate(void *unused) {
    while (has_time()) {
        void *volatile memory = malloc(1 << 20), *library = dlopen("libm.so.6", RTLD_NOW);
        CHECK(memory && library);
        free(memory), dlclose(library);
    }
    return unused;
}

static void filter(int call, unsigned outcome) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, outcome),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}) == 0);
}

int main(int argc, char **argv) {
    MODE("calls") {
        static char buffer[1 << 20];
        int interrupted = 0, cut_short = 0, poller = epoll_create1(0), zeros = open("/dev/zero", O_RDONLY);
        sigset_t all, none;
        sigfillset(&all), sigemptyset(&none), sigprocmask(SIG_BLOCK, &all, NULL);
        while (has_time()) {
            for (int i = 0; i < 100000; ++i) sink += i;
            interrupted += epoll_wait(poller, &(struct epoll_event){0}, 1, 1) != 0;
            interrupted += ppoll(NULL, 0, &(struct timespec){0, 1000}, &none) != 0;
            interrupted += sigtimedwait(&all, NULL, &(struct timespec){0, 1000}) != -1 || errno != EAGAIN;
            cut_short += read(zeros, buffer, sizeof buffer) != sizeof buffer;
        }
        SAY("%d interrupted, %d cut short", interrupted, cut_short);
    }
    MODE("forks") {
        pthread_t other;
        pthread_create(&other, NULL, load_and_allocate, NULL);
        for (int status, child; has_time();) {
            if ((child = fork()) == 0) _exit(7);
            CHECK(child > 0 && waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7);
        }
        pthread_join(other, NULL), SAY("all forked");
    }
    MODE("own-profiler") {
        struct itimerval timer = {{0, 10000}, {0, 10000}};
        sigaction(SIGPROF, &(struct sigaction){.sa_sigaction = tick, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
        setitimer(ITIMER_PROF, &timer, NULL);
        while (ticks < 40 && strays == 0) ++sink;
        getitimer(ITIMER_PROF, &timer);
        CHECK(strays == 0 && timer.it_interval.tv_usec == 10000);
        SAY("40 ticks, all from its own timer");
    }
    MODE("sandboxed") {
        filter(SYS_socket, SECCOMP_RET_KILL_PROCESS);
        if (fork() == 0) exit(0);
        wait(NULL), SAY("alive"), exit(3);
    }
    MODE("without-sockets") filter(SYS_socket, SECCOMP_RET_KILL_PROCESS), execvp(argv[2], argv + 2);
    /* As on a machine whose perf_event_paranoid is 3 or more. */
    MODE("without-perf") filter(SYS_perf_event_open, SECCOMP_RET_ERRNO | EACCES), execvp(argv[2], argv + 2);
    return 0;
}
