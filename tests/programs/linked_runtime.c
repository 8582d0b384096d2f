/* Built without -g, with functions that are named as those of CUDA's static runtime are. */
#include <unistd.h>

#include "wakeline.h"

void libcudart_static_4d8b33a1(void) { wakeline_push("launch"), usleep(300000), wakeline_pop(); }
void cudaLaunchKernel(void) { libcudart_static_4d8b33a1(); }
void cuda_solver(void) { cudaLaunchKernel(); }
int main(void) { cuda_solver(); }
