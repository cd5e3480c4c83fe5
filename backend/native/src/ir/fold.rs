//! Simplifies an instruction as it is built. Every rule looks at most two steps back.
//!
//! The rules for floats are in `fold_float`.

use super::fold_float::evaluate_float;
use super::{Builder, Compare, Float, Op, Shader, Type, Value, float_compare};

/// The result of an operation on constants of one dword. A boolean is 0 or 1.
pub fn evaluate(op: Op, imm: u32, args: [u32; 3]) -> Option<u32> {
    match op {
        Op::ICmp => Some(Compare::of(imm).holds(args[0], args[1]).into()),
        Op::Not => Some(args[0] ^ 1),
        Op::InRange => Some(args[0].min(imm - 1)),
        _ => evaluate_integer(op, args).or_else(|| evaluate_float(op, imm, args)),
    }
}

fn evaluate_integer(op: Op, [a, b, c]: [u32; 3]) -> Option<u32> {
    let (x, y) = (a as i32, b as i32);
    let or_none = |count: u32| if count == 32 { u32::MAX } else { count };
    Some(match op {
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::IAdd => a.wrapping_add(b),
        Op::ISub => a.wrapping_sub(b),
        Op::IMul => a.wrapping_mul(b),
        Op::UMulHi => ((u64::from(a) * u64::from(b)) >> 32) as u32,
        Op::SMulHi => ((i64::from(x) * i64::from(y)) >> 32) as u32,
        Op::Shl => a.wrapping_shl(b),
        Op::LShr => a.wrapping_shr(b),
        Op::AShr => x.wrapping_shr(b) as u32,
        Op::SMin => x.min(y) as u32,
        Op::SMax => x.max(y) as u32,
        Op::UMin => a.min(b),
        Op::UMax => a.max(b),
        Op::UBfe => a.wrapping_shr(b) & low_bits(c % 32),
        Op::SBfe if c % 32 == 0 => 0,
        Op::SBfe => (x.wrapping_shr(b) << (32 - c % 32) >> (32 - c % 32)) as u32,
        Op::BitCount => a.count_ones(),
        Op::BitReverse => a.reverse_bits(),
        Op::TrailingZeros => or_none(a.trailing_zeros()),
        Op::LeadingZeros => or_none(a.leading_zeros()),
        Op::LeadingSigns => or_none((a ^ (x >> 31) as u32).leading_zeros()),
        Op::UAddSat => a.saturating_add(b),
        Op::USubSat => a.saturating_sub(b),
        Op::BitSelect => a & b | !a & c,
        Op::Pack => a & 0xffff | b << 16,
        _ => return None,
    })
}

fn low_bits(count: u32) -> u32 {
    1u32.checked_shl(count).map_or(u32::MAX, |bit| bit - 1)
}

/// Every bit that a number up to `max` can have.
fn up_to(max: u64) -> u32 {
    low_bits(64 - max.leading_zeros())
}

impl Shader {
    /// The source, start and length of the bits that a value has in its own lowest ones.
    pub fn bit_field(&self, value: Value) -> Option<(Value, u32, u32)> {
        match (self[value].op, self.args(value)) {
            (Op::UBfe | Op::SBfe, &[source, start, length]) => {
                let (start, length) = (self.constant(start)? % 32, self.constant(length)? % 32);
                (start + length <= 32).then_some((source, start, length))
            }
            (Op::LShr | Op::AShr, &[source, start]) => {
                self.constant(start).map(|start| (source, start % 32, 32 - start % 32))
            }
            (Op::And, &[source, mask]) => Some((source, 0, self.constant(mask)?.trailing_ones())),
            _ => None,
        }
    }
}

impl Builder {
    pub(super) fn fold(&mut self, op: Op, ty: Type, args: &[Value], imm: u32) -> Option<Value> {
        match (op, args) {
            (Op::Extract, &[tuple]) => match self.shader[tuple].op {
                Op::Collect => self.shader.args(tuple).get(imm as usize).copied(),
                _ => (self.shader[tuple].ty == ty).then_some(tuple),
            },
            (Op::Collect, _) => self.whole_tuple(args),
            (Op::Select, &[condition, a, b]) => self.fold_select(ty, condition, a, b),
            (Op::ICmp, &[a, b]) => self.fold_compare(Compare::of(imm), a, b),
            (Op::Not | Op::And | Op::Or | Op::Xor, _) if ty == Type::BOOL => {
                self.fold_boolean(op, args)
            }
            (Op::Add64 | Op::Sub64, &[a, b, c, d]) => self.fold_wide(op, [a, b], [c, d]),
            (_, [_] | [_, _] | [_, _, _]) => {
                let constants =
                    [0, 1, 2].map(|i| args.get(i).map_or(Some(0), |&a| self.shader.constant(a)));
                match constants {
                    [Some(a), Some(b), Some(c)] if ty != Type::PAIR => {
                        let is_known =
                            !(op.is_float() && self.shader.interface.truncates(Float::of(imm)));
                        let bits = evaluate(op, imm, [a, b, c]).filter(|_| is_known)?;
                        Some(self.typed_constant(ty, bits))
                    }
                    _ if op.is_float() => self.fold_float(op, ty, args, imm, constants),
                    _ if ty == Type::DWORD => self.fold_integer(op, args, constants),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// The tuple whose dwords these are, all and in order.
    fn whole_tuple(&self, dwords: &[Value]) -> Option<Value> {
        let [tuple] = self.shader.matches(*dwords.first()?, Op::Extract)?;
        let is_dword = |(index, &dword): (usize, &Value)| {
            self.shader.matches(dword, Op::Extract) == Some([tuple])
                && self.shader[dword].imm as usize == index
        };
        let is_whole = usize::from(self.shader[tuple].ty.0) == dwords.len();
        (is_whole && dwords.iter().enumerate().all(is_dword)).then_some(tuple)
    }

    fn fold_select(&mut self, ty: Type, condition: Value, a: Value, b: Value) -> Option<Value> {
        if condition == Value::TRUE || a == b || b == Value::UNDEF {
            return Some(a);
        } else if condition == Value::FALSE || a == Value::UNDEF {
            return Some(b);
        } else if let Some([opposite]) = self.shader.matches(condition, Op::Not) {
            return Some(self.emit(Op::Select, ty, &[opposite, b, a], 0));
        } else if ty == Type::BOOL {
            let opposite = self.op(Op::Not, &[condition]);
            let given = |value, holds| match value {
                _ if value == condition => self.boolean(holds),
                _ if value == opposite => self.boolean(!holds),
                _ => value,
            };
            let (a, b) = (given(a, true), given(b, false));
            return Some(match (a, b) {
                (Value::TRUE, _) => self.op(Op::Or, &[condition, b]),
                (_, Value::TRUE) => self.op(Op::Or, &[opposite, a]),
                _ => {
                    let both =
                        [self.op(Op::And, &[condition, a]), self.op(Op::And, &[opposite, b])];
                    self.op(Op::Or, &both)
                }
            });
        }
        let arm = |value, index: usize| match self.shader.matches::<3>(value, Op::Select) {
            Some(inner) if inner[0] == condition => inner[index],
            _ => value,
        };
        if let arms = [arm(a, 1), arm(b, 2)]
            && arms != [a, b]
        {
            return Some(self.emit(Op::Select, ty, &[condition, arms[0], arms[1]], 0));
        }
        let compared = self.shader.matches(condition, Op::ICmp)?;
        let compare = match Compare::of(self.shader[condition].imm) {
            compare if compared == [a, b] => compare,
            compare if compared == [b, a] => compare.swapped(),
            _ => return None,
        };
        let op = match compare {
            Compare::ULt | Compare::ULe => Op::UMin,
            Compare::UGt | Compare::UGe => Op::UMax,
            Compare::SLt | Compare::SLe => Op::SMin,
            Compare::SGt | Compare::SGe => Op::SMax,
            Compare::Eq => return Some(b),
            Compare::Ne => return Some(a),
        };
        Some(self.op(op, &[a, b]))
    }

    fn fold_compare(&mut self, compare: Compare, a: Value, b: Value) -> Option<Value> {
        match (self.shader.constant(a), self.shader.constant(b)) {
            (Some(a), Some(b)) => Some(self.boolean(compare.holds(a, b))),
            (Some(_), None) => Some(self.compare(compare.swapped(), b, a)),
            (None, None) => (a == b).then(|| self.boolean(compare.holds(0, 0))),
            (None, Some(bound)) => {
                let largest = self.shader.possible_bits(a);
                if largest < bound && bound < 1 << 31 {
                    return Some(self.boolean(compare.holds(largest, bound)));
                }
                let [condition, x, y] = self.shader.matches(a, Op::Select)?;
                let (x, y) = self.shader.constant(x).zip(self.shader.constant(y))?;
                let [x, y] = [x, y].map(|bits| self.boolean(compare.holds(bits, bound)));
                Some(self.op(Op::Select, &[condition, x, y]))
            }
        }
    }

    fn fold_boolean(&mut self, op: Op, args: &[Value]) -> Option<Value> {
        Some(match (op, args) {
            (Op::Not, [Value::TRUE]) => Value::FALSE,
            (Op::Not, [Value::FALSE]) => Value::TRUE,
            (Op::Not, &[a]) => {
                let imm = self.shader[a].imm;
                match (self.shader[a].op, self.shader.args(a)) {
                    (Op::Not, &[original]) => original,
                    (Op::ICmp, &[x, y]) => self.compare(Compare::of(imm).opposite(), x, y),
                    (Op::FCmp, &[x, y]) => {
                        self.emit(Op::FCmp, Type::BOOL, &[x, y], imm ^ float_compare::ALL)
                    }
                    _ => return None,
                }
            }
            (Op::And, &[a, Value::TRUE]) | (Op::Or | Op::Xor, &[a, Value::FALSE]) => a,
            (Op::And, &[_, b @ Value::FALSE]) | (Op::Or, &[_, b @ Value::TRUE]) => b,
            (Op::Xor, &[a, Value::TRUE]) => self.op(Op::Not, &[a]),
            (Op::And | Op::Or, &[a, b]) if a == b => a,
            _ => return None,
        })
    }

    fn fold_wide(&mut self, op: Op, a: [Value; 2], b: [Value; 2]) -> Option<Value> {
        let largest = |value| u64::from(self.shader.possible_bits(value));
        let halves = match (self.shader.known_wide(a), self.shader.known_wide(b)) {
            (Some(x), Some(y)) => self.wide_constant(if op == Op::Add64 {
                x.wrapping_add(y)
            } else {
                x.wrapping_sub(y)
            }),
            (_, Some(0)) => a,
            _ if op == Op::Add64 && largest(a[0]) + largest(b[0]) < 1 << 32 => {
                [self.op(Op::IAdd, &[a[0], b[0]]), self.op(Op::IAdd, &[a[1], b[1]])]
            }
            _ => return None,
        };
        Some(self.collect(&halves))
    }

    fn fold_integer(
        &mut self,
        op: Op,
        args: &[Value],
        constants: [Option<u32>; 3],
    ) -> Option<Value> {
        match (op, args, constants) {
            (Op::Pack, &[low, high], _) => self.fold_pack(low, high),
            (Op::BitSelect, &[_, a, b], _) if a == b => Some(a),
            (Op::UBfe | Op::SBfe, &[a, ..], [_, Some(offset), Some(width)]) => {
                let (offset, width) = (offset % 32, width % 32);
                let is_unsigned = op == Op::UBfe;
                if width == 0 {
                    Some(Value::ZERO)
                } else if offset + width >= 32 {
                    Some(self.with(if is_unsigned { Op::LShr } else { Op::AShr }, a, offset))
                } else if is_unsigned && offset == 0 {
                    Some(self.with(Op::And, a, low_bits(width)))
                } else {
                    let (source, start, length) = self.shader.bit_field(a)?;
                    (offset + width <= length)
                        .then(|| self.field(op, source, start + offset, width))
                }
            }
            (_, &[a, _], [_, Some(bits), _]) => self.fold_with_constant(op, a, bits),
            (Op::And | Op::Or | Op::UMin | Op::UMax | Op::SMin | Op::SMax, &[a, b], _)
                if a == b =>
            {
                Some(a)
            }
            (Op::ISub | Op::Xor, &[a, b], _) if a == b => Some(Value::ZERO),
            (Op::Shl | Op::LShr | Op::AShr, &[Value::ZERO, _], _) => Some(Value::ZERO),
            (Op::Shl | Op::LShr | Op::AShr, &[a, amount], _) => {
                let (amount, mask) = self.with_constant(amount, Op::And)?;
                (mask & 31 == 31).then(|| self.op(op, &[a, amount]))
            }
            // Constants move outwards, where they meet each other and the offsets of accesses.
            (Op::IAdd, &[a, b], _) => {
                let split = |a, b| Some((self.with_constant(a, Op::IAdd)?, b));
                let ((a, constant), b) = split(a, b).or(split(b, a))?;
                let sum = self.op(Op::IAdd, &[a, b]);
                Some(self.with(Op::IAdd, sum, constant))
            }
            _ => None,
        }
    }

    /// `x` and `c`, if the value is `x op c`.
    fn with_constant(&self, value: Value, op: Op) -> Option<(Value, u32)> {
        let [x, constant] = self.shader.matches(value, op)?;
        Some((x, self.shader.constant(constant)?))
    }

    fn fold_with_constant(&mut self, op: Op, a: Value, bits: u32) -> Option<Value> {
        let possible = self.shader.possible_bits(a);
        let inner = self.with_constant(a, op);
        Some(match (op, bits) {
            (Op::IAdd | Op::ISub | Op::Or | Op::Xor | Op::UMax, 0) | (Op::IMul, 1) => a,
            (Op::Shl | Op::LShr | Op::AShr, _) if bits.is_multiple_of(32) => a,
            (Op::IMul | Op::SMulHi, 0) => Value::ZERO,
            (Op::UMulHi, _) if u64::from(possible) * u64::from(bits) < 1 << 32 => Value::ZERO,
            (Op::UMulHi, _) if bits.is_power_of_two() => self.with(Op::LShr, a, 32 - bits.ilog2()),
            (Op::SMulHi, ..0x8000_0000) if bits.is_power_of_two() => {
                self.with(Op::AShr, a, (32 - bits.ilog2()).min(31))
            }
            (Op::ISub, _) => self.with(Op::IAdd, a, bits.wrapping_neg()),
            (Op::IMul, _) if bits.is_power_of_two() => self.with(Op::Shl, a, bits.ilog2()),
            (Op::And, _) if possible & bits == 0 => Value::ZERO,
            (Op::And, _) if possible & !bits == 0 => a,
            (Op::Or, u32::MAX) => self.constant(bits),
            (Op::UMin, _) if possible <= bits => a,
            (Op::AShr, _) if possible < 1 << 31 => self.with(Op::LShr, a, bits),
            (Op::LShr, _) if possible.wrapping_shr(bits) == 0 => Value::ZERO,
            (Op::IAdd | Op::IMul | Op::And | Op::Or | Op::Xor, _) if inner.is_some() => {
                let (x, first) = inner?;
                self.with(op, x, evaluate_integer(op, [first, bits, 0])?)
            }
            (Op::Shl | Op::LShr, _) if inner.is_some() => match inner? {
                (x, first) if first % 32 + bits % 32 < 32 => {
                    self.with(op, x, first % 32 + bits % 32)
                }
                _ => Value::ZERO,
            },
            (Op::Shl, _)
                if let Some((x, mask)) = self.with_constant(a, Op::And)
                    && (!mask).wrapping_shl(bits) == 0 =>
            {
                self.with(op, x, bits)
            }
            (Op::Shl, _) if let Some((x, right)) = self.with_constant(a, Op::LShr) => {
                let (left, right) = (bits % 32, right % 32);
                if left != right && self.shader.possible_bits(x) & low_bits(right) != 0 {
                    return None;
                }
                let whole = self.with(Op::And, x, !low_bits(right));
                self.with(
                    if left > right { Op::Shl } else { Op::LShr },
                    whole,
                    left.abs_diff(right),
                )
            }
            // Rounding down leaves alone what is added in whole units.
            (Op::And, _)
                if bits.wrapping_neg().is_power_of_two()
                    && let Some((x, addend)) = self.with_constant(a, Op::IAdd)
                    && addend & !bits == 0 =>
            {
                let rounded = self.with(Op::And, x, bits);
                self.with(Op::IAdd, rounded, addend)
            }
            (Op::Or, _) if possible & bits == 0 && bits < 1 << 16 => self.with(Op::IAdd, a, bits),
            (Op::Shl | Op::IMul, _) => {
                if let Some((x, factor)) = self.with_constant(a, Op::IMul) {
                    return Some(self.with(Op::IMul, x, evaluate_integer(op, [factor, bits, 0])?));
                }
                let (x, addend) = self.with_constant(a, Op::IAdd)?;
                let scaled = self.with(op, x, bits);
                self.with(Op::IAdd, scaled, evaluate_integer(op, [addend, bits, 0])?)
            }
            (Op::And | Op::LShr, _) if self.shader[a].op == Op::Pack => {
                let [low, high] = self.shader.matches(a, Op::Pack)?;
                match op {
                    Op::And if bits <= 0xffff => self.with(Op::And, low, bits),
                    Op::LShr if bits == 16 => self.with(Op::And, high, 0xffff),
                    _ => return None,
                }
            }
            (Op::And, _) if bits.wrapping_add(1).is_power_of_two() => {
                let (x, offset, length) = self.shader.bit_field(a)?;
                (bits.count_ones() <= length)
                    .then(|| self.field(Op::UBfe, x, offset, bits.count_ones()))?
            }
            _ => return None,
        })
    }

    fn fold_pack(&mut self, low: Value, high: Value) -> Option<Value> {
        let unmasked =
            |value| self.with_constant(value, Op::And).filter(|m| m.1 & 0xffff == 0xffff);
        if high == Value::UNDEF || self.with_constant(high, Op::LShr) == Some((low, 16)) {
            Some(low)
        } else if high == Value::ZERO {
            Some(self.with(Op::And, low, 0xffff))
        } else if let Some((low, _)) = unmasked(low) {
            Some(self.op(Op::Pack, &[low, high]))
        } else {
            let (high, _) = unmasked(high)?;
            Some(self.op(Op::Pack, &[low, high]))
        }
    }

    /// The bits of a new instruction's result that are always zero.
    pub(super) fn known_zeros(&self, value: Value) -> u32 {
        let shader = &self.shader;
        let bits = |value| shader.possible_bits(value);
        let wide = |value| u64::from(bits(value));
        !match (shader[value].op, shader.args(value)) {
            (Op::And, &[a, b]) => bits(a) & bits(b),
            (Op::Or | Op::Xor | Op::UMax, &[a, b]) | (Op::Select, &[_, a, b]) => bits(a) | bits(b),
            (Op::UMin, &[a, b]) => up_to(wide(a).min(wide(b))) & (bits(a) | bits(b)),
            (Op::IAdd, &[a, b]) => {
                up_to(wide(a) + wide(b)) & !low_bits((bits(a) | bits(b)).trailing_zeros())
            }
            (Op::IMul, &[a, b]) => {
                up_to(wide(a) * wide(b))
                    & !low_bits(bits(a).trailing_zeros() + bits(b).trailing_zeros())
            }
            (Op::UMulHi, &[a, b]) => up_to((wide(a) * wide(b)) >> 32),
            (Op::Shl, &[a, b]) => shader.constant(b).map_or(u32::MAX, |b| bits(a).wrapping_shl(b)),
            (Op::LShr, &[a, b]) => {
                shader.constant(b).map_or(up_to(wide(a)), |b| bits(a).wrapping_shr(b))
            }
            (Op::UBfe, &[_, _, width]) => low_bits(shader.constant(width).unwrap_or(31) % 32),
            (Op::BitCount, _) => 63,
            (Op::CountBelowLo, &[_, base]) => up_to(wide(base) + 32),
            (Op::CountBelowHi, &[_, base]) => up_to(wide(base) + 31),
            (Op::ReadFirstLane, &[a]) => bits(a),
            (Op::Load, _) => match shader.access(value) {
                access if access.formatted => u32::MAX,
                access => low_bits(u32::from(access.size) * 8),
            },
            _ => u32::MAX,
        }
    }
}
