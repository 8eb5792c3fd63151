; Message passing between two work-groups.
; Result: Never
;
; exists (r0=1 /\ r1=0)

define amdgpu_kernel void @writer(ptr addrspace(1) %x, ptr addrspace(1) %y) {
  store i32 1, ptr addrspace(1) %x
  store atomic i32 1, ptr addrspace(1) %y syncscope("agent") release, align 4
  ret void
}

define amdgpu_kernel void @reader(
    ptr addrspace(1) %x, ptr addrspace(1) %y, ptr addrspace(1) %r0, ptr addrspace(1) %r1) {
  %flag = load atomic i32, ptr addrspace(1) %y syncscope("agent") acquire, align 4
  %data = load i32, ptr addrspace(1) %x
  store i32 %flag, ptr addrspace(1) %r0
  store i32 %data, ptr addrspace(1) %r1
  ret void
}
