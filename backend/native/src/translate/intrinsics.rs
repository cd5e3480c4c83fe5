//! Calls, which must be of intrinsics or of Mesa's inline assembly.

use std::f32::consts::TAU;

use wavesmith_core::Error;

use super::Translator;
use super::arithmetic::Leeway;
use super::cast::{BITCAST, TO_SIGNED, TO_UNSIGNED};
use super::operands::{Cursor, Operand, Shape, require};
use crate::bitcode::codes::{constant, inst};
use crate::bitcode::{Definition, Instruction, Metadata, Type as LlvmType};
use crate::budget::limit;
use crate::ir::{Op, Symbol, Value, narrow};
use crate::{Result, lacks};

const MAX_ARGUMENTS: usize = 24;
const NO_EFFECT: [&str; 5] = ["lifetime.", "assume", "dbg.", "donothing", "experimental.noalias."];

pub fn unknown(name: &str) -> Error {
    lacks(format_args!("the intrinsic `llvm.amdgcn.{name}`"))
}

/// An intrinsic's name without the types that it is overloaded on.
fn stem(mut name: &str) -> &str {
    // In these families, what looks like a type is part of the name.
    let families = ["amdgcn.interp.", "amdgcn.cvt.", "amdgcn.mul.", "amdgcn.fdot2."];
    if families.iter().any(|family| name.starts_with(family)) {
        return name;
    }
    while let Some((rest, last)) = name.rsplit_once('.') {
        let is_type = matches!(last.as_bytes(), [b'v' | b'i' | b'f' | b'p', b'0'..=b'9', ..]);
        if !is_type && !last.starts_with("sl_") {
            break;
        }
        name = rest;
    }
    name
}

/// Intrinsics on floats of any one shape.
fn float_op(name: &str) -> Option<Op> {
    Some(match name {
        "fma" | "fmuladd" => Op::Fma,
        "fabs" => Op::FAbs,
        "minnum" | "minimumnum" => Op::FMin,
        "maxnum" | "maximumnum" => Op::FMax,
        "floor" => Op::Floor,
        "ceil" => Op::Ceil,
        "trunc" => Op::Trunc,
        "rint" | "nearbyint" | "roundeven" => Op::Round,
        "amdgcn.fract" => Op::Fract,
        "amdgcn.rcp" => Op::Rcp,
        "amdgcn.rsq" => Op::Rsq,
        "amdgcn.sqrt" => Op::Sqrt,
        "amdgcn.exp2" => Op::Exp2,
        "amdgcn.log" => Op::Log2,
        "amdgcn.sin" => Op::Sin,
        "amdgcn.cos" => Op::Cos,
        "amdgcn.fmed3" => Op::FMed3,
        "amdgcn.frexp.mant" => Op::Mantissa,
        "amdgcn.fmul.legacy" => Op::MulLegacy,
        "amdgcn.fma.legacy" => Op::FmaLegacy,
        "amdgcn.cubeid" => Op::CubeId,
        "amdgcn.cubesc" => Op::CubeS,
        "amdgcn.cubetc" => Op::CubeT,
        "amdgcn.cubema" => Op::CubeMajor,
        _ => return None,
    })
}

/// Intrinsics on two integers of any one shape.
fn integer_op(name: &str) -> Option<Op> {
    Some(match name {
        "smin" => Op::SMin,
        "smax" => Op::SMax,
        "umin" => Op::UMin,
        "umax" => Op::UMax,
        "uadd.sat" => Op::UAddSat,
        "usub.sat" => Op::USubSat,
        "sadd.sat" => Op::SAddSat,
        "ssub.sat" => Op::SSubSat,
        _ => return None,
    })
}

fn reduction(name: &str) -> Option<Op> {
    let plain =
        [("add", Op::IAdd), ("mul", Op::IMul), ("and", Op::And), ("or", Op::Or), ("xor", Op::Xor)];
    plain.into_iter().find(|entry| entry.0 == name).map(|entry| entry.1).or(integer_op(name))
}

impl Translator<'_> {
    pub(super) fn call(
        &mut self,
        cursor: &mut Cursor<'_>,
        instruction: &Instruction,
    ) -> Result<Option<Operand>> {
        let (module, attributes, flags) = (self.module, cursor.next()?, cursor.next()?);
        let fast_math = if flags & inst::CALL_HAS_FAST_MATH != 0 { cursor.next()? } else { 0 };
        let (result, parameters) = module.types.signature(module.types.id(cursor.next()?)?)?;
        let result =
            (module.types[result] != LlvmType::Void).then(|| self.shape(result)).transpose()?;
        let full_name = match self.definition(cursor.typed_value_number()?) {
            Some(Definition::Function(function)) => module.name(&function.name)?,
            Some(Definition::Constant(_, record)) if record.code == constant::INLINE_ASSEMBLY => {
                return self.inline_assembly(record, cursor, result);
            }
            _ => return Err(lacks("indirect calls")),
        };
        let name = full_name.strip_prefix("llvm.").map(stem);
        let name = name.ok_or_else(|| lacks(format_args!("calls, such as of `{full_name}`")))?;
        if name == "amdgcn.reloc.constant" {
            return self.layout_value(cursor.value_number()?).map(Some);
        } else if result.is_none()
            && NO_EFFECT.iter().any(|family| full_name[5..].starts_with(family))
        {
            return Ok(None);
        }
        limit(parameters.len(), MAX_ARGUMENTS, "arguments in a call")?;
        let mut args = [Operand { shape: Shape::integer(0), start: 0 }; MAX_ARGUMENTS];
        let args = &mut args[..parameters.len()];
        for (arg, &ty) in args.iter_mut().zip(parameters) {
            if module.types[ty] == LlvmType::Metadata {
                return Err(lacks(format_args!("the intrinsic `{full_name}`")));
            }
            *arg = self.untyped(cursor)?;
        }
        let operand = match (name.strip_prefix("amdgcn."), result) {
            _ if let Some(op) = float_op(name) => Some(self.float_op(op, args)?),
            (Some(name), _) if let Some(name) = name.strip_prefix("image.") => {
                self.image(name, args, result)?
            }
            (Some(name), _) if name.starts_with("raw.") || name.starts_with("struct.") => {
                self.buffer(name, args, result)?
            }
            (None, None) if matches!(name, "memcpy" | "memcpy.inline" | "memmove" | "memset") => {
                self.copy_or_fill(name, args, attributes).map(|()| None)?
            }
            (None, Some(_)) if name == "masked.gather" => Some(self.gather(args, attributes)?),
            (Some(name), Some(shape)) => Some(self.amdgpu_value(name, args, shape)?),
            (Some(name), None) => self.amdgpu_effect(name, args).map(|()| None)?,
            (None, Some(shape)) => {
                Some(self.generic(name, args, shape, self.leeway(fast_math, instruction))?)
            }
            (None, None) => return Err(lacks(format_args!("the intrinsic `{full_name}`"))),
        };
        require(operand.map(|operand| operand.shape) == result).map(|()| operand)
    }

    fn layout_value(&mut self, node: u32) -> Result<Operand> {
        let name = match self.module.first_of_node(self.body, node) {
            Some(Metadata::String(range)) => self.module.metadata_string(range),
            _ => None,
        };
        let name = name.filter(|name| !name.is_empty()).ok_or_else(|| {
            Error::invalid("the argument of llvm.amdgcn.reloc.constant must be like !{!\"name\"}")
        })?;
        let names_a_symbol =
            self.module.definitions[..self.module.global_count].iter().any(|global| match global {
                Definition::Function(function) => self.module.name(&function.name) == Ok(name),
                Definition::Variable(variable) => self.module.name(&variable.name) == Ok(name),
                _ => false,
            });
        self.budget.spend(self.module.global_count)?;
        if names_a_symbol {
            return Err(Error::invalid(format!("`{name}` names both a layout value and a symbol")));
        }
        let value = if self.job.options.relocatable && name != wavesmith_core::ADDRESS32_HI {
            self.reads.all.insert(name.to_owned());
            let index = self.symbol(name, |_| Ok(Symbol::External { name: name.to_owned() }))?;
            self.symbol_half(index, 0)
        } else {
            let bits = self.needed_value(name);
            self.b.constant(bits)
        };
        self.of_parts(Shape::integer(32), &[value])
    }

    /// The intrinsics that every target of LLVM has.
    fn generic(
        &mut self,
        name: &str,
        args: &[Operand],
        shape: Shape,
        leeway: Leeway,
    ) -> Result<Operand> {
        match (name, args) {
            (_, &[a, b]) if let Some(op) = integer_op(name) => self.integer_op(op, a, b),
            ("ctpop", &[a]) if shape == Shape::integer(128) => {
                let count = (0..4).fold(Value::ZERO, |sum, index| {
                    let own = self.b.op(Op::BitCount, &[self.part(a, index)]);
                    self.b.op(Op::IAdd, &[sum, own])
                });
                self.of_parts(shape, &[count, Value::ZERO, Value::ZERO, Value::ZERO])
            }
            ("bswap", &[a]) if shape.count == 1 && shape.bits.is_multiple_of(16) => {
                let bytes = Shape { count: shape.bits / 8, ..Shape::integer(8) };
                let forwards = self.cast(BITCAST, a, bytes)?;
                let backwards =
                    self.map(bytes, |t, index| Ok(t.wide(forwards, forwards.len() - 1 - index)))?;
                self.cast(BITCAST, backwards, shape)
            }
            ("fshl", &[high, low, amount]) if shape.bits == 32 => self.map(shape, |t, index| {
                let pair = [t.part(low, index), t.part(high, index)];
                let amount = t.b.with(Op::And, t.part(amount, index), 31);
                Ok([t.b.wide_shift(Op::Shl64, pair, amount)[1], Value::UNDEF])
            }),
            (_, &[a]) if let Some(op) = name.strip_prefix("vector.reduce.").and_then(reduction) => {
                (1..a.shape.count.into())
                    .try_fold(a.element(0), |sum, index| self.integer_op(op, sum, a.element(index)))
            }
            ("readcyclecounter", []) => self.clock(false, shape),
            ("readsteadycounter", []) => self.clock(true, shape),
            ("ctpop", &[a]) => self.bit_op(Op::BitCount, a, false),
            ("bitreverse", &[a]) => self.bit_op(Op::BitReverse, a, false),
            ("cttz", &[a, poison]) => {
                self.bit_op(Op::TrailingZeros, a, self.immediate(poison)? == 0)
            }
            ("ctlz", &[a, poison]) => {
                self.bit_op(Op::LeadingZeros, a, self.immediate(poison)? == 0)
            }
            ("abs", &[a, _]) => {
                let zero = self.build(shape, |t| t.push_filled(shape, Value::ZERO))?;
                let negated = self.integer_op(Op::ISub, zero, a)?;
                self.integer_op(Op::SMax, a, negated)
            }
            ("fshr", &[_, _, _]) if shape == Shape::integer(32) => {
                self.dwords(Op::AlignBit, args, 0, shape)
            }
            ("uadd.with.overflow" | "usub.with.overflow", &[a, b]) => {
                const UNSIGNED_LESS: u64 = 36;
                let adds = name.starts_with("uadd");
                let result = self.integer_op(if adds { Op::IAdd } else { Op::ISub }, a, b)?;
                let carry = self.compare(UNSIGNED_LESS, if adds { result } else { a }, b)?;
                let parts = [&self.parts[result.range()], &self.parts[carry.range()]].concat();
                self.of_parts(shape, &parts)
            }
            ("copysign", &[a, b]) if a.shape == b.shape => self.map(shape, |t, index| {
                let (mut size, sign, top) =
                    (t.wide(a, index), t.wide(b, index), usize::from(shape.bits == 64));
                let bit = 1 << ((shape.bits - 1) % 32);
                let parts = [t.b.with(Op::And, size[top], !bit), t.b.with(Op::And, sign[top], bit)];
                size[top] = t.b.op(Op::Or, &parts);
                Ok(size)
            }),
            // The hardware's conversions to 32 bits saturate anyway.
            ("fptoui.sat" | "fptosi.sat", &[a]) if shape.bits == 32 => {
                self.cast(if name == "fptosi.sat" { TO_SIGNED } else { TO_UNSIGNED }, a, shape)
            }
            ("canonicalize", &[a]) => self.float_op(Op::FMax, &[a, a]),
            ("ldexp", _) => self.amdgpu_value(name, args, shape),
            ("is.fpclass", _) => self.amdgpu_value("class", args, shape),
            ("sin" | "cos", &[a]) if shape.bits == 32 => self.map(shape, |t, index| {
                let turns = t.b.with(Op::FMul, t.part(a, index), TAU.recip().to_bits());
                Ok(narrow(t.b.op(if name == "sin" { Op::Sin } else { Op::Cos }, &[turns])))
            }),
            ("sqrt", [_])
                if shape.bits > 16
                    && !(shape.bits == 32 && (leeway.approximate || leeway.error >= 1.0)) =>
            {
                self.through_doubles(name, args, leeway)
            }
            ("sqrt" | "exp2" | "log2", &[a]) => {
                let op = [Op::Sqrt, Op::Exp2, Op::Log2]
                    [usize::from(name != "sqrt") + usize::from(name == "log2")];
                if shape.bits == 32 && self.keeps_denormals() && !leeway.approximate {
                    self.map(shape, |t, i| Ok(narrow(t.b.with_denormals(op, t.part(a, i)))))
                } else {
                    self.float_op(op, args)
                }
            }
            _ => Err(lacks(format_args!("the intrinsic `llvm.{name}`"))),
        }
    }
}
