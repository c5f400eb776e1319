// What these kernels do on the rig is in basic.rs.
#include <hip/hip_runtime.h>

extern "C" __global__ void tick() {}

extern "C" __global__ void spin(unsigned long long nanoseconds) {
  const unsigned long long start = __builtin_amdgcn_s_memrealtime();
  while ((__builtin_amdgcn_s_memrealtime() - start) * 10 < nanoseconds) {
  }
}

extern "C" __global__ void vector_add(const float* a, const float* b, float* sum, unsigned n) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) sum[i] = a[i] + b[i];
}
