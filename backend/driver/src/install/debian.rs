//! Unpacks Debian's Mesa with every library that it needs. apt checks the signatures, and nothing is
//! installed or run.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use wavesmith_core::Error;

use super::file_name;
use crate::driver::unusable;

const PACKAGES: [&str; 2] = ["mesa-vulkan-drivers", "mesa-drm-shim"];
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
/// This machine's proxy settings are wanted, but its hooks would act on its own packages.
const WITHOUT_HOOKS: &str = "#clear APT::Update;\n#clear APT::Install;\n#clear DPkg;\n";

pub struct Debian {
    pub suite: String,
    /// By default, the one that this machine's apt uses.
    pub mirror: Option<String>,
    /// More to unpack beside Mesa.
    pub packages: Vec<String>,
}

impl Debian {
    pub const NEWEST_SUITE: &str = "trixie-backports";

    /// Returns the unpacked system's root, a folder in `builds` that is named for its packages.
    pub fn unpack(&self, builds: &Path) -> Result<PathBuf, Error> {
        std::fs::create_dir_all(builds).map_err(unusable(builds))?;
        let builds = builds.canonicalize().map_err(unusable(builds))?;
        let work = tempfile::Builder::new().prefix(".fetch").tempdir_in(&builds);
        let work = work.map_err(unusable(&builds))?;
        let packages = self.download(work.path())?;

        let names: Vec<_> = packages.iter().filter_map(|path| path.file_name()?.to_str()).collect();
        let version =
            names.iter().find_map(|name| name.strip_prefix(PACKAGES[0])?.split('_').nth(1));
        let contents = &blake3::hash(names.join(" ").as_bytes()).to_hex()[..8];
        let root = builds.join(file_name(&format!("{}-{contents}", version.unwrap_or("mesa"))));
        if !root.exists() {
            let draft = work.path().join("root");
            for package in &packages {
                run(Command::new("dpkg-deb").arg("--extract").arg(package).arg(&draft))?;
            }
            // Another run may have finished the same folder first.
            if let Err(error) = std::fs::rename(&draft, &root)
                && !root.exists()
            {
                return Err(unusable(&root)(error));
            }
        }
        Ok(root)
    }

    /// Gives apt a state of its own in `work`, in which nothing counts as installed.
    fn download(&self, work: &Path) -> Result<Vec<PathBuf>, Error> {
        let mirror = self.mirror.clone().map_or_else(configured_mirror, Ok)?;
        let is_word =
            |text: &&String| !text.starts_with('-') && !text.contains(char::is_whitespace);
        if let Some(bad) =
            [&mirror, &self.suite].into_iter().chain(&self.packages).find(|t| !is_word(t))
        {
            return Err(Error::invalid(format!("{bad:?} is no mirror, suite or package")));
        }
        let mut suites = vec![self.suite.as_str()];
        suites.extend(self.suite.strip_suffix("-backports"));
        let line = |suite: &&str| format!("deb [signed-by={KEYRING}] {mirror} {suite} main\n");
        let prepare = || {
            for folder in ["lists/partial", "archives/partial", "empty"] {
                std::fs::create_dir_all(work.join(folder))?;
            }
            std::fs::write(work.join("status"), "")?;
            std::fs::write(work.join("apt.conf"), WITHOUT_HOOKS)?;
            std::fs::write(work.join("sources.list"), suites.iter().map(line).collect::<String>())
        };
        prepare().map_err(unusable(work))?;
        let apt = || {
            let mut apt = Command::new("apt-get");
            for (option, path) in [
                ("Dir::Etc::SourceList", "sources.list"),
                ("Dir::Etc::SourceParts", "empty"),
                ("Dir::Etc::PreferencesParts", "empty"),
                ("Dir::State", ""),
                ("Dir::State::Lists", "lists"),
                ("Dir::State::Status", "status"),
                ("Dir::Cache", ""),
            ] {
                apt.arg("-o").arg(format!("{option}={}", work.join(path).display()));
            }
            apt.arg("--config-file").arg(work.join("apt.conf"));
            apt.args(["-o", "Debug::NoLocking=true", "--yes", "--quiet"]);
            apt
        };
        run(apt().args(["update", "--error-on=any"]))?;
        let install = ["install", "--download-only", "--no-install-recommends", "--target-release"];
        run(apt().args(install).arg(&self.suite).args(PACKAGES).args(&self.packages))?;

        let files = std::fs::read_dir(work.join("archives")).map_err(unusable(work))?;
        let files = files.flatten().map(|entry| entry.path());
        let mut packages: Vec<_> =
            files.filter(|p| p.extension() == Some(OsStr::new("deb"))).collect();
        packages.sort();
        Ok(packages)
    }
}

fn configured_mirror() -> Result<String, Error> {
    let format = ["indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"];
    let sources = run(Command::new("apt-get").args(format))?;
    let system = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let release = system.lines().find_map(|line| line.strip_prefix("VERSION_CODENAME="));
    // Other makers' repositories have folders called debian too, but few use the release's name.
    let mirror = sources.lines().filter_map(|line| line.split_once(' ')).find(|(suite, uri)| {
        Some(*suite) == release
            && uri.trim_end_matches('/').ends_with("/debian")
            && !uri.contains("/linux/")
    });
    let none =
        || Error::invalid("this machine's apt uses no Debian mirror; name one with --mirror");
    mirror.map(|(_, uri)| uri.to_owned()).ok_or_else(none)
}

fn run(command: &mut Command) -> Result<String, Error> {
    let name = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().map_err(|error| {
        Error::unsupported(format!(
            "fetching needs {name} ({error}); name a Mesa build's path instead"
        ))
    })?;
    if !output.status.success() {
        let log = String::from_utf8_lossy(&output.stderr);
        return Err(Error::unavailable(format!("{name} failed: {}", log.trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
