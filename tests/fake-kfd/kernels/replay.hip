// The kernels of the replay tests, in the dialect that hipcc and nvcc share.
// What they do on the rig is in driver/src/kernels/replay.rs.
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

typedef unsigned long long u64;

#define FOR_EACH(i, n)                                                 \
  for (u64 i = (u64)blockIdx.x * blockDim.x + threadIdx.x; i < (n); \
       i += (u64)gridDim.x * blockDim.x)

// A build with ERROR defined is deliberately wrong, by that much, in ten elements.
#ifdef ERROR
__device__ float error = ERROR;
#else
#define error 0.0f
#endif

extern "C" __global__ void affine(const float* in, float* out, u64 n) {
  FOR_EACH(i, n) out[i] = in[i] * 3 + 1 + (i >= 1000 && i < 1010 ? error : 0);
}

extern "C" __global__ void bump(u64* data, u64 n) { FOR_EACH(i, n) data[i] += 1; }

// One element a thread, so that too small a grid shows.
extern "C" __global__ void bump_once(u64* data, u64 n) {
  const u64 i = (u64)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) data[i] += 1;
}

extern "C" __global__ void scramble(u64* data, u64 n, u64 seed) {
  FOR_EACH(i, n) data[i] = (i + (seed << 40)) * 0x9e3779b97f4a7c15;
}

struct Node {
  const Node* next;
  u64 value;
};

struct Walk {
  const Node* head;
  u64* sum;
};

extern "C" __global__ void chase(Walk walk) {
  for (const Node* node = walk.head; node; node = node->next) *walk.sum += node->value;
}

__device__ u64 counter;
__constant__ u64 stride;

// `alias` is the address of `counter`.
extern "C" __global__ void count_up(u64* out, volatile u64* alias) {
  *(volatile u64*)&counter += stride;
  *out = *alias;
}

extern "C" __global__ void crash(u64* data) {
#ifdef __HIP__
  if (*data == 7) __builtin_trap();
#else
  if (*data == 7) __trap();
#endif
}

// Spins until the host sets `flag`.
extern "C" __global__ void await_flag(const volatile u64* flag) {
  while (!*flag) {
  }
}
