#include "rocinstr.h"

/* A root of `f`, which is negative at `low` and positive at `high`. */
double bisect(double (*f)(double), double low, double high) {
    rocinstr_push_trace("bisect");
    for (int i = 0; i < 40; i++) {
        const double middle = (low + high) / 2;
        rocinstr_push_trace("halve");
        if (f(middle) < 0) {
            low = middle;
        } else {
            high = middle;
        }
        rocinstr_pop_trace("halve");
    }
    rocinstr_pop_trace("bisect");
    return low;
}
