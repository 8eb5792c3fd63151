// Each block publishes a partial sum and takes a ticket. The one with the last ticket adds them up.
__device__ unsigned take_ticket(unsigned *counter) {
  unsigned ticket;
  asm volatile("atom.relaxed.gpu.add.u32 %0, [%1], 1;" : "=r"(ticket) : "l"(counter) : "memory");
  return ticket;
}

extern "C" __global__ void last_block(int *partial, unsigned *counter, int *total) {
  __shared__ int values[32];
  values[threadIdx.x] = threadIdx.x;
  __syncthreads();
  if (threadIdx.x != 0) return;

  int sum = 0;
  for (int i = 0; i < blockDim.x; i++) sum += values[i];
  partial[blockIdx.x] = sum;
  __threadfence();
  if (take_ticket(counter) != gridDim.x - 1) return;
#ifdef FIXED
  __threadfence();
#endif
  sum = 0;
  for (int i = 0; i < gridDim.x; i++) sum += partial[i];
  *total = sum;
}
