; A descriptor is uniform inside a loop that lanes leave at different times. One s.buffer.load is in
; the loop but used only after it, so LLVM may sink it; another follows the loop.
; Correct: lane i stores dword 1 + dword 2 of buffer i & 7.
define amdgpu_cs void @main(ptr addrspace(1) inreg %out, ptr addrspace(6) inreg %table, i32 %lane) #0 {
entry:
  %last = and i32 %lane, 7
  br label %loop

loop:
  %slot = phi i32 [ 0, %entry ], [ %next, %loop ]
  %desc.at = getelementptr inbounds <4 x i32>, ptr addrspace(6) %table, i32 %slot
  %desc = load <4 x i32>, ptr addrspace(6) %desc.at, align 16, !invariant.load !0
  %inside = call i32 @llvm.amdgcn.s.buffer.load.i32(<4 x i32> %desc, i32 4, i32 0)
  %tag = call i32 @llvm.amdgcn.s.buffer.load.i32(<4 x i32> %desc, i32 0, i32 0)
  %next = add i32 %slot, 1
  %done = icmp eq i32 %tag, %last
  br i1 %done, label %exit, label %loop

exit:
  %after = call i32 @llvm.amdgcn.s.buffer.load.i32(<4 x i32> %desc, i32 8, i32 0)
  %value = add i32 %inside, %after
  %dst = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %lane
  store i32 %value, ptr addrspace(1) %dst, align 4
  ret void
}

attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" }
!0 = !{}
