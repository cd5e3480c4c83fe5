//! Untyped loads and stores of every width, whatever kind of memory they address.

use crate::Fault;
use crate::machine::{Location, Machine};
use crate::value::Value;

/// Each width's names, its size in bytes, and whether a load extends its sign.
const WIDTHS: [(&[&str], usize, bool); 10] = [
    (&["u8", "b8", "ubyte", "byte"], 1, false),
    (&["i8", "sbyte"], 1, true),
    (&["u16", "b16", "ushort", "short"], 2, false),
    (&["i16", "sshort"], 2, true),
    (&["b32", "dword"], 4, false),
    (&["b64", "dwordx2"], 8, false),
    (&["b96", "dwordx3"], 12, false),
    (&["b128", "dwordx4"], 16, false),
    (&["b256", "dwordx8"], 32, false),
    (&["b512", "dwordx16"], 64, false),
];

/// Gives the location of `size` bytes at an offset into the access. Each dword is located and checked alone.
pub(super) type Locate<'a> = &'a dyn Fn(u32, usize) -> Location;

#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub bytes: usize,
    signed: bool,
    /// The position of the register's half, for the `d16` forms.
    half: Option<u32>,
}

impl Transfer {
    /// Reads the end of a mnemonic: `dwordx2`, `d16_hi_u8`, `short_d16`.
    pub fn named(suffix: &str) -> Option<Transfer> {
        let (half, width) = match [("d16_hi", 16), ("d16", 0)]
            .into_iter()
            .find(|(marker, _)| suffix.contains(marker))
        {
            Some((marker, shift)) => (Some(shift), suffix.replace(marker, "")),
            None => (None, suffix.into()),
        };
        let &(_, bytes, signed) =
            WIDTHS.iter().find(|(names, ..)| names.contains(&width.trim_matches('_')))?;
        Some(Transfer { bytes, signed, half })
    }

    pub fn registers(self) -> usize {
        self.bytes.div_ceil(4)
    }

    /// Reads what goes into one register.
    pub fn read_part(self, machine: &Machine, part: usize, locate: Locate) -> Result<Value, Fault> {
        let size = self.bytes.min(4);
        let value = machine.load(locate(4 * part as u32, size), size)?;
        Ok(if self.signed { value.sign_extended(8 * size as u32) } else { value })
    }

    pub fn load(
        self,
        machine: &mut Machine,
        first: usize,
        lane: usize,
        locate: Locate,
    ) -> Result<(), Fault> {
        for part in 0..self.registers() {
            let value = self.read_part(machine, part, locate)?;
            let merged = self.half.map_or(value, |shift| {
                machine.wave.vector(first, 1, lane).with_field(shift, 16, value)
            });
            machine.wave.set_vector(first + part, 1, lane, merged);
        }
        Ok(())
    }

    pub fn store(
        self,
        machine: &mut Machine,
        first: usize,
        lane: usize,
        locate: Locate,
    ) -> Result<(), Fault> {
        let size = self.bytes.min(4);
        (0..self.registers()).try_for_each(|part| {
            let value = machine
                .wave
                .vector(first + part, 1, lane)
                .field(self.half.unwrap_or(0), 8 * size as u32);
            machine.store(locate(4 * part as u32, size), size, value)
        })
    }
}
