; One block of LDS belongs to the shader, and Mesa's ABI leaves another for the driver to place.
; Correct: the blocks do not overlap, so lane i stores (63 - i) + 1000 * (63 - i).
@own = internal addrspace(3) global [64 x i32] poison, align 4
@placed = addrspace(3) global [64 x i32] poison, align 512

define amdgpu_cs void @main(ptr addrspace(1) inreg %out, i32 %lane) {
  %scaled = mul i32 %lane, 1000
  %own.write = getelementptr inbounds i32, ptr addrspace(3) @own, i32 %lane
  store i32 %lane, ptr addrspace(3) %own.write, align 4
  %placed.write = getelementptr inbounds i32, ptr addrspace(3) @placed, i32 %lane
  store i32 %scaled, ptr addrspace(3) %placed.write, align 4
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  %mirror = sub i32 63, %lane
  %own.read = getelementptr inbounds i32, ptr addrspace(3) @own, i32 %mirror
  %first = load i32, ptr addrspace(3) %own.read, align 4
  %placed.read = getelementptr inbounds i32, ptr addrspace(3) @placed, i32 %mirror
  %second = load i32, ptr addrspace(3) %placed.read, align 4
  %value = add i32 %first, %second
  %dst = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %lane
  store i32 %value, ptr addrspace(1) %dst, align 4
  ret void
}
