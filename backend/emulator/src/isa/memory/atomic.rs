//! Read-modify-write operations, whatever kind of memory they address. Lanes take their turns lowest first.

use crate::Fault;
use crate::isa::alu::operation::types::*;
use crate::isa::alu::operation::{Kind, Type};
use crate::machine::{Location, Machine};
use crate::value::Value;
use crate::wave::Wave;

#[derive(Clone, Copy, PartialEq)]
enum Update {
    Swap,
    CompareSwap,
    Add,
    Subtract,
    SubtractFrom,
    SubtractClamped,
    Min,
    Max,
    And,
    Or,
    Xor,
    Increment,
    Decrement,
}

/// Each name, with the kind of number that it implies when no type follows it.
const UPDATES: [(&[&str], Update, Kind); 17] = [
    (&["swap", "wrxchg", "storexchg"], Update::Swap, Kind::Bits),
    (&["cmpswap", "cmpst", "cmpstore"], Update::CompareSwap, Kind::Bits),
    (&["add"], Update::Add, Kind::Unsigned),
    (&["sub"], Update::Subtract, Kind::Unsigned),
    (&["rsub"], Update::SubtractFrom, Kind::Unsigned),
    (&["csub", "sub_clamp"], Update::SubtractClamped, Kind::Unsigned),
    (&["umin", "min"], Update::Min, Kind::Unsigned),
    (&["umax", "max"], Update::Max, Kind::Unsigned),
    (&["smin"], Update::Min, Kind::Signed),
    (&["smax"], Update::Max, Kind::Signed),
    (&["fmin"], Update::Min, Kind::Float),
    (&["fmax"], Update::Max, Kind::Float),
    (&["and"], Update::And, Kind::Bits),
    (&["or"], Update::Or, Kind::Bits),
    (&["xor"], Update::Xor, Kind::Bits),
    (&["inc"], Update::Increment, Kind::Unsigned),
    (&["dec"], Update::Decrement, Kind::Unsigned),
];

#[derive(Clone, Copy)]
pub(super) struct Atomic {
    update: Update,
    value_type: Type,
}

impl Atomic {
    /// Reads the end of a mnemonic: `smin_x2`, `min_i64`, `add_uint`.
    pub fn named(suffix: &str) -> Option<Atomic> {
        let find = |stem| UPDATES.iter().find(|(names, ..)| names.contains(&stem));
        if let Some(&(_, update, kind)) = find(suffix) {
            return Some(Atomic { update, value_type: Type { kind, width: 32 } });
        }
        let (stem, type_name) = suffix.rsplit_once('_')?;
        let &(_, update, kind) = find(stem)?;
        let value_type = match type_name {
            "x2" => Type { kind, width: 64 },
            "uint" => U32,
            "int" => I32,
            "flt" => F32,
            _ => [B32, B64, U32, U64, I32, I64, F32, F64]
                .into_iter()
                .find(|known| known.name() == type_name)?,
        };
        let suits_floats = matches!(update, Update::Add | Update::Min | Update::Max);
        (value_type.kind != Kind::Float || suits_floats).then_some(Atomic { update, value_type })
    }

    pub fn registers(self) -> usize {
        self.value_type.registers()
    }

    pub fn compares(self) -> bool {
        self.update == Update::CompareSwap
    }

    /// How many registers hold the data and, after it, the value to compare with.
    pub fn data_registers(self) -> usize {
        self.registers() * (1 + usize::from(self.compares()))
    }

    /// Reads the data and the value to compare with from consecutive registers.
    pub fn operands(self, wave: &Wave, first: usize, lane: usize) -> [Value; 2] {
        let count = self.registers();
        [
            wave.vector(first, count, lane),
            if self.compares() { wave.vector(first + count, count, lane) } else { Value::ZERO },
        ]
    }

    /// Updates memory, and gives the old value.
    pub fn apply(
        self,
        machine: &mut Machine,
        location: Location,
        operands: [Value; 2],
    ) -> Result<Value, Fault> {
        let size = 4 * self.registers();
        if let Location::Global(address) | Location::Lds(address) | Location::Gds(address) =
            location
            && !address.is_multiple_of(size as u64)
        {
            return Err(Fault::Misaligned(address));
        }
        machine.world.memory.watch.act_atomically();
        let old = machine.load(location, size)?;
        machine.store(location, size, self.combine(old, operands))?;
        Ok(old)
    }

    pub fn combine(self, old: Value, [data, expected]: [Value; 2]) -> Value {
        let t = self.value_type;
        let (a, b) = (t.to_integer(old.bits), t.to_integer(data.bits));
        let real = |function: fn(f64, f64) -> f64| {
            t.encode(function(t.to_real(old.bits), t.to_real(data.bits))).into()
        };
        let bits: i128 = match self.update {
            Update::Swap => return data,
            _ if old.undefined | data.undefined | expected.undefined != 0 => {
                return Value::unknown(t.width);
            }
            Update::CompareSwap => return if old == expected { data } else { old },
            Update::Add if t.kind == Kind::Float => real(|a, b| a + b),
            Update::Min if t.kind == Kind::Float => real(f64::min),
            Update::Max if t.kind == Kind::Float => real(f64::max),
            Update::Add => a + b,
            Update::Subtract => a - b,
            Update::SubtractFrom => b - a,
            Update::SubtractClamped => (a - b).max(0),
            Update::Min => a.min(b),
            Update::Max => a.max(b),
            Update::And => a & b,
            Update::Or => a | b,
            Update::Xor => a ^ b,
            Update::Increment if a >= b => 0,
            Update::Increment => a + 1,
            Update::Decrement if a == 0 || a > b => b,
            Update::Decrement => a - 1,
        };
        Value::known(bits as u64).field(0, t.width)
    }
}
