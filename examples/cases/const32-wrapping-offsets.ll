; Offsets on 32-bit constant pointers that wrap or are negative must never carry into the high half.
; Correct: with %table 16 bytes below the top of the 4 GiB, lane i stores the sum of the dwords at
; the 32-bit addresses %table + 4 * i, %table + 32 and %table - 8.
define amdgpu_cs void @main(ptr addrspace(1) inreg %out, ptr addrspace(6) inreg %table, i32 %lane) #0 {
  %own.at = getelementptr i32, ptr addrspace(6) %table, i32 %lane
  %own = load i32, ptr addrspace(6) %own.at, align 4, !invariant.load !0
  %above.at = getelementptr i8, ptr addrspace(6) %table, i32 32
  %above = load i32, ptr addrspace(6) %above.at, align 4, !invariant.load !0
  %below.at = getelementptr inbounds i8, ptr addrspace(6) %table, i32 -8
  %below = load i32, ptr addrspace(6) %below.at, align 4, !invariant.load !0
  %partial = add i32 %own, %above
  %value = add i32 %partial, %below
  %dst = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %lane
  store i32 %value, ptr addrspace(1) %dst, align 4
  ret void
}

attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" }
!0 = !{}
