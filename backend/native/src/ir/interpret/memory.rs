//! Loads, stores and atomics on plain memory. Lanes take their turns in order.

use std::collections::BTreeMap;

use super::{Interpreter, JUNK, Result, dwords, lanes};
use crate::ir::{Access, Address, Atomic, Op, Space, Value};

/// Global memory has only what was mapped, and the other kinds start as junk.
#[derive(Clone, Default)]
pub struct Memory {
    /// Runs of bytes, by their first address.
    global: BTreeMap<u64, Vec<u8>>,
    lds: Vec<u8>,
    gds: Vec<u8>,
    private: BTreeMap<usize, Vec<u8>>,
}

const MAX_LOCAL_BYTES: usize = 128 << 10;

impl Memory {
    pub fn map_words(&mut self, address: u64, words: &[u32]) {
        self.global.insert(address, words.iter().flat_map(|word| word.to_le_bytes()).collect());
    }

    /// The words that were mapped at `address`, as they are now.
    pub fn words(&self, address: u64) -> Option<Vec<u32>> {
        Some(
            self.global
                .get(&address)?
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(u32::from_le_bytes)
                .collect(),
        )
    }

    fn bytes(&mut self, space: Space, lane: usize, address: u64, size: usize) -> Option<&mut [u8]> {
        let local = match space {
            Space::Lds => &mut self.lds,
            Space::Gds => &mut self.gds,
            Space::Private => self.private.entry(lane).or_default(),
            _ => {
                let (start, run) = self.global.range_mut(..=address).next_back()?;
                return run.get_mut((address - start) as usize..)?.get_mut(..size);
            }
        };
        let end = (address as usize + size).min(MAX_LOCAL_BYTES);
        local.resize(local.len().max(end), JUNK as u8);
        local.get_mut(address as usize..)?.get_mut(..size)
    }
}

/// `size` is 4 or 8 bytes.
fn update(atomic: Atomic, size: usize, old: u64, [data, expected]: [u64; 2]) -> Option<u64> {
    let signed = |number: &u64| (number << (64 - 8 * size)) as i64;
    Some(match atomic {
        Atomic::Swap => data,
        Atomic::CompareSwap if old == expected => data,
        Atomic::CompareSwap => old,
        Atomic::Add => old.wrapping_add(data),
        Atomic::Sub => old.wrapping_sub(data),
        Atomic::SMin => std::cmp::min_by_key(old, data, signed),
        Atomic::SMax => std::cmp::max_by_key(old, data, signed),
        Atomic::UMin => old.min(data),
        Atomic::UMax => old.max(data),
        Atomic::And => old & data,
        Atomic::Or => old | data,
        Atomic::Xor => old ^ data,
        Atomic::Increment if old >= data => 0,
        Atomic::Increment => old + 1,
        Atomic::Decrement if old == 0 || old > data => data,
        Atomic::Decrement => old - 1,
        _ => return None,
    })
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

impl Interpreter<'_> {
    /// Where the byte at `within` of an access lies. `None` is beyond the end of a buffer.
    fn locate(&self, access: &Access, address: Address, lane: usize, within: u32) -> Option<u64> {
        let [base, offset] = [address.base, address.offset].map(|value| self.number(value, lane));
        let constant = i64::from(access.offset) + i64::from(within);
        let narrow = u64::from(offset.wrapping_add_signed(constant) as u32);
        match access.space {
            Space::Global | Space::Flat => {
                Some(base.wrapping_add(offset).wrapping_add_signed(constant))
            }
            Space::Buffer => {
                let is_inside = narrow < self.row(address.base, 2)[lane].into();
                is_inside
                    .then(|| base % (1 << 48) + narrow + self.number(address.scalar_offset, lane))
            }
            _ => Some(narrow),
        }
    }

    pub(super) fn access(&mut self, value: Value) -> Result<()> {
        let (inst, args) = (self.shader[value], self.shader.args(value));
        let (access, address) = (self.shader.access(value), Address::from_args(args));
        if access.formatted || access.indexed {
            return Err("the interpreter lacks formats and strides".into());
        }
        let size = usize::from(access.size);
        // An atomic is one piece, and any other access goes dword by dword.
        let (piece, count) = match access.second {
            _ if inst.op == Op::Atomic => (size, 1),
            Some(_) => (4, 2),
            None => (size.min(4), size.div_ceil(4)),
        };
        let data = args.get(Address::ARGUMENTS).copied().unwrap_or(Value::UNDEF);
        let mut given = Vec::new();
        for lane in lanes(self.active) {
            given.clear();
            let rows = 0..dwords(self.shader[data].ty);
            given.extend(rows.flat_map(|dword| self.row(data, dword)[lane].to_le_bytes()));
            let given = |index| given.chunks(piece).nth(index).map_or(0, little_endian);
            for index in 0..count {
                let within = index as u32 * access.second.map_or(4, u32::from);
                let mut nowhere = [0; 8];
                let bytes = match self.locate(access, address, lane, within) {
                    None => &mut nowhere[..piece],
                    Some(at) => (self.memory.bytes(access.space, lane, at, piece))
                        .ok_or_else(|| format!("lane {lane} touches {at:#x}, where nothing is"))?,
                };
                let old = little_endian(bytes);
                let new = match inst.op {
                    Op::Load => old,
                    Op::Store => given(index),
                    _ => update(access.atomic, size, old, [given(0), given(1)])
                        .ok_or("the interpreter lacks this atomic")?,
                };
                bytes.copy_from_slice(&new.to_le_bytes()[..piece]);
                if inst.op == Op::Atomic {
                    self.set_number(value, lane, old);
                } else if index < dwords(inst.ty) {
                    self.rows[self.first_row[value.index()] + index][lane] = old as u32;
                }
            }
        }
        Ok(())
    }
}
