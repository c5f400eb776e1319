/* Stands in for both libcuda and CUPTI, as far as cuda_allocator.rs needs them. It runs nothing.
 * Like the real ones it calls its subscriber on the calling thread, before and after each call,
 * and hands kernel records over when it is flushed. */

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { DRIVER_API = 1, RESOURCE = 3, INIT_FINISHED = 5, KERNEL_KIND = 10, NO_MORE = 12 };
enum { ALLOCATE = 1, FREE, LAUNCH, SYNCHRONIZE, CALLS };
static const char *names[CALLS] = {0, "cuMemAlloc_v2", "cuMemFree_v2", "cuLaunchKernel",
                                   "cuCtxSynchronize"};

struct call {
    uint32_t site;
    const char *function;
    const void *parameters;
    void *result;
    const char *symbol;
    void *context;
    uint32_t context_id;
    uint64_t *data;
    uint32_t correlation;
};

struct kernel {
    uint32_t kind, configuration[3];
    uint64_t start, end, completed;
    uint32_t device, context, stream, shape[6], memory[4], correlation;
    int64_t grid;
    const char *name;
};

static void (*subscriber)(void *, uint32_t, uint32_t, const void *);
static void (*request)(uint8_t **, size_t *, size_t *);
static void (*complete)(void *, uint32_t, uint8_t *, size_t, size_t);
static uint64_t (*now)(void);
static atomic_uint wanted[CALLS], is_tracing, correlations;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct kernel kernels[1000];
static size_t launched, reported;
/* No CUDA call is allowed where records arrive. */
static _Thread_local int is_flushing;

static void tell(uint32_t id, struct call *call, uint32_t site) {
    call->site = site;
    if (wanted[id]) {
        subscriber(0, DRIVER_API, id, call);
    }
}

static int run(uint32_t id, const void *parameters, const char *kernel) {
    if (is_flushing) {
        abort();
    }
    int result = 0;
    struct call call = {0, names[id], parameters, &result, kernel, 0, 0, 0, ++correlations};
    tell(id, &call, 0);
    if (kernel && is_tracing) {
        pthread_mutex_lock(&lock);
        kernels[launched++] = (struct kernel){.kind = KERNEL_KIND, .start = now(), .end = now() + 999,
                                              .correlation = call.correlation, .name = kernel};
        pthread_mutex_unlock(&lock);
    }
    tell(id, &call, 1);
    return result;
}

int cuInit(void) {
    if (subscriber) {
        subscriber(0, RESOURCE, INIT_FINISHED, 0);
    }
    return 0;
}

int cuMemAlloc_v2(uint64_t *address, uint64_t bytes) {
    static atomic_ulong next;
    *address = ++next << 32;
    return run(ALLOCATE, (uint64_t[]){(uintptr_t)address, bytes}, 0);
}

int cuMemFree_v2(uint64_t address) { return run(FREE, &address, 0); }
int cuLaunchKernel(const char *function) { return run(LAUNCH, (uint64_t[8]){0}, function); }
int cuCtxSynchronize(void) { return run(SYNCHRONIZE, 0, 0); }

int cuDriverGetVersion(int *version) {
    *version = 13000;
    return 0;
}

int cuDeviceGetCount(int *count) {
    *count = 1;
    return 0;
}

int cuModuleGetFunction(const char **function, void *module, const char *name) {
    (void)module;
    *function = name;
    return 0;
}

int cuptiSubscribe(void *handle, void (*callback)(void *, uint32_t, uint32_t, const void *)) {
    (void)handle;
    subscriber = callback;
    return 0;
}

int cuptiGetCallbackName(uint32_t domain, uint32_t id, const char **name) {
    *name = domain == DRIVER_API && id < CALLS ? names[id] : 0;
    return 0;
}

int cuptiEnableCallback(uint32_t on, void *handle, uint32_t domain, uint32_t id) {
    if (domain == DRIVER_API) {
        wanted[id] = on;
    }
    (void)handle;
    return 0;
}

int cuptiActivityRegisterTimestampCallback(uint64_t (*clock)(void)) {
    now = clock;
    return 0;
}

int cuptiActivityEnable(void) {
    is_tracing = 1;
    return 0;
}

int cuptiActivityRegisterCallbacks(void (*take)(uint8_t **, size_t *, size_t *),
                                   void (*give)(void *, uint32_t, uint8_t *, size_t, size_t)) {
    request = take;
    complete = give;
    return 0;
}

/* One record a buffer. */
int cuptiActivityFlushAll(void) {
    pthread_mutex_lock(&lock);
    is_flushing = 1;
    for (; reported < launched; reported++) {
        uint8_t *buffer;
        size_t size, most;
        request(&buffer, &size, &most);
        memcpy(buffer, &kernels[reported], sizeof *kernels);
        complete(0, 0, buffer, size, sizeof *kernels);
    }
    is_flushing = 0;
    pthread_mutex_unlock(&lock);
    return 0;
}

int cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, uint8_t **record) {
    if (*record || !used) {
        return NO_MORE;
    }
    *record = buffer;
    return 0;
}

#define SUCCEEDS(name)                                                                             \
    int name(void) { return 0; }
SUCCEEDS(cuCtxGetDevice)
SUCCEEDS(cuCtxPopCurrent_v2)
SUCCEEDS(cuCtxPushCurrent_v2)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuDeviceGetAttribute)
SUCCEEDS(cuDeviceGetName)
SUCCEEDS(cuDevicePrimaryCtxRetain)
SUCCEEDS(cuMemcpyDtoH_v2)
SUCCEEDS(cuMemcpyHtoD_v2)
SUCCEEDS(cuModuleLoadData)
SUCCEEDS(cuPointerGetAttribute)
SUCCEEDS(cuptiActivityDisable)
SUCCEEDS(cuptiActivityFlushPeriod)
SUCCEEDS(cuptiActivityGetNumDroppedRecords)
SUCCEEDS(cuptiActivitySetAttribute)
SUCCEEDS(cuptiDeviceSupported)
SUCCEEDS(cuptiGetDeviceId)
SUCCEEDS(cuptiGetResultString)
SUCCEEDS(cuptiGetStreamIdEx)
SUCCEEDS(cuptiGetVersion)
