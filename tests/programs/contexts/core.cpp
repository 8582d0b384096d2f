// A dependency with state of every kind, and a view of the environment.
#include <sched.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <thread>

#include "core.h"

static const char* at_load = getenv("SETTING");
static int cpus_at_load = [] {
    cpu_set_t set;
    sched_getaffinity(0, sizeof set, &set);
    return CPU_COUNT(&set);
}();

int core_count;

extern "C" {
int core_next() { return ++core_count * 100 + inline_count(); }
void core_throw() { throw std::runtime_error("thrown"); }
int core_cpus_at_load() { return cpus_at_load; }
const char* core_at_load() { return at_load; }
const char* core_getenv(const char* name) { return getenv(name); }

const char* core_on_a_new_thread() {
    const char* value;
    std::thread([&] { value = getenv("SETTING"); }).join();
    return value;
}

const char* core_from_environ(const char* start) {
    for (char** entry = environ; *entry; entry++)
        if (!strncmp(*entry, start, strlen(start))) return *entry;
    return nullptr;
}
}
