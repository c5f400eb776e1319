/* A library that uses ROCTx. */

#include <stdint.h>

void roctxMarkA(const char *message);
int roctxRangePushA(const char *message);
int roctxRangePop(void);
uint64_t roctxRangeStartA(const char *message);
void roctxRangeStop(uint64_t id);

int run(void) {
    const uint64_t id = roctxRangeStartA("started");
    roctxRangePushA("outer");
    const int depth = roctxRangePushA("inner");
    roctxMarkA("mark");
    roctxRangePop();
    roctxRangePop();
    roctxRangeStop(id);
    return depth;
}
