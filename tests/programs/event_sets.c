/* One story of counting and of misuse, told to Wakeline's event sets or, with -DWITH_PAPI, to PAPI's. */
#define _GNU_SOURCE
#include <pthread.h>
#include <time.h>

#include "modes.h"
#include "pages.h"

#ifdef WITH_PAPI
#include <dlfcn.h>
#include <papi.h>
#include <perfmon/pfmlib.h>

/* PAPI counts nothing on a processor that is newer than its libpfm, although the kernel's software
 * events need no knowledge of it. So those are passed off as any processor's own, and only ones. */
pfm_err_t pfm_get_pmu_info(pfm_pmu_t pmu, pfm_pmu_info_t *info) {
    const pfm_err_t status = ((typeof(pfm_get_pmu_info) *)dlsym(RTLD_NEXT, "pfm_get_pmu_info"))(pmu, info);
    if (status == PFM_SUCCESS && pmu == PFM_PMU_PERF_EVENT) info->type = PFM_PMU_TYPE_CORE;
    if (status == PFM_SUCCESS && pmu != PFM_PMU_PERF_EVENT) info->is_present = 0;
    return status;
}

typedef long long count;
#define NAMED(ours, theirs) theirs
#define create(set) (*(set) = PAPI_NULL, PAPI_create_eventset(set))
#define add PAPI_add_named_event
#define start PAPI_start
#define read PAPI_read
#define reset PAPI_reset
#define stop PAPI_stop
static int destroy(int set) {
    const int status = PAPI_cleanup_eventset(set);
    return status ? status : PAPI_destroy_eventset(&set);
}
#else
#include "wakeline.h"
typedef int64_t count;
#define NAMED(ours, theirs) ours
#define create wakeline_events_create
#define add wakeline_events_add
#define start wakeline_events_start
#define read wakeline_events_read
#define reset wakeline_events_reset
#define stop wakeline_events_stop
#define destroy wakeline_events_destroy
#endif

#define FAULTS NAMED("cpu:::page-faults", "perf::PAGE-FAULTS")
#define CLOCK NAMED("cpu:::task-clock", "perf::TASK-CLOCK")
#define TELL(what, call) SAY("%s: %s", what, answer(call))

static const char *answer(int status) {
    /* PAPI's word for an empty set is that it has no component yet. */
    if (status == NAMED(WAKELINE_ERROR_MISUSE, PAPI_ENOCMP)) return "invalid";
    return status == 0                                                 ? "fine"
           : status == NAMED(WAKELINE_ERROR_RUNNING, PAPI_EISRUN)      ? "running"
           : status == NAMED(WAKELINE_ERROR_NOT_RUNNING, PAPI_ENOTRUN) ? "not running"
           : status == NAMED(WAKELINE_ERROR_CONFLICT, PAPI_ECNFLCT)    ? "conflict"
           : status == NAMED(WAKELINE_ERROR_NO_SET, PAPI_ENOEVST)      ? "no set"
           : status == NAMED(WAKELINE_ERROR_NO_COUNTER, PAPI_ENOEVNT)  ? "no counter"
           : status == NAMED(WAKELINE_ERROR_MISUSE, PAPI_EINVAL)       ? "invalid"
                                                                       : "other";
}

static void spin(long nanoseconds) {
    struct timespec first, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &first);
    do clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    while ((now.tv_sec - first.tv_sec) * 1000000000 + now.tv_nsec - first.tv_nsec < nanoseconds);
}

static void *count_alone(void *pages) {
    int set;
    count faults;
    for (int round = 0; round < 20; ++round) {
        CHECK(!create(&set) && !add(set, FAULTS) && !start(set));
        touch((long)pages);
        CHECK(!stop(set, &faults) && !destroy(set) && labs(faults - (long)pages) < 20);
    }
    return NULL;
}

int main(int argc, char **argv) {
    int set = 0;
    count values[2] = {0, 0};
#ifdef WITH_PAPI
    CHECK(PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT);
#endif
    MODE("count") {
        CHECK(!create(&set) && !add(set, FAULTS) && !add(set, CLOCK) && !start(set));
        touch(5000);
        CHECK(!read(set, values)), SAY("%ld", (long)values[0]);
        touch(3000);
        CHECK(!read(set, values)), SAY("%ld", (long)values[0]);
        CHECK(!reset(set)), touch(2000), spin(200000000);
        CHECK(!stop(set, values)), SAY("%ld\n%ld", (long)values[0], (long)values[1]);
        touch(4000);
        CHECK(!read(set, values)), SAY("%ld", (long)values[0]);
        CHECK(!start(set)), touch(1000);
        CHECK(!stop(set, values)), SAY("%ld", (long)values[0]);
    }
    MODE("misuse") {
        TELL("create", create(&set));
        TELL("start an empty set", start(set));
        TELL("add an unknown counter", add(set, NAMED("cpu:::no-such", "perf::NO-SUCH")));
        TELL("add", add(set, FAULTS));
        TELL("add it again", add(set, FAULTS));
        TELL("stop before the start", stop(set, values));
        TELL("read before the start", read(set, values));
        TELL("reset before the start", reset(set));
        TELL("start", start(set));
        TELL("start again", start(set));
        TELL("add while running", add(set, CLOCK));
        TELL("destroy while running", destroy(set));
        TELL("read into null", read(set, NULL));
        TELL("stop into null", stop(set, NULL));
        TELL("stop again", stop(set, values));
        TELL("destroy", destroy(set));
        TELL("start what was destroyed", start(set));
        TELL("read what never was", read(12345, values));
    }
    MODE("threads") {
        pthread_t threads[16];
        for (long i = 0; i < 16; ++i) pthread_create(&threads[i], NULL, count_alone, (void *)(100 + 50 * i));
        for (int i = 0; i < 16; ++i) pthread_join(threads[i], NULL);
    }
#ifndef WITH_PAPI
    MODE("add") {
        int code, status = create(&set);
        status = status ? status : add(set, argv[2]);
        const char *text = wakeline_last_error(&code);
        SAY("%d %d %s", wakeline_error_class(status), code, text);
    }
#endif
}
