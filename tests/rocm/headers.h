/* AMD's own headers, as the Python package triton has them. */
#define __HIP_PLATFORM_AMD__
/* Its SDK is a little newer than its HIP. */
typedef struct hipArrayMemoryRequirements hipArrayMemoryRequirements;
struct hsa_agent_s;
#include <hip/hip_runtime_api.h>
#include <rocprofiler-sdk/agent.h>
#include <rocprofiler-sdk/buffer.h>
#include <rocprofiler-sdk/buffer_tracing.h>
#include <rocprofiler-sdk/callback_tracing.h>
#include <rocprofiler-sdk/registration.h>
