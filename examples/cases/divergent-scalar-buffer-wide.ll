; An s.buffer.load of eight dwords, at a uniform run-time offset, with a descriptor chosen per lane.
; Correct: lane i stores the sum of the eight dwords at %offset in %odd or in %even.
define amdgpu_cs void @main(ptr addrspace(1) inreg %out, <4 x i32> inreg %even, <4 x i32> inreg %odd, i32 inreg %offset, i32 %lane) {
  %is.odd = trunc i32 %lane to i1
  %desc = select i1 %is.odd, <4 x i32> %odd, <4 x i32> %even
  %row = call <8 x i32> @llvm.amdgcn.s.buffer.load.v8i32(<4 x i32> %desc, i32 %offset, i32 0)
  %value = call i32 @llvm.vector.reduce.add.v8i32(<8 x i32> %row)
  %dst = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %lane
  store i32 %value, ptr addrspace(1) %dst, align 4
  ret void
}
