/* A user's own OpenMP tool. With -DOLD_RUNTIME it is instead a test double for a runtime of OpenMP 5.0,
 * made of the real one: it passes the next tool through, but refuses it the _emi callbacks.
 * -DNO_TARGETS refuses the plain one for target regions too, as LLVM did before 17. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <omp-tools.h>
#include <stdio.h>
#include <string.h>

static ompt_start_tool_result_t *next;
static ompt_function_lookup_t real_lookup;

static ompt_set_result_t set_callback(ompt_callbacks_t event, ompt_callback_t callback) {
    if (event >= ompt_callback_target_emi) return ompt_set_never;
#ifdef NO_TARGETS
    if (event == ompt_callback_target) return ompt_set_never;
#endif
    return ((ompt_set_callback_t)real_lookup("ompt_set_callback"))(event, callback);
}

static ompt_interface_fn_t lookup(const char *name) {
    return strcmp(name, "ompt_set_callback") ? real_lookup(name) : (ompt_interface_fn_t)set_callback;
}

static int initialize(ompt_function_lookup_t runtimes, int device, ompt_data_t *data) {
    real_lookup = runtimes;
    return next ? next->initialize(lookup, device, data) : puts("the user's tool");
}

static void finalize(ompt_data_t *data) {}

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
    static ompt_start_tool_result_t result = {initialize, finalize};
#ifdef OLD_RUNTIME
    next = ((typeof(ompt_start_tool) *)dlsym(RTLD_NEXT, "ompt_start_tool"))(version, runtime);
#endif
    return &result;
}
