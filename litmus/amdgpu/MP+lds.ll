; Message passing within a work-group, with the data in LDS.
; Result: Never
;
; workgroups: writer reader
; exists (r0=1 /\ r1=0)

define amdgpu_kernel void @writer(ptr addrspace(3) %x, ptr addrspace(1) %y) {
  store i32 1, ptr addrspace(3) %x
  store atomic i32 1, ptr addrspace(1) %y syncscope("workgroup") release, align 4
  ret void
}

define amdgpu_kernel void @reader(
    ptr addrspace(3) %x, ptr addrspace(1) %y, ptr addrspace(1) %r0, ptr addrspace(1) %r1) {
  %flag = load atomic i32, ptr addrspace(1) %y syncscope("workgroup") acquire, align 4
  %data = load i32, ptr addrspace(3) %x
  store i32 %flag, ptr addrspace(1) %r0
  store i32 %data, ptr addrspace(1) %r1
  ret void
}
