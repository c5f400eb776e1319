/* Stands in for both libcuda and CUPTI, as far as the tests without a GPU need them. It runs
 * nothing. Like the real ones it calls its subscriber on the calling thread, before and after each
 * call; writes each kernel's record as it is launched, marked as incomplete; and at a flush
 * completes the records in order, and gives back the buffers that are then whole.
 *
 * A kernel named "hang" never ends, "bad" fails, "wild" gets times on another clock, and the launch
 * of "fatal" makes CUPTI give up. */

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { DRIVER_API = 1, RESOURCE = 3, INIT_FINISHED = 5, KERNEL_KIND = 10, NO_MORE = 12 };
enum { STATE = 6, FATAL_ERROR = 1, INVALID_KIND = 21, ILLEGAL_ADDRESS = 700 };
#define INCOMPLETE 0x80000000u
/* Like a CUPTI that is newer than its driver, it names a function that cannot be listened to. */
enum { ALLOCATE = 1, FREE, LAUNCH, SYNCHRONIZE, TOO_NEW, CALLS, INVALID_PARAMETER = 1 };
static const char *names[CALLS] = {0, "cuMemAlloc_v2", "cuMemFree_v2", "cuLaunchKernel",
                                   "cuCtxSynchronize", "cuMemcpyWithAttributesAsync"};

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
    uint64_t rest[13];
};

struct buffer {
    struct kernel *records;
    size_t size, count;
};

static void (*subscriber)(void *, uint32_t, uint32_t, const void *);
static void (*request)(uint8_t **, size_t *, size_t *);
static void (*complete)(void *, uint32_t, uint8_t *, size_t, size_t);
static uint64_t (*now)(void);
static atomic_uint wanted[CALLS], is_tracing, correlations;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Those from `returned` up to `taken` are ours. */
static struct buffer buffers[1000];
static size_t taken, returned;
static atomic_int has_failed, has_given_up;
/* No CUDA call is allowed where records arrive. */
static _Thread_local int is_flushing;

static void tell(uint32_t id, struct call *call, uint32_t site) {
    call->site = site;
    if (wanted[id]) {
        subscriber(0, DRIVER_API, id, call);
    }
}

static void write_record(const char *name, uint32_t correlation) {
    struct buffer *last = taken > returned ? &buffers[taken - 1] : 0;
    if (!last || (last->count + 1) * sizeof(struct kernel) > last->size) {
        size_t most;
        last = &buffers[taken++];
        request((uint8_t **)&last->records, &last->size, &most);
    }
    last->records[last->count++] = (struct kernel){
        .kind = KERNEL_KIND | INCOMPLETE, .stream = 7, .correlation = correlation, .name = name};
}

static int run(uint32_t id, const void *parameters, const char *kernel) {
    if (is_flushing) {
        abort();
    }
    int result = id == SYNCHRONIZE && has_failed ? ILLEGAL_ADDRESS : 0;
    struct call call = {0, names[id], parameters, &result, kernel, 0, 0, 0, ++correlations};
    tell(id, &call, 0);
    if (kernel && !strcmp(kernel, "fatal")) {
        subscriber(0, STATE, FATAL_ERROR, (const void *[]){0, "out of memory"});
        is_tracing = 0;
        has_given_up = 1;
        wanted[LAUNCH] = wanted[SYNCHRONIZE] = 0;
    }
    if (kernel && is_tracing) {
        pthread_mutex_lock(&lock);
        write_record(kernel, call.correlation);
        pthread_mutex_unlock(&lock);
    }
    has_failed |= kernel && !strcmp(kernel, "bad");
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

/* A pool gives out its latest free address first, whatever the size. It serves one thread at a time. */
static uint64_t latest_free;

int cuMemAllocAsync(uint64_t *address, uint64_t bytes) {
    static uint64_t next = 1ul << 50;
    if (bytes >> 40) {
        return 2;
    }
    *address = latest_free ? latest_free : (next += 512);
    latest_free = 0;
    return 0;
}

int cuMemFreeAsync(uint64_t address) {
    latest_free = address;
    return 0;
}

/* In cuda_streams.c. */
int queue_kernel(const char *name, uintptr_t stream, void *arguments);
void fail_context(void);

int cuLaunchKernel(const char *function, int x, int y, int z, int u, int v, int w, int shared,
                   uintptr_t stream, void *arguments) {
    (void)x, (void)y, (void)z, (void)u, (void)v, (void)w, (void)shared;
    int runs = queue_kernel(function, stream, arguments);
    return runs ? run(LAUNCH, (const char *[8]){function}, function) : 0;
}

int cuCtxSynchronize(void) {
    if (has_failed) {
        fail_context();
    }
    return run(SYNCHRONIZE, 0, 0);
}

int cuGetProcAddress_v2(const char *name, uintptr_t *function) {
    *function = strcmp(name, "cuLaunchKernel") ? 0 : (uintptr_t)cuLaunchKernel;
    return 0;
}

int cuDriverGetVersion(int *version) {
    *version = 13000;
    return 0;
}

int cuDeviceGetCount(int *count) {
    *count = 1;
    return 0;
}

/* An A100's clock, multiprocessors, memory clock, bus width and major version. */
int cuDeviceGetAttribute(int *value, int attribute) {
    static const int known[] = {[13] = 1410000, [16] = 108, [36] = 1593000, [37] = 5120, [75] = 8};
    *value = attribute <= 75 ? known[attribute] : 0;
    return 0;
}

int cuDeviceGetUuid_v2(uint8_t *uuid) {
    memset(uuid, 0xab, 16);
    return 0;
}

int cuDeviceGetPCIBusId(char *bus_id, int length) {
    strncpy(bus_id, "0000:C1:00.0", length);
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
    return domain == DRIVER_API && id == TOO_NEW ? INVALID_PARAMETER : 0;
}

int cuptiActivityRegisterTimestampCallback(uint64_t (*clock)(void)) {
    now = clock;
    return 0;
}

int cuptiActivityEnable(void) {
    is_tracing = 1;
    return 0;
}

int cuptiActivityDisable(void) {
    is_tracing = 0;
    return 0;
}

int cuptiActivityRegisterCallbacks(void (*take)(uint8_t **, size_t *, size_t *),
                                   void (*give)(void *, uint32_t, uint8_t *, size_t, size_t)) {
    request = take;
    complete = give;
    return 0;
}

int cuptiActivityFlushAll(uint32_t is_forced) {
    if (has_given_up) {
        abort();
    }
    pthread_mutex_lock(&lock);
    is_flushing = 1;
    int is_stuck = 0;
    for (; returned < taken; returned++) {
        struct buffer *it = &buffers[returned];
        for (struct kernel *record = it->records; record < it->records + it->count; record++) {
            is_stuck |= !strcmp(record->name, "hang") || !strcmp(record->name, "bad");
            if (!is_stuck && record->kind != KERNEL_KIND) {
                record->start = now() << !strcmp(record->name, "wild");
                record->end = record->start + 999;
            }
            record->kind &= is_stuck && !is_forced ? ~0u : ~INCOMPLETE;
        }
        if (is_stuck && !is_forced) {
            break;
        }
        complete(0, 0, (uint8_t *)it->records, it->size, it->count * sizeof(struct kernel));
    }
    is_flushing = 0;
    pthread_mutex_unlock(&lock);
    return 0;
}

int cuptiActivityGetNextRecord(struct kernel *buffer, size_t used, struct kernel **record) {
    struct kernel *next = *record ? *record + 1 : buffer;
    if ((size_t)(next + 1 - buffer) * sizeof *next > used) {
        return NO_MORE;
    }
    if (next->kind != KERNEL_KIND) {
        return INVALID_KIND;
    }
    *record = next;
    return 0;
}

int cuGetErrorName(int error, const char **name) {
    *name = error == ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : 0;
    return 0;
}

#define SUCCEEDS(name)                                                                             \
    int name(void) { return 0; }
SUCCEEDS(cuCtxGetDevice)
SUCCEEDS(cuCtxPopCurrent_v2)
SUCCEEDS(cuCtxPushCurrent_v2)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuDeviceGetName)
SUCCEEDS(cuDevicePrimaryCtxRetain)
SUCCEEDS(cuGetErrorString)
SUCCEEDS(cuGraphNodeGetType)
SUCCEEDS(cuMemcpyDtoH_v2)
SUCCEEDS(cuMemcpyHtoD_v2)
SUCCEEDS(cuModuleLoadData)
SUCCEEDS(cuPointerGetAttribute)
SUCCEEDS(cuptiActivityFlushPeriod)
SUCCEEDS(cuptiActivityGetNumDroppedRecords)
SUCCEEDS(cuptiActivitySetAttribute)
SUCCEEDS(cuptiDeviceSupported)
SUCCEEDS(cuptiGetDeviceId)
SUCCEEDS(cuptiGetGraphNodeId)
SUCCEEDS(cuptiGetResultString)
SUCCEEDS(cuptiGetStreamIdEx)
SUCCEEDS(cuptiGetVersion)
