; A copy out of a 32-bit constant table whose length differs per lane, so it becomes a loop.
; Correct: lane i copies the first i % 8 dwords of row i of the table to row i of the output.
define amdgpu_cs void @main(ptr addrspace(1) inreg %out, ptr addrspace(6) inreg %table, i32 %lane) #0 {
  %dwords = and i32 %lane, 7
  %bytes = shl i32 %dwords, 2
  %src = getelementptr inbounds [8 x i32], ptr addrspace(6) %table, i32 %lane
  %dst = getelementptr inbounds [8 x i32], ptr addrspace(1) %out, i32 %lane
  call void @llvm.memcpy.p1.p6.i32(ptr addrspace(1) align 4 %dst, ptr addrspace(6) align 4 %src, i32 %bytes, i1 false)
  ret void
}

attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" }
