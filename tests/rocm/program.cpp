// HIP programs, for the test doubles.
#include <dlfcn.h>
#include <signal.h>

#include <chrono>
#include <fstream>
#include <string>
#include <thread>

#include "../programs/modes.h"
#include "double.h"
#include "wakeline.h"

extern "C" {
uint64_t double_roctx(const char* name, uint64_t argument);
void double_symbol(uint64_t id, const char* name);
void double_dispatch(int gpu, uint64_t kernel, uint32_t threads, uint32_t group, hipStream_t stream, uint64_t duration);
}

// Laid out, and named, as Kokkos's are in a build for AMD GPUs.
namespace Kokkos::Impl {
template <class Device, class Value> struct ViewValueFunctor;
template <class Space, class Functor> struct SharedAllocationRecord {
    virtual ~SharedAllocationRecord() = default;
    void* header;
    size_t size;
};
}  // namespace Kokkos::Impl

struct SpaceHandle { char name[64]; };

static double* make_view(const char* label, size_t length) {
    using namespace Kokkos::Impl;
    auto* record = new SharedAllocationRecord<int, ViewValueFunctor<int, double>>;
    record->size = 256 + 8 * length;
    (void)hipMalloc(&record->header, record->size);
    if (void* tool = dlsym(RTLD_DEFAULT, "kokkosp_allocate_data")) {
        ((void (*)(SpaceHandle, const char*, void*, uint64_t))tool)({"HIP"}, label, record->header, 8 * length);
    }
    struct { void* record; char label[248]; } header = {record};
    strcpy(header.label, label);
    (void)hipMemcpy(record->header, &header, 256, hipMemcpyHostToDevice);
    return (double*)record->header + 32;
}

static void launch(const char* name, double milliseconds, hipStream_t stream = nullptr, unsigned groups = 40) {
    hipFunction_t kernel;
    uint64_t duration = 1e6 * milliseconds;
    void* arguments[] = {&duration};
    (void)hipModuleGetFunction(&kernel, nullptr, name);
    (void)hipModuleLaunchKernel(kernel, groups, 1, 1, 256, 1, 1, 0, stream, arguments, nullptr);
}

static uint64_t roctx(const char* function, const char* text) { return double_roctx(function, (uint64_t)text); }

#pragma GCC diagnostic ignored "-Wunused-result"

int main(int argc, char** argv) {
    static double host[1000];
    MODE("hoard") {
        void* block;
        for (int i = 0; i < 5; i++) hipMalloc(&block, 100000); // @hoard
        hipMalloc(&block, 3000); // @little
        return hipMalloc(&block, 1ull << 40) == hipErrorOutOfMemory; // @greedy
    }
    // With a second argument, it says when each of its first three waits begins.
    MODE("work") {
        void* array;
        hipStream_t side;
        uint64_t event;
        hipMalloc(&array, sizeof host), hipMemset(array, 0, sizeof host), hipStreamCreateWithFlags(&side, hipStreamNonBlocking);
        hipMemcpy(array, host, sizeof host, hipMemcpyHostToDevice);
        const uint64_t range = roctx("roctxRangeStartA", "all of it");
        roctx("roctxRangePushA", "step"), roctx("roctxMarkA", "tick");
        const auto start = std::chrono::steady_clock::now();
        const auto say_when = [&] {
            const std::chrono::duration<double, std::milli> since = std::chrono::steady_clock::now() - start;
            if (argc > 2) SAY("%f", since.count());
        };
        launch("beside", 400, side);
        launch("_Z7stencilPd", 100), hipEventRecord((hipEvent_t)&event, nullptr);
        wakeline_kernel_begin("labelled"), launch("inner", 100), wakeline_kernel_end();
        roctx("roctxRangePop", nullptr);
        say_when(), hipEventSynchronize((hipEvent_t)&event);
        say_when(), hipStreamSynchronize(nullptr), say_when();
        hipMemcpyAsync(host, array, 800, hipMemcpyDeviceToHost, side), hipStreamSynchronize(side);
        hipGraphLaunch(nullptr, nullptr), hipGraphLaunch(nullptr, nullptr);
        hipSetDevice(3), launch("elsewhere", 1), hipDeviceSynchronize(), hipFree(array);
        double_roctx("roctxRangeStop", range);
        SAY("done");
    }
    MODE("pageable") {
        char *device, host[800];
        hipMalloc((void**)&device, sizeof host);
        launch("awaited", 200), hipMemcpyAsync(host, device, sizeof host, hipMemcpyDeviceToHost, nullptr);
    }
    // With a second argument, these are mended.
    MODE("gpu-idle") for (int step = 0; step < 9; ++step) {
        launch("solve", 60);
        if (argc == 2) hipDeviceSynchronize();
        wakeline_push("prepare"), usleep(40000), wakeline_pop(), hipDeviceSynchronize();  // @gpu-idle
    }
    MODE("needless-fences") {
        hipFunction_t kernel;
        uint64_t duration = 50000;
        void* arguments[] = {&duration};
        hipModuleGetFunction(&kernel, nullptr, "solve");
        for (int step = 0; step < 2000; ++step) {
            hipModuleLaunchKernel(kernel, 40, 1, 1, 256, 1, 1, 0, nullptr, arguments, nullptr);
            if (argc == 2) hipDeviceSynchronize();
        }
        hipDeviceSynchronize();
    }
    MODE("killed") launch("early", 1), usleep(500000), raise(SIGKILL);
    MODE("replay") {
        std::ifstream in(argv[2]);
        std::string name;
        for (uint64_t id, gpu, threads, group, ns; in >> id >> name >> gpu >> threads >> group >> ns;) {
            if (name != "-") double_symbol(id, name.c_str());
            double_dispatch(gpu, id, threads, group, nullptr, ns);
        }
    }
    MODE("arrays") {
        double* view = make_view("T", 1000);
        for (int step = 1; step <= 3; ++step) {
            for (int at = 0; at < 1000; ++at) host[at] = 1000 * step + at;
            hipMemcpy(view, host, sizeof host, hipMemcpyHostToDevice);
            // Neither the error that is waiting nor the current device may change.
            if (step == 2) hipSetDevice(99);
            wakeline_kernel_begin("solve"), wakeline_kernel_end();
            CHECK(hipGetLastError() == (step == 2 ? hipErrorInvalidDevice : hipSuccess));
            int device;
            CHECK(hipGetDevice(&device) == hipSuccess && device == 0);
        }
        raise(atoi(argv[2]));
    }
    MODE("set") {
        int set, rival, code;
        int64_t first[2], second[2];
        launch("before", 1), wakeline_events_create(&set), wakeline_events_create(&rival);
        int status = wakeline_events_add(set, "rocm:::SQ_WAVES:device=0");
        status = status ? status : wakeline_events_add(set, "rocm:::SQ_INSTS_VALU:instance=3");
        status = status ? status : wakeline_events_start(set);
        launch("counted", 1);
        status = status ? status : wakeline_events_read(set, first);
        const char* text = wakeline_last_error(&code);
        if (status) return SAY("%d %d %s", status, code, text), 0;
        CHECK(!wakeline_events_add(rival, "rocm:::SQ_WAVES"));
        std::thread([&] { CHECK(wakeline_events_start(rival) == WAKELINE_ERROR_CONFLICT); }).join();
        CHECK(!wakeline_events_reset(set));
        launch("counted", 1, nullptr, 80);
        CHECK(!wakeline_events_stop(set, second) && !wakeline_events_start(rival));
        CHECK(wakeline_events_add(set, "rocm:::SQ_INSTS_SALU") == WAKELINE_ERROR_SEVERAL_PASSES);
        CHECK(wakeline_events_add(set, "rocm:::GPU_UTIL") == WAKELINE_ERROR_MISUSE);
        CHECK(wakeline_events_add(set, "rocm:::SQ_WAVE") == WAKELINE_ERROR_NO_COUNTER);
        SAY("%ld %ld %ld %ld", first[0], first[1], second[0], second[1]);
    }
}
