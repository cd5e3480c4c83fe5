//! A driver build that the operator has registered, and how to start a process on it.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wavesmith_core::{Error, Gpu};
use wavesmith_worker::{Host, Limits, Program, Restart, Worker, build_id};

/// Tells a worker which driver to load.
pub(crate) const LIBRARY_VARIABLE: &str = "WAVESMITH_DRIVER_LIBRARY";
/// Stands for the GPU's name in a description's `env`.
pub(crate) const GPU_MARK: &str = "{gpu}";

/// The content of `NAME.toml` in the drivers folder. Nothing in it is particular to one vendor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Description {
    /// What the driver calls itself.
    pub about: String,
    /// Its `driverVersion`. A request that names no driver gets the highest.
    pub version: u32,
    /// The Vulkan driver's shared library.
    pub library: PathBuf,
    /// The dynamic linker of the system that the driver was built for, if that is not this one.
    pub linker: Option<PathBuf>,
    /// What the driver may read in the sandbox, such as its settings.
    pub readable: Vec<PathBuf>,
    /// The GPUs that the driver can pretend to have.
    pub gpus: Vec<String>,
    /// The environment that makes it do so, in which `{gpu}` stands for one of them.
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Driver {
    pub name: String,
    pub description: Description,
    /// Changes with the library's code and with the description.
    pub identity: blake3::Hash,
    /// `NAME.json`, which names the library to a Vulkan loader.
    manifest: PathBuf,
}

pub(crate) fn unusable<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> Error {
    move |error| Error::invalid(format!("cannot use {}: {error}", path.display()))
}

impl Description {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = std::fs::read_to_string(path).map_err(unusable(path))?;
        let description: Self = toml::from_str(&text).map_err(unusable(path))?;
        if description.library.as_os_str().is_empty() {
            return Err(unusable(path)("it names no `library`"));
        }
        Ok(description)
    }

    /// This driver's name for a GPU. The result comes from the description, never from the request.
    pub fn gpu(&self, wanted: &str) -> Option<&str> {
        let find = |name: &str| self.gpus.iter().find(|known| known.eq_ignore_ascii_case(name));
        let wanted = wanted.trim();
        let by_other_name = || {
            let gpu: Gpu = wanted.parse().ok()?;
            // Two chips may share an LLVM name and still have different keys.
            let is_exact = gpu.name().eq_ignore_ascii_case(wanted);
            find(gpu.name())
                .or_else(|| gpu.aliases().iter().filter(|_| is_exact).find_map(|a| find(a)))
        };
        find(wanted).or_else(by_other_name).map(String::as_str)
    }

    fn env_for(&self, gpu: &str) -> BTreeMap<String, String> {
        let mut env = BTreeMap::from([("MESA_SHADER_CACHE_DISABLE".into(), "true".into())]);
        env.extend(
            self.env.iter().map(|(name, value)| (name.clone(), value.replace(GPU_MARK, gpu))),
        );
        env.insert(LIBRARY_VARIABLE.into(), self.library.to_string_lossy().into_owned());
        env
    }

    /// A sandboxed worker on one of [`Self::gpus`]. `program` must call [`crate::serve`].
    pub fn worker(
        &self,
        gpu: &str,
        program: Arc<Program>,
        limits: Limits,
        on_restart: fn(Restart),
    ) -> Worker {
        let (linker, readable) = (self.linker.clone(), self.readable.clone());
        Worker::new(program, limits, on_restart).hosting(Host {
            linker,
            env: self.env_for(gpu),
            readable,
        })
    }
}

impl Driver {
    /// Runs any Vulkan program on one of the driver's GPUs, with this process's environment and no
    /// sandbox. The Vulkan loader is shown this driver alone.
    pub fn command(&self, gpu: &str, program: &Path) -> Command {
        let linker = self.description.linker.as_deref();
        let mut command = Command::new(linker.unwrap_or(program));
        let mut env = self.description.env_for(gpu);
        // Such as the Mesa shim, under `wavesmith run`.
        if let (Some(ours), Ok(inherited)) =
            (env.get_mut("LD_PRELOAD"), std::env::var("LD_PRELOAD"))
        {
            *ours += &format!(":{inherited}");
        }
        command.args(linker.map(|_| program)).envs(env);
        command.envs(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].map(|name| (name, &self.manifest)));
        command
    }

    fn read(path: &Path) -> Result<Self, Error> {
        let description = Description::read(path)?;
        let library = &description.library;
        let code =
            File::open(library).and_then(|file| build_id(&file)).map_err(unusable(library))?;
        let text = toml::to_string(&description).map_err(unusable(path))?;
        let identity = blake3::Hasher::new().update(text.as_bytes()).update(&code).finalize();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let manifest = std::path::absolute(path.with_extension("json")).map_err(unusable(path))?;
        Ok(Self { name, description, identity, manifest })
    }

    /// The drivers in a folder, newest first, and why any other description there cannot be used.
    pub fn read_all(folder: &Path) -> (Vec<Self>, Vec<Error>) {
        let (mut drivers, mut errors) = (Vec::new(), Vec::new());
        let paths = match std::fs::read_dir(folder) {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
            Err(error) => return (drivers, vec![unusable(folder)(error)]),
        };
        for path in paths.iter().filter(|path| path.extension().is_some_and(|e| e == "toml")) {
            match Self::read(path) {
                Ok(driver) => drivers.push(driver),
                Err(error) => errors.push(error),
            }
        }
        drivers.sort_by(|a, b| {
            b.description.version.cmp(&a.description.version).then(a.name.cmp(&b.name))
        });
        (drivers, errors)
    }

    /// The driver called `name`, or with none the newest that has the GPU, and its name for that GPU.
    pub fn choose<'a>(
        drivers: &'a [Self],
        name: &str,
        gpu: &str,
    ) -> Result<(&'a Self, &'a str), Error> {
        let named: Vec<_> = drivers.iter().filter(|d| name.is_empty() || d.name == name).collect();
        let found = named.iter().find_map(|&driver| Some((driver, driver.description.gpu(gpu)?)));
        found.ok_or_else(|| {
            Error::unsupported(match named.first() {
                Some(Self { name, description, .. }) => {
                    format!(
                        "driver {name} has no GPU {gpu:?}; it has {}",
                        description.gpus.join(", ")
                    )
                }
                None if drivers.is_empty() => {
                    "no driver is registered; run `wavesmith driver add` where the service runs"
                        .into()
                }
                None => {
                    let names: Vec<_> = drivers.iter().map(|driver| driver.name.as_str()).collect();
                    format!("no driver is called {name:?}; there are {}", names.join(", "))
                }
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_is_found_by_its_other_names_but_never_as_another_chip() {
        let gpus = ["navi21", "gfx1201", "polaris10", "other_vendor"].map(String::from).into();
        let description = Description { gpus, ..Default::default() };
        for (wanted, found) in [
            ("NAVI21", Some("navi21")),
            ("gfx1030", Some("navi21")),
            ("navi48", Some("gfx1201")),
            ("gfx803", Some("polaris10")),
            ("other_vendor", Some("other_vendor")),
            ("fiji", None),
            ("navi22", None),
            ("../navi21", None),
        ] {
            assert_eq!(description.gpu(wanted), found, "{wanted}");
        }
    }
}
