//! Loads and stores of any type in any kind of memory, and the barriers that order them.

use spirv::{MemoryAccess, MemorySemantics};
use wavesmith_core::StageKind;
use wavesmith_core::pipeline::UserData;

use super::Translator;
use super::module::{Id, malformed};
use super::pointers::{Place, Pointer};
use super::types::{Leaf, qualifiers};
use super::values::{Operand, mismatch};
use crate::Result;
use crate::ir::{
    Access, Address, Compare, Elements, Fence, Op, Scope, Space, Type, Value, counters,
};

/// Where the bytes of a pointer are.
#[derive(Clone, Copy)]
pub struct Site {
    pub access: Access,
    pub address: Address,
    /// What the address is a multiple of, up to 4, without the offsets of leaves.
    alignment: u32,
}

impl Site {
    /// The most dwords in one access. Constants and LDS are merged later, when more is known.
    fn widest(&self) -> usize {
        if self.access.constant || self.access.space == Space::Lds { 1 } else { 4 }
    }
}

fn bytes(leaf: &Leaf) -> u32 {
    if leaf.bits == 1 { 4 } else { leaf.bits / 8 }
}

impl Translator<'_> {
    /// A pointer with what the memory operands of a load or a store add to it, and the rest of those.
    pub(super) fn qualified<'w>(
        &mut self,
        id: Id,
        operands: &'w [u32],
    ) -> Result<(Pointer, &'w [u32])> {
        let (mut pointer, [mask, rest @ ..]) = (self.pointer(id)?, operands) else {
            return Ok((self.pointer(id)?, operands));
        };
        let mask = MemoryAccess::from_bits_truncate(*mask);
        let shares = MemoryAccess::MAKE_POINTER_AVAILABLE | MemoryAccess::MAKE_POINTER_VISIBLE;
        if mask.contains(MemoryAccess::VOLATILE) {
            pointer.qualifiers |= qualifiers::COHERENT | qualifiers::VOLATILE;
        } else if mask.intersects(shares) {
            pointer.qualifiers |= qualifiers::COHERENT;
        } else if mask.contains(MemoryAccess::NON_PRIVATE_POINTER) {
            pointer.qualifiers |= qualifiers::SHARED;
        }
        if let (Place::Address(_), true, [alignment, ..]) =
            (pointer.place, mask.contains(MemoryAccess::ALIGNED), rest)
        {
            // An address has no index, so this tells `site` its alignment.
            pointer.step =
                if pointer.offset.is_multiple_of((*alignment).min(4)) { *alignment } else { 1 };
        }
        let count = (mask & (shares | MemoryAccess::ALIGNED)).bits().count_ones() as usize;
        Ok((pointer, rest.get(count..).unwrap_or_default()))
    }

    pub(super) fn site(&mut self, pointer: Pointer, writes: bool) -> Result<Site> {
        use qualifiers::*;
        let has = |qualifier: u8| pointer.qualifiers & qualifier != 0;
        let is_aliased =
            has(ALIASED) || matches!(pointer.place, Place::Address(_)) && self.module.has_aliases;
        let is_unwritten =
            !self.module.writes_memory && !has(SHARED) || has(READ_ONLY) && !is_aliased;
        let (space, base, constant) = match pointer.place {
            Place::Lds(_) => (Space::Lds, Value::UNDEF, false),
            Place::Buffer(handle) => (Space::Buffer, self.load_table(handle, 4), is_unwritten),
            Place::Address(address) => (Space::Global, self.b.collect(&address), is_unwritten),
            Place::Table(table) if !writes => (Space::Global, self.address32(table), true),
            Place::PushConstants if !writes => {
                let table = self.user_data(UserData::PushConstants);
                (Space::Global, self.address32(table), true)
            }
            _ => return Err(malformed("that kind of memory cannot be accessed like this")),
        };
        let (constant, is_coherent) =
            (constant && !writes && !has(COHERENT), has(COHERENT) && space != Space::Lds);
        let is_safe = match pointer.place {
            Place::Buffer(_) => has(ALWAYS_BOUND),
            Place::Address(_) => false,
            _ => pointer.step == 0,
        };
        self.writes_memory |= writes && space != Space::Lds;
        let access = Access {
            constant,
            speculable: constant && is_safe,
            no_wrap: !self.pipeline.exact_bounds,
            volatile: has(VOLATILE),
            policy: match is_coherent {
                true if writes => self.target.device_store,
                true => self.target.device_load,
                false => 0,
            },
            ..Access::new(space, 4)
        };
        let varying = self.varying_offset(pointer);
        let zeros = match pointer.place {
            Place::Address(_) => pointer.step.max(1).trailing_zeros(),
            _ => self
                .b
                .shader
                .possible_bits(varying)
                .trailing_zeros()
                .max(pointer.step.trailing_zeros()),
        };
        Ok(Site { access, address: Address::new(base, varying), alignment: 1 << zeros.min(2) })
    }

    /// One access of `size` bytes, `offset` from the site.
    pub(super) fn access(
        &mut self,
        op: Op,
        site: Site,
        offset: u32,
        size: u32,
        data: Option<Value>,
    ) -> Value {
        let Site { mut access, mut address, .. } = site;
        (access.size, access.constant) = (size as u8, access.constant && size >= 4);
        if offset < 1 << 20 {
            access.offset = offset as i32;
        } else {
            address.offset = self.b.with(Op::IAdd, address.offset, offset);
        }
        let ty = if op == Op::Store { Type::VOID } else { Type(size.div_ceil(4) as u8) };
        match (op, data) {
            (Op::Atomic, Some(data)) => self.b.atomic(access, address, data, &self.target),
            _ => self.b.memory(op, ty, access, address, data),
        }
    }

    /// Runs `use_them` on the leaves of what a pointer points to.
    fn with_leaves(
        &mut self,
        pointer: Pointer,
        use_them: impl FnOnce(&mut Self, &[Leaf]) -> Result<()>,
    ) -> Result<()> {
        self.budget.spend(32 * self.types[pointer.ty].parts as usize)?;
        let mut leaves = std::mem::take(self.leaves);
        leaves.clear();
        self.types.leaves(
            pointer.ty,
            pointer.offset,
            (pointer.packing(), pointer.matrix),
            &mut leaves,
        )?;
        let result = use_them(self, &leaves);
        *self.leaves = leaves;
        result
    }

    fn element(
        &mut self,
        pointer: Pointer,
        array: u32,
        leaf: &Leaf,
        data: Option<Value>,
    ) -> Result<Value> {
        let count = pointer.reach.checked_div(pointer.step).unwrap_or(0).saturating_add(1);
        let at = Elements { array, first: leaf.offset / 4, stride: pointer.step / 4, count };
        if at.first.saturating_add(pointer.reach / 4) >= self.b.shader.arrays[array as usize] {
            return Err(mismatch());
        }
        self.budget.spend(8 * count.min(256) as usize)?;
        Ok(self.b.element(at, pointer.index, data))
    }

    pub(super) fn load(&mut self, pointer: Pointer) -> Result<Operand> {
        let pointer = self.enter_buffer(pointer)?;
        let ty = pointer.ty;
        match pointer.place {
            Place::Descriptors(binding) => self.load_handles(pointer, binding),
            place if let Some(value) = self.late_input(place) => self.of_parts(ty, &[value?]),
            Place::Variables(first) => self.build(ty, |t| {
                let first = first + pointer.offset / 4;
                t.parts
                    .extend((first..first + t.types[ty].parts).map(|variable| t.b.read(variable)));
                Ok(())
            }),
            _ => self
                .build(ty, |t| t.with_leaves(pointer, |t, leaves| t.load_leaves(pointer, leaves))),
        }
    }

    fn push_leaf(&mut self, leaf: &Leaf, dword: Value) {
        let part =
            if leaf.bits == 1 { self.b.compare(Compare::Ne, dword, Value::ZERO) } else { dword };
        self.parts.push(part);
    }

    fn load_leaves(&mut self, pointer: Pointer, mut leaves: &[Leaf]) -> Result<()> {
        if let Place::Array(array) = pointer.place {
            return leaves.iter().try_for_each(|leaf| {
                self.element(pointer, array, leaf, None).map(|dword| self.push_leaf(leaf, dword))
            });
        }
        let site = self.site(pointer, false)?;
        while let Some(first) = leaves.first() {
            // Narrow numbers are cut from the widest unit that is known to be aligned.
            let unit = bytes(first).max(site.alignment);
            let start = first.offset - if unit > bytes(first) { first.offset % unit } else { 0 };
            let (most, mut size) = (if unit == 4 { 4 * site.widest() as u32 } else { unit }, unit);
            let is_inside = |leaf: &&Leaf| {
                let distance = leaf.offset.wrapping_sub(start);
                size += if distance == size && size < most { unit } else { 0 };
                distance < size && distance % unit + bytes(leaf) <= unit
            };
            let count = leaves.iter().take_while(is_inside).count();
            let own = leaves
                .split_off(..count)
                .filter(|own| !own.is_empty())
                .ok_or_else(|| malformed("a member is misaligned"))?;
            let is_inline = pointer.place == Place::PushConstants && pointer.step == 0;
            let inline = is_inline.then(|| self.inline_push_constant(start / 4)).flatten();
            let loaded = inline.unwrap_or_else(|| self.access(Op::Load, site, start, size, None));
            for leaf in own {
                let distance = leaf.offset.wrapping_sub(start);
                let dword = self.b.extract(loaded, distance as usize / 4);
                let shifted = if distance % 4 == 0 {
                    dword
                } else {
                    self.b.with(Op::LShr, dword, 8 * (distance % 4))
                };
                self.push_leaf(leaf, shifted);
            }
        }
        Ok(())
    }

    pub(super) fn store(&mut self, pointer: Pointer, value: Operand) -> Result<()> {
        let pointer = self.enter_buffer(pointer)?;
        let parts = self.range(self.retyped(value, pointer.ty)?);
        if let Place::Variables(first) = pointer.place {
            (first + pointer.offset / 4..)
                .zip(&self.parts[parts.clone()])
                .for_each(|(variable, &part)| self.b.write(variable, part));
            return self.budget.spend(parts.len());
        }
        let mut parts = self.parts[parts].to_vec();
        self.with_leaves(pointer, |t, leaves| {
            for (part, _) in parts.iter_mut().zip(leaves).filter(|(_, leaf)| leaf.bits == 1) {
                *part = t.b.extend(*part, 1, false);
            }
            let Place::Array(array) = pointer.place else {
                return t.store_leaves(pointer, leaves, &parts);
            };
            let mut defined = leaves.iter().zip(parts).filter(|(_, part)| *part != Value::UNDEF);
            defined
                .try_for_each(|(leaf, part)| t.element(pointer, array, leaf, Some(part)).map(drop))
        })
    }

    fn store_leaves(&mut self, pointer: Pointer, leaves: &[Leaf], parts: &[Value]) -> Result<()> {
        let site = self.site(pointer, true)?;
        // The offset, the size and the data of each store of up to a dword.
        let (mut units, mut done) = (Vec::with_capacity(leaves.len()), 0);
        while let Some(first) = leaves.get(done) {
            let fills = |&size: &u32| {
                let wanted = (0..size / bytes(first))
                    .map(|index| (first.offset.wrapping_add(index * bytes(first)), first.bits));
                size <= site.alignment
                    && first.offset.is_multiple_of(size)
                    && leaves[done..]
                        .iter()
                        .map(|leaf| (leaf.offset, leaf.bits))
                        .take(wanted.len())
                        .eq(wanted)
            };
            let size = [4, 2]
                .into_iter()
                .filter(|&size| size > bytes(first))
                .find(fills)
                .unwrap_or(bytes(first));
            let own = &parts[done..][..(size / bytes(first)) as usize];
            units.push((first.offset, size, self.b.join(own, first.bits)));
            done += own.len();
        }
        units.retain(|unit| unit.2 != Value::UNDEF);
        let runs = units.chunk_by(|a, b| (a.1, b.1) == (4, 4) && b.0 == a.0.wrapping_add(4));
        for run in runs.flat_map(|run| run.chunks(site.widest())) {
            let data = self.b.collect(&run.iter().map(|unit| unit.2).collect::<Vec<_>>());
            self.access(Op::Store, site, run[0].0, run[0].1 * run.len() as u32, Some(data));
        }
        Ok(())
    }

    /// The length of the array that ends a block.
    pub(super) fn array_length(&mut self, block: Id, member: u32) -> Result<Value> {
        let pointer = self.pointer(block)?;
        let pointer = self.enter_buffer(pointer)?;
        let (Place::Buffer(handle), step) = (
            pointer.place,
            self.types.step(pointer.ty, member, pointer.packing(), pointer.matrix)?,
        ) else {
            return Err(mismatch());
        };
        let descriptor = self.load_table(handle, 4);
        let size = self.b.extract(descriptor, 2);
        let size = self.b.with(Op::UMax, size, step.bytes);
        let (rest, stride) =
            (self.b.with(Op::ISub, size, step.bytes), self.b.constant(self.types[step.ty].stride));
        Ok(self.b.divide(rest, stride, false)[0])
    }

    pub(super) fn semantics(&mut self, id: Id) -> Result<MemorySemantics> {
        self.literal(id).map(MemorySemantics::from_bits_truncate)
    }

    /// Orders the kinds of memory that `semantics` names, for the invocations in a SPIR-V scope.
    pub(super) fn fence(
        &mut self,
        scope: Id,
        semantics: MemorySemantics,
        [release, acquire]: [bool; 2],
    ) -> Result<()> {
        let is_one_wave = self.b.shader.interface.max_workgroup_size <= self.target.lanes();
        let scope = match spirv::Scope::from_u32(self.literal(scope)?) {
            Some(spirv::Scope::Subgroup | spirv::Scope::Invocation) => Scope::Wave,
            Some(spirv::Scope::Workgroup) if is_one_wave => Scope::Wave,
            Some(spirv::Scope::Workgroup) => Scope::Workgroup,
            _ => Scope::Device,
        };
        let outside = MemorySemantics::UNIFORM_MEMORY
            | MemorySemantics::CROSS_WORKGROUP_MEMORY
            | MemorySemantics::IMAGE_MEMORY;
        if semantics.intersects(outside) {
            self.b.effect(Op::Fence, &[], Fence { scope, acquire, release }.to_imm());
        } else {
            self.b.effect(
                Op::Drain,
                &[],
                if scope == Scope::Wave || is_one_wave { 0 } else { counters::LDS },
            );
        }
        Ok(())
    }

    /// Old compilers leave out the semantics, and still mean workgroup memory.
    pub(super) fn control_barrier(
        &mut self,
        execution: Id,
        scope: Id,
        semantics: Id,
    ) -> Result<()> {
        let semantics = self.semantics(semantics)?;
        self.fence(if semantics.is_empty() { execution } else { scope }, semantics, [true, false])?;
        if self.literal(execution)? == spirv::Scope::Workgroup as u32
            && self.b.shader.interface.kind == StageKind::Cs
        {
            self.b.effect(Op::Barrier, &[], 0);
        }
        self.fence(scope, semantics, [false, true])
    }

    /// Clears the workgroup memory that has been placed so far.
    pub(super) fn clear_lds(&mut self) -> Result<()> {
        let interface = &mut self.b.shader.interface;
        interface.lds_size = interface.lds_size.next_multiple_of(4);
        let (size, step) = (interface.lds_size, 4 * interface.max_workgroup_size);
        let index = self.b.local_index(&self.target);
        let (first, end) = (self.b.with(Op::Shl, index, 2), self.b.constant(size));
        let (next, done) = (self.b.declare(first), self.b.open_block());
        let again = self.b.open_loop(&[next])?;
        let offset = self.b.read(next);
        let is_past = self.b.compare(Compare::UGe, offset, end);
        self.b.leave_if(is_past, done)?;
        self.b.memory(
            Op::Store,
            Type::VOID,
            Access::new(Space::Lds, 4),
            Address::new(Value::UNDEF, offset),
            Some(Value::ZERO),
        );
        let advanced = self.b.with(Op::IAdd, offset, step);
        self.b.write(next, advanced);
        self.b.leave(again)?;
        self.b.close()?;
        self.b.close()?;
        self.b.effect(Op::Drain, &[], counters::LDS);
        self.b.effect(Op::Barrier, &[], 0);
        Ok(())
    }
}
