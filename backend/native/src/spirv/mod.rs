//! The front end for SPIR-V: translates one entry point of a module into a shader.
//!
//! Each instruction goes straight into the builder, with calls inlined and variables in SSA form.
//! `pipeline` puts the stages of a pipeline together.

mod arithmetic;
mod atomics;
mod capabilities;
mod convert;
mod cube;
mod descriptors;
mod flow;
mod glsl;
mod image;
mod math;
mod memory;
mod module;
mod pipeline;
mod pointers;
mod scalars;
pub mod specialization;
mod stage;
mod subgroup;
mod switch;
mod types;
mod values;

pub use pipeline::{Buffers, compile};
use spirv::{Decoration, Op, StorageClass};
use wavesmith_core::Options;
use wavesmith_core::pipeline::{Layout, Pipeline, Shader};

use crate::budget::Budget;
use crate::ir::{self, Builder, Value, narrow};
use crate::target::Target;
use crate::{Result, lacks};
use module::{Id, Module, flags, malformed, misplaced, split_string};
use types::{Kind, Packing, Type, TypeId};
use values::{Entry, Operand, require};

/// Memory that outlives a translation.
#[derive(Default)]
struct Tables {
    types: types::Types,
    entries: Vec<Entry>,
    parts: Vec<Value>,
    pointers: Vec<pointers::Pointer>,
    leaves: Vec<types::Leaf>,
    flow: flow::Flow,
}

/// What every stage of a pipeline is compiled with.
#[derive(Clone, Copy)]
struct Setting<'a> {
    pipeline: &'a Pipeline,
    options: &'a Options,
    layout: &'a Layout,
    budget: &'a Budget,
}

struct Translator<'a> {
    module: &'a Module,
    shader: &'a Shader,
    pipeline: &'a Pipeline,
    layout: &'a Layout,
    budget: &'a Budget,
    target: Target,
    b: &'a mut Builder,
    types: &'a mut types::Types,
    /// By id.
    entries: &'a mut Vec<Entry>,
    /// What operands point into.
    parts: &'a mut Vec<Value>,
    pointers: &'a mut Vec<pointers::Pointer>,
    leaves: &'a mut Vec<types::Leaf>,
    flow: &'a mut flow::Flow,
    /// The word that an error belongs to.
    at: usize,
    /// The current instruction has `NoContraction`, or a fast math mode that forbids as much.
    is_exact: bool,
    /// The global variables that need a value or a place before the entry point runs: where each is.
    variables: Vec<usize>,
    /// The constant that overrides the workgroup size.
    workgroup_size: Option<Id>,
    lds_packing: Packing,
    inline: descriptors::InlinePushConstants,
    inputs: Vec<stage::Port>,
    outputs: Vec<stage::Port>,
    pixel: stage::PixelFacts,
    quads: Option<stage::Quads>,
    /// It stores to a buffer or an image.
    writes_memory: bool,
}

impl<'a> Translator<'a> {
    fn new(
        (module, shader): (&'a Module, &'a Shader),
        Setting { pipeline, layout, budget, .. }: Setting<'a>,
        target: Target,
        (b, tables): (&'a mut Builder, &'a mut Tables),
    ) -> Self {
        let Tables { types, entries, parts, pointers, leaves, flow } = tables;
        types.clear();
        entries.clear();
        entries.resize(module.id_bound(), Entry::Nothing);
        parts.clear();
        pointers.clear();
        flow.reset(module);
        b.start(module.words.len() / 8);
        Self {
            module,
            shader,
            pipeline,
            layout,
            budget,
            target,
            b,
            types,
            entries,
            parts,
            pointers,
            leaves,
            flow,
            at: 0,
            is_exact: false,
            variables: Vec::new(),
            workgroup_size: None,
            lds_packing: Packing::Natural,
            inline: Default::default(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            pixel: Default::default(),
            quads: None,
            writes_memory: false,
        }
    }

    /// Types, constants and global variables.
    fn declare_globals(&mut self) -> Result<()> {
        self.module.globals.iter().try_for_each(|&at| {
            let (op, args) = self.module.instruction(at);
            self.at = at;
            self.budget.spend(16 + args.len())?;
            match (op, args) {
                (Op::ExtInstImport, &[id, ref name @ ..]) => self.define(
                    id,
                    match split_string(name)?.0.as_str() {
                        "GLSL.std.450" => Entry::GlslInstructions,
                        name if name.starts_with("NonSemantic.") => Entry::IgnoredInstructions,
                        _ => Entry::UnknownInstructions(at as u32 + 2),
                    },
                ),
                (Op::Variable, &[ty, id, _, ref initializer @ ..]) => {
                    let ty = self.type_id(ty)?;
                    let class = self.pointee(ty)?.0;
                    let is_private = matches!(
                        class,
                        StorageClass::Private | StorageClass::Input | StorageClass::Output
                    );
                    self.variables.extend((is_private || !initializer.is_empty()).then_some(at));
                    self.define(id, Entry::Unplaced(ty))
                }
                (_, &[id, ref rest @ ..]) if op.is_type() || op == Op::TypeForwardPointer => {
                    self.declare_type(op, id, rest)
                }
                (_, &[ty, id, ref rest @ ..]) if op.is_constant() || op == Op::Undef => {
                    let value = self.constant(op, self.type_id(ty)?, id, rest)?;
                    self.define(id, Entry::Value(value))
                }
                _ => Err(misplaced(op)),
            }
        })
    }

    fn constant(&mut self, op: Op, ty: TypeId, id: Id, args: &[u32]) -> Result<Operand> {
        let is_special =
            matches!(op, Op::SpecConstant | Op::SpecConstantTrue | Op::SpecConstantFalse);
        let number = is_special.then(|| self.module.decoration(id, Decoration::SpecId)).flatten();
        let given = number
            .and_then(|number| self.shader.specialization.iter().find(|given| given.0 == number))
            .map(|given| given.1);
        self.budget.spend(if is_special { self.shader.specialization.len() } else { 0 })?;
        let Type { kind, bits, .. } = self.types[ty];
        match (op, args) {
            (
                Op::ConstantTrue | Op::ConstantFalse | Op::SpecConstantTrue | Op::SpecConstantFalse,
                [],
            ) if bits == 1 => {
                let holds = given
                    .map_or(matches!(op, Op::ConstantTrue | Op::SpecConstantTrue), |bits| {
                        bits != 0
                    });
                self.of_parts(ty, &[self.b.boolean(holds)])
            }
            (Op::Constant | Op::SpecConstant, &[low, ref high @ ..])
                if kind == Kind::Scalar && bits > 1 =>
            {
                let stated = u64::from(low) | u64::from(high.first().copied().unwrap_or(0)) << 32;
                let halves =
                    self.b.wide_constant(given.unwrap_or(stated) & u64::MAX >> (64 - bits));
                self.map(ty, |_, _| Ok(halves))
            }
            (Op::ConstantComposite | Op::SpecConstantComposite, _) => {
                if self.module.decoration(id, Decoration::BuiltIn)
                    == Some(spirv::BuiltIn::WorkgroupSize as u32)
                {
                    self.workgroup_size = Some(id);
                }
                self.rearrange(Op::CompositeConstruct, ty, args)
            }
            (Op::ConstantCompositeReplicateEXT | Op::SpecConstantCompositeReplicateEXT, _) => {
                self.rearrange(Op::CompositeConstructReplicateEXT, ty, args)
            }
            (Op::ConstantNull, []) => self.filled(ty, Value::ZERO),
            (Op::Undef, []) => self.filled(ty, Value::UNDEF),
            (Op::SpecConstantOp, &[inner, ref args @ ..]) => {
                self.pure(Op::from_u32(inner).ok_or_else(|| misplaced(op))?, ty, id, args)
            }
            _ => Err(misplaced(op)),
        }
    }

    /// Any instruction in a block but a phi, a call or a terminator.
    fn instruction(&mut self, op: Op, args: &[u32]) -> Result<()> {
        match (op, args) {
            (Op::Store, &[pointer, value, ref rest @ ..]) => {
                let (pointer, value) = (self.qualified(pointer, rest)?.0, self.value(value)?);
                self.store(pointer, value)
            }
            (
                Op::Line
                | Op::NoLine
                | Op::Nop
                | Op::SelectionMerge
                | Op::LoopMerge
                | Op::AssumeTrueKHR,
                _,
            ) => Ok(()),
            (Op::CopyMemory, &[to, from, ref rest @ ..]) => {
                let (to, own) = self.qualified(to, rest)?;
                let from = self.qualified(from, if own.is_empty() { rest } else { own })?.0;
                let value = self.load(from)?;
                self.store(to, value)
            }
            (Op::ImageWrite, &[image, coordinates, texel, ref rest @ ..]) => {
                self.write_image([image, coordinates, texel], rest)
            }
            (Op::AtomicStore, _) => self.atomic(op, args).map(drop),
            (Op::ControlBarrier, &[execution, scope, semantics]) => {
                self.control_barrier(execution, scope, semantics)
            }
            (Op::MemoryBarrier, &[scope, semantics]) => {
                self.semantics(semantics).and_then(|kinds| self.fence(scope, kinds, [true; 2]))
            }
            (Op::DemoteToHelperInvocation, []) => {
                self.note_discard().map(|()| self.b.demote(Value::FALSE, false))
            }
            (_, &[ty, id, ref args @ ..]) if let Entry::Type(ty) = self.entry(ty) => {
                self.with_result(op, ty, id, args)
            }
            _ => Err(misplaced(op)),
        }
    }

    fn with_result(&mut self, op: Op, ty: TypeId, id: Id, args: &[u32]) -> Result<()> {
        self.is_exact = self.module.has(id, flags::NO_CONTRACTION);
        let number = op as u32;
        let is_among = |first: Op, last: Op| (first as u32..=last as u32).contains(&number);
        let value = match (op, args) {
            (Op::Load, &[pointer, ref rest @ ..]) => {
                let pointer = self.qualified(pointer, rest)?.0;
                self.load(pointer).and_then(|value| self.retyped(value, ty))?
            }
            (Op::AccessChain | Op::InBoundsAccessChain, &[base, ref indices @ ..]) => {
                return self
                    .access_chain(base, None, indices)
                    .and_then(|pointer| self.define_pointer(id, ty, pointer));
            }
            (Op::PtrAccessChain, &[base, element, ref indices @ ..]) => {
                return self
                    .access_chain(base, Some(element), indices)
                    .and_then(|pointer| self.define_pointer(id, ty, pointer));
            }
            (Op::Variable, [_, initializer @ ..]) => {
                return self.private_variable(id, ty, initializer).map(drop);
            }
            (Op::ImageTexelPointer, &[image, coordinates, sample]) => {
                return self.texel_pointer(ty, id, [image, coordinates, sample]);
            }
            (Op::CopyObject, &[original]) => match self.entry(original) {
                Entry::Value(value) => self.retyped(value, ty)?,
                _ => {
                    return self
                        .pointer(original)
                        .and_then(|pointer| self.define_pointer(id, ty, pointer));
                }
            },
            (Op::ExtInst | Op::ExtInstWithForwardRefsKHR, &[set, number, ref args @ ..]) => {
                match self.entry(set) {
                    Entry::GlslInstructions => self.glsl(number, ty, args)?,
                    Entry::IgnoredInstructions => return Ok(()),
                    Entry::UnknownInstructions(at) => {
                        let (name, _) = split_string(&self.module.words[at as usize..])?;
                        return Err(lacks(format_args!("the instruction set {name:?}")));
                    }
                    _ => return Err(malformed(format_args!("%{set} is not an instruction set"))),
                }
            }
            (Op::ArrayLength, &[block, member]) => {
                let length = self.array_length(block, member)?;
                self.map(ty, |_, _| Ok([length, Value::ZERO]))?
            }
            (Op::IsHelperInvocationEXT, []) => {
                let is_helper = self.is_helper()?;
                self.map(ty, |_, _| Ok(narrow(is_helper)))?
            }
            (Op::PtrDiff, _) => return Err(lacks("differences of pointers")),
            (Op::ImageSparseTexelsResident, &[code]) => {
                let is_resident = self.scalar(code).map(|code| self.b.equals(code, 0))?;
                self.map(ty, |_, _| Ok(narrow(is_resident)))?
            }
            _ if let Some(plain) = image::without_residency(op) => {
                self.sparse_image(plain, ty, args)?
            }
            _ if op != Op::Image && is_among(Op::ImageSampleImplicitLod, Op::ImageQuerySamples) => {
                self.image(op, ty, args)?
            }
            (_, &[value]) if is_among(Op::DPdx, Op::FwidthCoarse) => {
                self.derivative(op, ty, value)?
            }
            (_, [_scope, args @ ..])
                if is_among(Op::GroupNonUniformElect, Op::GroupNonUniformQuadSwap)
                    || op == Op::GroupNonUniformRotateKHR =>
            {
                self.subgroup(op, ty, args)?
            }
            _ if is_among(Op::SubgroupBallotKHR, Op::SubgroupReadInvocationKHR)
                || is_among(Op::GroupNonUniformQuadAllKHR, Op::GroupNonUniformQuadAnyKHR) =>
            {
                self.subgroup(op, ty, args)?
            }
            _ if op == Op::AtomicLoad || atomics::operation(op).is_some() => {
                self.atomic(op, args).and_then(|old| self.retyped(old, ty))?
            }
            _ => self.pure(op, ty, id, args)?,
        };
        self.define(id, Entry::Value(value))
    }

    /// What a specialisation constant may be made of, too.
    fn pure(&mut self, op: Op, ty: TypeId, id: Id, args: &[u32]) -> Result<Operand> {
        match (op, args) {
            (
                Op::CompositeExtract | Op::CompositeConstruct | Op::VectorShuffle | Op::Bitcast,
                _,
            ) => self.rearrange(op, ty, args),
            (_, &[source])
                if (Op::ConvertFToU as u32..=Op::QuantizeToF16 as u32).contains(&(op as u32)) =>
            {
                self.convert(op, ty, id, source)
            }
            _ => self.arithmetic(op, ty, args),
        }
    }

    /// Closes the shader. Malformed SPIR-V can mix up booleans and numbers, which only shows here.
    fn finish(&mut self) -> Result<()> {
        self.b.finish();
        require(ir::verify(&self.b.shader).is_ok())
    }
}
