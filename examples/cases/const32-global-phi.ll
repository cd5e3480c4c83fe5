; A pointer walks a table that is defined in address space 6, until a limit or the table's end.
; Correct: lane i stores the first of {3, 7, 19, 31, 47, 53} that is above i, or else 53.
@limits = internal unnamed_addr addrspace(6) constant [6 x i32] [i32 3, i32 7, i32 19, i32 31, i32 47, i32 53], align 4

define amdgpu_cs void @main(ptr addrspace(1) inreg %out, i32 %lane) #0 {
entry:
  br label %search

search:
  %cursor = phi ptr addrspace(6) [ @limits, %entry ], [ %next, %search ]
  %limit = load i32, ptr addrspace(6) %cursor, align 4
  %next = getelementptr inbounds i32, ptr addrspace(6) %cursor, i32 1
  %is.above = icmp ugt i32 %limit, %lane
  %is.last = icmp eq ptr addrspace(6) %next, getelementptr inbounds (i32, ptr addrspace(6) @limits, i32 6)
  %stop = or i1 %is.above, %is.last
  br i1 %stop, label %exit, label %search

exit:
  %value = load i32, ptr addrspace(6) %cursor, align 4
  %dst = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %lane
  store i32 %value, ptr addrspace(1) %dst, align 4
  ret void
}

attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" }
