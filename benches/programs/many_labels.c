/* One region for each of as many distinct labels as the argument says. */
#include <stdio.h>
#include <stdlib.h>

#include "wakeline.h"

int main(int argc, char **argv) {
    char name[32];
    for (int label = atoi(argv[argc - 1]); label > 0; --label)
        sprintf(name, "label %d", label), wakeline_push(name), wakeline_pop();
}
