/* Uses and misuses of the C interface. The argument names one; each checks its calls' results. */

#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rocinstr.h"

#define GIVES(status, call) expect((call) == ROCINSTR_STATUS_##status, __LINE__)
#define STATE_IS(state) expect(rocinstr_get_state() == ROCINSTR_STATE_##state, __LINE__)

enum { THREADS = 8, DEEP = 500 };

static void expect(bool holds, int line) {
    if (!holds) {
        fprintf(stderr, "unexpected result on line %d\n", line);
        _exit(1);
    }
}

static void span(const char *name) {
    GIVES(OK, rocinstr_push_trace(name));
    GIVES(OK, rocinstr_pop_trace(name));
}

static void on_threads(void *(*work)(void *)) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        expect(pthread_create(&threads[i], NULL, work, NULL) == 0, __LINE__);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
}

static void states(void) {
    STATE_IS(NOT_STARTED);
    GIVES(OK, rocinstr_init());
    GIVES(OK, rocinstr_init());
    STATE_IS(ACTIVE);
    span("kept");
    GIVES(OK, rocinstr_push_trace("left open"));
    GIVES(OK, rocinstr_finalize());
    STATE_IS(FINISHED);
    GIVES(NOT_RECORDING, rocinstr_finalize());
    GIVES(NOT_RECORDING, rocinstr_init());
    GIVES(NOT_RECORDING, rocinstr_push_trace("late"));
    GIVES(NOT_RECORDING, rocinstr_pop_trace("left open"));
    GIVES(NOT_RECORDING, rocinstr_set_env("ROCINSTR_MODE", "ring"));
    STATE_IS(FINISHED);
    /* No exit handler runs, so the export is finalize's. */
    _exit(0);
}

static void finalize_first(void) {
    GIVES(NOT_OPEN, rocinstr_pop_trace("never pushed"));
    STATE_IS(NOT_STARTED);
    GIVES(OK, rocinstr_finalize());
    GIVES(NOT_RECORDING, rocinstr_push_trace("late"));
    GIVES(NOT_RECORDING, rocinstr_init());
    STATE_IS(FINISHED);
}

static void off(void) {
    GIVES(NOT_RECORDING, rocinstr_push_trace("a"));
    GIVES(NOT_RECORDING, rocinstr_pop_trace("a"));
    GIVES(NOT_RECORDING, rocinstr_init());
    STATE_IS(OFF);
}

static void began_off(void) {
    GIVES(OK, rocinstr_set_env("ROCINSTR_MODE", "off"));
    off();
    GIVES(TOO_LATE, rocinstr_set_env("ROCINSTR_MODE", "light"));
}

static void settings(void) {
    GIVES(INVALID, rocinstr_set_env(NULL, "x"));
    GIVES(INVALID, rocinstr_set_env("ROCINSTR_MODE", "sumary"));
    GIVES(OK, rocinstr_set_env("ROCINSTR_MODE", NULL));
    GIVES(OK, rocinstr_set_env("ROCINSTR_RUN", "from-c"));
    GIVES(OK, rocinstr_set_env("filter", "-hidden"));
    GIVES(OK, rocinstr_set_mpi(false));
    expect(getenv("ROCINSTR_RUN") == NULL, __LINE__);
    GIVES(OK, rocinstr_push_trace("outer"));
    GIVES(OK, rocinstr_push_trace("hidden"));
    span("inner");
    GIVES(OK, rocinstr_pop_trace(NULL));
    span("sibling");
    GIVES(OK, rocinstr_pop_trace("outer"));
    GIVES(TOO_LATE, rocinstr_set_env("ROCINSTR_RUN", "late"));
    GIVES(OK, rocinstr_set_env("ROCINSTR_MODE", "off"));
    GIVES(OK, rocinstr_push_trace("unheard"));
    GIVES(OK, rocinstr_set_env("mode", "Summary for 60s"));
    GIVES(OK, rocinstr_pop_trace("unheard"));
    span("outer");
}

static void names(void) {
    static char longest[3 * 1000 + 1];
    char reused[8] = "ab";
    char *freed = strdup("freed");
    span(NULL);
    span("");
    span("caf\xe9");
    span("caf\xc3\xa9");
    for (int i = 0; i < 1000; i++) {
        memcpy(longest + 3 * i, "\xe2\x82\xac", 3);
    }
    span(longest);
    span(reused);
    span(strcpy(reused, "abc"));
    span(strcpy(reused, "a"));
    GIVES(OK, rocinstr_push_trace(freed));
    free(freed);
    GIVES(OK, rocinstr_pop_trace("freed"));
}

static void *pop_from_afar(void *nothing) {
    GIVES(NOT_OPEN, rocinstr_pop_trace("outer"));
    return nothing;
}

static void pops(void) {
    GIVES(OK, rocinstr_push_trace("outer"));
    errno = EDOM;
    GIVES(NOT_OPEN, rocinstr_pop_trace("oute"));
    GIVES(NOT_OPEN, rocinstr_pop_trace("outer2"));
    expect(errno == EDOM, __LINE__);
    on_threads(pop_from_afar);
    GIVES(OK, rocinstr_push_trace("first"));
    GIVES(OK, rocinstr_push_trace("second"));
    GIVES(OK, rocinstr_pop_trace("first"));
    span("third");
    GIVES(OK, rocinstr_pop_trace("second"));
    GIVES(OK, rocinstr_pop_trace("outer"));
    GIVES(NOT_OPEN, rocinstr_pop_trace("outer"));
    GIVES(NOT_OPEN, rocinstr_pop_trace(NULL));
}

static void *descend(void *nothing) {
    for (int i = 0; i < DEEP; i++) {
        GIVES(OK, rocinstr_push_trace("deep"));
    }
    for (int i = 0; i < DEEP; i++) {
        GIVES(OK, rocinstr_pop_trace("deep"));
    }
    return nothing;
}

static void deep(void) { on_threads(descend); }

static pthread_barrier_t together;
static int finalized;

static void *race(void *nothing) {
    pthread_barrier_wait(&together);
    span("first");
    GIVES(TOO_LATE, rocinstr_set_mpi(true));
    pthread_barrier_wait(&together);
    for (int i = 0; i < 200; i++) {
        rocinstr_push_trace("racing");
        rocinstr_init();
        if (i == 100 && rocinstr_finalize() == ROCINSTR_STATUS_OK) {
            finalized++;
        }
        rocinstr_pop_trace("racing");
    }
    return nothing;
}

static void racing(void) {
    pthread_barrier_init(&together, NULL, THREADS);
    on_threads(race);
    expect(finalized == 1, __LINE__);
}

static pthread_key_t key;

static void at_thread_exit(void *name) { span((const char *)name); }

static void at_exit(void) { span("at exit"); }

static void *leave_a_key(void *nothing) {
    static char name[] = "at thread exit";
    span("thread");
    pthread_setspecific(key, name);
    return nothing;
}

static void endings(void) {
    GIVES(OK, rocinstr_init());
    atexit(at_exit);
    pthread_key_create(&key, at_thread_exit);
    on_threads(leave_a_key);
    span("main");
}

/* The first range ends first, though the two share a site. */
static void counters(void) {
    span("add, op_id = 1");
    GIVES(OK, rocinstr_push_trace("add, op_id = 2"));
    GIVES(OK, rocinstr_push_trace("add, op_id = 3"));
    GIVES(NOT_OPEN, rocinstr_pop_trace("add, op_id = 1"));
    GIVES(OK, rocinstr_pop_trace("add, op_id = 2"));
    span("inner");
    GIVES(OK, rocinstr_pop_trace("add, op_id = 3"));
}

static void forking(void) {
    int status = 1;
    GIVES(OK, rocinstr_push_trace("before"));
    if (fork() == 0) {
        span("child");
        GIVES(OK, rocinstr_pop_trace("before"));
        return;
    }
    expect(wait(&status) > 0 && status == 0, __LINE__);
    GIVES(OK, rocinstr_pop_trace("before"));
}

int main(int count, char **arguments) {
#define CASE(name) {#name, name}
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(states), CASE(finalize_first), CASE(off),    CASE(settings), CASE(names),
                 CASE(pops),   CASE(deep),           CASE(racing), CASE(endings),  CASE(forking),
                 CASE(counters), CASE(began_off)};
    for (size_t i = 0; count == 2 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(arguments[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    }
    return 2;
}
