//! What a driver's user can set, and defaults that suit a driver.

use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use wavesmith_client::v1::Backend;
use wavesmith_client::{Config, Error, variable};

/// Long enough for LLVM's slowest real shaders.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Enough to replace a connection that the server closed while the host was idle.
const RETRIES: u32 = 2;

/// A [`variable`] that must be `what` if it is set.
pub fn parsed_variable<T: FromStr>(name: &str, what: &str) -> Result<Option<T>, Error> {
    let Some(text) = variable(name) else { return Ok(None) };
    let wrong = |_| Error::invalid(format!("{name} is {text:?}, not {what}"));
    text.trim().parse().map(Some).map_err(wrong)
}

/// Whether a variable is 1, as opposed to 0 or unset.
pub fn is_switched_on(name: &str) -> Result<bool, Error> {
    match variable(name).as_deref().map(str::trim) {
        None | Some("0") => Ok(false),
        Some("1") => Ok(true),
        Some(text) => Err(Error::invalid(format!("{name} is {text:?}, not 0 or 1"))),
    }
}

/// What `WAVESMITH_TIMEOUT_MS` says.
pub fn timeout_from_env() -> Result<Option<Duration>, Error> {
    let milliseconds = parsed_variable::<NonZeroU32>("WAVESMITH_TIMEOUT_MS", "a positive number")?;
    Ok(milliseconds.map(|count| Duration::from_millis(count.get().into())))
}

/// Like [`Config::for_server`], or [`Config::from_env`] for `None`, but quick to give up. Also
/// reads `WAVESMITH_TIMEOUT_MS`.
pub fn config_for(server: Option<&str>) -> Result<Config, Error> {
    let mut config = server.map_or_else(Config::from_env, Config::for_server)?;
    // The library has a rustls of its own, whatever its host uses.
    wavesmith_client::install_cryptography();
    config.retries = RETRIES;
    config.timeout = timeout_from_env()?.unwrap_or(DEFAULT_TIMEOUT);
    Ok(config)
}

/// Takes a name such as `llvm`, in any letter case.
pub fn backend_named(name: &str) -> Result<Backend, Error> {
    let all = || (0..).map_while(|number| Backend::try_from(number).ok());
    all().find(|backend| backend.name().eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
        let known = all().map(Backend::name).collect::<Vec<_>>().join(", ");
        Error::invalid(format!("the back end {name:?} is none of {known}"))
    })
}

/// The back end that `WAVESMITH_BACKEND` names, or else the default.
pub fn backend_from_env() -> Result<Backend, Error> {
    variable("WAVESMITH_BACKEND").map_or(Ok(Backend::Unspecified), |name| backend_named(&name))
}
