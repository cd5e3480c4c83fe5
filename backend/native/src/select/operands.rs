//! Brings values into the registers and forms that instructions accept.

use super::Selector;
use crate::ir::{Float, Op, Type, Value};
use crate::machine::{Bank, Inst, Opcode, Operand, flags, register};
use crate::passes::Place;

/// A prepared operand further back than this is made again, to keep its register free meanwhile.
const REUSE_DISTANCE: usize = 48;
const MAX_PREPARED: usize = 24;

/// `result` is `source` plus `addend`, in a register of its own bank.
pub struct Prepared {
    source: Operand,
    addend: u32,
    result: Operand,
    last_use: usize,
}

impl Selector<'_> {
    pub(super) fn exec(&self) -> Operand {
        Operand::Register { number: register::EXEC, width: self.target.mask_width() }
    }

    pub(super) fn new_scalar(&mut self, width: u8) -> Operand {
        self.code.new_register(Bank::Scalar, width)
    }

    pub(super) fn new_mask(&mut self) -> Operand {
        self.new_scalar(self.target.mask_width())
    }

    /// A mask that a vector instruction writes.
    pub(super) fn new_condition(&mut self) -> Operand {
        let mask = self.new_mask();
        self.code.register_mut(mask).prefers_vcc = true;
        mask
    }

    pub(super) fn new_vector(&mut self, width: u8) -> Operand {
        self.code.new_register(
            if self.whole_wave.is_on() { Bank::WholeWave } else { Bank::Vector },
            width,
        )
    }

    /// A register of the kind that a value lives in.
    pub(super) fn new_home(&mut self, value: Value) -> Operand {
        match (self.shader[value].ty, self.place(value)) {
            (Type::BOOL, _) => self.new_mask(),
            (Type(width), Place::Scalar) => self.new_scalar(width),
            (Type(width), _) => self.new_vector(width),
        }
    }

    /// Emits the 32-bit `opcode`, or the 64-bit one after it, to suit the wave.
    pub(super) fn mask_op(&mut self, opcode: Opcode, def: Operand, uses: &[Operand]) -> Operand {
        let opcode = opcode.plus(usize::from(self.target.mask_width()) - 1);
        let writes_exec =
            (Opcode::s_and_saveexec_b32..=Opcode::s_or_saveexec_b64).contains(&opcode);
        let defs = [def, self.exec()];
        self.code.push(opcode, &defs[..1 + usize::from(writes_exec)], uses);
        if writes_exec || def == self.exec() {
            self.exec_since = self.code.insts.len();
        }
        def
    }

    pub(super) fn new_mask_op(&mut self, opcode: Opcode, uses: &[Operand]) -> Operand {
        let mask = self.new_mask();
        self.mask_op(opcode, mask, uses)
    }

    pub(super) fn set_exec(&mut self, mask: Operand) {
        self.mask_op(Opcode::s_mov_b32, self.exec(), &[mask]);
    }

    /// Copies any operand of the same width. A VGPR that goes to an SGPR must be uniform.
    pub(super) fn copy(&mut self, to: Operand, from: Operand) {
        self.copy_as(to, from, false);
    }

    pub(super) fn copy_as(&mut self, to: Operand, from: Operand, is_alias: bool) {
        let reads_lane = self.code.is_vector(from) && !self.code.is_vector(to);
        for dword in 0..to.width() {
            let opcode = if reads_lane { Opcode::v_readfirstlane_b32 } else { Opcode::copy };
            self.code.push(opcode, &[to.part(dword, 1)], &[from.part(dword, 1)]).imm =
                is_alias.into();
        }
    }

    pub(super) fn copy_mask(&mut self, to: Operand, from: Operand) {
        self.code.push(Opcode::copy, &[to], &[from]);
    }

    pub(super) fn is_lazy(&self, value: Value) -> bool {
        match self.shader[value].op {
            Op::Collect | Op::Symbol => true,
            Op::FNeg | Op::FAbs | Op::Not => !self.whole_wave.contains(value),
            // A mixed multiply-add converts for itself.
            Op::ToSingle => {
                !self.whole_wave.contains(value) && self.shader.widened_half(value).is_some()
            }
            Op::ICmp => self.place(value) == Place::Scalar,
            _ => false,
        }
    }

    fn known_home(&self, value: Value) -> Option<Operand> {
        let (home, arm) = self.homes[value.index()];
        let lacks_lanes = arm != 0 && self.whole_wave.is_on() && self.code.is_vector(home);
        (home != Operand::None && self.arm_is_open[arm as usize] && !lacks_lanes).then_some(home)
    }

    /// A value in whatever register it has, or as a constant.
    pub(super) fn operand(&mut self, value: Value) -> Operand {
        let inst = self.shader[value];
        match inst.op {
            Op::Undef => return Operand::ZERO,
            Op::Const if value == Value::TRUE => return Operand::ONES,
            Op::Const => return Operand::constant(inst.imm),
            Op::Symbol => return Operand::Symbol(inst.imm),
            Op::Collect => return self.tuple(value, self.place(value) != Place::Scalar),
            _ => {}
        }
        self.known_home(value).unwrap_or_else(|| {
            let home = self.materialize(value);
            self.homes[value.index()] = (home, self.arm);
            home
        })
    }

    fn tuple(&mut self, value: Value, is_vector: bool) -> Operand {
        if let Some(home) = self.known_home(value).filter(|_| !is_vector) {
            return home;
        }
        let (width, now) = (self.shader[value].ty.0, self.code.insts.len());
        if let Some((known, tuple, made)) = self.constant_tuple
            && (known, is_vector) == (value, true)
            && made >= self.exec_since
            && now - made < REUSE_DISTANCE
        {
            return tuple;
        }
        let tuple = if is_vector { self.new_vector(width) } else { self.new_scalar(width) };
        for (index, &dword) in (0..).zip(self.shader.args(value)) {
            if dword == Value::UNDEF {
                self.code.push(Opcode::define, &[tuple.part(index, 1)], &[]);
            } else {
                let source = self.operand(dword);
                self.copy_as(tuple.part(index, 1), source, true);
            }
        }
        if !is_vector {
            self.homes[value.index()] = (tuple, self.arm);
        } else if self.shader.args(value).iter().all(|&dword| self.shader.constant(dword).is_some())
        {
            self.constant_tuple = Some((value, tuple, now));
        }
        tuple
    }

    pub(super) fn vector(&mut self, value: Value) -> Operand {
        if self.shader[value].op == Op::Collect {
            return self.tuple(value, true);
        }
        let operand = self.operand(value);
        self.prepare(operand, 0, true)
    }

    /// A uniform value in SGPRs, aligned as its width demands, or as a constant.
    pub(super) fn scalar(&mut self, value: Value) -> Operand {
        if self.shader[value].op == Op::Collect {
            return self.tuple(value, false);
        }
        let operand = self.operand(value);
        if self.code.is_vector(operand) {
            self.prepare(operand, 0, false)
        } else {
            self.aligned(operand)
        }
    }

    fn aligned(&mut self, operand: Operand) -> Operand {
        match self.code.owner(operand) {
            Some((_, offset))
                if !self.code.is_vector(operand)
                    && offset % operand.width().next_power_of_two().min(4) != 0 =>
            {
                let aligned = self.new_scalar(operand.width());
                self.copy(aligned, operand);
                aligned
            }
            _ => operand,
        }
    }

    /// A source of an ALU instruction.
    pub(super) fn source(&mut self, value: Value) -> Operand {
        let operand = self.operand(value);
        self.aligned(operand)
    }

    /// `source + addend` in VGPRs or in SGPRs. The result must not be written to.
    pub(super) fn prepare(&mut self, source: Operand, addend: u32, is_vector: bool) -> Operand {
        let is_register = matches!(source, Operand::Virtual { .. } | Operand::Register { .. });
        if addend == 0 && is_register && self.code.is_vector(source) == is_vector {
            return source;
        }
        let (now, code) = (self.code.insts.len(), &*self.code);
        let fits = |known: &&mut Prepared| {
            (known.source, known.addend) == (source, addend)
                && code.is_vector(known.result) == is_vector
                && now - known.last_use < REUSE_DISTANCE
        };
        if let Some(known) = self.prepared.iter_mut().find(fits) {
            known.last_use = now;
            return known.result;
        }
        let result = if is_vector {
            self.new_vector(source.width())
        } else {
            self.new_scalar(source.width())
        };
        match (source, Operand::constant(addend)) {
            (_, Operand::ZERO) => self.copy(result, source),
            (Operand::ZERO, addend) => self.copy(result, addend),
            (_, addend) if is_vector => {
                self.vector_op(Opcode::v_add_nc_u32, &[result], &[addend, source]);
            }
            (_, addend) => self.scalar_op(Opcode::s_add_u32, result, &[source, addend]),
        }
        if self.prepared.len() == MAX_PREPARED {
            self.prepared.remove(0);
        }
        self.prepared.push(Prepared { source, addend, result, last_use: now });
        result
    }

    pub(super) fn forget_lane_reads(&mut self) {
        let code = &*self.code;
        self.prepared.retain(|known| code.is_vector(known.result) || !code.is_vector(known.source));
    }

    /// Emits a scalar instruction, which has room for one literal. Preparing keeps SCC.
    pub(super) fn scalar_op(&mut self, opcode: Opcode, def: Operand, uses: &[Operand]) {
        match *uses {
            [a, b] if a.is_literal() && b.is_literal() && a != b => {
                let a = self.prepare(a, 0, false);
                self.code.push(opcode, &[def], &[a, b]);
            }
            _ => drop(self.code.push(opcode, &[def], uses)),
        }
    }

    /// Emits a vector instruction, moving to VGPRs the sources that exceed the constant bus.
    pub(super) fn vector_op(
        &mut self,
        opcode: Opcode,
        defs: &[Operand],
        uses: &[Operand],
    ) -> &mut Inst {
        let is_wide_shift = (Opcode::v_lshlrev_b64..=Opcode::v_ashrrev_i64).contains(&opcode);
        let (room, mut on_bus, mut count) =
            (if is_wide_shift { 1 } else { 2 }, [Operand::None; 2], 0);
        let mut sources = [Operand::None; 3];
        // From the last, since a mask is last and cannot move.
        for (source, &used) in sources.iter_mut().zip(uses).rev() {
            *source = used;
            if matches!(used, Operand::Inline(_))
                || self.code.is_vector(used)
                || on_bus.contains(&used)
            {
                continue;
            }
            if count == room || used.is_literal() && on_bus.iter().any(|other| other.is_literal()) {
                *source = self.prepare(used, 0, true);
            } else {
                on_bus[count] = used;
                count += 1;
            }
        }
        self.code.push(opcode, defs, &sources[..uses.len()])
    }

    /// A float source with its negation and absolute value as modifiers, given as for source 0.
    pub(super) fn float_source(&mut self, value: Value, format: Float) -> (Operand, u32) {
        let (value, modifiers) = self.strip_signs(value, format);
        let operand = match (self.shader.constant(value), format) {
            (Some(bits), Float::Half) => Operand::half(bits),
            (Some(bits @ 1..), Float::Halves) => self.prepare(Operand::constant(bits), 0, false),
            _ => self.source(value),
        };
        (operand, modifiers)
    }

    pub(super) fn strip_signs(&self, mut value: Value, format: Float) -> (Value, u32) {
        let mut modifiers = 0;
        for (op, flag) in [(Op::FNeg, flags::NEGATE), (Op::FAbs, flags::ABSOLUTE)] {
            if let Some([inner]) = self.shader.matches(value, op)
                && Float::of(self.shader[value].imm) == format
            {
                (value, modifiers) = (inner, modifiers | flag);
            }
        }
        (value, modifiers)
    }

    /// A boolean as a mask in a register.
    pub(super) fn mask(&mut self, value: Value) -> Operand {
        match self.operand(value) {
            constant @ Operand::Inline(_) => self.new_mask_op(Opcode::s_mov_b32, &[constant]),
            mask => mask,
        }
    }

    /// Sets SCC to a uniform boolean.
    pub(super) fn test(&mut self, value: Value) {
        match self.shader.matches(value, Op::ICmp) {
            Some([a, b]) if self.place(value) == Place::Scalar => {
                let (a, b) = (self.scalar(a), self.scalar(b));
                let opcode = Opcode::s_cmp_eq_u32.plus(self.shader[value].imm as usize);
                self.scalar_op(opcode, Operand::None, &[a, b]);
            }
            _ => {
                let (opcode, mask) = self.conjunction(value);
                self.new_mask_op(opcode, &[self.exec(), mask]);
            }
        }
    }

    /// The instruction and the second source that combine a mask with a boolean.
    pub(super) fn conjunction(&mut self, value: Value) -> (Opcode, Operand) {
        match self.shader.matches(value, Op::Not) {
            Some([opposite]) => (Opcode::s_and_not1_b32, self.operand(opposite)),
            None => (Opcode::s_and_b32, self.operand(value)),
        }
    }

    /// A boolean's mask, with zeros for the inactive lanes.
    pub(super) fn exact_mask(&mut self, value: Value) -> Operand {
        if value == Value::TRUE {
            return self.new_mask_op(Opcode::s_mov_b32, &[self.exec()]);
        }
        let (opcode, mask) = self.conjunction(value);
        let recent = self.code.insts[self.exec_since..].iter().rev().take(REUSE_DISTANCE);
        let is_fresh = recent
            .take_while(|inst| inst.opcode != Opcode::label)
            .any(|inst| inst.opcode.format().is_vector_alu() && self.code.defs(inst) == [mask]);
        if is_fresh && opcode == Opcode::s_and_b32 {
            mask
        } else {
            self.new_mask_op(opcode, &[self.exec(), mask])
        }
    }

    pub(super) fn set_m0(&mut self, operand: Operand) {
        let is_set =
            self.m0.is_some_and(|(known, arm)| known == operand && self.arm_is_open[arm as usize]);
        if !is_set {
            self.copy(Operand::M0, operand);
            self.m0 = Some((operand, self.arm));
        }
    }
}
