//! Plays the driver: asks the server for code, loads it, and launches it in the emulator.
//!
//! It knows only the reply, the ABI's conventions, and the arguments that it passes.

use std::collections::HashMap;

use wavesmith_client::v1::relocation::Target as RelocationTarget;
use wavesmith_client::v1::{Abi, Backend, CodeObject, CompileRequest, StageKind};
use wavesmith_client::{Cause, blocking};
use wavesmith_core::elf::Elf;
use wavesmith_emulator::{
    self as emulator, Arguments, BufferDescriptor, Generation, Launch, Outcome, Program, Stage,
    Target, World, llvm,
};

use crate::support::{self, Server};

/// Neither half is zero or the same as any other address's, so a dropped relocation shows.
const LOAD_ADDRESS: u64 = 0x0000_5a5a_c0de_0000;

const SPI_PS_INPUT_ENA: u32 = 0x286cc;
const SPI_PS_INPUT_ADDR: u32 = 0x286d0;

/// Why a run did not give the right result.
#[derive(Debug)]
pub enum Wrong {
    Stopped(emulator::Error),
    Answer(String),
}

pub type Verdict = Result<(), Wrong>;

/// One way to compile a case.
#[derive(Clone, Copy, Debug)]
pub struct Variant {
    pub target: Target,
    pub abi: Abi,
    pub backend: Backend,
}

/// The native compiler has Mesa's ABI only, from gfx10.3 on.
pub fn variants(abis: &[Abi]) -> impl Iterator<Item = Variant> {
    let on = |abi, backend| Target::ALL.map(|target| Variant { target, abi, backend });
    let native = on(Abi::Mesa, Backend::Native).into_iter();
    let native = native.filter(|variant| variant.target.generation >= Generation::Gfx10);
    abis.iter().flat_map(move |&abi| on(abi, Backend::Llvm)).chain(native)
}

/// HSA takes only kernels.
pub fn shader_variants() -> impl Iterator<Item = Variant> {
    variants(&[Abi::Mesa, Abi::Pal])
}

/// A file in `examples/cases`, and a server to compile it.
pub struct Case {
    source: String,
    client: blocking::Client,
    pub server: Server,
}

impl Case {
    pub fn open(name: &str) -> Case {
        let source =
            std::fs::read_to_string(support::example(&format!("cases/{name}.ll"))).unwrap();
        let server = Server::start();
        Case { source, client: server.client(), server }
    }

    fn request(&self, variant: Variant, edit: impl FnOnce(&mut CompileRequest)) -> CompileRequest {
        let triple = match variant.abi {
            Abi::Pal => "amdgcn--amdpal",
            Abi::Hsa => "amdgcn-amd-amdhsa",
            _ => "amdgcn-mesa-mesa3d",
        };
        let mut request = support::request(
            format!("target triple = \"{triple}\"\n{}", self.source),
            variant.target.gpu,
        );
        let options = request.options.get_or_insert_default();
        options.wave_size = variant.target.wave_size as u32;
        options.listing = variant.target.generation == Generation::Gfx6;
        request.set_backend(variant.backend);
        edit(&mut request);
        request
    }

    pub fn compile(&self, variant: Variant, edit: impl FnOnce(&mut CompileRequest)) -> CodeObject {
        let reply = self.client.compile(self.request(variant, edit));
        let reply = reply.unwrap_or_else(|error| panic!("{variant:?} is refused: {error}"));
        assert_eq!(reply.backend(), variant.backend);
        reply.code.unwrap()
    }

    #[track_caller]
    pub fn assert_refused(
        &self,
        variant: Variant,
        edit: impl FnOnce(&mut CompileRequest),
        cause: Cause,
        word: &str,
    ) {
        let Err(error) = self.client.compile(self.request(variant, edit)) else {
            panic!("{variant:?} compiles")
        };
        assert!(error.cause == cause && error.message.contains(word), "{variant:?}: {error:?}");
    }

    pub fn shader(&self, variant: Variant) -> Shader {
        Shader::load(variant, self.compile(variant, |_| {}), &[])
    }

    /// The server's code gives the right result in every shader variant, and has the right form.
    pub fn assert_right(&self, judge: impl Fn(&Shader) -> Verdict, check_form: impl Fn(&Shader)) {
        for shader in shader_variants().map(|variant| self.shader(variant)) {
            shader.assert_right(&judge);
            check_form(&shader);
        }
    }

    /// Plain `llc` compiles it without complaint for every GPU, and the judge rejects that code.
    pub fn assert_llc_is_wrong(&self, judge: impl Fn(&Shader) -> Verdict) {
        for variant in variants(&[Abi::Mesa]).filter(|variant| variant.backend == Backend::Llvm) {
            let (program, launch) = llvm::compile(variant.target, &self.source, 0).unwrap();
            let shader =
                Shader { variant, code: CodeObject::default(), image: Vec::new(), program, launch };
            match judge(&shader) {
                Err(Wrong::Answer(_) | Wrong::Stopped(emulator::Error::Fault { .. })) => {}
                other => panic!("llc's code gives {other:?} on {shader}"),
            }
        }
    }
}

/// Loaded code, ready to launch.
pub struct Shader {
    pub variant: Variant,
    pub code: CodeObject,
    pub program: Program,
    image: Vec<u8>,
    launch: Launch,
}

impl Shader {
    /// `layout_values` is for gfx6, whose listing still names the values that were patched in.
    pub fn load(variant: Variant, code: CodeObject, layout_values: &[(&str, u32)]) -> Shader {
        let [stage] = &code.stages[..] else {
            panic!("{variant:?} has {} stages", code.stages.len())
        };
        assert_eq!((code.abi(), stage.wave_size as usize), (variant.abi, variant.target.wave_size));
        let register = |address| {
            stage.registers.iter().find(|register| register.address == address).unwrap().value
        };
        let (lds_blocks, lds_bytes) = place_lds_blocks(&code, stage.lds_size);
        let launch = Launch {
            stage: match (stage.kind(), stage.kernel) {
                (_, Some(kernel)) => {
                    Stage::Kernel { code_properties: kernel.code_properties as u16 }
                }
                (StageKind::Cs | StageKind::Kernel, None) => Stage::Compute,
                (StageKind::Ps, None) => Stage::Pixel {
                    input_enable: register(SPI_PS_INPUT_ENA),
                    input_address: register(SPI_PS_INPUT_ADDR),
                },
                _ => Stage::Geometry,
            },
            entry: LOAD_ADDRESS + stage.entry_offset,
            rsrc1: stage.rsrc1,
            rsrc2: stage.rsrc2,
            lds_bytes,
            gds_bytes: 0,
            scratch_bytes_per_lane: stage.scratch_size,
        };

        let mut image = code
            .load(LOAD_ADDRESS, &|relocation| lds_blocks.get(&relocation.symbol).copied())
            .unwrap();
        let program = if variant.target.generation == Generation::Gfx6 {
            let mut symbols = relocated_symbols(&code);
            symbols.extend(lds_blocks);
            symbols
                .extend(layout_values.iter().map(|&(name, value)| (name.to_owned(), value.into())));
            Program::from_assembly(variant.target, &code.listing, launch.entry, &symbols)
        } else {
            // Only a shared object's disassembly counts from the start of the file.
            let text_offset = Elf::parse(&image).unwrap().section(".text").unwrap().0;
            let text_address = LOAD_ADDRESS + if variant.abi == Abi::Hsa { 0 } else { text_offset };
            Program::from_disassembly(
                variant.target,
                &llvm::disassemble(variant.target, &image).unwrap(),
                text_address,
            )
        };
        image.truncate(code.image_size as usize);
        let program = program.unwrap_or_else(|error| panic!("{variant:?}: {error}"));
        Shader { variant, code, program, image, launch }
    }

    pub fn target(&self) -> Target {
        self.variant.target
    }

    #[track_caller]
    pub fn assert_right(&self, judge: impl Fn(&Shader) -> Verdict) {
        match judge(self) {
            Ok(()) => {}
            Err(Wrong::Stopped(error)) => panic!("{error}, on {self}"),
            Err(Wrong::Answer(difference)) => panic!("{difference}, on {self}"),
        }
    }

    /// Runs 64 threads with these `inreg` arguments.
    pub fn dispatch(&self, world: &mut World, inreg: &[u32]) -> Result<Outcome, Wrong> {
        self.run(world, Arguments { user_sgprs: inreg.to_vec(), ..Arguments::default() })
    }

    /// The user SGPRs in `arguments` are the `inreg` arguments. The shader gets all of the world's GDS.
    pub fn run(&self, world: &mut World, mut arguments: Arguments) -> Result<Outcome, Wrong> {
        let mut launch = Launch { gds_bytes: 4 * world.gds.len() as u32, ..self.launch.clone() };
        world.memory.map_read_only(LOAD_ADDRESS, &self.image);
        if !matches!(launch.stage, Stage::Kernel { .. }) {
            self.pass_scratch(world, &mut arguments.user_sgprs);
            // Only the driver knows which `inreg` arguments are its own and which are system values.
            launch.rsrc2 = launch.rsrc2 & !(31 << 1) | (arguments.user_sgprs.len() as u32) << 1;
        }
        emulator::run(&self.program, &launch, &arguments, world).map_err(Wrong::Stopped)
    }

    fn pass_scratch(&self, world: &mut World, user_sgprs: &mut Vec<u32>) {
        if self.variant.abi == Abi::Mesa {
            // A compute shader's first two SGPRs are the first half of its scratch descriptor.
            user_sgprs.splice(..0, BufferDescriptor::scratch(self.target()).0[..2].iter().copied());
        } else if self.launch.scratch_bytes_per_lane > 0 {
            // PAL's s0 is the low half of a table beside the code. Its descriptor is always for wave64.
            let table = LOAD_ADDRESS >> 32 << 32 | u64::from(user_sgprs[0]);
            world.memory.map_words(
                table + 16,
                &BufferDescriptor::scratch(Target { wave_size: 64, ..self.target() }).0,
            );
        }
    }
}

impl std::fmt::Display for Shader {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(
            formatter,
            "{} for {:?} by {:?}:",
            self.target(),
            self.variant.abi,
            self.variant.backend
        )?;
        self.program.lines().try_for_each(|line| writeln!(formatter, "    {line}"))
    }
}

/// Gives the address of each LDS block that the reply lists, and the total size.
fn place_lds_blocks(code: &CodeObject, own_size: u32) -> (HashMap<String, u64>, u32) {
    let (mut blocks, mut end) = (HashMap::new(), u64::from(own_size));
    for relocation in &code.relocations {
        if let Some(RelocationTarget::Lds(block)) = relocation.target {
            blocks.entry(relocation.symbol.clone()).or_insert_with(|| {
                end = end.next_multiple_of(block.alignment) + block.size;
                end - block.size
            });
        }
    }
    (blocks, end as u32)
}

/// The addresses of the symbols that one of the reply's relocations leads to. HSA's code needs none.
fn relocated_symbols(code: &CodeObject) -> HashMap<String, u64> {
    let targets: Vec<u64> = code
        .relocations
        .iter()
        .filter_map(|relocation| match relocation.target {
            Some(RelocationTarget::ImageOffset(offset)) => {
                Some(offset.wrapping_add_signed(relocation.addend))
            }
            _ => None,
        })
        .collect();
    let elf = Elf::parse(&code.elf).unwrap();
    let reached =
        elf.symbols().filter(|symbol| code.abi() == Abi::Hsa || targets.contains(&symbol.offset));
    reached
        .map(|symbol| {
            (String::from_utf8_lossy(symbol.name).into_owned(), LOAD_ADDRESS + symbol.offset)
        })
        .collect()
}
