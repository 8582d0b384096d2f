/* An allocator that reports each call while it holds its lock, as memory trackers do. */
#include <pthread.h>

#include "modes.h"
#include "wakeline.h"

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int tracking;

static void *tracked(void *block, size_t size) {
    pthread_mutex_lock(&lock);
    if (tracking) wakeline_push("malloc"), wakeline_alloc("heap", block, size), wakeline_pop();
    pthread_mutex_unlock(&lock);
    return block;
}

void *malloc(size_t size) { return tracked(__libc_malloc(size), size); }
void *calloc(size_t count, size_t size) { return tracked(__libc_calloc(count, size), count * size); }

static void *allocate(void *unused) {
    for (int i = 0; i < 5000; ++i) CHECK(malloc(16));
    return NULL;
}

int main(void) {
    pthread_t thread;
    tracking = 1;
    pthread_create(&thread, NULL, allocate, NULL);
    allocate(NULL);
    pthread_join(thread, NULL);
}
