; Each lane copies its own row out of a 32-bit constant table, so the IR has no load to correct.
; Correct: lane i copies 28 bytes from row 63 - i of the table to row i of the output.
define amdgpu_cs void @main(ptr addrspace(1) inreg %out, ptr addrspace(6) inreg %table, i32 %lane) #0 {
  %row = sub i32 63, %lane
  %src = getelementptr inbounds [7 x i32], ptr addrspace(6) %table, i32 %row
  %dst = getelementptr inbounds [7 x i32], ptr addrspace(1) %out, i32 %lane
  call void @llvm.memcpy.p1.p6.i32(ptr addrspace(1) align 4 %dst, ptr addrspace(6) align 4 %src, i32 28, i1 false)
  ret void
}

attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" }
