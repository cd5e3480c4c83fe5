//! A reply, laid out for C.

use std::ffi::{CString, c_char, c_int, c_void};

use wavesmith_client::Error;
use wavesmith_client::v1::relocation::Target;
use wavesmith_client::v1::{self, CodeObject, CompileResponse};

use crate::request::Binding;

/// `wavesmith_code`, and behind it what its pointers point into.
#[repr(C)]
pub struct Code {
    elf: *const u8,
    elf_size: usize,
    image_size: u64,
    image_alignment: u64,
    stages: *const *const Stage,
    stage_count: usize,
    origin: *const c_char,
    backend: *const c_char,
    listing: *const c_char,
    compile_us: u64,
    key: [u8; 32],
    abi: i32,
    bindings: *const Binding,
    binding_count: usize,

    object: CodeObject,
    storage: Storage,
}

#[repr(C)]
struct Stage {
    entry_point: *const c_char,
    entry_offset: u64,
    kind: i32,
    /// From `code_size` to `rsrc3`.
    numbers: [u32; 13],
    registers: *const [u32; 2],
    register_count: usize,
    kernel_descriptor_offset: u64,
    kernel_code_properties: u32,
    kernarg_size: u32,
    user_data: *const [u32; 2],
    user_data_count: usize,
}

#[repr(C)]
pub struct Symbol {
    name: *const c_char,
    lds_size: u64,
    lds_alignment: u64,
}

pub type Resolver = unsafe extern "C" fn(*mut c_void, &Symbol, &mut u64) -> c_int;

/// Vectors, whose contents stay put when they move.
#[derive(Default)]
struct Storage {
    texts: Vec<Vec<u8>>,
    pairs: Vec<Vec<[u32; 2]>>,
    bindings: Vec<Binding>,
    stages: Vec<Stage>,
    stage_pointers: Vec<*const Stage>,
}

impl Storage {
    fn text(&mut self, text: &str) -> *const c_char {
        self.texts.push_mut([text.as_bytes(), &[0]].concat()).as_ptr().cast()
    }

    fn stage(&mut self, stage: &v1::Stage) -> Stage {
        let registers = stage.registers.iter().map(|register| [register.address, register.value]);
        let user_data = stage.user_data.iter().map(|data| [data.kind as u32, data.index]);
        let kernel = stage.kernel.unwrap_or_default();
        Stage {
            entry_point: self.text(&stage.entry_point),
            entry_offset: stage.entry_offset,
            kind: stage.kind,
            numbers: [
                stage.code_size,
                stage.instructions,
                stage.wave_size,
                stage.vgprs,
                stage.sgprs,
                stage.spilled_vgprs,
                stage.spilled_sgprs,
                stage.lds_size,
                stage.scratch_size,
                stage.waves_per_simd,
                stage.rsrc1,
                stage.rsrc2,
                stage.rsrc3,
            ],
            registers: self.pairs.push_mut(registers.collect()).as_ptr(),
            register_count: stage.registers.len(),
            kernel_descriptor_offset: kernel.descriptor_offset,
            kernel_code_properties: kernel.code_properties,
            kernarg_size: kernel.kernarg_size,
            user_data: self.pairs.push_mut(user_data.collect()).as_ptr(),
            user_data_count: stage.user_data.len(),
        }
    }
}

impl Code {
    pub fn new(reply: CompileResponse) -> Box<Self> {
        let origin = reply.origin().name();
        let backend = v1::Backend::try_from(reply.backend).map_or("unknown", v1::Backend::name);
        let object = reply.code.unwrap_or_default();
        let mut storage = Storage::default();
        storage.stages = object.stages.iter().map(|stage| storage.stage(stage)).collect();
        storage.stage_pointers = storage.stages.iter().map(std::ptr::from_ref).collect();
        for set in object.layout.iter().flat_map(|layout| &layout.sets) {
            storage
                .bindings
                .extend(set.bindings.iter().map(|binding| Binding::new(set.set, binding)));
        }
        Box::new(Self {
            elf: object.elf.as_ptr(),
            elf_size: object.elf.len(),
            image_size: object.image_size,
            image_alignment: object.image_alignment,
            stages: storage.stage_pointers.as_ptr(),
            stage_count: storage.stages.len(),
            origin: storage.text(origin),
            backend: storage.text(backend),
            listing: storage.text(&object.listing),
            compile_us: reply.compile_us,
            key: reply.key[..].try_into().unwrap_or_default(),
            abi: object.abi,
            bindings: storage.bindings.as_ptr(),
            binding_count: storage.bindings.len(),
            object,
            storage,
        })
    }

    /// The relocated image.
    pub unsafe fn load(
        &self,
        base: u64,
        resolver: Option<Resolver>,
        user: *mut c_void,
    ) -> Result<Vec<u8>, Error> {
        let mut image = self.object.load(base, &|relocation| {
            let name = CString::new(relocation.symbol.as_str()).ok()?;
            let (lds_size, lds_alignment) = match relocation.target {
                Some(Target::Lds(block)) => (block.size, block.alignment.max(1)),
                _ => (0, 0),
            };
            let (symbol, mut address) =
                (Symbol { name: name.as_ptr(), lds_size, lds_alignment }, 0);
            // SAFETY: the caller's function takes what the header says.
            (unsafe { resolver?(user, &symbol, &mut address) } != 0).then_some(address)
        })?;
        image.truncate(self.object.image_size as usize);
        Ok(image)
    }
}
