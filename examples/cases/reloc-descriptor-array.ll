; An array of descriptors and a push constant are found through layout values, per lane.
; Correct, whether the values are folded or patched in: lane i stores the first push constant plus
; dword 1 of element i & 3 of binding 2 in set 1.
define amdgpu_cs void @main(ptr addrspace(1) inreg %out, ptr addrspace(6) inreg %table, i32 %lane) #0 {
  %start = call i32 @llvm.amdgcn.reloc.constant(metadata !1)
  %stride = call i32 @llvm.amdgcn.reloc.constant(metadata !2)
  %element = and i32 %lane, 3
  %skipped = mul i32 %element, %stride
  %offset = add i32 %start, %skipped
  %desc.at = getelementptr inbounds i8, ptr addrspace(6) %table, i32 %offset
  %desc = load <4 x i32>, ptr addrspace(6) %desc.at, align 4, !invariant.load !0
  %item = call i32 @llvm.amdgcn.s.buffer.load.i32(<4 x i32> %desc, i32 4, i32 0)
  %push.offset = call i32 @llvm.amdgcn.reloc.constant(metadata !3)
  %push.at = getelementptr inbounds i8, ptr addrspace(6) %table, i32 %push.offset
  %push = load i32, ptr addrspace(6) %push.at, align 4, !invariant.load !0
  %value = add i32 %item, %push
  %dst = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %lane
  store i32 %value, ptr addrspace(1) %dst, align 4
  ret void
}

attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" }
!0 = !{}
!1 = !{!"doff_1_2_b"}
!2 = !{!"dstride_1_2"}
!3 = !{!"pushconst"}
