//! The structs that a caller fills in, and what they mean.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::path::PathBuf;
use std::time::Duration;

use wavesmith_client::{Error, Tls, v1};
use wavesmith_embedded::{backend_named, config_for};
use wavesmith_proto::{MAX_LAYOUT_ENTRIES, MAX_MESSAGE_BYTES};

use crate::input::{array, is_null, newer_than_this_library, read_growable, text};

const RELOCATABLE: u32 = 1;
const LISTING: u32 = 2;
const FARM: u32 = 4;
const BYPASS_CACHE: u32 = 8;

#[repr(C)]
pub struct Config {
    struct_size: usize,
    server: *const c_char,
    token: *const c_char,
    tls_files: [*const c_char; 3],
    timeout_ms: u64,
}

#[repr(C)]
pub struct Request {
    struct_size: usize,
    source: *const u8,
    source_size: usize,
    gpu: *const c_char,
    features: *const c_char,
    backend: *const c_char,
    label: *const c_char,
    layout: *const Layout,
    wave_size: u32,
    flags: u32,
}

#[repr(C)]
struct Layout {
    struct_size: usize,
    bindings: *const Binding,
    binding_count: usize,
    values: *const Value,
    value_count: usize,
    push_constant_offset: u32,
    push_constant_size: u32,
    address32_hi: *const u32,
}

#[repr(C)]
pub struct Binding {
    set: u32,
    binding: u32,
    kind: i32,
    count: u32,
    offset: u32,
    stride: u32,
    sampler_offset: u32,
    partially_bound: u32,
}

#[repr(C)]
struct Value {
    name: *const c_char,
    value: u32,
}

impl Config {
    pub unsafe fn read(&self) -> Result<wavesmith_client::Config, Error> {
        // SAFETY: each of these fields is a C string, or null.
        let text = |field, what| unsafe { text(field, what) };
        let mut config = config_for(text(self.server, "the server")?)?;
        if let Some(token) = text(self.token, "the token")? {
            config.token = Some(token.parse()?);
        }
        if self.timeout_ms != 0 {
            config.timeout = Duration::from_millis(self.timeout_ms);
        }
        let [authority, certificate, key] = self
            .tls_files
            .map(|file| text(file, "a TLS file's name").map(|f| f.map(PathBuf::from)));
        match (authority?, certificate?, key?) {
            (None, None, None) => {}
            (authority, certificate, key) if certificate.is_some() == key.is_some() => {
                config.tls = Some(Tls { authority, identity: certificate.zip(key) });
            }
            _ => return Err(Error::invalid("set both tls_certificate and tls_key, or neither")),
        }
        Ok(config)
    }
}

impl Request {
    pub unsafe fn read(&self) -> Result<v1::CompileRequest, Error> {
        if self.flags & !(RELOCATABLE | LISTING | FARM | BYPASS_CACHE) != 0 {
            return Err(newer_than_this_library("a flag"));
        }
        let has = |flag| self.flags & flag != 0;
        // SAFETY: the fields are as the header says.
        unsafe {
            let source = array(self.source, self.source_size, MAX_MESSAGE_BYTES, "the source")?;
            let features = text(self.features, "the list of features")?;
            let options = v1::Options {
                gpu: text(self.gpu, "the GPU")?.unwrap_or_default().into(),
                wave_size: self.wave_size,
                features: features.iter().flat_map(|f| f.split(',')).map(Into::into).collect(),
                relocatable: has(RELOCATABLE),
                listing: has(LISTING),
            };
            let backend = text(self.backend, "the back end")?.map(backend_named).transpose()?;
            let layout = read_growable(self.layout, "the layout")?;
            let mut request = v1::CompileRequest {
                source: copy(source)?.into(),
                options: Some(options),
                layout: layout.map(|layout| layout.read()).transpose()?,
                backend: backend.unwrap_or_default().into(),
                label: text(self.label, "the label")?.unwrap_or_default().into(),
                bypass_cache: has(BYPASS_CACHE),
                ..v1::CompileRequest::default()
            };
            if has(FARM) {
                request.set_priority(v1::Priority::Farm);
            }
            Ok(request)
        }
    }
}

/// Fails where `to_vec` would abort.
fn copy(source: &[u8]) -> Result<Vec<u8>, Error> {
    let mut copy = Vec::new();
    copy.try_reserve_exact(source.len()).map_err(Error::too_large)?;
    copy.extend_from_slice(source);
    Ok(copy)
}

impl Binding {
    pub fn new(set: u32, binding: &v1::Binding) -> Self {
        let &v1::Binding { binding, kind, count, offset, stride, sampler_offset, partially_bound } =
            binding;
        let partially_bound = partially_bound.into();
        Self { set, binding, kind, count, offset, stride, sampler_offset, partially_bound }
    }

    fn read(&self) -> v1::Binding {
        let &Self { binding, kind, count, offset, stride, sampler_offset, .. } = self;
        let partially_bound = self.partially_bound != 0;
        v1::Binding { binding, kind, count, offset, stride, sampler_offset, partially_bound }
    }
}

impl Layout {
    unsafe fn read(&self) -> Result<v1::Layout, Error> {
        let mut layout = v1::Layout::default();
        let mut sets = BTreeMap::<_, Vec<_>>::new();
        // SAFETY: the fields are as the header says.
        unsafe {
            for entry in array(self.bindings, self.binding_count, MAX_LAYOUT_ENTRIES, "bindings")? {
                sets.entry(entry.set).or_default().push(entry.read());
            }
            for entry in array(self.values, self.value_count, MAX_LAYOUT_ENTRIES, "values")? {
                let name = text(entry.name, "a value's name")?.ok_or_else(|| is_null("a name"))?;
                if layout.values.insert(name.into(), entry.value).is_some() {
                    return Err(Error::invalid(format!("the layout has two values for {name:?}")));
                }
            }
            layout.address32_hi = self.address32_hi.as_ref().copied();
        }
        let (offset, size) = (self.push_constant_offset, self.push_constant_size);
        layout.push_constants = (size != 0).then_some(v1::PushConstants { offset, size });
        layout
            .sets
            .extend(sets.into_iter().map(|(set, bindings)| v1::DescriptorSet { set, bindings }));
        Ok(layout)
    }
}
