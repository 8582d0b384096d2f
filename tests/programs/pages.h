/* Work whose page faults are known. */
#include <sys/mman.h>

static void touch(long pages) {
    volatile char *start = mmap(NULL, pages * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)start, pages * 4096, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; ++page) start[page * 4096] = 1;
    munmap((void *)start, pages * 4096);
}
