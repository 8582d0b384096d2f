/* Arguments in threes: a name, the milliseconds of its region, and the MiB of its array. */
#include <stdlib.h>
#include <unistd.h>

#include "wakeline.h"

int main(int argc, char **argv) {
    for (char **word = argv + 1; word + 2 < argv + argc; word += 3) {
        wakeline_alloc(word[0], word, (size_t)atoi(word[2]) << 20);
        wakeline_push(word[0]), usleep(1000 * atoi(word[1])), wakeline_pop();
    }
    return getenv("FAIL") != NULL;
}
