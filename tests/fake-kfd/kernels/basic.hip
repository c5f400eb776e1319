// What these kernels do on the rig is in driver/src/kernels/basic.rs.
#include <hip/hip_runtime.h>

extern "C" __global__ void tick() {}

extern "C" __global__ void spin(unsigned long long nanoseconds) {
  const unsigned long long start = __builtin_amdgcn_s_memrealtime();
  while ((__builtin_amdgcn_s_memrealtime() - start) * 10 < nanoseconds) {
  }
}

extern "C" __global__ void bad(unsigned* address) { *address = 1; }

extern "C" __global__ void trap() { __builtin_trap(); }

extern "C" __global__ void vector_add(const float* a, const float* b, float* sum, unsigned n) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) sum[i] = a[i] + b[i];
}

// A pair that must run at the same time, as the kernels of a collective must: the first spins
// until the second, on another queue of the same GPU, has run with that round or a later one.
__device__ unsigned long long released_round;

extern "C" __global__ void await_peer(unsigned long long round) {
  while (*(volatile unsigned long long*)&released_round < round) {
  }
}

extern "C" __global__ void release_peer(unsigned long long round) {
  *(volatile unsigned long long*)&released_round = round;
}
