; Multiplies each float of a buffer by a factor, one lane for each.
target triple = "amdgcn-mesa-mesa3d"

define amdgpu_cs void @main(ptr addrspace(1) inreg %values, float inreg %factor, i32 %lane) {
  %at = getelementptr inbounds float, ptr addrspace(1) %values, i32 %lane
  %value = load float, ptr addrspace(1) %at, align 4
  %scaled = fmul float %value, %factor
  store float %scaled, ptr addrspace(1) %at, align 4
  ret void
}
