//! Appends instructions to a shader, folding them and reusing equal ones on the way.

use super::{Access, Address, Class, Compare, Image, Op, Region, RegionData, Shader, Space};
use super::{Argument, Elements, Source, Type, Unroll, Value, variables::Variables};

/// A constant load further back than this is repeated, since that is cheaper than a spill.
const LOAD_REUSE_DISTANCE: u32 = 300;
const MAX_PROBES: usize = 8;
const MAX_KNOWN: usize = 1 << 21;

#[derive(Default)]
pub struct Builder {
    pub shader: Shader,
    /// Pure instructions by hash. `UNDEF` marks a free slot.
    known: Vec<Value>,
    /// How many instructions have been put there.
    known_count: usize,
    /// The arm that each value was made in. Arm 0 holds the constants and never closes.
    arm_of: Vec<u32>,
    arm_is_open: Vec<bool>,
    /// The arms that are open, with those of dissolved regions after the arm that took them in.
    open_arms: Vec<u32>,
    open: Vec<OpenRegion>,
    pub(super) variables: Variables,
    /// Every jump to an open region, with the index of the previous one to the same region.
    jumps: Vec<(Value, Option<usize>)>,
    last_jump: Vec<Option<usize>>,
}

struct OpenRegion {
    region: Region,
    arm: u32,
    /// Its first arm, and where its arms start in `open_arms`.
    first_arm: u32,
    outer_arms: usize,
}

impl Builder {
    /// Starts an empty shader of about `size` instructions, with its root block open.
    pub fn start(&mut self, size: usize) {
        self.shader.clear();
        self.known.clear();
        self.known.resize((size * 2).clamp(256, MAX_KNOWN).next_power_of_two(), Value::UNDEF);
        self.arm_of.clear();
        self.arm_of.resize(self.shader.value_count(), 0);
        self.arm_is_open.clear();
        self.arm_is_open.push(true);
        self.open_arms.clear();
        self.known_count = 0;
        self.open.clear();
        self.jumps.clear();
        self.last_jump.clear();
        self.variables.clear();
        self.open_block();
    }

    /// Closes the root block, and drops what is left of dissolved regions.
    pub fn finish(&mut self) {
        self.end(&mut Vec::new());
        let shader = &mut self.shader;
        for index in 0..shader.regions.len() {
            let parent = *shader.region(shader.regions[index].parent);
            if shader[parent.opener].op == Op::Undef {
                shader.regions[index].parent = parent.parent;
            }
        }
        shader.order.retain(|value| shader.insts[value.index()].op != Op::Undef);
    }

    /// Reads a register that the hardware or the driver fills.
    pub fn input(&mut self, source: Source, index: u8) -> Value {
        let (argument, known) = (Argument { source, index }, &mut self.shader.interface.arguments);
        let position = known.iter().position(|known| *known == argument).unwrap_or(known.len());
        if position == known.len() {
            known.push(argument);
        }
        self.emit(Op::Input, Type::DWORD, &[], position as u32)
    }

    pub fn float(&mut self, value: f32) -> Value {
        self.constant(value.to_bits())
    }

    pub fn constant(&mut self, bits: u32) -> Value {
        if bits == 0 { Value::ZERO } else { self.intern(Op::Const, Type::DWORD, &[], bits) }
    }

    pub fn boolean(&self, value: bool) -> Value {
        if value { Value::TRUE } else { Value::FALSE }
    }

    /// A constant of either type. As a boolean, only zero is false.
    pub(super) fn typed_constant(&mut self, ty: Type, bits: u32) -> Value {
        if ty == Type::BOOL { self.boolean(bits != 0) } else { self.constant(bits) }
    }

    pub fn emit(&mut self, op: Op, ty: Type, args: &[Value], imm: u32) -> Value {
        if op.class() != Class::Pure {
            return self.append(op, ty, args, imm);
        }
        // With constants on the right, folds have half as many cases.
        let rank = |value| (self.shader[value].op == Op::Const, value);
        match *args {
            [a, b] if op.commutes() && rank(a) > rank(b) => self.emit(op, ty, &[b, a], imm),
            _ => self.fold(op, ty, args, imm).unwrap_or_else(|| self.intern(op, ty, args, imm)),
        }
    }

    /// An operation on dwords or booleans whose result has the type of its last argument.
    pub fn op(&mut self, op: Op, args: &[Value]) -> Value {
        let is_boolean = args.last().is_some_and(|&last| self.shader[last].ty == Type::BOOL);
        self.emit(op, if is_boolean { Type::BOOL } else { Type::DWORD }, args, 0)
    }

    /// An operation on a dword and a constant.
    pub fn with(&mut self, op: Op, value: Value, bits: u32) -> Value {
        let constant = self.constant(bits);
        self.op(op, &[value, constant])
    }

    pub fn field(&mut self, op: Op, value: Value, offset: u32, width: u32) -> Value {
        let args = [value, self.constant(offset), self.constant(width)];
        self.op(op, &args)
    }

    pub fn compare(&mut self, compare: Compare, a: Value, b: Value) -> Value {
        self.emit(Op::ICmp, Type::BOOL, &[a, b], compare as u32)
    }

    pub fn equals(&mut self, value: Value, bits: u32) -> Value {
        let constant = self.constant(bits);
        self.compare(Compare::Eq, value, constant)
    }

    pub fn collect(&mut self, dwords: &[Value]) -> Value {
        match *dwords {
            [only] => only,
            _ => self.emit(Op::Collect, Type(dwords.len() as u8), dwords, 0),
        }
    }

    pub fn extract(&mut self, tuple: Value, index: usize) -> Value {
        self.emit(Op::Extract, Type::DWORD, &[tuple], index as u32)
    }

    pub fn halves(&mut self, pair: Value) -> [Value; 2] {
        [self.extract(pair, 0), self.extract(pair, 1)]
    }

    pub fn effect(&mut self, op: Op, args: &[Value], imm: u32) {
        self.append(op, Type::VOID, args, imm);
    }

    /// A load, a store or an atomic. Constant parts of the address move into the access.
    pub fn memory(
        &mut self,
        op: Op,
        ty: Type,
        mut access: Access,
        mut address: Address,
        data: Option<Value>,
    ) -> Value {
        self.fold_address(&mut access, &mut address);
        let [a, b, c, d] = address.to_args();
        let args = [a, b, c, d, data.unwrap_or(Value::UNDEF)];
        let args = &args[..Address::ARGUMENTS + usize::from(data.is_some())];
        let imm = self.shader.accesses.len() as u32;
        if op != Op::Load || !access.constant {
            self.shader.accesses.push(access);
            return self.append(op, ty, args, imm);
        }
        let same = |shader: &Shader, old| *shader.access(old) == access;
        self.reuse_read(op, args, access.offset as u32, same).unwrap_or_else(|slot| {
            self.shader.accesses.push(access);
            let value = self.append(op, ty, args, imm);
            self.remember(slot, value)
        })
    }

    /// A recent read of what nothing writes, or else the slot for a new one.
    fn reuse_read(
        &self,
        op: Op,
        args: &[Value],
        salt: u32,
        is_alike: impl Fn(&Shader, Value) -> bool,
    ) -> Result<Value, usize> {
        let same = |shader: &Shader, old: Value| {
            shader[old].op == op && shader.args(old) == args && is_alike(shader, old)
        };
        let slot = self.find(hash(op, args, salt), same);
        let old = self.known[slot];
        let is_recent =
            op == Op::Image || self.shader.value_count() as u32 - old.0 < LOAD_REUSE_DISTANCE;
        if same(&self.shader, old) && self.is_visible(old) && is_recent {
            Ok(old)
        } else {
            Err(slot)
        }
    }

    /// Loads or stores a dword of an array. An index that is known to be outside it does nothing.
    pub fn element(&mut self, mut at: Elements, mut index: Value, data: Option<Value>) -> Value {
        if let Some(known) = self.shader.constant(index) {
            if known >= at.count {
                return Value::ZERO;
            }
            (at.first, at.count, index) = (at.first + known * at.stride, 1, Value::ZERO);
        }
        let imm = self.shader.elements.len() as u32;
        self.shader.elements.push(at);
        match data {
            Some(data) => self.append(Op::ElementStore, Type::VOID, &[index, data], imm),
            None => self.append(Op::ElementLoad, Type::DWORD, &[index], imm),
        }
    }

    fn fold_address(&mut self, access: &mut Access, address: &mut Address) {
        while access.space == Space::Global
            && let Some([a, b, low, high]) = self.shader.matches(address.base, Op::Add64)
        {
            match (self.shader.constant(low), self.shader.constant(high)) {
                (Some(low), Some(0)) if low < 1 << 20 && access.offset < 1 << 20 => {
                    access.offset += low as i32;
                }
                (_, Some(0)) if address.offset == Value::ZERO => address.offset = low,
                _ => break,
            }
            address.base = self.collect(&[a, b]);
        }
        let (rest, constant) = match self.shader.matches(address.offset, Op::IAdd) {
            Some([rest, constant]) => (rest, constant),
            None => (Value::ZERO, address.offset),
        };
        let Some(constant) = self.shader.constant(constant).filter(|&bits| bits < 1 << 20) else {
            return;
        };
        // These add their parts in more than 32 bits, so the sum must not have wrapped around.
        let adds_wide = matches!(access.space, Space::Global | Space::Private);
        if !adds_wide || self.shader.possible_bits(rest) < 1 << 31 {
            address.offset = rest;
            access.offset += constant as i32;
            access.no_wrap = false;
        }
    }

    pub fn image(&mut self, ty: Type, image: Image, args: &[Value]) -> Value {
        let imm = self.shader.images.len() as u32;
        let same = |shader: &Shader, old| *shader.image(old) == image;
        let found = image.constant.then(|| self.reuse_read(Op::Image, args, 0, same));
        if let Some(Ok(old)) = found {
            return old;
        }
        self.shader.images.push(image);
        let value = self.append(Op::Image, ty, args, imm);
        found.and_then(Result::err).map_or(value, |slot| self.remember(slot, value))
    }

    /// Records that a value has none of these bits.
    pub fn assume_zeros(&mut self, value: Value, zeros: u32) {
        self.shader.zeros[value.index()] |= zeros;
    }

    /// Opens a region. A loop's phis start with `args`.
    pub fn begin(&mut self, op: Op, args: &[Value]) -> Region {
        let region = Region(self.shader.regions.len() as u32);
        let parent = self.open.last().map_or(Region::ROOT, |open| open.region);
        let opener = self.append(op, Type::VOID, args, region.0);
        self.shader.regions.push(RegionData {
            opener,
            parent,
            unroll: Unroll::IfSmall,
            first_phi: 0,
            phi_count: 0,
        });
        self.last_jump.push(None);
        let (outer_arms, arm) = (self.open_arms.len(), self.open_arm());
        self.open.push(OpenRegion { region, arm, first_arm: arm, outer_arms });
        if op == Op::Loop {
            self.make_phis(region, opener);
        }
        region
    }

    pub fn begin_else(&mut self) {
        let mut open = self.open.pop().expect("an `If` is open");
        self.close_arms(open.outer_arms);
        open.arm = self.open_arm();
        let region = self.open.push_mut(open).region;
        self.effect(Op::Else, &[], region.0);
    }

    fn open_arm(&mut self) -> u32 {
        self.arm_is_open.push(true);
        *self.open_arms.push_mut(self.arm_is_open.len() as u32 - 1)
    }

    fn close_arms(&mut self, from: usize) {
        self.open_arms.drain(from..).for_each(|arm| self.arm_is_open[arm as usize] = false);
    }

    /// Takes away the innermost region's opener, so that its code belongs to the arm around it.
    pub(super) fn dissolve(&mut self) {
        let open = self.open.pop().expect("a region is open");
        self.shader.replace(self.shader.region(open.region).opener, Op::Undef, &[], 0);
        if !std::mem::replace(&mut self.arm_is_open[open.first_arm as usize], true) {
            self.open_arms.push(open.first_arm);
        }
    }

    pub fn jump(&mut self, target: Region, args: &[Value]) -> Value {
        let jump = self.append(Op::Jump, Type::VOID, args, target.0);
        let previous = self.last_jump[target.index()].replace(self.jumps.len());
        self.jumps.push((jump, previous));
        jump
    }

    /// Closes the innermost region, and puts what the jumps to its end passed in `results`.
    pub fn end(&mut self, results: &mut Vec<Value>) {
        let OpenRegion { region, outer_arms, .. } = self.open.pop().expect("a region is open");
        self.close_arms(outer_arms);
        self.effect(Op::End, &[], region.0);
        results.clear();
        let last = self.last_jump[region.index()];
        let Some(last) = last.filter(|_| !self.shader.is_loop(region)) else { return };
        self.make_phis(region, self.jumps[last].0);
        for (index, phi) in self.shader.region(region).phis().enumerate() {
            let first = self.shader.args(self.jumps[last].0)[index];
            let (mut same, mut zeros) = (self.is_visible(first), u32::MAX);
            for link in std::iter::successors(Some(last), |&link| self.jumps[link].1) {
                let passed = self.shader.args(self.jumps[link].0)[index];
                same &= passed == first;
                zeros &= self.shader.zeros[passed.index()];
            }
            self.assume_zeros(phi, zeros);
            results.push(if same { first } else { phi });
        }
    }

    pub fn depth(&self) -> usize {
        self.open.len()
    }

    pub fn is_in_loop(&self) -> bool {
        self.open.iter().any(|open| self.shader.is_loop(open.region))
    }

    fn make_phis(&mut self, region: Region, model: Value) {
        let (first_phi, count) = (self.shader.value_count() as u32, self.shader.args(model).len());
        for index in 0..count {
            let ty = self.shader[self.shader.args(model)[index]].ty;
            self.create(Op::Phi, ty, &[], region.0);
        }
        let data = &mut self.shader.regions[region.index()];
        (data.first_phi, data.phi_count) = (first_phi, count as u32);
    }

    fn is_visible(&self, value: Value) -> bool {
        self.arm_is_open[self.arm_of[value.index()] as usize]
    }

    fn create(&mut self, op: Op, ty: Type, args: &[Value], imm: u32) -> Value {
        let arm = self.open.last().filter(|_| op != Op::Const).map_or(0, |open| open.arm);
        self.arm_of.push(arm);
        self.shader.create(op, ty, args, imm)
    }

    fn append(&mut self, op: Op, ty: Type, args: &[Value], imm: u32) -> Value {
        let value = self.create(op, ty, args, imm);
        if op != Op::Const {
            self.shader.order.push(value);
            self.shader.zeros[value.index()] = self.known_zeros(value);
        }
        value
    }

    fn intern(&mut self, op: Op, ty: Type, args: &[Value], imm: u32) -> Value {
        let same = |shader: &Shader, old: Value| {
            let inst = &shader[old];
            inst.op == op && inst.imm == imm && inst.ty == ty && shader.args(old) == args
        };
        let slot = self.find(hash(op, args, imm), same);
        let old = self.known[slot];
        if same(&self.shader, old) && self.is_visible(old) {
            return old;
        }
        let value = self.append(op, ty, args, imm);
        self.remember(slot, value)
    }

    fn remember(&mut self, slot: usize, value: Value) -> Value {
        self.known_count += usize::from(self.known[slot] == Value::UNDEF);
        self.known[slot] = value;
        if 2 * self.known_count > self.known.len() && self.known.len() < MAX_KNOWN {
            let larger = vec![Value::UNDEF; 4 * self.known.len()];
            for old in std::mem::replace(&mut self.known, larger) {
                let inst = self.shader[old];
                let imm = match inst.op {
                    Op::Undef => continue,
                    Op::Load => self.shader.access(old).offset as u32,
                    Op::Image => 0,
                    _ => inst.imm,
                };
                let slot = self.find(hash(inst.op, self.shader.args(old), imm), |_, _| false);
                self.known[slot] = old;
            }
        }
        value
    }

    /// The slot of an equal instruction, or one to overwrite. Forgetting costs only a repeat.
    fn find(&self, hash: u64, same: impl Fn(&Shader, Value) -> bool) -> usize {
        let home = (hash >> 40) as usize;
        let mut slots = (home..home + MAX_PROBES).map(|slot| slot & (self.known.len() - 1));
        let fits = |&slot: &usize| {
            self.known[slot] == Value::UNDEF || same(&self.shader, self.known[slot])
        };
        slots.find(fits).unwrap_or(home & (self.known.len() - 1))
    }
}

fn hash(op: Op, args: &[Value], imm: u32) -> u64 {
    let mix = |hash: u64, word: u32| {
        (hash.rotate_left(23) ^ u64::from(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    args.iter().fold(mix((op as u64) << 9, imm), |hash, arg| mix(hash, arg.0))
}
