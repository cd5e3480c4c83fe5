; Bytes and shorts through 32-bit constant pointers: per lane, per lane at a dword, and uniform.
; Correct: lane i stores signed byte i + unsigned short 2 * i + unsigned byte 7 of the table.
define amdgpu_cs void @main(ptr addrspace(1) inreg %out, ptr addrspace(6) inreg %table, i32 %lane) #0 {
  %byte.at = getelementptr inbounds i8, ptr addrspace(6) %table, i32 %lane
  %byte = load i8, ptr addrspace(6) %byte.at, align 1, !invariant.load !0
  %short.at = getelementptr inbounds i32, ptr addrspace(6) %table, i32 %lane
  %short = load i16, ptr addrspace(6) %short.at, align 4, !invariant.load !0
  %shared.at = getelementptr inbounds i8, ptr addrspace(6) %table, i32 7
  %shared = load i8, ptr addrspace(6) %shared.at, align 1, !invariant.load !0
  %a = sext i8 %byte to i32
  %b = zext i16 %short to i32
  %c = zext i8 %shared to i32
  %partial = add i32 %a, %b
  %value = add i32 %partial, %c
  %dst = getelementptr inbounds i32, ptr addrspace(1) %out, i32 %lane
  store i32 %value, ptr addrspace(1) %dst, align 4
  ret void
}

attributes #0 = { "amdgpu-32bit-address-high-bits"="0xffff8000" }
!0 = !{}
