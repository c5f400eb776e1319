/* Prints the nanoseconds that a push and a pop take. With an argument, every call has another of
 * 256 names, all in one buffer, so the library's memory of recent names never helps. */

#include <stdio.h>
#include <time.h>

#include "rocinstr.h"

enum { SPANS = 20000000 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(int count, char **arguments) {
    char name[] = "solver::step ..";
    const double start = now();
    (void)arguments;
    for (int i = 0; i < SPANS; i++) {
        if (count > 1) {
            name[13] = (char)('a' + i % 16);
            name[14] = (char)('a' + i / 16 % 16);
        }
        rocinstr_push_trace(name);
        rocinstr_pop_trace(name);
    }
    printf("%f", (now() - start) / SPANS);
    return 0;
}
