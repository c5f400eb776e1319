/* Pushes and pops. With an argument, the names are 256 buffers in turn, which are more than the
 * library remembers by address. */

#include <stdio.h>

#include "rocinstr.h"

enum { SPANS = 10000000, NAMES = 256 };

int main(int count, char **arguments) {
    static char names[NAMES][32];
    (void)arguments;
    for (int i = 0; i < NAMES; i++) {
        snprintf(names[i], sizeof names[i], "solver::step %d", i);
    }
    for (int i = 0; i < SPANS; i++) {
        const char *name = count > 1 ? names[i % NAMES] : "solver::step";
        rocinstr_push_trace(name);
        rocinstr_pop_trace(name);
    }
    return 0;
}
