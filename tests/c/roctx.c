/* A stand-in for AMD's ROCTx libraries and for the part of rocprofiler-sdk that hands out their
 * table; no package registry has them. With no tracer or tool, it prints each push and pop. */

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

struct arguments {
    const char *message;
    uint64_t id;
};

typedef int tracer_t(uint32_t domain, uint32_t operation, struct arguments *);
typedef void on_table_t(int kind, uint64_t, uint64_t, void **tables, uint64_t count, void *);

enum { DOMAIN_ROCTX = 6, MARKER_CORE_TABLE = 1 << 3 };

/* Not static: the file is loaded under several names, and the copies share the first's. */
tracer_t *stand_in_tracer;
on_table_t *stand_in_on_table;
static int depth;

static void report(uint32_t operation, const char *message, uint64_t id) {
    struct arguments arguments = {message, id};
    if (stand_in_tracer) {
        stand_in_tracer(DOMAIN_ROCTX, operation, &arguments);
    } else if (!stand_in_on_table && (operation == 1 || operation == 2)) {
        printf("%s%s\n", message ? "push " : "pop", message ? message : "");
    }
}

static void mark(const char *message) { report(0, message, 0); }

static int push(const char *message) {
    report(1, message, 0);
    return depth++;
}

static int pop(void) {
    report(2, NULL, 0);
    return --depth;
}

static uint64_t start(const char *message) {
    report(3, message, 41);
    return 41;
}

static void stop(uint64_t id) { report(4, NULL, id); }

struct table {
    uint64_t size;
    void (*mark)(const char *);
    int (*push)(const char *);
    int (*pop)(void);
    uint64_t (*start)(const char *);
    void (*stop)(uint64_t);
};

/* As in the real one, tools are offered the table at its first use. */
static const struct table *table(void) {
    static struct table functions = {sizeof functions, mark, push, pop, start, stop};
    static int offered;
    if (stand_in_on_table && !offered++) {
        void *tables[] = {&functions};
        stand_in_on_table(MARKER_CORE_TABLE, 0, 0, tables, 1, NULL);
    }
    return &functions;
}

void roctxMarkA(const char *message) { table()->mark(message); }
int roctxRangePushA(const char *message) { return table()->push(message); }
int roctxRangePop(void) { return table()->pop(); }
uint64_t roctxRangeStartA(const char *message) { return table()->start(message); }
void roctxRangeStop(uint64_t id) { table()->stop(id); }

#ifdef NEWER
int rocprofiler_force_configure(void *(*configure)(uint32_t, const char *, uint32_t, void *)) {
    return configure(0, "", 0, NULL) == NULL;
}

int rocprofiler_at_intercept_table_registration(on_table_t *callback, int kinds, void *data) {
    stand_in_on_table = kinds & MARKER_CORE_TABLE ? callback : NULL;
    (void)data;
    return 0;
}

/* Every release has these, so rocinstr looks for them. Nothing here calls them. */
#define UNUSED(name) \
    int rocprofiler_##name(void) { return 1; }
UNUSED(set_api_table)
UNUSED(get_status_name)
UNUSED(get_timestamp)
UNUSED(create_context)
UNUSED(start_context)
UNUSED(configure_callback_tracing_service)
UNUSED(query_available_agents)
#else
void roctxRegisterTracerCallback(tracer_t *tracer) { stand_in_tracer = tracer; }
#endif
