; Odd and even lanes select between two uniform 32-bit constant pointers.
; Correct: odd lanes store table[9] and even lanes table[0].
define amdgpu_cs void @main(ptr addrspace(1) inreg %out, ptr addrspace(6) inreg %table, i32 %lane) #0 {
  %is.odd = trunc i32 %lane to i1
  %other = getelementptr inbounds i32, ptr addrspace(6) %table, i32 9
  %src = select i1 %is.odd, ptr addrspace(6) %other, ptr addrspace(6) %table
  %value = load i32, ptr addrspace(6) %src, align 4, !invariant.load !0
  %dst = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %lane
  store i32 %value, ptr addrspace(1) %dst, align 4
  ret void
}

attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" }
!0 = !{}
