//! Calls, which must be of intrinsics or of Mesa's empty inline assembly.

use std::f32::consts::TAU;

use wavesmith_core::{Error, StageKind};

use super::Translator;
use super::arithmetic::Leeway;
use super::cast::format_of;
use super::operands::{Cursor, Kind, Operand, Shape, mismatch, require};
use crate::bitcode::codes::{constant, inst};
use crate::bitcode::{Definition, Instruction, Metadata, Record, Type as LlvmType};
use crate::budget::limit;
use crate::ir::{CLAMP, Compare, Op, Source, Symbol, Type, Value, counters};
use crate::target::Encoding;
use crate::{Result, lacks};

const MAX_ARGUMENTS: usize = 24;
const NO_EFFECT: [&str; 5] = ["lifetime.", "assume", "dbg.", "donothing", "experimental.noalias."];

pub fn unknown(name: &str) -> Error {
    lacks(format_args!("the intrinsic `llvm.amdgcn.{name}`"))
}

/// An intrinsic's name without the types that it is overloaded on.
fn stem(mut name: &str) -> &str {
    // In these families, what looks like a type is part of the name.
    if name.starts_with("amdgcn.interp.") || name.starts_with("amdgcn.cvt.") {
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

/// AMDGPU intrinsics from dwords to a dword.
fn dword_op(name: &str) -> Option<Op> {
    Some(match name {
        "ubfe" => Op::UBfe,
        "sbfe" => Op::SBfe,
        "sffbh" => Op::LeadingSigns,
        "alignbyte" => Op::AlignByte,
        "perm" => Op::PermuteBytes,
        "sad.u8" => Op::Sad,
        "msad.u8" => Op::MaskedSad,
        "mbcnt.lo" => Op::CountBelowLo,
        "mbcnt.hi" => Op::CountBelowHi,
        "cvt.pkrtz" => Op::PackHalves,
        "cvt.pknorm.i16" => Op::PackSnorm,
        "cvt.pknorm.u16" => Op::PackUnorm,
        "cvt.pk.i16" => Op::PackSigned,
        "cvt.pk.u16" => Op::PackUnsigned,
        "ds.bpermute" => Op::Gather,
        "ds.permute" => Op::Scatter,
        "interp.inreg.p10" => Op::InterpInRegisterP10,
        "interp.inreg.p2" => Op::InterpInRegisterP2,
        _ => return None,
    })
}

impl Translator<'_> {
    pub(super) fn call(
        &mut self,
        cursor: &mut Cursor<'_>,
        instruction: &Instruction,
    ) -> Result<Option<Operand>> {
        let (module, _attributes, flags) = (self.module, cursor.next()?, cursor.next()?);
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
            (Some(name), Some(shape)) => Some(self.amdgpu_value(name, args, shape)?),
            (Some(name), None) => self.amdgpu_effect(name, args).map(|()| None)?,
            (None, Some(shape)) => {
                Some(self.generic(name, args, shape, self.leeway(fast_math, instruction))?)
            }
            (None, None) => return Err(lacks(format_args!("the intrinsic `{full_name}`"))),
        };
        require(operand.map(|operand| operand.shape) == result).map(|()| operand)
    }

    /// Mesa stops LLVM from moving or merging a value with a comment in inline assembly. Nothing
    /// here moves an instruction that depends on other lanes, so the value just passes through.
    fn inline_assembly(
        &mut self,
        record: &Record,
        cursor: &mut Cursor<'_>,
        result: Option<Shape>,
    ) -> Result<Option<Operand>> {
        let [_, _, length, rest @ ..] = self.module.operands(record) else {
            return Err(mismatch());
        };
        let (text, constraints) = rest.split_at_checked(*length as usize).ok_or_else(mismatch)?;
        let is_comment =
            text.first().is_none_or(|&c| c == u64::from(b';')) && !text.contains(&u64::from(b'\n'));
        let constraints_are =
            |wanted: &str| constraints.iter().skip(1).copied().eq(wanted.bytes().map(u64::from));
        match result {
            None if is_comment && constraints_are("") => Ok(None),
            Some(_) if is_comment && (constraints_are("=v,0") || constraints_are("=s,0")) => {
                self.untyped(cursor).map(Some)
            }
            _ => Err(lacks("inline assembly other than a comment")),
        }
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
            ("canonicalize", &[a]) => self.float_op(Op::FMax, &[a, a]),
            ("ldexp", _) => self.amdgpu_value(name, args, shape),
            ("is.fpclass", _) => self.amdgpu_value("class", args, shape),
            ("sin" | "cos", &[a]) if shape.bits == 32 => self.map(shape, |t, index| {
                let turns = t.b.with(Op::FMul, t.part(a, index), TAU.recip().to_bits());
                Ok([t.b.op(if name == "sin" { Op::Sin } else { Op::Cos }, &[turns]), Value::UNDEF])
            }),
            ("sqrt", _)
                if shape.bits > 16
                    && !(shape.bits == 32 && (leeway.approximate || leeway.error >= 1.0)) =>
            {
                Err(lacks("correctly rounded llvm.sqrt"))
            }
            ("sqrt" | "exp2" | "log2", &[a]) => {
                let op = [Op::Sqrt, Op::Exp2, Op::Log2]
                    [usize::from(name != "sqrt") + usize::from(name == "log2")];
                if shape.bits == 32 && self.keeps_denormals() && !leeway.approximate {
                    self.map(shape, |t, i| Ok([t.b.with_denormals(op, t.part(a, i)), Value::UNDEF]))
                } else {
                    self.float_op(op, args)
                }
            }
            _ => Err(lacks(format_args!("the intrinsic `llvm.{name}`"))),
        }
    }

    /// An operation whose operands and result each fill one dword.
    fn dwords(&mut self, op: Op, args: &[Operand], imm: u32, shape: Shape) -> Result<Operand> {
        require(args.len() == op.signature().len())?;
        if shape.total_bits() != 32 {
            return Err(lacks(format_args!("{op:?} of {} bits", shape.total_bits())));
        }
        let mut values = [Value::UNDEF; 4];
        for (value, &arg) in values.iter_mut().zip(args) {
            *value = self.tuple(arg)?;
        }
        let result = self.b.emit(op, Type::DWORD, &values[..args.len()], imm);
        self.unpack_tuple(result, shape)
    }

    /// Moves each dword of `data` between lanes. `controls` are the same for all of them.
    fn across_lanes(
        &mut self,
        op: Op,
        data: &[Operand],
        controls: &[Operand],
        imm: u32,
    ) -> Result<Operand> {
        let shape = data[0].shape;
        if shape.bits == 1 || matches!(shape.kind, Kind::Aggregate(_)) {
            return Err(lacks(format_args!("{op:?} of booleans or structs")));
        }
        self.build(shape, |t| {
            for index in 0..shape.parts() {
                let parts = data.iter().map(|&operand| t.part(operand, index));
                let args: Vec<_> = parts.chain(controls.iter().map(|&c| t.part(c, 0))).collect();
                let result = t.b.emit(op, Type::DWORD, &args, imm);
                t.parts.push(result);
            }
            Ok(())
        })
    }

    /// Constants, each with its width, packed from the lowest bit up.
    fn fields(&self, fields: &[(Operand, u32)]) -> Result<u32> {
        fields.iter().rev().try_fold(0, |word, &(operand, width)| {
            let field = self.immediate(operand)?;
            require(field < 1 << width).map(|()| word << width | field)
        })
    }

    fn ballot(&mut self, condition: Operand, shape: Shape) -> Result<Operand> {
        let width = self.target.mask_width();
        require(matches!(shape.bits, 32 | 64))?;
        let mask = self.b.emit(Op::Ballot, Type(width), &[self.single(condition)?], 0);
        let mask = self.unpack_tuple(mask, Shape::integer(32 * u16::from(width)))?;
        self.resize(mask, shape, false)
    }

    fn amdgpu_value(&mut self, name: &str, args: &[Operand], shape: Shape) -> Result<Operand> {
        let is_pixel = self.entry.kind == StageKind::Ps;
        let clamp = |t: &Self, flag| t.immediate(flag).map(|on| on * CLAMP);
        let value = match (name, args) {
            _ if let Some(op) = dword_op(name) => return self.dwords(op, args, 0, shape),
            ("s.buffer.load", _) => return self.scalar_buffer_load(args, shape),
            ("udot4" | "sdot4", &[a, b, c, flag]) => {
                let signs = if name == "sdot4" { 3 } else { 0 };
                return self.dwords(Op::Dot4, &[a, b, c], signs | clamp(self, flag)?, shape);
            }
            ("sudot4", &[a_signed, a, b_signed, b, c, flag]) => {
                let signs = self.fields(&[(a_signed, 1), (b_signed, 1)])?;
                return self.dwords(Op::Dot4, &[a, b, c], signs | clamp(self, flag)?, shape);
            }
            ("udot2", &[a, b, c, flag]) => {
                return self.dwords(Op::UDot2, &[a, b, c], clamp(self, flag)?, shape);
            }
            ("sdot2", &[a, b, c, flag]) => {
                return self.dwords(Op::SDot2, &[a, b, c], clamp(self, flag)?, shape);
            }
            ("fdot2", &[a, b, c, flag]) => {
                return self.dwords(Op::FDot2, &[a, b, c], clamp(self, flag)?, shape);
            }
            ("ldexp" | "class", &[a, b])
                if b.shape.bits <= 32 && b.shape.count == a.shape.count =>
            {
                let format = format_of(a.shape)?;
                let (op, ty) = if name == "class" {
                    (Op::FClass, Type::BOOL)
                } else {
                    (Op::Ldexp, format.ty())
                };
                require(shape.count == a.shape.count)?;
                return self.map(shape, |t, index| {
                    let mut args = [t.float(a, index), t.extended(b, index, true)];
                    // The instruction for halves reads only 16 bits of the exponent.
                    if op == Op::Ldexp && a.shape.bits == 16 && b.shape.bits > 16 {
                        args[1] = t.b.with(Op::SMin, args[1], 64);
                        args[1] = t.b.with(Op::SMax, args[1], 64u32.wrapping_neg());
                    }
                    let result = t.b.emit(op, ty, &args, format as u32);
                    Ok(t.split(result))
                });
            }
            ("frexp.exp", &[a]) if shape.bits == a.shape.bits.min(32) => {
                let value = self.float(a, 0);
                self.b.emit(Op::Exponent, Type::DWORD, &[value], format_of(a.shape)? as u32)
            }
            ("ballot", &[condition]) => return self.ballot(condition, shape),
            ("icmp" | "fcmp", &[a, b, predicate]) => {
                let condition = self.compare(self.immediate(predicate)?.into(), a, b)?;
                return self.ballot(condition, shape);
            }
            ("inverse.ballot", &[mask]) if u32::from(mask.shape.bits) == self.target.lanes() => {
                let mask = self.tuple(mask)?;
                self.b.emit(Op::InverseBallot, Type::BOOL, &[mask], 0)
            }
            ("wqm.vote", &[condition]) => {
                let width = Type(self.target.mask_width());
                let mask = self.b.emit(Op::Ballot, width, &[self.single(condition)?], 0);
                self.b.emit(Op::InverseBallot, Type::BOOL, &[mask], 1)
            }
            ("readfirstlane", [_]) => return self.across_lanes(Op::ReadFirstLane, args, &[], 0),
            ("readlane", &[a, lane]) => return self.across_lanes(Op::ReadLane, &[a], &[lane], 0),
            ("writelane", &[a, lane, old]) if shape.parts() == 1 => {
                return self.across_lanes(Op::WriteLane, &[a], &[lane, old], 0);
            }
            ("update.dpp", &[old, source, control, rows, banks, bound]) => {
                let word = self.fields(&[(control, 11), (bound, 5), (banks, 4), (rows, 4)])?;
                if matches!(word & 0x7ff, 0x130..0x140 | 0x142..0x150 | 0x170..) {
                    return Err(lacks("DPP controls that RDNA does not have"));
                }
                return self.across_lanes(Op::Dpp, &[old, source], &[], word << 8);
            }
            ("permlane16" | "permlanex16", &[old, source, low, high, fetch, bound]) => {
                let op = if name == "permlane16" { Op::PermuteRow } else { Op::PermuteRows };
                return self.across_lanes(
                    op,
                    &[old, source],
                    &[low, high],
                    self.fields(&[(fetch, 1), (bound, 1)])?,
                );
            }
            ("permlane64", [_]) => return self.across_lanes(Op::SwapHalves, args, &[], 0),
            ("ds.swizzle", &[a, pattern]) => {
                return self.across_lanes(Op::Swizzle, &[a], &[], self.fields(&[(pattern, 16)])?);
            }
            ("set.inactive", [_, _]) => return self.across_lanes(Op::SetInactive, args, &[], 0),
            ("wwm" | "strict.wwm", [_]) => return self.across_lanes(Op::WholeWave, args, &[], 0),
            ("wqm", [_]) if is_pixel => return self.across_lanes(Op::WholeQuad, args, &[], 0),
            ("softwqm", &[a]) => return Ok(a),
            ("ps.live" | "live.mask", []) if is_pixel => {
                self.b.emit(Op::IsLive, Type::BOOL, &[], 0)
            }
            (
                "interp.p1" | "interp.p2" | "lds.param.load",
                &[ref values @ .., channel, attribute, mask],
            ) if is_pixel => {
                let op = [Op::ParamLoad, Op::InterpP1, Op::InterpP2][values.len().min(2)];
                let args = [values, &[mask]].concat();
                return self.dwords(
                    op,
                    &args,
                    self.fields(&[(channel, 2), (attribute, 6)])?,
                    shape,
                );
            }
            ("interp.mov", &[vertex, channel, attribute, mask]) if is_pixel => {
                let imm = self.fields(&[(channel, 2), (attribute, 6), (vertex, 2)])?;
                return self.dwords(Op::InterpMove, &[mask], imm, shape);
            }
            ("implicit.buffer.ptr", []) if self.entry.kind != StageKind::Kernel => {
                let halves = [0, 1].map(|index| self.input(Source::Sgpr, index));
                return self.of_parts(shape, &halves);
            }
            ("workgroup.id.x" | "workgroup.id.y" | "workgroup.id.z", []) => {
                self.workgroup_id(name.as_bytes()[name.len() - 1] - b'x')?
            }
            ("workitem.id.x" | "workitem.id.y" | "workitem.id.z", []) => {
                self.local_id(name.as_bytes()[name.len() - 1] - b'x')?
            }
            ("wave.id", []) if self.target.ids_in_trap_registers => {
                let register = self.input(Source::TrapRegister, 8);
                self.b.field(Op::UBfe, register, 25, 5)
            }
            ("wavefrontsize", []) => self.b.constant(self.target.lanes()),
            _ => return Err(unknown(name)),
        };
        self.of_parts(shape, &[value])
    }

    fn amdgpu_effect(&mut self, name: &str, args: &[Operand]) -> Result<()> {
        let is_pixel = self.entry.kind == StageKind::Ps;
        match (name, args) {
            ("exp" | "exp.compr", _) if self.target.needs_export_priority() => {
                return Err(lacks(format_args!("exports on {}", self.target.gpu)));
            }
            ("exp", &[target, enabled, a, b, c, d, done, valid]) => {
                let word = self.fields(&[(enabled, 4), (target, 7), (done, 1), (valid, 1)])?;
                let mut data = [Value::UNDEF; 4];
                for (index, operand) in
                    [a, b, c, d].into_iter().enumerate().filter(|e| word >> e.0 & 1 != 0)
                {
                    data[index] = self.single(operand)?;
                }
                self.b.effect(Op::Export, &data, word);
            }
            ("exp.compr", &[target, enabled, a, b, done, valid])
                if self.target.has_compressed_exports =>
            {
                const COMPRESSED: u32 = 1 << 10;
                let word = self.fields(&[(enabled, 4), (target, 7), (done, 1), (valid, 1)])?;
                let data = [self.tuple(a)?, self.tuple(b)?, Value::UNDEF, Value::UNDEF];
                self.b.effect(Op::Export, &data, word | COMPRESSED);
            }
            ("wqm.demote" | "kill", &[stays]) if is_pixel => {
                self.demote(self.single(stays)?, name == "kill")
            }
            ("init.exec", &[mask]) if self.b.depth() == 1 && self.has_every_lane(mask) => {
                self.b.effect(Op::EnableAllLanes, &[], 0);
            }
            ("init.exec.from.input", &[input, offset]) if self.b.depth() == 1 => {
                let count = self.b.field(Op::UBfe, self.single(input)?, self.immediate(offset)?, 7);
                self.b.effect(Op::EnableLanes, &[count], 0);
            }
            ("s.sendmsg", &[message, payload]) => {
                self.b.effect(
                    Op::SendMessage,
                    &[self.single(payload)?],
                    self.fields(&[(message, 16)])?,
                );
            }
            ("s.barrier", []) => self.b.effect(Op::Barrier, &[], 0),
            // It only keeps accesses in order, as every fence does.
            ("wave.barrier", []) => self.b.effect(Op::Drain, &[], 0),
            ("s.sleep", &[time]) => self.b.effect(Op::Sleep, &[], self.immediate(time)? & 0xffff),
            ("s.waitcnt", &[word]) if !self.target.split_counters => {
                let word = self.immediate(word)?;
                let masks = match self.target.encoding {
                    Encoding::Gfx10 => [0xc00f, 0x3f00, 0x70],
                    _ => [0xfc00, 0x3f0, 7],
                };
                let kinds = [
                    counters::LOAD | counters::SAMPLE,
                    counters::LDS | counters::SCALAR,
                    counters::EXPORT,
                ];
                let awaited = masks.into_iter().zip(kinds).filter(|(mask, _)| word & mask != *mask);
                self.b.effect(Op::Drain, &[], awaited.map(|entry| entry.1).sum());
            }
            (_, [_]) if let Some(counter) = name.strip_prefix("s.wait.") => {
                let names =
                    ["loadcnt", "samplecnt", "storecnt", "dscnt", "kmcnt", "expcnt", "bvhcnt"];
                let index = names
                    .iter()
                    .position(|known| *known == counter)
                    .ok_or_else(|| unknown(name))?;
                self.b.effect(Op::Drain, &[], 1 << index & 63);
            }
            _ => return Err(unknown(name)),
        }
        Ok(())
    }

    fn has_every_lane(&mut self, mask: Operand) -> bool {
        let ones = self.b.constant(u32::MAX);
        (0..self.target.mask_width().into())
            .all(|half| self.b.compare(Compare::Eq, self.part(mask, half), ones) == Value::TRUE)
    }

    /// A killed lane leaves at once. A demoted one helps its quad, but must not keep a loop going
    /// once the whole quad is demoted.
    fn demote(&mut self, stays: Value, kills: bool) {
        self.b.effect(Op::Demote, &[stays], 0);
        let stays = match (kills, self.b.is_in_loop()) {
            (true, _) => stays,
            (false, true) => self.b.emit(Op::IsQuadLive, Type::BOOL, &[], 0),
            (false, false) => return,
        };
        let leaves = self.b.op(Op::Not, &[stays]);
        let region = self.b.begin(Op::If, &[leaves]);
        self.leave_shader();
        self.b.begin_else();
        self.b.jump(region, &[]);
        self.b.end(&mut Vec::new());
    }
}
