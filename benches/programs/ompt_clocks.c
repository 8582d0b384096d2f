/* The baseline OpenMP tool: it reads the clock in the callbacks that Wakeline takes, and keeps nothing. */
#include <omp-tools.h>
#include <time.h>

static void read_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
}

static int initialize(ompt_function_lookup_t lookup, int device, ompt_data_t *data) {
    const ompt_callbacks_t events[] = {ompt_callback_parallel_begin,   ompt_callback_parallel_end,
                                       ompt_callback_implicit_task,    ompt_callback_sync_region_wait,
                                       ompt_callback_target_emi,       ompt_callback_target_data_op_emi};
    for (int i = 0; i < 6; ++i) ((ompt_set_callback_t)lookup("ompt_set_callback"))(events[i], read_clock);
    return 1;
}

static void finalize(ompt_data_t *data) {}

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
    static ompt_start_tool_result_t result = {initialize, finalize};
    return &result;
}
