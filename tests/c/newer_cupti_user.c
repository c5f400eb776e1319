/* A library that came with a newer CUPTI than the toolkit's, as PyTorch's do. */

void cuptiActivityEnable_v2(void);

void (*needed)(void) = cuptiActivityEnable_v2;
