//! The C library. `include/wavesmith.h` documents it, and states what each pointer must be.
#![allow(unsafe_code, reason = "the whole crate is the boundary with C")]
#![allow(clippy::missing_safety_doc, reason = "the header is the contract")]

mod code;
mod input;
mod request;

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;

use wavesmith_client::{Error, v1};
use wavesmith_embedded::{Service, contain};

use code::{Code, Resolver};
use input::read_growable;
use request::{Config, Request};

#[repr(C)]
pub struct ErrorOut {
    line: u32,
    column: u32,
    message: [u8; 1272],
}

/// Runs the body of an exported function. A status is its cause's number in the API.
unsafe fn status_of(error_out: *mut ErrorOut, body: impl FnOnce() -> Result<(), Error>) -> i32 {
    let Err(error) = contain(body) else { return 0 };
    let v1::Error { cause, message, line, column } = error.into();
    let mut out = ErrorOut { line, column, message: [0; _] };
    let length = message.floor_char_boundary(out.message.len() - 1);
    out.message[..length].copy_from_slice(&message.as_bytes()[..length]);
    if !error_out.is_null() {
        // SAFETY: the caller's pointer is to a `wavesmith_error`.
        unsafe { error_out.write(out) };
    }
    cause
}

/// Stores what `make` returns, or null if it fails.
unsafe fn make_into<T>(
    place: *mut *mut T,
    make: impl FnOnce() -> Result<Box<T>, Error>,
) -> Result<(), Error> {
    if place.is_null() {
        return Err(input::is_null("the place for the result"));
    }
    // SAFETY: the caller's pointer is writable.
    unsafe {
        place.write(null_mut());
        place.write(Box::into_raw(make()?));
    }
    Ok(())
}

unsafe fn free<T>(boxed: *mut T) {
    if !boxed.is_null() {
        // SAFETY: it came from `make_into`, and the caller is done with it.
        let boxed = unsafe { Box::from_raw(boxed) };
        let _ = contain(|| {
            drop(boxed);
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavesmith_client_create(
    config: *const Config,
    client: *mut *mut Service,
    error: *mut ErrorOut,
) -> i32 {
    // SAFETY: the pointers are as the header says.
    unsafe {
        let make = || {
            let config = read_growable(config, "the configuration")?.unwrap_or(std::mem::zeroed());
            Service::new(config.read()?).map(Box::new)
        };
        status_of(error, || make_into(client, make))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavesmith_client_destroy(client: *mut Service) {
    // SAFETY: the pointer is as the header says.
    unsafe { free(client) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavesmith_compile(
    client: Option<&Service>,
    request: *const Request,
    code: *mut *mut Code,
    error: *mut ErrorOut,
) -> i32 {
    // SAFETY: the pointers are as the header says.
    unsafe {
        let make = || {
            let client = client.ok_or_else(|| input::is_null("the client"))?;
            let request = read_growable(request, "the request")?;
            let request = request.ok_or_else(|| input::is_null("the request"))?;
            client.compile(request.read()?).map(Code::new)
        };
        status_of(error, || make_into(code, make))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavesmith_code_load(
    code: Option<&Code>,
    gpu_address: u64,
    image: *mut u8,
    capacity: usize,
    resolver: Option<Resolver>,
    user: *mut c_void,
    error: *mut ErrorOut,
) -> i32 {
    // SAFETY: the pointers are as the header says, and the copy is within `capacity`.
    unsafe {
        status_of(error, || {
            let code = code.ok_or_else(|| input::is_null("the code object"))?;
            let loaded = code.load(gpu_address, resolver, user)?;
            if image.is_null() || capacity < loaded.len() {
                return Err(Error::invalid(format!("the image needs {} bytes", loaded.len())));
            }
            image.copy_from_nonoverlapping(loaded.as_ptr(), loaded.len());
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavesmith_code_free(code: *mut Code) {
    // SAFETY: the pointer is as the header says.
    unsafe { free(code) }
}

#[unsafe(no_mangle)]
pub extern "C" fn wavesmith_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
