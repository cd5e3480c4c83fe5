//! Sets up waves as the hardware does, from the launch registers and a test's arguments.
//!
//! A value that the registers do not ask for is not loaded, so launch data that disagrees with the code ends in
//! an undefined value or an unallocated register.

use crate::memory::{Bytes, SCRATCH_ADDRESS};
use crate::value::{Value, low_bits, set_bits};
use crate::wave::{EXEC, FloatMode, GENERAL_SGPRS, TTMP, Wave, whole_quads};
use crate::{BufferDescriptor, Error, Generation, Program, Target};

/// How many VGPRs each bit of `SPI_PS_INPUT_ADDR` stands for.
pub(crate) const PIXEL_INPUT_VGPRS: [usize; 16] = [2, 2, 2, 3, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1];

/// What a pixel shader finds after its user SGPRs, and must put in M0 to interpolate.
pub(crate) const PRIMITIVE_MASK: u64 = 0x0000_0a80;

/// What the compiler says about a shader.
#[derive(Clone, Debug)]
pub struct Launch {
    pub stage: Stage,
    /// The address of the first instruction.
    pub entry: u64,
    pub rsrc1: u32,
    pub rsrc2: u32,
    pub lds_bytes: u32,
    pub gds_bytes: u32,
    pub scratch_bytes_per_lane: u32,
}

/// The hardware stage, which decides what the registers hold at first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// User SGPRs, then the system values that RSRC2 enables.
    Compute,
    /// Like `Compute`, with the user SGPRs that `kernel_code_properties` asks for.
    Kernel { code_properties: u16 },
    /// User SGPRs and the primitive mask, with VGPRs as `SPI_PS_INPUT_ENA` and `SPI_PS_INPUT_ADDR` lay them out.
    Pixel { input_enable: u32, input_address: u32 },
    /// A vertex, tessellation or geometry stage. The arguments give every register, system values included.
    Geometry,
}

/// One channel of an attribute of the primitive: its value at vertex 0, and the steps to vertices 1 and 2.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attribute {
    pub p0: f32,
    pub p10: f32,
    pub p20: f32,
}

/// What the driver and the draw or dispatch supply.
#[derive(Clone, Debug)]
pub struct Arguments {
    pub workgroup_size: [usize; 3],
    pub workgroup_id: [u32; 3],
    /// Loaded from s0 upwards. Kernels ignore it.
    pub user_sgprs: Vec<u32>,
    /// Scalar registers that differ between the waves of a `Geometry` stage: the register, and each wave's value.
    pub wave_sgprs: Vec<(usize, Vec<u32>)>,
    /// For `Pixel` and `Geometry` stages, each thread's value of v0, v1 and so on.
    pub vgprs: Vec<Vec<u32>>,
    pub kernarg_address: u64,
    pub dispatch_packet_address: u64,
    pub attributes: Vec<[Attribute; 4]>,
    /// Pixels that start inactive and exist only to complete their quads.
    pub helper_threads: Vec<usize>,
    /// The shader returns values to code that would follow it, so it may run off its end.
    pub has_epilogue: bool,
    pub step_limit: u64,
    /// LDS and scratch start as zeros, to tell a shader's own uninitialised reads from a compiler's.
    pub clears_memory: bool,
    /// Set by [`crate::draw`], which stands in for the hardware around the stage.
    pub fixed_function: Option<FixedFunction>,
}

/// With this, undefined bits pass through exports and attributes, and fail only where they are used.
#[derive(Clone, Debug, Default)]
pub struct FixedFunction {
    /// P0, P10 and P20 of each channel, in place of [`Arguments::attributes`].
    pub(crate) attributes: Vec<[[Value; 3]; 4]>,
}

impl Arguments {
    pub(crate) fn fresh_memory(&self, size: usize) -> Bytes {
        if self.clears_memory { Bytes::known(&vec![0; size]) } else { Bytes::unknown(size) }
    }
}

impl Default for Arguments {
    fn default() -> Self {
        Arguments {
            workgroup_size: [64, 1, 1],
            workgroup_id: [0; 3],
            user_sgprs: Vec::new(),
            wave_sgprs: Vec::new(),
            vgprs: Vec::new(),
            kernarg_address: 0,
            dispatch_packet_address: 0,
            attributes: Vec::new(),
            helper_threads: Vec::new(),
            has_epilogue: false,
            step_limit: 1_000_000,
            clears_memory: false,
            fixed_function: None,
        }
    }
}

fn word(bits: impl Into<u64>) -> Value {
    Value::known(bits.into())
}

fn pointer(address: u64) -> Vec<Value> {
    vec![word(address as u32), word(address >> 32)]
}

impl Launch {
    /// How many user SGPRs the hardware loads.
    pub fn user_sgpr_count(&self, target: Target) -> usize {
        let has_sixth_bit =
            matches!(self.stage, Stage::Pixel { .. }) && target.generation >= Generation::Gfx9;
        (self.rsrc2 >> 1 & 31 | if has_sixth_bit { (self.rsrc2 >> 27 & 1) << 5 } else { 0 })
            as usize
    }

    fn enables(&self, rsrc2_bit: u32) -> bool {
        self.rsrc2 >> rsrc2_bit & 1 != 0
    }

    pub(crate) fn waves(
        &self,
        program: &Program,
        arguments: &Arguments,
    ) -> Result<Vec<Wave>, Error> {
        let threads: usize = arguments.workgroup_size.iter().product();
        if !(1..=1024).contains(&threads) {
            return Err(Error::Launch(format!("a workgroup cannot have {threads} threads")));
        }
        let count = threads.div_ceil(program.target.wave_size);
        (0..count)
            .map(|index| self.wave(program, arguments, index, threads).map_err(Error::Launch))
            .collect()
    }

    fn wave(
        &self,
        program: &Program,
        arguments: &Arguments,
        index: usize,
        threads: usize,
    ) -> Result<Wave, String> {
        let target = program.target;
        let mut wave = self.allocate(program, index)?;
        wave.scratch = arguments.fresh_memory(wave.scratch.size());
        let first_thread = wave.thread(0);
        let mut exec = low_bits((threads - first_thread).min(target.wave_size) as u32);
        for lane in
            arguments.helper_threads.iter().filter_map(|thread| thread.checked_sub(first_thread))
        {
            exec &= !1u64.checked_shl(lane as u32).unwrap_or(0);
        }
        wave.set_scalar(EXEC, target.mask_registers(), word(exec));

        let mut sgprs = self.user_sgprs(&wave, arguments)?;
        match self.stage {
            Stage::Compute | Stage::Kernel { .. } => {
                self.load_workgroup_ids(&mut wave, arguments, threads, &mut sgprs);
                self.load_local_ids(&mut wave, arguments, exec)?;
            }
            Stage::Pixel { input_enable, input_address } => {
                sgprs.push(word(PRIMITIVE_MASK));
                load_vgprs(
                    &mut wave,
                    arguments,
                    whole_quads(exec),
                    pixel_inputs(input_enable, input_address)?,
                )?;
            }
            Stage::Geometry => {
                load_vgprs(&mut wave, arguments, exec, 0..arguments.vgprs.len())?;
                // A primitive shader has a count of vertices and one of primitives, and no mask.
                if arguments.fixed_function.is_some() {
                    wave.set_scalar(EXEC, target.mask_registers(), Value::unknown(64));
                }
            }
        }
        if self.enables(0) && target.generation < Generation::Gfx11 {
            sgprs.push(word(wave.scratch_offset()));
        }
        let per_wave = arguments
            .wave_sgprs
            .iter()
            .filter_map(|(at, values)| Some((*at, word(*values.get(index)?))));
        for (register, value) in sgprs.into_iter().enumerate().chain(per_wave) {
            // Drivers may load arguments that the code neither reads nor allocates.
            if register < wave.allocated_sgprs {
                wave.set_scalar(register, 1, value);
            }
        }
        Ok(wave)
    }

    fn allocate(&self, program: &Program, index: usize) -> Result<Wave, String> {
        let target = program.target;
        let vgprs = ((self.rsrc1 & 63) as usize + 1) * if target.wave_size == 32 { 8 } else { 4 };
        let sgprs = if target.generation >= Generation::Gfx10 {
            GENERAL_SGPRS
        } else {
            // VCC is the top pair of the allocation.
            (((self.rsrc1 >> 6 & 15) as usize + 1) * 8 - if program.uses_vcc { 2 } else { 0 })
                .min(GENERAL_SGPRS)
        };
        let per_lane =
            if self.enables(0) { self.scratch_bytes_per_lane.next_multiple_of(4) } else { 0 };
        let mode = FloatMode::new((self.rsrc1 >> 12) as u8).map_err(|fault| fault.to_string())?;
        Ok(Wave::new(target, index, mode, sgprs, vgprs, per_lane as usize * target.wave_size))
    }

    fn user_sgprs(&self, wave: &Wave, arguments: &Arguments) -> Result<Vec<Value>, String> {
        let mut sgprs = match self.stage {
            Stage::Kernel { code_properties } => {
                self.kernel_sgprs(wave.target, arguments, code_properties)?
            }
            _ => arguments.user_sgprs.iter().copied().map(word).collect(),
        };
        if self.stage != Stage::Geometry {
            let loaded = self.user_sgpr_count(wave.target);
            if sgprs.len() > loaded {
                return Err(format!(
                    "there are {} user SGPRs, but RSRC2 loads {loaded}",
                    sgprs.len()
                ));
            }
            sgprs.resize(loaded, Value::unknown(32));
        }
        Ok(sgprs)
    }

    fn kernel_sgprs(
        &self,
        target: Target,
        arguments: &Arguments,
        properties: u16,
    ) -> Result<Vec<Value>, String> {
        if (properties >> 10 & 1 != 0) != (target.wave_size == 32) {
            return Err(format!("the kernel's properties do not ask for {target}"));
        }
        let (queue, dispatch_id) = (vec![Value::unknown(32); 2], pointer(0));
        let in_order = [
            BufferDescriptor::scratch(target).0.map(word).to_vec(),
            pointer(arguments.dispatch_packet_address),
            queue,
            pointer(arguments.kernarg_address),
            dispatch_id,
            pointer(SCRATCH_ADDRESS),
            vec![word(self.scratch_bytes_per_lane)],
        ];
        Ok(set_bits(u64::from(properties & 0x7f)).flat_map(|bit| in_order[bit].clone()).collect())
    }

    fn load_workgroup_ids(
        &self,
        wave: &mut Wave,
        arguments: &Arguments,
        threads: usize,
        sgprs: &mut Vec<Value>,
    ) {
        let ids = [0, 1, 2]
            .map(|axis| self.enables(7 + axis as u32).then(|| word(arguments.workgroup_id[axis])));
        if wave.target.generation >= Generation::Gfx12 {
            let [x, y, z] = arguments.workgroup_id.map(word);
            wave.set_scalar(TTMP + 9, 1, x);
            wave.set_scalar(TTMP + 7, 1, y.with_field(16, 16, z));
            wave.set_scalar(
                TTMP + 8,
                1,
                Value::unknown(32).with_field(25, 5, word(wave.index as u64)),
            );
        } else {
            sgprs.extend(ids.into_iter().flatten());
        }
        if self.enables(10) {
            let index = wave.index as u64;
            let waves = threads.div_ceil(wave.target.wave_size) as u64;
            let index_again =
                if wave.target.generation >= Generation::Gfx10 { index << 20 } else { 0 };
            sgprs.push(word(u64::from(index == 0) << 31 | index_again | index << 6 | waves));
        }
    }

    fn load_local_ids(
        &self,
        wave: &mut Wave,
        arguments: &Arguments,
        exec: u64,
    ) -> Result<(), String> {
        let axes = (self.rsrc2 >> 11 & 3) as usize + 1;
        if axes > 3 {
            return Err("RSRC2 asks for four local ids".into());
        }
        let [width, height, _] = arguments.workgroup_size;
        for lane in set_bits(exec) {
            let thread = wave.thread(lane);
            let ids = [thread % width, thread / width % height, thread / width / height]
                .map(|id| id as u64);
            if wave.target.generation >= Generation::Gfx11 {
                let packed = (0..axes).map(|axis| ids[axis] << (10 * axis)).sum::<u64>();
                wave.set_vector(0, 1, lane, word(packed));
            } else {
                (0..axes).for_each(|axis| wave.set_vector(axis, 1, lane, word(ids[axis])));
            }
        }
        Ok(())
    }
}

/// The VGPRs that are loaded: every addressed input takes its place, but only an enabled one gets a value.
fn pixel_inputs(enable: u32, address: u32) -> Result<Vec<usize>, String> {
    if enable & 0x7f == 0 {
        return Err("a pixel shader hangs unless it enables an interpolant".into());
    }
    if enable & !address != 0 {
        return Err(format!(
            "the enabled pixel inputs {enable:#x} are not among the addressed ones, {address:#x}"
        ));
    }
    let owners = set_bits(u64::from(address & 0xffff))
        .flat_map(|input| vec![input; PIXEL_INPUT_VGPRS[input]]);
    Ok(owners
        .enumerate()
        .filter(|(_, input)| enable >> input & 1 != 0)
        .map(|(register, _)| register)
        .collect())
}

fn load_vgprs(
    wave: &mut Wave,
    arguments: &Arguments,
    lanes: u64,
    registers: impl IntoIterator<Item = usize>,
) -> Result<(), String> {
    for register in registers {
        let Some(values) = arguments.vgprs.get(register) else { continue };
        wave.check_allocation(0, register + 1).map_err(|fault| format!("input {fault}"))?;
        for lane in set_bits(lanes) {
            if let Some(&value) = values.get(wave.thread(lane)) {
                wave.set_vector(register, 1, lane, word(value));
            }
        }
    }
    Ok(())
}
