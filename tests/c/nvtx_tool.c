/* An NVTX tool that prints each push and pop. The types and numbers are from NVIDIA's header. */

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static int push(const char *name) { return printf("push %s\n", name); }

/* A tool may change a module's functions after it has set them. */
static NvtxFunctionPointer *push_slots[2];
static int modules;

static int first_push(const char *name) {
    static int calls = 0;
    for (int i = 0; i < modules; i++) {
        *push_slots[i] = (NvtxFunctionPointer)push;
    }
    return ++calls > modules ? printf("stale pointer\n") : push(name);
}

static int pop(void) { return printf("pop\n"); }

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
    static const unsigned sizes[] = {0, NVTX_CBID_CORE_SIZE, NVTX_CBID_CUDA_SIZE,
                                     NVTX_CBID_OPENCL_SIZE, NVTX_CBID_CUDART_SIZE,
                                     NVTX_CBID_CORE2_SIZE, NVTX_CBID_SYNC_SIZE};
    const NvtxExportTableVersionInfo *version = export_table(NVTX_ETID_VERSIONINFO);
    const NvtxExportTableCallbacks *callbacks = export_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table = NULL;
    unsigned size = 0;
    if (version->struct_size != sizeof *version || version->version != NVTX_VERSION ||
        callbacks->struct_size != sizeof *callbacks ||
        callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_SIZE, &table, &size)) {
        return 0;
    }
    version->SetInjectionNvtxVersion(NVTX_VERSION);
    for (int module = NVTX_CB_MODULE_SIZE - 1; module >= NVTX_CB_MODULE_CORE; module--) {
        if (!callbacks->GetModuleFunctionTable(module, &table, &size) || size != sizes[module]) {
            return 0;
        }
        for (unsigned id = 1; id < size; id++) {
            *table[id] = NULL;
        }
    }
    *(push_slots[modules++] = table[NVTX_CBID_CORE_RangePushA]) = (NvtxFunctionPointer)first_push;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
    return 1;
}
