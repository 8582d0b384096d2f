/* The baseline Kokkos tool: it reads the clock at each end of a kernel, and keeps nothing. */
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

static struct timespec now;

void kokkosp_request_tool_settings(uint32_t count, bool *requires_fencing) { *requires_fencing = false; }
void kokkosp_begin_parallel_for(const char *label, uint32_t device, uint64_t *id) { clock_gettime(CLOCK_MONOTONIC, &now); }
void kokkosp_end_parallel_for(uint64_t id) { clock_gettime(CLOCK_MONOTONIC, &now); }
