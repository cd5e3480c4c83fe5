//! The registers of one wave.
//!
//! Named registers live in the scalar file, after the general ones. Accessors do not check the allocation:
//! the scheduler has compared it with every register that the instruction names.

use crate::memory::Bytes;
use crate::value::{Value, set_bits};
use crate::{Fault, Sink, Target};

pub(crate) const GENERAL_SGPRS: usize = 106;
pub(crate) const VCC: usize = 106;
pub(crate) const TTMP: usize = 108;
pub(crate) const M0: usize = 124;
pub(crate) const EXEC: usize = 126;
pub(crate) const FLAT_SCRATCH: usize = 128;
const SCALAR_FILE: usize = 130;

/// The low byte of the MODE register: rounding in the low four bits, and denormals above them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FloatMode(u8);

impl FloatMode {
    pub fn new(bits: u8) -> Result<FloatMode, Fault> {
        match bits & 15 {
            0 | 0xc => Ok(FloatMode(bits)),
            _ => Err(Fault::NotModelled(
                "rounding other than to nearest even, or of halves towards zero".into(),
            )),
        }
    }

    pub fn bits(self) -> u8 {
        self.0
    }

    /// Whether floats of this width are rounded towards zero.
    pub fn truncates(self, width: u32) -> bool {
        width != 32 && self.0 & 0xc != 0
    }

    pub fn flushes_inputs(self, width: u32) -> bool {
        self.0 & (if width == 32 { 0x10 } else { 0x40 }) == 0
    }

    pub fn flushes_outputs(self, width: u32) -> bool {
        self.0 & (if width == 32 { 0x20 } else { 0x80 }) == 0
    }
}

#[derive(Debug)]
pub(crate) struct Wave {
    pub target: Target,
    /// The wave's position in its workgroup.
    pub index: usize,
    pub scc: Value,
    pub mode: FloatMode,
    pub scratch: Bytes,
    pub allocated_sgprs: usize,
    /// How many barriers the wave has arrived at.
    pub barriers: u64,
    sgprs: [Value; SCALAR_FILE],
    vgprs: Vec<[Value; 64]>,
}

impl Wave {
    /// A wave in which everything is undefined.
    pub fn new(
        target: Target,
        index: usize,
        mode: FloatMode,
        sgprs: usize,
        vgprs: usize,
        scratch: usize,
    ) -> Wave {
        Wave {
            target,
            index,
            scc: Value::unknown(1),
            mode,
            scratch: Bytes::unknown(scratch),
            allocated_sgprs: sgprs,
            barriers: 0,
            sgprs: [Value::unknown(32); SCALAR_FILE],
            vgprs: vec![[Value::unknown(32); 64]; vgprs],
        }
    }

    /// Fails unless the first `sgprs` and `vgprs` registers are allocated.
    pub fn check_allocation(&self, sgprs: usize, vgprs: usize) -> Result<(), Fault> {
        for (file, needed, allocated) in
            [('s', sgprs, self.allocated_sgprs), ('v', vgprs, self.vgprs.len())]
        {
            if needed > allocated {
                return Err(Fault::RegisterNotAllocated { file, register: needed - 1, allocated });
            }
        }
        Ok(())
    }

    /// Reads one register or a pair.
    pub fn scalar(&self, first: usize, count: usize) -> Value {
        if count == 1 {
            self.sgprs[first]
        } else {
            self.sgprs[first].with_field(32, 32, self.sgprs[first + 1])
        }
    }

    pub fn set_scalar(&mut self, first: usize, count: usize, value: Value) {
        for part in 0..count {
            self.sgprs[first + part] = value.field(32 * part as u32, 32);
        }
    }

    /// Reads one lane of one register or of a pair.
    pub fn vector(&self, first: usize, count: usize, lane: usize) -> Value {
        let low = self.vgprs[first][lane];
        if count == 1 { low } else { low.with_field(32, 32, self.vgprs[first + 1][lane]) }
    }

    pub fn set_vector(&mut self, first: usize, count: usize, lane: usize, value: Value) {
        for part in 0..count {
            self.vgprs[first + part][lane] = value.field(32 * part as u32, 32);
        }
    }

    /// Reads a register or pair that holds one bit for each lane.
    pub fn mask(&self, first: usize) -> Value {
        self.scalar(first, self.target.mask_registers())
    }

    pub fn exec(&self) -> Result<u64, Fault> {
        self.mask(EXEC).require(Sink::Exec)
    }

    pub fn active_lanes(&self) -> Result<impl Iterator<Item = usize> + use<>, Fault> {
        self.exec().map(set_bits)
    }

    pub fn descriptor<const WORDS: usize>(&self, first: usize) -> Result<[u32; WORDS], Fault> {
        let mut words = [0; WORDS];
        for (word, register) in words.iter_mut().zip(&self.sgprs[first..]) {
            *word = register.require(Sink::Descriptor)? as u32;
        }
        Ok(words)
    }

    /// The index in the workgroup of the thread that a lane runs.
    pub fn thread(&self, lane: usize) -> usize {
        self.index * self.target.wave_size + lane
    }

    pub fn allocated_vgprs(&self) -> usize {
        self.vgprs.len()
    }

    /// Where this wave's scratch starts within the workgroup's.
    pub fn scratch_offset(&self) -> u64 {
        (self.index * self.scratch.size()) as u64
    }
}

/// Widens a mask to every quad that it touches.
pub(crate) fn whole_quads(mask: u64) -> u64 {
    ((mask | mask >> 1 | mask >> 2 | mask >> 3) & 0x1111_1111_1111_1111) * 15
}
