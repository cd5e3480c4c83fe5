//! The client for libraries that live in other people's processes, such as the C library and the
//! Mesa shim.
//!
//! Such a host forks, leaves SIGPIPE fatal, and has a compiler of its own to fall back on. So a
//! [`Service`] keeps no thread running, connects afresh in a forked child, lets no signal or panic
//! out, and fails at once while the service is known to be away.

mod breaker;
mod per_process;
pub mod report;
mod service;
mod settings;
mod shared_count;
mod sigpipe;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use service::Service;
pub use settings::{
    backend_from_env, backend_named, config_for, is_switched_on, parsed_variable, timeout_from_env,
};
use wavesmith_client::Error;

/// Turns a panic into an error, since one that reached the host would abort it.
pub fn contain<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::internal(format!("a fault in the client: {text}")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        let result = contain::<()>(|| panic!("step {}", 2));
        assert_eq!(result, Err(Error::internal("a fault in the client: step 2")));
    }
}
