/* A test double for a processor's energy counter, which virtual machines lack: the program itself
 * advances the made-up powercap file that it is given, at 100 W in "hot" and 10 W in "cool". */
#include <fcntl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "modes.h"
#include "wakeline.h"

static char *path;
static long microjoules, range;

static long now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void draw(const char *name, long watts, long microseconds) {
    const long start = now_us(), before = microjoules;
    wakeline_push(name);
    while (now_us() - start < microseconds) {
        usleep(2000);
        microjoules = before + watts * (now_us() - start);
        FILE *draft = fopen("counter.draft", "w");
        fprintf(draft, "%ld\n", microjoules % range), fclose(draft), rename("counter.draft", path);
    }
    wakeline_pop();
}

int main(int argc, char **argv) {
    path = argv[1], range = atol(argv[2]);
    if (argc > 3 && fork() == 0) wakeline_push("twin"), sleep(2), _exit(0);
    draw("hot", 100, 1000000), draw("blink", 100, 5000), draw("cool", 10, 1000000);
    wait(NULL);
    SAY("%f", microjoules / 1e6);
}
