/* A library that uses every form of NVTX range and mark, through NVIDIA's own header. */

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

static nvtxEventAttributes_t event(nvtxMessageType_t type, nvtxPayloadType_t payload) {
    nvtxEventAttributes_t made = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    made.messageType = type;
    made.payloadType = payload;
    return made;
}

static void *end_range(void *id) {
    nvtxRangeEnd(*(const nvtxRangeId_t *)id);
    return NULL;
}

int run(void) {
    const nvtxDomainHandle_t blas = nvtxDomainCreateA("blas");
    nvtxEventAttributes_t narrow = event(NVTX_MESSAGE_TYPE_ASCII, NVTX_PAYLOAD_TYPE_INT32);
    nvtxEventAttributes_t wide = event(NVTX_MESSAGE_TYPE_UNICODE, NVTX_PAYLOAD_TYPE_FLOAT);
    nvtxEventAttributes_t known = event(NVTX_MESSAGE_TYPE_REGISTERED, NVTX_PAYLOAD_TYPE_DOUBLE);
    narrow.message.ascii = "narrow event";
    narrow.payload.iValue = -7;
    wide.message.unicode = L"wide \u00e9vent";
    wide.payload.fValue = 0.5f;
    known.message.registered = nvtxDomainRegisterStringA(blas, "gemm");
    known.payload.dValue = 2.25;

    const int depth = nvtxRangePushA("narrow");
    nvtxRangePushW(L"wide");
    nvtxRangePushEx(&narrow);
    nvtxMarkA("mark");
    nvtxMarkW(L"mark");
    nvtxMarkEx(&wide);
    nvtxRangePop();
    nvtxRangePop();

    /* Each domain has its own stack, and its name finds it again. */
    nvtxDomainRangePushEx(blas, &known);
    nvtxRangePop();
    nvtxDomainMarkEx(blas, &narrow);
    nvtxDomainRangePop(nvtxDomainCreateW(L"blas"));

    pthread_t thread;
    nvtxRangeId_t id = nvtxRangeStartA("handed over");
    pthread_create(&thread, NULL, end_range, &id);
    pthread_join(thread, NULL);
    nvtxRangeEnd(nvtxRangeStartW(L"started"));
    nvtxRangeEnd(nvtxRangeStartEx(&wide));
    known.message.registered = nvtxDomainRegisterStringW(blas, L"solve");
    nvtxDomainRangeEnd(blas, nvtxDomainRangeStartEx(blas, &known));

    nvtxRangeEnd(id);
    nvtxRangePop();
    nvtxRangePushEx(NULL);
    nvtxRangePop();
    nvtxNameOsThreadA(1, "not taken");
    return depth;
}
