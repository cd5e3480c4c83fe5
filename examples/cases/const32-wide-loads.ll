; Per-lane loads of 16 and of 3 dwords through 32-bit constant pointers. No vector load has 16.
; Correct: lane i stores the sum of dwords 16 * i to 16 * i + 15, and of dwords 4 * i to 4 * i + 2.
define amdgpu_cs void @main(ptr addrspace(1) inreg %out, ptr addrspace(6) inreg %table, i32 %lane) #0 {
  %long.at = getelementptr inbounds <16 x i32>, ptr addrspace(6) %table, i32 %lane
  %long = load <16 x i32>, ptr addrspace(6) %long.at, align 64, !invariant.load !0
  %short.at = getelementptr inbounds <4 x i32>, ptr addrspace(6) %table, i32 %lane
  %short = load <3 x i32>, ptr addrspace(6) %short.at, align 16, !invariant.load !0
  %a = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %long)
  %b = call i32 @llvm.vector.reduce.add.v3i32(<3 x i32> %short)
  %value = add i32 %a, %b
  %dst = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %lane
  store i32 %value, ptr addrspace(1) %dst, align 4
  ret void
}

attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" }
!0 = !{}
