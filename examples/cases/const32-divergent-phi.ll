; Two uniform 32-bit constant pointers meet in a phi after a branch that differs per lane.
; Correct: lanes below 5 store table[table[0] & 63], and the others table[1].
define amdgpu_cs void @main(ptr addrspace(1) inreg %out, ptr addrspace(6) inreg %table, i32 %lane) #0 {
entry:
  %usual = getelementptr inbounds i32, ptr addrspace(6) %table, i32 1
  %is.low = icmp ult i32 %lane, 5
  br i1 %is.low, label %low, label %join

low:
  %first = load i32, ptr addrspace(6) %table, align 4, !invariant.load !0
  %index = and i32 %first, 63
  %chosen = getelementptr inbounds i32, ptr addrspace(6) %table, i32 %index
  br label %join

join:
  %src = phi ptr addrspace(6) [ %chosen, %low ], [ %usual, %entry ]
  %value = load i32, ptr addrspace(6) %src, align 4, !invariant.load !0
  %dst = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %lane
  store i32 %value, ptr addrspace(1) %dst, align 4
  ret void
}

attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" }
!0 = !{}
