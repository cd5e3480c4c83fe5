; Each lane copies one dword from the buffer at binding 0 to the buffer at binding 2.
; The layout says where their descriptors are, and gives the high half of the table's address.
target triple = "amdgcn-mesa-mesa3d"

define amdgpu_cs void @main(ptr addrspace(6) inreg %set0, i32 %lane) {
  %from.offset = call i32 @llvm.amdgcn.reloc.constant(metadata !{!"doff_0_0_b"})
  %from.at = getelementptr inbounds nuw i8, ptr addrspace(6) %set0, i32 %from.offset
  %from = load <4 x i32>, ptr addrspace(6) %from.at, align 16, !invariant.load !{}

  %to.offset = call i32 @llvm.amdgcn.reloc.constant(metadata !{!"doff_0_2_b"})
  %to.at = getelementptr inbounds nuw i8, ptr addrspace(6) %set0, i32 %to.offset
  %to = load <4 x i32>, ptr addrspace(6) %to.at, align 16, !invariant.load !{}

  %offset = shl i32 %lane, 2
  %value = call i32 @llvm.amdgcn.raw.buffer.load.i32(<4 x i32> %from, i32 %offset, i32 0, i32 0)
  call void @llvm.amdgcn.raw.buffer.store.i32(i32 %value, <4 x i32> %to, i32 %offset, i32 0, i32 0)
  ret void
}
