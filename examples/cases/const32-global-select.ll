; Each lane selects one of two tables that are defined in address space 6, and indexes it.
; Correct: lane i stores element (i >> 1) & 3 of the squares if i is odd, and of the cubes if not.
@squares = internal unnamed_addr addrspace(6) constant [4 x i32] [i32 1, i32 4, i32 9, i32 16], align 4
@cubes = internal unnamed_addr addrspace(6) constant [4 x i32] [i32 8, i32 27, i32 64, i32 125], align 4

define amdgpu_cs void @main(ptr addrspace(1) inreg %out, i32 %lane) #0 {
  %is.odd = trunc i32 %lane to i1
  %table = select i1 %is.odd, ptr addrspace(6) @squares, ptr addrspace(6) @cubes
  %pair = lshr i32 %lane, 1
  %index = and i32 %pair, 3
  %src = getelementptr inbounds i32, ptr addrspace(6) %table, i32 %index
  %value = load i32, ptr addrspace(6) %src, align 4
  %dst = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %lane
  store i32 %value, ptr addrspace(1) %dst, align 4
  ret void
}

attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" }
