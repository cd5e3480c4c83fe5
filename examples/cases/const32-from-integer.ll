; A per-lane integer becomes a 32-bit constant pointer, which is read both as it is and widened.
; Correct: lane i stores table[i] + table[i + 1].
define amdgpu_cs void @main(ptr addrspace(1) inreg %out, i32 inreg %table, i32 %lane) #0 {
  %offset = shl i32 %lane, 2
  %address = add i32 %table, %offset
  %narrow = inttoptr i32 %address to ptr addrspace(6)
  %first = load i32, ptr addrspace(6) %narrow, align 4, !invariant.load !0
  %wide = addrspacecast ptr addrspace(6) %narrow to ptr addrspace(4)
  %after = getelementptr inbounds i32, ptr addrspace(4) %wide, i64 1
  %second = load i32, ptr addrspace(4) %after, align 4, !invariant.load !0
  %value = add i32 %first, %second
  %dst = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %lane
  store i32 %value, ptr addrspace(1) %dst, align 4
  ret void
}

attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" }
!0 = !{}
