// A library whose kernel is compiled into it, and launched as C++ programs do.
#include <hip/hip_runtime.h>

extern "C" __global__ void spin(unsigned long long) {}

extern "C" void launch(hipStream_t stream, unsigned long long nanoseconds) {
  spin<<<1, 1, 0, stream>>>(nanoseconds);
}
