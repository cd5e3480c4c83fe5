; A kernel that needs all of its launch data: a workgroup id, LDS behind a barrier, scratch, and a
; constant table, which HSA reaches from the program counter.
; Correct: thread i of 128 stores (127 - i) * {2, 3, 5, 7}[i & 3] plus the workgroup's y id.
@factors = internal unnamed_addr addrspace(4) constant [4 x i32] [i32 2, i32 3, i32 5, i32 7], align 4
@shared = internal addrspace(3) global [128 x i32] poison, align 4

define amdgpu_kernel void @main(ptr addrspace(1) %out) #0 {
  %array = alloca [200 x i32], align 4, addrspace(5)
  %thread = call i32 @llvm.amdgcn.workitem.id.x()
  %group = call i32 @llvm.amdgcn.workgroup.id.y()
  %private = getelementptr inbounds i32, ptr addrspace(5) %array, i32 %thread
  store volatile i32 %group, ptr addrspace(5) %private, align 4
  %mine = getelementptr inbounds i32, ptr addrspace(3) @shared, i32 %thread
  store i32 %thread, ptr addrspace(3) %mine, align 4
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  %mirror = sub i32 127, %thread
  %theirs = getelementptr inbounds i32, ptr addrspace(3) @shared, i32 %mirror
  %other = load i32, ptr addrspace(3) %theirs, align 4
  %index = and i32 %thread, 3
  %factor.at = getelementptr inbounds i32, ptr addrspace(4) @factors, i32 %index
  %factor = load i32, ptr addrspace(4) %factor.at, align 4
  %kept = load volatile i32, ptr addrspace(5) %private, align 4
  %product = mul i32 %other, %factor
  %value = add i32 %product, %kept
  %dst = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %thread
  store i32 %value, ptr addrspace(1) %dst, align 4
  ret void
}

attributes #0 = { "amdgpu-flat-work-group-size"="128,128" }
