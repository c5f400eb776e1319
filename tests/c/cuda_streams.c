/* The streams and events of the stand-in in cuda_driver.c, as far as mode light needs them.
 *
 * Work takes no real time: it moves its stream's clock on, by the nanoseconds after the @ in a
 * kernel's name. Nothing ends behind a kernel named "hang" or "bad". Where the real driver would
 * end a capture or crash, this aborts. */

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOT_READY = 600, ILLEGAL_ADDRESS = 700, LEGACY = 1, STREAMS = 64 };
/* What a pair of events adds, and how long a kernel takes whose name does not say. */
enum { EVENTS_NS = 2400, SHORTEST_NS = 800 };

struct stream {
    atomic_ulong clock, id;
    atomic_int is_stuck, is_capturing, is_destroyed;
    uint32_t *gate;
};

struct event {
    uint64_t time;
    int has_ended, context;
};

static struct stream streams[STREAMS];
static atomic_int has_failed, context = 1;

static struct stream *find(uintptr_t handle) { return &streams[handle ? handle % STREAMS : LEGACY]; }

static struct stream *outside_capture(uintptr_t handle) {
    if (find(handle)->is_capturing || find(handle)->is_destroyed) {
        abort();
    }
    return find(handle);
}

/* Returns whether it will run, and is not being captured. */
int queue_kernel(const char *name, uintptr_t handle, uint32_t ***arguments) {
    struct stream *stream = find(handle);
    if (!strcmp(name, "rocinstr_gate") && !outside_capture(handle)->is_stuck) {
        stream->gate = *arguments[0];
        stream->gate[1] = 2;
    }
    /* Its first launch takes 12 ms to load it, and the gate gives up. */
    static atomic_int is_loaded;
    if (!strncmp(name, "cold", 4) && !is_loaded++) {
        usleep(12000);
        stream->clock += 12000000;
        stream->gate[1] = 1;
    }
    if (stream->is_capturing) {
        return 0;
    }
    stream->clock += strchr(name, '@') ? atol(strchr(name, '@') + 1) : SHORTEST_NS;
    stream->is_stuck |= !strncmp(name, "hang", 4) || !strncmp(name, "bad", 3);
    return 1;
}

/* As if the next kernel hung. */
void stall(uintptr_t stream) { find(stream)->is_stuck = 1; }

void fail_context(void) { has_failed = 1; }

int cuGraphLaunch(const char *graph, uintptr_t stream) { return !queue_kernel(graph, stream, 0); }

int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, uint64_t bytes, uintptr_t stream) {
    (void)to, (void)from;
    find(stream)->clock += bytes;
    return 0;
}

int cuStreamCreate(uintptr_t *handle) {
    static atomic_ulong made;
    *handle = 3 + made % 2;
    *find(*handle) = (struct stream){.id = 10 + made++};
    return 0;
}

int cuStreamDestroy_v2(uintptr_t stream) {
    find(stream)->is_destroyed = 1;
    return 0;
}

int cuStreamBeginCapture_v2(uintptr_t stream) {
    find(stream)->is_capturing = 1;
    return 0;
}

int cuStreamEndCapture(uintptr_t stream) {
    find(stream)->is_capturing = 0;
    return 0;
}

int cuStreamIsCapturing(uintptr_t stream, int *status) {
    *status = find(stream)->is_capturing;
    return 0;
}

int cuStreamGetId(uintptr_t stream, uint64_t *id) {
    *id = outside_capture(stream)->id ? find(stream)->id : 7;
    return 0;
}

int cuStreamQuery(uintptr_t stream) {
    return has_failed ? ILLEGAL_ADDRESS : outside_capture(stream)->is_stuck ? NOT_READY : 0;
}

int cuEventCreate(struct event **event) {
    *event = calloc(1, sizeof **event);
    (*event)->context = context;
    return 0;
}

int cuEventQuery(struct event *event) {
    if (event->context != context) {
        abort();
    }
    return has_failed ? ILLEGAL_ADDRESS : event->has_ended ? 0 : NOT_READY;
}

int cuEventRecord(struct event *event, uintptr_t stream) {
    cuEventQuery(event);
    event->time = outside_capture(stream)->clock += EVENTS_NS;
    event->has_ended = !find(stream)->is_stuck;
    return 0;
}

int cuEventElapsedTime(float *milliseconds, struct event *start, struct event *end) {
    *milliseconds = (end->time - start->time) / 1e6;
    return cuEventQuery(end);
}

/* The context that follows has the same handle. */
int cuDevicePrimaryCtxReset_v2(void) {
    context++;
    return 0;
}

int cuCtxGetCurrent(uintptr_t *handle) {
    *handle = 0xc0;
    return 0;
}

int cuStreamGetCtx(uintptr_t stream, uintptr_t *handle) {
    (void)stream;
    return cuCtxGetCurrent(handle);
}

int cuFuncGetName(const char **name, const char *function) {
    *name = function;
    return 0;
}

int cuMemHostGetDevicePointer_v2(void **on_device, void *memory) {
    *on_device = memory;
    return 0;
}

#define SUCCEEDS(name)                                                                             \
    int name(void) { return 0; }
SUCCEEDS(cuCtxFromGreenCtx)
SUCCEEDS(cuDevicePrimaryCtxGetState)
SUCCEEDS(cuFuncLoad)
SUCCEEDS(cuKernelGetFunction)
SUCCEEDS(cuKernelGetName)
SUCCEEDS(cuMemHostRegister_v2)
SUCCEEDS(cuThreadExchangeStreamCaptureMode)
