/* Pushes and pops. With the argument "many", the names are 256 buffers in turn. With "copied",
 * they are copied in turn into one buffer, so that a name's address says nothing. */

#include <stdio.h>
#include <string.h>

#include "rocinstr.h"

enum { SPANS = 10000000, NAMES = 256 };

int main(int count, char **arguments) {
    static char names[NAMES][32];
    char buffer[sizeof names[0]];
    const int is_copied = count > 1 && strcmp(arguments[1], "copied") == 0;
    for (int i = 0; i < NAMES; i++) {
        snprintf(names[i], sizeof names[i], "solver::step %d", i);
    }
    for (int i = 0; i < SPANS; i++) {
        const char *name = count > 1 ? names[i % NAMES] : "solver::step";
        if (is_copied) {
            name = memcpy(buffer, name, sizeof buffer);
        }
        rocinstr_push_trace(name);
        rocinstr_pop_trace(name);
    }
    return 0;
}
