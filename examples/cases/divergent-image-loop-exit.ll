; An image descriptor is uniform inside a loop that lanes leave at different times, and used after it.
; Correct: the load sits in a waterfall loop; lane i stores texel i of the image whose first dword is i & 7.
define amdgpu_cs void @main(ptr addrspace(1) inreg %out, ptr addrspace(6) inreg %table, i32 %lane) #0 {
entry:
  %wanted = and i32 %lane, 7
  br label %search

search:
  %slot = phi i32 [ 0, %entry ], [ %next, %search ]
  %image.at = getelementptr inbounds <8 x i32>, ptr addrspace(6) %table, i32 %slot
  %image = load <8 x i32>, ptr addrspace(6) %image.at, align 32, !invariant.load !0
  %tag = extractelement <8 x i32> %image, i32 0
  %next = add i32 %slot, 1
  %found = icmp eq i32 %tag, %wanted
  br i1 %found, label %exit, label %search

exit:
  %value = call float @llvm.amdgcn.image.load.1d.f32.i32(i32 1, i32 %lane, <8 x i32> %image, i32 0, i32 0)
  %dst = getelementptr inbounds float, ptr addrspace(1) %out, i32 %lane
  store float %value, ptr addrspace(1) %dst, align 4
  ret void
}

attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" }
!0 = !{}
