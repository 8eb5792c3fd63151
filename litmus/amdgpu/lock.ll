; Two work-groups add to a counter under a spin lock. No increment is lost.
; Result: Never
;
; exists (count=1)

define amdgpu_kernel void @first(ptr addrspace(1) %lock, ptr addrspace(1) %count) {
entry:
  br label %try
try:
  %pair = cmpxchg ptr addrspace(1) %lock, i32 0, i32 1 syncscope("agent") acquire monotonic
  %won = extractvalue { i32, i1 } %pair, 1
  br i1 %won, label %locked, label %try
locked:
  %old = load i32, ptr addrspace(1) %count
  %new = add i32 %old, 1
  store i32 %new, ptr addrspace(1) %count
  store atomic i32 0, ptr addrspace(1) %lock syncscope("agent") release, align 4
  ret void
}

define amdgpu_kernel void @second(ptr addrspace(1) %lock, ptr addrspace(1) %count) {
entry:
  br label %try
try:
  %pair = cmpxchg ptr addrspace(1) %lock, i32 0, i32 1 syncscope("agent") acquire monotonic
  %won = extractvalue { i32, i1 } %pair, 1
  br i1 %won, label %locked, label %try
locked:
  %old = load i32, ptr addrspace(1) %count
  %new = add i32 %old, 1
  store i32 %new, ptr addrspace(1) %count
  store atomic i32 0, ptr addrspace(1) %lock syncscope("agent") release, align 4
  ret void
}
