/* A library whose ranges have a counter in their names, as PyTorch's do under `emit_nvtx`. */

#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static void range(const char *format, int counter) {
    char name[80];
    snprintf(name, sizeof name, format, counter);
    nvtxRangePushA(name);
    nvtxRangePop();
}

int run(void) {
    for (int call = 0; call < 70000; call++)
        range("aten::add, seq = 3, op_id = %d, sizes = [[2, 3], []]", call);
    for (int step = 0; step < 3000; step++) range("step %d", step);
    range("last", 0);
    return 0;
}
