; A message goes to a wave of the same work-group, which passes it on at agent scope. Whether
; llc's code is right rests on a question that LLVM's documentation leaves open.
; Result: Never
;
; workgroups: writer relay | reader
; exists (r0=1 /\ r1=1 /\ r2=0)

define amdgpu_kernel void @writer(ptr addrspace(1) %x, ptr addrspace(1) %y) {
  store i32 1, ptr addrspace(1) %x
  store atomic i32 1, ptr addrspace(1) %y syncscope("workgroup") release, align 4
  ret void
}

define amdgpu_kernel void @relay(ptr addrspace(1) %y, ptr addrspace(1) %z, ptr addrspace(1) %r0) {
  %flag = load atomic i32, ptr addrspace(1) %y syncscope("workgroup") acquire, align 4
  store atomic i32 1, ptr addrspace(1) %z syncscope("agent") release, align 4
  store i32 %flag, ptr addrspace(1) %r0
  ret void
}

define amdgpu_kernel void @reader(
    ptr addrspace(1) %x, ptr addrspace(1) %z, ptr addrspace(1) %r1, ptr addrspace(1) %r2) {
  %flag = load atomic i32, ptr addrspace(1) %z syncscope("agent") acquire, align 4
  %data = load i32, ptr addrspace(1) %x
  store i32 %flag, ptr addrspace(1) %r1
  store i32 %data, ptr addrspace(1) %r2
  ret void
}
