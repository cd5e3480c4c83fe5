; A 32-bit constant pointer is uniform inside a search loop, but lanes leave at different times.
; Correct: lane i stores the dword after the first one whose low three bits equal those of i.
define amdgpu_cs void @main(ptr addrspace(1) inreg %out, ptr addrspace(6) inreg %table, i32 %lane) #0 {
entry:
  br label %search

search:
  %cursor = phi ptr addrspace(6) [ %table, %entry ], [ %next, %search ]
  %key = load i32, ptr addrspace(6) %cursor, align 4, !invariant.load !0
  %next = getelementptr inbounds i32, ptr addrspace(6) %cursor, i32 1
  %difference = xor i32 %key, %lane
  %low.bits = and i32 %difference, 7
  %found = icmp eq i32 %low.bits, 0
  br i1 %found, label %exit, label %search

exit:
  %value = load i32, ptr addrspace(6) %next, align 4, !invariant.load !0
  %dst = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %lane
  store i32 %value, ptr addrspace(1) %dst, align 4
  ret void
}

attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" }
!0 = !{}
