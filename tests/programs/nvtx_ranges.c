/* Every form of NVTX range and mark. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

#include "wakeline.h"

static void *stop(void *range) { return nvtxRangeEnd(*(nvtxRangeId_t *)range), NULL; }

int main(void) {
    nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
    nvtxEventAttributes_t attributes = {.version = NVTX_VERSION, .size = sizeof attributes};
    nvtxRangePushA("narrow"), nvtxRangePushW(L"wide \u00e9"), nvtxRangePop(), nvtxRangePop();

    attributes.messageType = NVTX_MESSAGE_TYPE_ASCII, attributes.message.ascii = "attributes";
    nvtxRangePushEx(&attributes), nvtxRangePop();
    attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    attributes.message.registered = nvtxDomainRegisterStringA(domain, "registered");
    nvtxDomainRangePushEx(domain, &attributes), nvtxDomainRangePop(domain);
    nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &attributes));
    nvtxMarkA("mark"), nvtxMarkW(L"mark"), nvtxDomainMarkEx(domain, &attributes);

    pthread_t thread;
    nvtxRangeId_t range = nvtxRangeStartA("handed over");
    pthread_create(&thread, NULL, stop, &range), pthread_join(thread, NULL);

    /* Two sources need not nest with each other. */
    nvtxRangePushA("crossing"), wakeline_push("crossed"), nvtxRangePop(), wakeline_pop();
}
