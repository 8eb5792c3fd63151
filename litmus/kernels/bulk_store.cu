// The threads fill a tile with ordinary stores, and one of them sends it out with a bulk copy.
extern "C" __global__ void bulk_store(int *out) {
  __shared__ __attribute__((aligned(16))) int tile[32];
  tile[threadIdx.x] = threadIdx.x;
#ifdef FIXED
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  __syncthreads();
  if (threadIdx.x != 0) return;

  asm volatile(
      "{ .reg .u64 from; cvta.to.shared.u64 from, %1;\n\t"
      "cp.async.bulk.global.shared::cta.bulk_group [%0], [from], 128; }" ::"l"(out), "l"(tile)
      : "memory");
  asm volatile("cp.async.bulk.commit_group;\n\tcp.async.bulk.wait_group 0;" ::: "memory");
}
