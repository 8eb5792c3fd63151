; The reader spins with monotonic loads, and then acquires with a fence.
; Result: Never
;
; exists (r0=0)

define amdgpu_kernel void @writer(ptr addrspace(1) %x, ptr addrspace(1) %y) {
  store i32 1, ptr addrspace(1) %x
  store atomic i32 1, ptr addrspace(1) %y syncscope("agent") release, align 4
  ret void
}

define amdgpu_kernel void @reader(ptr addrspace(1) %x, ptr addrspace(1) %y, ptr addrspace(1) %r0) {
entry:
  br label %spin
spin:
  %flag = load atomic i32, ptr addrspace(1) %y syncscope("agent") monotonic, align 4
  %unset = icmp eq i32 %flag, 0
  br i1 %unset, label %spin, label %done
done:
  fence syncscope("agent") acquire
  %data = load i32, ptr addrspace(1) %x
  store i32 %data, ptr addrspace(1) %r0
  ret void
}
