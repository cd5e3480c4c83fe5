; Each lane loads a 32-bit constant pointer from a table, and then loads through it.
; Correct: lane i stores the dword that table[i] points at, under the same high half.
define amdgpu_cs void @main(ptr addrspace(1) inreg %out, ptr addrspace(6) inreg %table, i32 %lane) #0 {
  %entry = getelementptr inbounds ptr addrspace(6), ptr addrspace(6) %table, i32 %lane
  %src = load ptr addrspace(6), ptr addrspace(6) %entry, align 4, !invariant.load !0
  %value = load i32, ptr addrspace(6) %src, align 4, !invariant.load !0
  %dst = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %lane
  store i32 %value, ptr addrspace(1) %dst, align 4
  ret void
}

attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" }
!0 = !{}
