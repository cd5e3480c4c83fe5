//! Fuses an instruction with one that only it uses, where the vector unit has both in one.
//!
//! A product is fused with a sum only in a shader with relaxed floats, since that rounds differently.

use super::{Place, Uniformity, Uses};
use crate::ir::{
    CLAMP, Class, EXACT, Float, NEGATE_ADDEND, NEGATE_PRODUCT, Op, Shader, Type, Value,
};

const ONE: u32 = 1f32.to_bits();

struct Combiner<'a> {
    shader: &'a mut Shader,
    uses: &'a Uses,
    uniformity: &'a Uniformity,
    /// Which run of straight code each value is in, and the current run.
    run_of: Vec<u32>,
    run: u32,
}

pub fn combine(shader: &mut Shader, uses: &Uses, uniformity: &Uniformity) {
    let run_of = vec![0; shader.value_count()];
    let mut combiner = Combiner { shader, uses, uniformity, run_of, run: 0 };
    for position in 0..combiner.shader.order.len() {
        let value = combiner.shader.order[position];
        let inst = combiner.shader[value];
        combiner.run += u32::from(inst.op.class() == Class::Control);
        combiner.run_of[value.index()] = combiner.run;
        if inst.ty == Type::DWORD && uniformity.place(value) != Place::Scalar {
            combiner.fuse(value);
        }
    }
}

impl Combiner<'_> {
    fn is_absorbable(&self, value: Value) -> bool {
        // A scalar shift by a constant costs its user no more than its result would.
        let is_free = || {
            self.shader
                .matches(value, Op::Shl)
                .is_some_and(|[_, by]| self.shader.constant(by).is_some())
        };
        self.uses.count(value) == 1
            && self.run_of[value.index()] == self.run
            && (self.uniformity.place(value) != Place::Scalar || is_free())
    }

    /// `x`, `y` and the other argument, if one of `args` is `x op y` with this `imm`.
    fn absorb(&self, args: [Value; 2], op: Op, imm: u32) -> Option<[Value; 3]> {
        [args, [args[1], args[0]]].into_iter().find_map(|[inner, other]| {
            let [x, y] = self.shader.matches(inner, op)?;
            (self.is_absorbable(inner) && self.shader[inner].imm == imm).then_some([x, y, other])
        })
    }

    fn fuse(&mut self, value: Value) -> Option<()> {
        let (op, imm) = (self.shader[value].op, self.shader[value].imm);
        let is_single = imm == Float::Single as u32;
        let constant = |value| self.shader.constant(value);
        let (op, args) = match (op, self.shader.args(value)) {
            (Op::FMed3, &[a, b, c]) if is_single => {
                let has = |bits| [a, b, c].into_iter().any(|arg| constant(arg) == Some(bits));
                let x = [a, b, c].into_iter().find(|&arg| constant(arg).is_none());
                return self.clamp(value, x.filter(|_| has(0) && has(ONE))?);
            }
            (Op::FMin, &[a, b]) if is_single => {
                if let Some([x, Value::ZERO, one]) = self.absorb([a, b], Op::FMax, imm)
                    && constant(one) == Some(ONE)
                {
                    return self.clamp(value, x);
                }
                if let Some([x, low, high]) = self.absorb([a, b], Op::FMax, imm)
                    && self.are_in_order(low, high)
                {
                    self.shader.replace(value, Op::FMed3, &[x, low, high], imm);
                    return Some(());
                }
                (Op::FMin3, self.absorb([a, b], op, imm)?)
            }
            (Op::FMax, &[a, b]) if is_single => match self.absorb([a, b], Op::FMin, imm) {
                // For a NaN this order gives the upper bound, and a median the lower.
                Some([x, high, low])
                    if self.are_in_order(low, high)
                        && !self.shader.interface.bounds_ignore_nans =>
                {
                    self.shader.replace(value, Op::FMed3, &[x, low, high], imm);
                    return self.fuse(value);
                }
                _ => (Op::FMax3, self.absorb([a, b], op, imm)?),
            },
            (Op::FAdd | Op::FSub, &[a, b]) if self.shader.interface.relaxed_floats => {
                return self.contract(value, [a, b], op == Op::FSub);
            }
            (Op::Fma, &[a, b, c])
                if Float::of(imm) == Float::Single
                    && [a, b, c].iter().any(|&arg| self.shader.widened_half(arg).is_some()) =>
            {
                (Op::FmaMixed, [a, b, c])
            }
            (Op::IAdd, &[a, b]) => {
                for [dot, sum] in [[a, b], [b, a]] {
                    if let Some([x, y, Value::ZERO]) = self.shader.matches(dot, Op::Dot4)
                        && self.is_absorbable(dot)
                        && self.shader[dot].imm & CLAMP == 0
                    {
                        self.shader.replace(value, Op::Dot4, &[x, y, sum], self.shader[dot].imm);
                        return Some(());
                    }
                }
                let is_small = |&[x, y, _]: &[Value; 3]| {
                    self.shader.possible_bits(x) | self.shader.possible_bits(y) < 1 << 24
                };
                let product =
                    self.absorb([a, b], Op::IMul, 0).filter(is_small).map(|args| (Op::Mad24, args));
                let shifted = || Some((Op::ShlAdd, self.absorb([a, b], Op::Shl, 0)?));
                product
                    .or_else(shifted)
                    .or_else(|| Some((Op::Add3, self.absorb([a, b], op, 0)?)))?
            }
            (Op::Or, &[a, b]) => [(Op::Shl, Op::ShlOr), (Op::And, Op::AndOr), (Op::Or, Op::Or3)]
                .into_iter()
                .find_map(|(inner, fused)| Some((fused, self.absorb([a, b], inner, 0)?)))?,
            (Op::Shl, &[a, b]) => {
                (Op::AddShl, self.absorb([a, b], Op::IAdd, 0).filter(|args| args[2] == b)?)
            }
            _ => return None,
        };
        self.shader.replace(value, op, &args, imm);
        Some(())
    }

    /// Whether a median may stand for a clamp between these, which treats a NaN in its own way.
    fn are_in_order(&self, low: Value, high: Value) -> bool {
        let [low, high] = [low, high].map(|bound| self.shader.constant(bound).map(f32::from_bits));
        self.shader.interface.relaxed_floats && low.is_some() && low <= high
    }

    /// Makes a sum or a difference with a product on one side into a multiply-add.
    fn contract(&mut self, value: Value, args: [Value; 2], subtracts: bool) -> Option<()> {
        let imm = self.shader[value].imm;
        let product = |side: usize| {
            let (arg, negated) = (args[side], self.shader.matches(args[side], Op::FNeg));
            let inner = negated
                .filter(|_| self.is_absorbable(arg) && self.shader[arg].imm == imm)
                .map_or(arg, |[inner]| inner);
            let factors = self.shader.matches::<2>(inner, Op::FMul)?;
            (self.is_absorbable(inner) && self.shader[inner].imm == imm).then_some((
                side,
                factors,
                inner != arg,
            ))
        };
        let (side, [a, b], is_negated) = product(1).or(product(0)).filter(|_| imm & EXACT == 0)?;
        let signs = u32::from(is_negated != (subtracts && side == 1)) * NEGATE_PRODUCT
            + u32::from(subtracts && side == 0) * NEGATE_ADDEND;
        self.shader.replace(value, Op::Fma, &[a, b, args[1 - side]], imm | signs);
        self.fuse(value)
    }

    /// Makes `value` be `x`, limited to 0..=1.
    fn clamp(&mut self, value: Value, x: Value) -> Option<()> {
        use Op::*;
        let inner = self.shader[x];
        let can_clamp =
            matches!(
                inner.op,
                FAdd | FSub | FMul | Fma | FMin | FMax | FMin3 | FMax3 | MulLegacy | Fract
            ) || matches!(inner.op, Rcp | Rsq | Sqrt | Exp2 | Log2 | Sin | Cos | Floor | FmaMixed);
        if can_clamp && Float::of(inner.imm) == Float::Single && self.is_absorbable(x) {
            let args = self.shader.args(x).to_vec();
            self.shader.replace(value, inner.op, &args, inner.imm | CLAMP);
        } else {
            self.shader.replace(value, FMax, &[x, x], CLAMP);
        }
        Some(())
    }
}

impl Shader {
    /// The dword of a half that `value` is converted from, and whether the half is its upper one.
    pub fn widened_half(&self, value: Value) -> Option<(Value, bool)> {
        let [half] =
            self.matches(value, Op::ToSingle).filter(|_| self[value].imm == Float::Half as u32)?;
        match self.matches(half, Op::LShr) {
            Some([dword, shift]) if self.constant(shift) == Some(16) => Some((dword, true)),
            _ => self.constant(half).is_none().then_some((half, false)),
        }
    }
}
