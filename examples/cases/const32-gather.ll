; A masked gather through a vector of 32-bit constant pointers, which becomes loads only late.
; Correct: lane i stores table[i], plus table[2 * i] if i is odd.
define amdgpu_cs void @main(ptr addrspace(1) inreg %out, ptr addrspace(6) inreg %table, i32 %lane) #0 {
  %one = insertelement <2 x i32> poison, i32 %lane, i32 0
  %both = shufflevector <2 x i32> %one, <2 x i32> poison, <2 x i32> zeroinitializer
  %indices = mul <2 x i32> %both, <i32 1, i32 2>
  %sources = getelementptr inbounds i32, ptr addrspace(6) %table, <2 x i32> %indices
  %is.odd = trunc i32 %lane to i1
  %mask = insertelement <2 x i1> <i1 true, i1 false>, i1 %is.odd, i32 1
  %pair = call <2 x i32> @llvm.masked.gather.v2i32.v2p6(<2 x ptr addrspace(6)> align 4 %sources, <2 x i1> %mask, <2 x i32> zeroinitializer)
  %value = call i32 @llvm.vector.reduce.add.v2i32(<2 x i32> %pair)
  %dst = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %lane
  store i32 %value, ptr addrspace(1) %dst, align 4
  ret void
}

attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" }
