//! The `llvm.amdgcn` intrinsics, other than those for buffers and images.

use wavesmith_core::StageKind;

use super::Translator;
use super::buffer::atomic_named;
use super::cast::format_of;
use super::intrinsics::unknown;
use super::memory::space;
use super::operands::{Kind, Operand, Shape, require};
use crate::ir::{
    Atomic, CLAMP, Float, HIGH_HALF, LOW_HALF, Op, STREAM_SUBTRACTS, Source, Type, Value, counters,
    export,
};
use crate::target::Encoding;
use crate::{Result, lacks};

const GET_REAL_TIME: u32 = 0x83;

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
    /// An operation whose operands and result each fill one dword.
    pub(super) fn dwords(
        &mut self,
        op: Op,
        args: &[Operand],
        imm: u32,
        shape: Shape,
    ) -> Result<Operand> {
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

    pub(super) fn clock(&mut self, is_real_time: bool, shape: Shape) -> Result<Operand> {
        let time = self.b.emit(Op::Clock, Type::PAIR, &[], is_real_time.into());
        self.unpack_tuple(time, shape)
    }

    /// A step of interpolating a 16-bit attribute. The last step gives a half, and the first a single.
    fn interpolate_half(
        &mut self,
        op: Op,
        args: &[Operand],
        imm: u32,
        high: Operand,
    ) -> Result<Value> {
        let args = args.iter().map(|&arg| self.single(arg)).collect::<Result<Vec<_>>>()?;
        let half = if self.immediate(high)? == 0 { LOW_HALF } else { HIGH_HALF };
        require(args.len() == op.signature().len())?;
        Ok(self.b.emit(op, Type::DWORD, &args, imm | half))
    }

    fn ballot(&mut self, condition: Operand, shape: Shape) -> Result<Operand> {
        let width = self.target.mask_width();
        require(matches!(shape.bits, 32 | 64))?;
        let mask = self.b.emit(Op::Ballot, Type(width), &[self.single(condition)?], 0);
        let mask = self.unpack_tuple(mask, Shape::integer(32 * u16::from(width)))?;
        self.resize(mask, shape, false)
    }

    pub(super) fn amdgpu_value(
        &mut self,
        name: &str,
        args: &[Operand],
        shape: Shape,
    ) -> Result<Operand> {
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
            ("fdot2.f16.f16", &[a, b, c]) if shape == c.shape && shape.bits == 16 => {
                let sum = self.b.convert_float(self.single(c)?, Float::Half, Float::Single);
                let args = [self.tuple(a)?, self.tuple(b)?, sum];
                let sum = self.b.op(Op::FDot2, &args);
                self.b.convert_float(sum, Float::Single, Float::Half)
            }
            (_, &[a, b])
                if let Some(kind @ ("u24" | "i24")) =
                    name.strip_prefix("mul.").and_then(|rest| rest.get(..3)) =>
            {
                return self.map(shape, |t, _| {
                    let [x, y] = [a, b].map(|factor| {
                        let low = t.b.extend(t.part(factor, 0), 24, kind == "i24");
                        t.b.widen(low, kind == "i24")
                    });
                    Ok(t.b.wide_product(x, y))
                });
            }
            ("ldexp" | "class", &[a, b])
                if b.shape.bits <= 32 && b.shape.count == a.shape.count =>
            {
                let format = format_of(a.shape)?;
                require(shape.count == a.shape.count)?;
                return self.map(shape, |t, index| {
                    let (x, y) = (t.float(a, index), t.extended(b, index, true));
                    let result = match name {
                        "class" => t.b.emit(Op::FClass, Type::BOOL, &[x, y], format as u32),
                        _ => t.b.ldexp(x, y, b.shape.bits.into(), format as u32),
                    };
                    Ok(t.b.split(result))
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
            ("inverse.ballot", &[mask]) if matches!(mask.shape.bits, 32 | 64) => {
                // Mesa 25.0 gives tessellation shaders a mask of 32 bits even in wave64.
                let mask = self.resize(mask, Shape::integer(self.target.lanes() as u16), false)?;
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
            // Only pixel shaders have helper lanes.
            ("softwqm" | "wqm", &[a]) => return Ok(a),
            ("mov.dpp8", &[a, sources]) => {
                return self.across_lanes(Op::Dpp8, &[a], &[], self.fields(&[(sources, 24)])?);
            }
            (
                "interp.p1.f16" | "interp.p2.f16",
                &[ref values @ .., channel, attribute, high, mask],
            ) if is_pixel => {
                let op = if name == "interp.p1.f16" { Op::InterpP1 } else { Op::InterpP2 };
                let imm = self.fields(&[(channel, 2), (attribute, 6)])?;
                self.interpolate_half(op, &[values, &[mask]].concat(), imm, high)?
            }
            ("interp.inreg.p10.f16", &[ref values @ .., high]) => {
                self.interpolate_half(Op::InterpInRegisterP10, values, 0, high)?
            }
            ("interp.inreg.p2.f16", &[ref values @ .., high]) => {
                self.interpolate_half(Op::InterpInRegisterP2, values, 0, high)?
            }
            ("mqsad.u32.u8", &[bytes, reference, sums]) => {
                let ([low, high], reference) = (self.wide(bytes, 0), self.single(reference)?);
                return self.map(shape, |t, index| {
                    let shift = t.b.constant(index as u32);
                    let window = t.b.op(Op::AlignByte, &[high, low, shift]);
                    Ok([
                        t.b.op(Op::MaskedSad, &[window, reference, t.part(sums, index)]),
                        Value::UNDEF,
                    ])
                });
            }
            ("s.memtime" | "s.memrealtime", []) => return self.clock(name != "s.memtime", shape),
            ("s.sendmsg.rtn", &[message]) if self.immediate(message)? == GET_REAL_TIME => {
                return self.clock(true, shape);
            }
            ("ds.ordered.add", &[ticket, amount, _, _, _, index, releases, is_done])
                if self.target.encoding == Encoding::Gfx11 =>
            {
                let index = self.immediate(index)?;
                let (counter, dwords) = (index & 63, index >> 24);
                require((1..=4).contains(&dwords))?;
                let imm = (dwords - 1) << 14 | self.fields(&[(releases, 1), (is_done, 1)])? << 8;
                return self.dwords(Op::OrderedCount, &[amount, ticket], imm | counter << 2, shape);
            }
            ("ds.add.gs.reg.rtn" | "ds.sub.gs.reg.rtn", &[amount, register]) => {
                let sign = if name.starts_with("ds.sub") { STREAM_SUBTRACTS } else { 0 };
                return self.dwords(
                    Op::StreamCount,
                    &[amount],
                    sign | self.fields(&[(register, 16)])?,
                    shape,
                );
            }
            ("global.atomic.ordered.add.b64", &[pointer, data])
                if pointer.shape.kind == Kind::Pointer(space::GLOBAL) =>
            {
                return self.relaxed_atomic(Atomic::OrderedAdd, pointer, data);
            }
            // Newer versions of LLVM write these as `atomicrmw`.
            (_, &[pointer, data, ..])
                if let Some(atomic @ (Atomic::FAdd | Atomic::FMin | Atomic::FMax)) = name
                    .strip_prefix("ds.")
                    .or(name.strip_prefix("global.atomic."))
                    .and_then(atomic_named) =>
            {
                return self.relaxed_atomic(atomic, pointer, data);
            }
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
                let halves = [0, 1].map(|index| self.b.input(Source::Sgpr, index));
                return self.of_parts(shape, &halves);
            }
            ("workgroup.id.x" | "workgroup.id.y" | "workgroup.id.z", []) => {
                self.workgroup_id(name.as_bytes()[name.len() - 1] - b'x')?
            }
            ("workitem.id.x" | "workitem.id.y" | "workitem.id.z", []) => {
                self.local_id(name.as_bytes()[name.len() - 1] - b'x')?
            }
            ("wave.id", []) if self.target.ids_in_trap_registers => {
                let register = self.b.input(Source::TrapRegister, 8);
                self.b.field(Op::UBfe, register, 25, 5)
            }
            ("wavefrontsize", []) => self.b.constant(self.target.lanes()),
            _ => return Err(unknown(name)),
        };
        self.of_parts(shape, &[value])
    }

    pub(super) fn amdgpu_effect(&mut self, name: &str, args: &[Operand]) -> Result<()> {
        let is_pixel = self.entry.kind == StageKind::Ps;
        match (name, args) {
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
                let word = self.fields(&[(enabled, 4), (target, 7), (done, 1), (valid, 1)])?;
                let data = [self.tuple(a)?, self.tuple(b)?, Value::UNDEF, Value::UNDEF];
                self.b.effect(Op::Export, &data, word | export::COMPRESSED);
            }
            ("wqm.demote" | "kill", &[stays]) if is_pixel => {
                self.b.demote(self.single(stays)?, name == "kill")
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
            // These only keep accesses in order, as every fence does.
            ("wave.barrier", []) | ("s.nop", [_]) => self.b.effect(Op::Drain, &[], 0),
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

    fn has_every_lane(&self, mask: Operand) -> bool {
        (0..self.target.mask_width().into())
            .all(|half| self.b.shader.constant(self.part(mask, half)) == Some(u32::MAX))
    }
}
