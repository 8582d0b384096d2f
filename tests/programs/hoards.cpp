// Memory that is held by known lines.
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <random>
#include <string>
#include <thread>
#include <vector>

#define APART __attribute__((noinline))
constexpr size_t MIB = 1 << 20;
static void *volatile last;

APART void *small(size_t size) { return last = malloc(size); } // @small
APART void *zeroed(size_t size) { return last = calloc(size, 1); } // @zeroed
APART void *object(size_t size) { return last = new char[size]; } // @object
APART void *grown(size_t size) { return last = realloc(last = malloc(16), size); } // @grown
APART void *aligned(size_t size) {
    void *block;
    return last = posix_memalign(&block, 64, size) ? nullptr : block; // @aligned
}
APART void *mapped(size_t size) {
    return last = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); // @mapped
}
APART void *temporary(size_t size) { return last = malloc(size); } // @temporary

// As on a busy machine, where the supervisor must wait for a core.
static std::thread delay_the_supervisor() {
    std::thread delay([] { kill(getppid(), SIGSTOP), usleep(200000), kill(getppid(), SIGCONT); });
    usleep(50000);
    return delay;
}

// Prints what each function holds at the peak. Only `small` and 24 MiB of `mapped` are left at the end.
static void mixed(int seed) {
    std::mt19937 random(seed);
    void *(*const ways[])(size_t) = {small, zeroed, object, grown, aligned};
    size_t bytes[5] = {};
    static void *blocks[5][100000];
    int counts[5] = {};
    for (int i = 0; i < 200000; i++) {
        size_t way = random() % 5, size = 17 + random() % (i % 500 ? 1500 : 100000);
        blocks[way][counts[way]++] = ways[way](size);
        bytes[way] += size;
        free(temporary(random() % 3000));
    }
    char *start = (char *)mremap(mapped(16 * MIB), 16 * MIB, 32 * MIB, MREMAP_MAYMOVE);
    printf("small %zu zeroed %zu object %zu grown %zu aligned %zu mapped %zu\n", bytes[0], bytes[1],
           bytes[2], bytes[3], bytes[4], 32 * MIB);
    fflush(stdout);
    munmap(start + 4 * MIB, 8 * MIB);
    for (int way = 1; way < 5; way++)
        for (int i = 0; i < counts[way]; i++)
            if (way == 2) delete[] (char *)blocks[way][i];
            else free(blocks[way][i]);
}

APART void fill(volatile char *block, size_t size) {
    for (size_t at = 0; at < size; at += 8) block[at] = 1; // @fill
}

APART void think() {
    for (volatile int i = 0; i < 3000000; i++) {}
}

// The first large blocks of the process, which 8 threads take at once.
static void together() {
    static pthread_barrier_t start;
    pthread_barrier_init(&start, nullptr, 8);
    std::thread threads[8];
    for (int i = 0; i < 8; i++) threads[i] = std::thread([i] {
        pthread_barrier_wait(&start);
        (i % 2 ? small : mapped)(8 * MIB);
    });
    for (auto &thread : threads) thread.join();
}

int main(int count, char **arguments) {
    std::string mode = arguments[1];
    std::thread delay = getenv("DELAY") ? delay_the_supervisor() : std::thread();
    if (mode == "mixed") mixed(atoi(arguments[2]));
    if (delay.joinable()) delay.join();
    if (mode == "together") together();
    if (mode == "grow")
        for (int i = 0; i < 6; i++) {
            fill((char *)small(64 * MIB), 64 * MIB);
            for (int k = 0; k < 20; k++) think();
        }
    if (mode == "awkward") {
        try {
            object(size_t(1) << 60);
        } catch (const std::bad_alloc &) {
            printf("thrown %d\n", errno);
        }
        std::vector<std::thread> threads;
        for (int i = 0; i < 4; i++) threads.emplace_back([] {
            for (int k = 0; k < 20000; k++) free(temporary(k * 7 % 60000));
            small(8 * MIB);
        });
        for (int i = 0; i < 20; i++) {
            if (fork() == 0) free(temporary(MIB)), _exit(0);
            wait(nullptr);
        }
        for (auto &thread : threads) thread.join();
        errno = EDOM;
        small(100);
        printf("%d\n", errno);
    }
    if (!strcmp(arguments[count - 1], "kill")) raise(SIGKILL);
}
