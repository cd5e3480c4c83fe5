; A buffer pointer is loaded inside a loop that lanes leave at different times, and used after it.
; Correct: the last load sits in a waterfall loop; lane i stores dword 3 of buffer i & 7.
define amdgpu_cs void @main(ptr addrspace(1) inreg %out, ptr addrspace(6) inreg %table, i32 %lane) #0 {
entry:
  %last = and i32 %lane, 7
  br label %loop

loop:
  %slot = phi i32 [ 0, %entry ], [ %next, %loop ]
  %buffer.at = getelementptr inbounds <4 x i32>, ptr addrspace(6) %table, i32 %slot
  %buffer = load ptr addrspace(8), ptr addrspace(6) %buffer.at, align 16, !invariant.load !0
  %base = addrspacecast ptr addrspace(8) %buffer to ptr addrspace(7)
  %tag = load i32, ptr addrspace(7) %base, align 4
  %next = add i32 %slot, 1
  %done = icmp eq i32 %tag, %last
  br i1 %done, label %exit, label %loop

exit:
  %src = getelementptr inbounds i32, ptr addrspace(7) %base, i32 3
  %value = load i32, ptr addrspace(7) %src, align 4
  %dst = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %lane
  store i32 %value, ptr addrspace(1) %dst, align 4
  ret void
}

attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" }
!0 = !{}
