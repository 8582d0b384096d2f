/* A test double for the CUDA driver, which needs a GPU: it does only what the driver does as it
 * starts, which is to load the library that CUDA_INJECTION64_PATH names and call it. */
#include <dlfcn.h>

#include "modes.h"

int main(void) {
    const char *path = getenv("CUDA_INJECTION64_PATH");
    if (path) CHECK(((int (*)(void))dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"))() == 1);
    SAY("went on");
}
