/* A C library that knows only the C interface, for a Rust program to load. */

#include "rocinstr.h"

double solve(void) {
    rocinstr_push_trace("in C");
    rocinstr_pop_trace("in C");
    return rocinstr_get_state() == ROCINSTR_STATE_ACTIVE ? 1.5 : -1;
}
