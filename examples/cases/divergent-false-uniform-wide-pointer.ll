; Untrue !amdgpu.uniform hints sit on a per-lane 64-bit constant address and on a per-lane branch.
; Correct: lane i stores table[i], and then table[i] + table[64] if i is odd.
define amdgpu_cs void @main(ptr addrspace(1) inreg %out, ptr addrspace(4) inreg %table, i32 %lane) {
entry:
  %src = getelementptr inbounds i32, ptr addrspace(4) %table, i32 %lane, !amdgpu.uniform !0
  %value = load i32, ptr addrspace(4) %src, align 4, !invariant.load !0
  %dst = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %lane
  store volatile i32 %value, ptr addrspace(1) %dst, align 4
  %is.odd = trunc i32 %lane to i1
  br i1 %is.odd, label %odd, label %exit, !amdgpu.uniform !0, !structurizecfg.uniform !0

odd:
  %extra.at = getelementptr inbounds i32, ptr addrspace(4) %table, i32 64
  %extra = load i32, ptr addrspace(4) %extra.at, align 4, !invariant.load !0
  %sum = add i32 %value, %extra
  store volatile i32 %sum, ptr addrspace(1) %dst, align 4
  br label %exit

exit:
  ret void
}

!0 = !{}
