// The least that a tool can do and still join kernels to their launches: kernel records, a launch
// callback that notes the correlation id, and a flush every 100 ms. It keeps nothing.
#include <cupti.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <thread>

static thread_local volatile uint32_t correlation;
static std::atomic<bool> exiting;
static std::thread* flusher;

static void on_launch(void*, CUpti_CallbackDomain, CUpti_CallbackId, const void* data) {
    correlation = static_cast<const CUpti_CallbackData*>(data)->correlationId;
}

static void give_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
    *size = 1 << 20, *most_records = 0;
    *buffer = static_cast<uint8_t*>(std::malloc(*size));
}

static void take_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t) { std::free(buffer); }

extern "C" int InitializeInjection() {
    CUpti_SubscriberHandle subscriber;
    if (cuptiSubscribe(&subscriber, on_launch, nullptr) ||
        cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel) ||
        cuptiActivityRegisterCallbacks(give_buffer, take_buffer) ||
        cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)) {
        std::abort();
    }
    flusher = new std::thread([] {
        while (!exiting) usleep(100000), cuptiActivityFlushAll(0);
    });
    std::atexit([] { exiting = true, flusher->join(); });
    return 1;
}
