//! Finds a module's entry points, settles their target, and places their arguments.

use wavesmith_core::{ADDRESS32_HI, Error, Options, StageKind, WaveSize, parse_u32};

use super::Translator;
use super::operands::{Kind, Shape, require, tuple_type};
use crate::bitcode::{Body, Definition, Module, Type, TypeId};
use crate::budget::limit;
use crate::ir::{self, Access, Address, Op, Source, Space, Value, narrow};
use crate::target::Target;
use crate::{Result, lacks};

/// Features that tune LLVM, or allow it something that we never do.
const IGNORED_FEATURES: [&str; 12] = [
    "DumpCode",
    "dumpcode",
    "enable-ds128",
    "load-store-opt",
    "max-private-element-size-4",
    "promote-alloca",
    "real-true16",
    "relaxed-buffer-oob-mode",
    "si-scheduler",
    "unaligned-access-mode",
    "unaligned-scratch-access",
    "unsafe-ds-offset-folding",
];

/// Features that would change the code, and so may only be switched off.
const FEATURES_KEPT_OFF: [&str; 7] = [
    "auto-waitcnt-before-barrier",
    "enable-prt-strict-null",
    "precise-memory",
    "sramecc",
    "tgsplit",
    "trap-handler",
    "xnack",
];

/// Mesa's shaders get the address of the scratch ring in s[0:1], before their own arguments.
pub const RING_SGPRS: u8 = 2;
/// A kernel gets the scratch descriptor if it needs one, and then the address of its arguments.
const SCRATCH_DESCRIPTOR_SGPRS: u8 = 4;
const MAX_INPUT_SGPRS: usize = 44;
const MAX_INPUT_VGPRS: usize = 136;

pub struct EntryPoint<'a> {
    pub name: &'a str,
    pub kind: StageKind,
    pub target: Target,
    pub body: &'a Body,
    pub result: TypeId,
    pub parameters: &'a [TypeId],
    attributes: u64,
}

pub fn entry_points<'a>(module: &'a Module, options: &Options) -> Result<Vec<EntryPoint<'a>>> {
    let triple = module.triple.to_ascii_lowercase();
    let parts: Vec<_> = triple.split('-').filter(|p| !matches!(*p, "" | "unknown")).collect();
    if !matches!(parts[..], [] | ["amdgcn", "mesa3d"] | ["amdgcn", _, "mesa3d", ..]) {
        return Err(lacks(format_args!("the triple {:?}", module.triple)));
    }
    let mut entries = Vec::new();
    for body in &module.bodies {
        let Definition::Function(function) = &module.definitions[body.function as usize] else {
            continue;
        };
        let name = module.name(&function.name)?;
        // Since gfx9, these two stages run only as part of the next one.
        let kind = StageKind::of_calling_convention(function.calling_convention)
            .filter(|kind| !matches!(kind, StageKind::Ls | StageKind::Es))
            .ok_or_else(|| lacks(format_args!("calls, and the calling convention of `{name}`")))?;
        if name.is_empty() || name.contains('\0') {
            return Err(Error::invalid("an entry point needs a name"));
        }
        let attribute = |key| module.attributes.get(function.attributes, key).unwrap_or_default();
        let (gpu, built_for) = (options.gpu, attribute("target-cpu"));
        if !built_for.is_empty() && built_for.parse() != Ok(gpu) {
            return Err(Error::invalid(format!(
                "`{name}` was built for {built_for:?}, but the request is for {gpu}"
            )));
        }
        let target = choose_target(attribute("target-features"), options)?;
        let (result, parameters) = module.types.signature(function.ty)?;
        let attributes = function.attributes;
        entries.push(EntryPoint { name, kind, target, body, result, parameters, attributes });
    }
    if entries.is_empty() {
        return Err(Error::invalid(
            "the module has no entry point: no function is defined with a calling convention such \
             as amdgpu_cs, amdgpu_ps or amdgpu_kernel",
        ));
    }
    Ok(entries)
}

/// As in the LLVM back end, the IR and the request add up, and neither overrides the other.
fn choose_target(own_features: &str, options: &Options) -> Result<Target> {
    let mut is_wave64 = options.wave_size.map(|size| size == WaveSize::Wave64);
    let mut cu_mode = None;
    let lists = [own_features].into_iter().chain(options.features.iter().map(String::as_str));
    for entry in lists.flat_map(|list| list.split(',')).map(str::trim).filter(|e| !e.is_empty()) {
        let (on, name) = match entry.split_at_checked(1) {
            Some((sign @ ("+" | "-"), name)) => (sign == "+", name),
            _ => return Err(Error::invalid(format!("feature {entry:?} lacks its + or -"))),
        };
        let (choice, value, conflict) = match name {
            "wavefrontsize32" | "wavefrontsize64" => {
                (&mut is_wave64, on == name.ends_with("64"), "both wave32 and wave64 are asked for")
            }
            "cumode" => (&mut cu_mode, on, "the IR and the request disagree on `cumode`"),
            _ if IGNORED_FEATURES.contains(&name) || !on && FEATURES_KEPT_OFF.contains(&name) => {
                continue;
            }
            _ => return Err(lacks(format_args!("the target feature `{entry}`"))),
        };
        if *choice.get_or_insert(value) != value {
            return Err(Error::invalid(conflict));
        }
    }
    let wave_size = if is_wave64 == Some(true) { WaveSize::Wave64 } else { WaveSize::Wave32 };
    Target::new(options.gpu, wave_size, cu_mode == Some(true))
}

impl<'a> Translator<'a> {
    fn attribute(&self, key: &str) -> Option<&'a str> {
        self.module.attributes.get(self.entry.attributes, key)
    }

    /// The last number of a list such as "64,64".
    fn number_attribute(&self, key: &str) -> Result<Option<u32>> {
        let last = self.attribute(key).and_then(|text| text.rsplit(',').next());
        let explain =
            |error| Error::invalid(format!("\"{key}\" of `{}`: {error}", self.entry.name));
        last.map(|text| parse_u32(text.trim()).map_err(explain)).transpose()
    }

    /// Two bits: whether denormal inputs and outputs are kept.
    fn denormal_mode(&self, key: &str) -> Result<Option<u8>> {
        let Some(text) = self.attribute(key) else { return Ok(None) };
        let (output, input) = text.split_once(',').unwrap_or((text, text));
        let keeps = |mode| match mode {
            "" | "ieee" => Ok(1),
            "preserve-sign" => Ok(0),
            _ => Err(lacks(format_args!("the denormal mode {text:?}"))),
        };
        Ok(Some(keeps(output)? << 1 | keeps(input)?))
    }

    pub(super) fn describe_interface(&mut self) -> Result<()> {
        let kind = self.entry.kind;
        if let Some(key) =
            ["amdgpu-ieee", "amdgpu-dx10-clamp", "amdgpu-num-vgpr", "amdgpu-lds-size"]
                .into_iter()
                .find(|key| self.attribute(key).is_some())
        {
            return Err(lacks(format_args!("the attribute \"{key}\"")));
        }
        if let Some(stated) = self.number_attribute("amdgpu-32bit-address-high-bits")?
            && self.reads.address32_hi.replace(stated).is_some_and(|other| other != stated)
        {
            return Err(Error::invalid("functions disagree on \"amdgpu-32bit-address-high-bits\""));
        }
        let others = self.denormal_mode("denormal-fp-math")?.unwrap_or(3);
        let singles = self.denormal_mode("denormal-fp-math-f32")?.unwrap_or(others);
        let is_compute = matches!(kind, StageKind::Cs | StageKind::Kernel);
        let default_size = if is_compute { 1024 } else { self.target.lanes() };
        let mut results = Vec::new();
        if self.module.types[self.entry.result] != Type::Void {
            let mut is_plain = true;
            self.for_each_leaf(self.entry.result, 0, &mut |leaf| {
                is_plain &= leaf.bits == 32;
                results.extend(std::iter::repeat_n(leaf.kind == Kind::Float, leaf.parts()));
            })?;
            limit(results.iter().filter(|in_vgpr| !**in_vgpr).count(), MAX_INPUT_SGPRS, "results")?;
            limit(results.len(), MAX_INPUT_VGPRS, "results")?;
            if !is_plain {
                return Err(lacks("results that are not 32 bits wide"));
            }
        }
        let size = self.number_attribute("amdgpu-flat-work-group-size")?;
        self.b.shader.interface = ir::Interface {
            name: self.entry.name.to_owned(),
            kind,
            results,
            max_workgroup_size: size
                .filter(|size| (1..=1024).contains(size))
                .unwrap_or(default_size),
            float_mode: others << 6 | singles << 4,
            reserved_pixel_inputs: self.number_attribute("InitialPSInputAddr")?.unwrap_or(0),
            exports_color: self.number_attribute("amdgpu-color-export")? != Some(0),
            exports_depth: self.number_attribute("amdgpu-depth-export")?.unwrap_or(0) != 0,
            gds_size: self.number_attribute("amdgpu-gds-size")?.unwrap_or(0),
            ..ir::Interface::default()
        };
        let (attributes, list) = (&self.module.attributes, self.entry.attributes);
        limit(self.entry.parameters.len(), 256, "parameters")?;
        if (0..self.entry.parameters.len()).any(|index| attributes.is_in_memory(list, index)) {
            return Err(lacks("arguments passed in memory"));
        }
        if kind == StageKind::Kernel {
            self.load_kernel_arguments()
        } else {
            self.place_arguments()
        }
    }

    fn place_arguments(&mut self) -> Result<()> {
        const PIXEL_INPUTS: u8 = 16;
        for index in 0..RING_SGPRS {
            self.b.input(Source::Sgpr, index);
        }
        let (mut sgprs, mut vgprs, mut pixel_inputs) = (usize::from(RING_SGPRS), 0, 0);
        for (index, &ty) in self.entry.parameters.iter().enumerate() {
            let (shape, mut own) = (self.shape(ty)?, 0);
            let (source, next, max) =
                if self.module.attributes.is_in_register(self.entry.attributes, index) {
                    (Source::Sgpr, &mut sgprs, MAX_INPUT_SGPRS)
                } else if self.entry.kind == StageKind::Ps && pixel_inputs < PIXEL_INPUTS {
                    pixel_inputs += 1;
                    (Source::PixelInput(pixel_inputs - 1), &mut own, 4)
                } else {
                    (Source::Vgpr, &mut vgprs, MAX_INPUT_VGPRS)
                };
            if shape.bits < 16 {
                return Err(lacks("arguments of less than 16 bits"));
            }
            let count = shape.total_bits().div_ceil(32);
            limit(*next + count, max, "registers of arguments")?;
            let dwords = self
                .map(Shape { count: count as u16, ..Shape::integer(32) }, |t, dword| {
                    Ok(narrow(t.b.input(source, (*next + dword) as u8)))
                })?;
            *next += count;
            let operand = self.unpack(dwords, shape)?;
            self.define((self.module.global_count + index) as u32, operand)?;
        }
        Ok(())
    }

    fn load_kernel_arguments(&mut self) -> Result<()> {
        let first = if self.target.architected_scratch { 0 } else { SCRATCH_DESCRIPTOR_SGPRS };
        let inputs: Vec<_> =
            (0..first + 2).map(|index| self.b.input(Source::Sgpr, index)).collect();
        let address = Address::new(self.b.collect(&inputs[first.into()..]), Value::ZERO);
        let mut end = 0u64;
        for (index, &ty) in self.entry.parameters.iter().enumerate() {
            let (shape, layout) = (self.shape(ty)?, self.module.types.layout(ty));
            if shape.bits % 32 != 0 || matches!(shape.kind, Kind::Aggregate(_)) {
                return Err(lacks("kernel arguments that are structs or narrower than 32 bits"));
            }
            let (offset, tuple) = (end.next_multiple_of(layout.alignment), tuple_type(shape)?);
            end = offset + layout.size;
            let access = Access {
                offset: offset as i32,
                constant: true,
                ..Access::new(Space::Global, 4 * tuple.0)
            };
            let loaded = self.b.memory(Op::Load, tuple, access, address, None);
            let operand = self.unpack_tuple(loaded, shape)?;
            self.define((self.module.global_count + index) as u32, operand)?;
        }
        self.b.shader.interface.kernarg_size = end as u32;
        Ok(())
    }

    pub(super) fn workgroup_id(&mut self, axis: u8) -> Result<Value> {
        require(matches!(self.entry.kind, StageKind::Cs | StageKind::Kernel))?;
        if self.target.ids_in_trap_registers {
            Ok(self.b.workgroup_id_in_trap_registers(axis))
        } else if self.entry.kind == StageKind::Kernel {
            Ok(self.b.input(Source::SystemSgpr, axis))
        } else {
            Err(lacks(
                "llvm.amdgcn.workgroup.id in a shader, on a GPU that passes it as an argument",
            ))
        }
    }

    pub(super) fn local_id(&mut self, axis: u8) -> Result<Value> {
        if self.entry.kind != StageKind::Kernel {
            return Err(lacks("llvm.amdgcn.workitem.id outside a kernel"));
        }
        // This also tells the hardware how many ids to load.
        let own = self.b.input(Source::Vgpr, axis);
        if self.target.packed_local_ids {
            let packed = self.b.input(Source::Vgpr, 0);
            return Ok(self.b.field(Op::UBfe, packed, 10 * u32::from(axis), 10));
        }
        self.b.assume_zeros(own, !1023);
        Ok(own)
    }

    /// A layout value that must be in the code. If the job lacks it, the caller asks for it.
    pub(super) fn needed_value(&mut self, name: &str) -> u32 {
        self.reads.all.insert(name.to_owned());
        self.reads.needed.insert(name.to_owned());
        self.job.values.get(name).copied().unwrap_or(0)
    }

    pub(super) fn address32_hi(&mut self) -> Value {
        let high = self.reads.address32_hi.unwrap_or_else(|| self.needed_value(ADDRESS32_HI));
        self.reads.address32_hi = Some(high);
        self.b.constant(high)
    }
}
