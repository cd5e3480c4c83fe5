//! Global memory, scratch, LDS and buffers.

use wavesmith_emulator::{BufferDescriptor, Generation, Target};

use crate::{IN, check_threads, noise, targets_from};

#[test]
fn narrow_and_wide_loads_extend_and_order_their_bytes() {
    let body = "
        %byte.at = getelementptr i8, ptr addrspace(1) %in, i32 %lane
        %byte = load i8, ptr addrspace(1) %byte.at
        %short.at = getelementptr i16, ptr addrspace(1) %in, i32 %lane
        %short = load i16, ptr addrspace(1) %short.at
        %row.at = getelementptr <4 x i32>, ptr addrspace(1) %in, i32 %lane
        %row = load <4 x i32>, ptr addrspace(1) %row.at
        %signed = sext i8 %byte to i32
        %unsigned = zext i16 %short to i32
        %mixed = call i32 @llvm.vector.reduce.xor(<4 x i32> %row)
        %sum = add i32 %signed, %unsigned
        %result = add i32 %sum, %mixed";
    let input = noise(256);
    for target in Target::ALL {
        check_threads(target, 64, "", body, &input, |lane| {
            let lane = lane as usize;
            let (byte, short) = (
                input[lane / 4].to_le_bytes()[lane % 4],
                input[lane / 2] >> (lane % 2 * 16) & 0xffff,
            );
            let mixed = input[4 * lane..][..4].iter().fold(0, |mixed, word| mixed ^ word);
            (byte as i8 as u32).wrapping_add(short).wrapping_add(mixed)
        });
    }
}

#[test]
fn each_lane_of_each_wave_has_its_own_scratch() {
    let body = "
        %array = alloca [200 x i16], addrspace(5)
        br label %fill
      fill:
        %k = phi i32 [ 0, %entry ], [ %next, %fill ]
        %write.at = getelementptr inbounds i16, ptr addrspace(5) %array, i32 %k
        %item = mul i32 %k, %lane
        %short = trunc i32 %item to i16
        store volatile i16 %short, ptr addrspace(5) %write.at
        %next = add i32 %k, 1
        %full = icmp eq i32 %next, 200
        br i1 %full, label %read, label %fill
      read:
        call void @llvm.amdgcn.s.barrier()
        %index = sub i32 199, %lane
        %read.at = getelementptr inbounds i16, ptr addrspace(5) %array, i32 %index
        %found = load volatile i16, ptr addrspace(5) %read.at
        %result = zext i16 %found to i32";
    for target in Target::ALL {
        check_threads(target, 128, "", body, &[0], |lane| (199 - lane) * lane);
    }
}

#[test]
fn atomics_return_the_old_value_and_leave_the_new() {
    type Update = fn(u32, u32) -> u32;
    let updates: [(&str, Update); 10] = [
        ("xchg", |_, data| data),
        ("add", u32::wrapping_add),
        ("sub", u32::wrapping_sub),
        ("and", |old, data| old & data),
        ("xor", |old, data| old ^ data),
        ("min", |old, data| (old as i32).min(data as i32) as u32),
        ("umax", u32::max),
        ("nand", |old, data| !(old & data)),
        ("uinc_wrap", |old, data| if old >= data { 0 } else { old + 1 }),
        ("udec_wrap", |old, data| if old == 0 || old > data { data } else { old - 1 }),
    ];
    let input = noise(64);
    for (space, base) in [(1, "%in"), (3, "@shared")] {
        let mut body = format!(
            "%from = getelementptr i32, ptr addrspace(1) %in, i32 %lane
            %seed = load i32, ptr addrspace(1) %from
            %at = getelementptr i32, ptr addrspace({space}) {base}, i32 %lane
            store volatile i32 %lane, ptr addrspace({space}) %at
            %hash0 = mul i32 %seed, 1\n"
        );
        for (index, (name, _)) in updates.iter().enumerate() {
            body += &format!(
                "%old{index} = atomicrmw {name} ptr addrspace({space}) %at, i32 %hash{index} syncscope(\"agent\") monotonic
                %scaled{index} = mul i32 %hash{index}, 31
                %hash{} = add i32 %scaled{index}, %old{index}\n",
                index + 1
            );
        }
        body += &format!(
            "%last = load volatile i32, ptr addrspace({space}) %at\n%result = xor i32 %last, %hash10"
        );
        for target in Target::ALL {
            check_threads(
                target,
                64,
                "@shared = internal addrspace(3) global [64 x i32] poison",
                &body,
                &input,
                |lane| {
                    let (last, hash) = updates.iter().fold(
                        (lane, input[lane as usize]),
                        |(old, hash), (_, update)| {
                            (update(old, hash), hash.wrapping_mul(31).wrapping_add(old))
                        },
                    );
                    last ^ hash
                },
            );
        }
    }
}

#[test]
fn flat_pointers_reach_lds_and_global_memory() {
    let body = "
        %local = getelementptr i32, ptr addrspace(3) @shared, i32 %lane
        store volatile i32 %lane, ptr addrspace(3) %local
        %flat.local = addrspacecast ptr addrspace(3) %local to ptr
        %flat.global = addrspacecast ptr addrspace(1) %in to ptr
        %is.odd = trunc i32 %lane to i1
        %either = select i1 %is.odd, ptr %flat.local, ptr %flat.global
        %result = load volatile i32, ptr %either";
    for target in targets_from(Generation::Gfx9) {
        let shared = "@shared = internal addrspace(3) global [64 x i32] poison";
        check_threads(
            target,
            64,
            shared,
            body,
            &[777],
            |lane| if lane % 2 == 1 { lane } else { 777 },
        );
    }
}

fn vector(descriptor: BufferDescriptor) -> String {
    format!("<4 x i32> <{}>", descriptor.0.map(|word| format!("i32 {word}")).join(", "))
}

#[test]
fn buffers_read_zero_out_of_range() {
    let input = noise(256);
    for target in Target::ALL {
        let raw = vector(BufferDescriptor::raw(target, IN, 100));
        let body = format!(
            "%offset = shl i32 %lane, 2
            %shifted = add i32 %offset, 8
            %vector = call i32 @llvm.amdgcn.raw.buffer.load.i32({raw}, i32 %shifted, i32 0, i32 0)
            %inside = call i32 @llvm.amdgcn.s.buffer.load.i32({raw}, i32 96, i32 0)
            %outside = call i32 @llvm.amdgcn.s.buffer.load.i32({raw}, i32 100, i32 0)
            %scalars = xor i32 %inside, %outside
            %result = xor i32 %vector, %scalars"
        );
        check_threads(target, 64, "", &body, &input, |lane| {
            input[24] ^ if lane < 23 { input[lane as usize + 2] } else { 0 }
        });

        let rows = vector(BufferDescriptor::structured(target, IN, 12, 10));
        let body = format!(
            "%result = call i32 @llvm.amdgcn.struct.buffer.load.i32({rows}, i32 %lane, i32 4, i32 0, i32 0)"
        );
        check_threads(target, 64, "", &body, &input, |lane| {
            if lane < 10 { input[3 * lane as usize + 1] } else { 0 }
        });
    }
}

/// The typed load takes its format from LLVM's printed name, and the other from the code in the descriptor.
#[test]
fn formatted_loads_convert_channels() {
    type Convert = fn(u32) -> u32;
    let formats: [(&str, usize, Convert); 6] = [
        ("8_8_8_8_UNORM", 2, |word| (f32::from((word >> 16) as u8) / 255.0).to_bits()),
        ("16_16_SINT", 1, |word| (word as i32 >> 16) as u32),
        ("16_16_SNORM", 0, |word| (f32::from(word as i16) / 32767.0).max(-1.0).to_bits()),
        ("2_10_10_10_UINT", 3, |word| word >> 30),
        ("8_8_USCALED", 3, |_| 1f32.to_bits()),
        ("32_UINT", 0, |word| word),
    ];
    let input = noise(64);
    for target in Target::ALL.into_iter().filter(|target| target.wave_size == 64) {
        for (name, channel, convert) in formats {
            let descriptor =
                BufferDescriptor::structured(target, IN, 4, 64).with_format(target, name).unwrap();
            let field = descriptor.0[3] >> 12 & 0x7f;
            // Before gfx10 an instruction holds the two parts of a format in the other order.
            let code = if target.generation < Generation::Gfx10 {
                field >> 3 | (field & 7) << 4
            } else {
                field
            };
            let address = format!("{}, i32 %lane, i32 0, i32 0", vector(descriptor));
            let body = format!(
                "%typed = call <4 x float> @llvm.amdgcn.struct.tbuffer.load.v4f32({address}, i32 {code}, i32 0)
                %described = call <4 x float> @llvm.amdgcn.struct.buffer.load.format.v4f32({address}, i32 0)
                %is.odd = trunc i32 %lane to i1
                %either = select i1 %is.odd, <4 x float> %typed, <4 x float> %described
                %channel = extractelement <4 x float> %either, i32 {channel}
                %result = bitcast float %channel to i32"
            );
            check_threads(target, 64, "", &body, &input, |lane| convert(input[lane as usize]));
        }
    }
}

#[test]
fn formatted_stores_convert_channels() {
    for target in Target::ALL {
        let descriptor = BufferDescriptor::structured(target, IN, 4, 64)
            .with_format(target, "8_8_8_8_UNORM")
            .unwrap();
        let address = format!("{}, i32 %lane, i32 0, i32 0, i32 0", vector(descriptor));
        let body = format!(
            "%number = uitofp i32 %lane to float
            %level = fdiv float %number, 255.0
            %colour = insertelement <4 x float> <float 2.0, float 0.0, float -1.0, float 0.25>, float %level, i32 1
            call void @llvm.amdgcn.struct.buffer.store.format.v4f32(<4 x float> %colour, {address})
            %result = call i32 @llvm.amdgcn.struct.buffer.load.i32({address})"
        );
        check_threads(target, 64, "", &body, &[0; 64], |lane| {
            u32::from_le_bytes([255, lane as u8, 0, 64])
        });
    }
}
