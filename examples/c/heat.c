/* Heat flowing along rods, one rod to a thread, traced through the C library. */

#include <pthread.h>
#include <stdio.h>

#include "rocinstr.h"

enum { RODS = 2, CELLS = 4096, STEPS = 100 };

struct rod {
    int number;
    double cells[CELLS];
};

static void step(double *cells) {
    double left = cells[0];
    rocinstr_push_trace("step");
    for (int i = 1; i < CELLS - 1; i++) {
        const double here = cells[i];
        cells[i] += 0.25 * (left - 2 * here + cells[i + 1]);
        left = here;
    }
    rocinstr_pop_trace("step");
}

static void *simulate(void *argument) {
    struct rod *rod = (struct rod *)argument;
    char name[32];
    snprintf(name, sizeof name, "rod %d", rod->number);
    rocinstr_push_trace(name);
    rod->cells[0] = 100;
    for (int i = 0; i < STEPS; i++) {
        step(rod->cells);
    }
    rocinstr_pop_trace(name);
    return NULL;
}

int main(void) {
    static struct rod rods[RODS];
    pthread_t threads[RODS];
    for (int i = 0; i < RODS; i++) {
        rods[i].number = i;
        if (pthread_create(&threads[i], NULL, simulate, &rods[i]) != 0) {
            return 1;
        }
    }
    rocinstr_push_trace("wait");
    for (int i = 0; i < RODS; i++) {
        pthread_join(threads[i], NULL);
    }
    rocinstr_pop_trace("wait");
    printf("%.1f degrees, five cells in\n", rods[0].cells[5]);
    return 0;
}
