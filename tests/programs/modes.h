/* A test program is a set of small programs, chosen by its first argument. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MODE(name) if (argc > 1 && strcmp(argv[1], name) == 0)

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition), exit(99)))

#define SAY(...) (printf(__VA_ARGS__), printf("\n"), fflush(stdout))
