; llc 14 and 19 miscompile this. As @x and @y cannot alias, the load of @x becomes a scalar load,
; and the acquire does not invalidate the scalar cache.
; Result: Never
;
; exists (r0=1 /\ r1=0)

@x = addrspace(1) global i32 0
@y = addrspace(1) global i32 0
@r0 = addrspace(1) global i32 0
@r1 = addrspace(1) global i32 0

define amdgpu_kernel void @writer() {
  store i32 1, ptr addrspace(1) @x
  store atomic i32 1, ptr addrspace(1) @y syncscope("agent") release, align 4
  ret void
}

define amdgpu_kernel void @reader() {
  %flag = atomicrmw xchg ptr addrspace(1) @y, i32 2 syncscope("agent") acquire
  %data = load i32, ptr addrspace(1) @x
  store i32 %flag, ptr addrspace(1) @r0
  store i32 %data, ptr addrspace(1) @r1
  ret void
}
