//! Registers a driver build: finds its parts, sees which GPUs it can pretend to have, and writes its
//! description.

mod debian;
mod mesa;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use wavesmith_core::{Error, Gpu};
use wavesmith_worker::{Limits, Program};

pub use debian::Debian;

use crate::driver::unusable;
use crate::{Description, Job};

const PROBE_LIMITS: Limits = Limits { time: Duration::from_secs(30), memory: 2 << 30 };

pub struct Installer<'a> {
    /// Where descriptions, and fetched builds, are kept.
    pub folder: &'a Path,
    /// The worker, which tries each GPU.
    pub program: Arc<Program>,
    /// By default, the driver's own name and version.
    pub name: Option<String>,
    /// The GPUs to try. By default, every one that the description or Wavesmith knows.
    pub gpus: Vec<String>,
}

impl Installer<'_> {
    /// Registers a description file, a RADV library, or a folder that Mesa is unpacked or installed in.
    pub fn add(&self, path: &Path) -> Result<(String, Description), Error> {
        self.check_name()?;
        let path = path.canonicalize().map_err(unusable(path))?;
        let (name, description) = self.probe_any(&path)?;
        std::fs::create_dir_all(self.folder).map_err(unusable(self.folder))?;
        let driver =
            json!({"library_path": description.library.to_string_lossy(), "api_version": "1.4.0"});
        let manifest = json!({"file_format_version": "1.0.0", "ICD": driver});
        let text = toml::to_string_pretty(&description).map_err(unusable(&path))?;
        for (extension, text) in [("json", format!("{manifest:#}\n")), ("toml", text)] {
            let target = self.folder.join(format!("{name}.{extension}"));
            // A running service must never read half a description.
            let draft = self.folder.join(format!(".draft-{}", std::process::id()));
            std::fs::write(&draft, text)
                .and_then(|()| std::fs::rename(&draft, &target))
                .map_err(unusable(&target))?;
        }
        Ok((name, description))
    }

    /// Fetches Debian's build into the folder, and registers it.
    pub fn fetch(&self, debian: &Debian) -> Result<(String, Description), Error> {
        self.check_name()?;
        self.add(&debian.unpack(&self.folder.join("builds"))?)
    }

    fn check_name(&self) -> Result<(), Error> {
        match &self.name {
            Some(name) if name.is_empty() || name.starts_with('.') || *name != file_name(name) => {
                Err(Error::invalid(format!(
                    "{name:?} is no name: use letters, digits, '.', '_' and '-'"
                )))
            }
            _ => Ok(()),
        }
    }

    fn probe_any(&self, path: &Path) -> Result<(String, Description), Error> {
        let candidates = if path.extension().is_some_and(|extension| extension == "toml") {
            vec![Description::read(path)?]
        } else {
            mesa::descriptions(path)?
        };
        let mut failure = None;
        for candidate in candidates {
            match self.probe(candidate) {
                Ok(found) => return Ok(found),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Err(unusable(path)(failure.map_or(String::new(), |error| error.message)))
    }

    fn probe(&self, mut description: Description) -> Result<(String, Description), Error> {
        let known = Gpu::all().flat_map(|gpu| gpu.aliases().iter().copied().chain([gpu.name()]));
        let known = known.map(String::from).collect();
        let listed = [self.gpus.clone(), std::mem::take(&mut description.gpus)];
        let candidates = listed.into_iter().find(|gpus| !gpus.is_empty()).unwrap_or(known);
        let (mut about, mut failures) = (None, Vec::new());
        for gpu in candidates {
            match Job::probe(&mut description.worker(
                &gpu,
                self.program.clone(),
                PROBE_LIMITS,
                |_| (),
            )) {
                Ok(probed) => {
                    about = Some(probed);
                    description.gpus.push(gpu);
                }
                Err(error) => failures.push((error.cause, format!("as {gpu}: {error}"))),
            }
        }
        // Most names are simply unknown to the driver, and crash it. Any other failure says more.
        let reason = failures.into_iter().min_by_key(|failure| failure.0).map(|failure| failure.1);
        let probed = match (about, reason) {
            (Some(probed), reason) if reason.is_none() || self.gpus.is_empty() => probed,
            (_, reason) => {
                let reason = reason.unwrap_or_default();
                return Err(Error::unsupported(format!("the driver does not start {reason}")));
            }
        };
        description.about = format!("{} {}", probed.driver_name, probed.driver_info);
        description.version = probed.driver_version;
        let name =
            self.name.clone().unwrap_or_else(|| file_name(&description.about.to_lowercase()));
        Ok((name, description))
    }
}

/// Keeps what is safe in a file's name and on a command line.
fn file_name(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    text.split(|c| !is_plain(c)).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
}
