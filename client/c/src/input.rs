//! Reads a caller's strings, arrays and structs, refusing every mistake that can be seen.

use std::ffi::{CStr, c_char};

use wavesmith_client::Error;

/// No struct of ours will grow past this, so a larger size is uninitialised memory.
const MAX_STRUCT_SIZE: usize = 4096;

pub fn is_null(what: &str) -> Error {
    Error::invalid(format!("{what} is NULL"))
}

/// `None` for a null or empty string.
pub unsafe fn text<'a>(pointer: *const c_char, what: &str) -> Result<Option<&'a str>, Error> {
    if pointer.is_null() {
        return Ok(None);
    }
    // SAFETY: the caller's pointer is to a C string.
    let text = unsafe { CStr::from_ptr(pointer) }.to_str();
    let text = text.map_err(|_| Error::invalid(format!("{what} is not UTF-8")))?;
    Ok(Some(text).filter(|text| !text.is_empty()))
}

pub unsafe fn array<'a, T>(
    start: *const T,
    length: usize,
    max_length: usize,
    what: &str,
) -> Result<&'a [T], Error> {
    match length {
        0 => Ok(&[]),
        _ if start.is_null() => Err(is_null(what)),
        _ if length > max_length => {
            Err(Error::too_large(format!("{what} has length {length}; the most is {max_length}")))
        }
        // SAFETY: the caller's pointer is to that many elements.
        _ => Ok(unsafe { std::slice::from_raw_parts(start, length) }),
    }
}

/// Reads a struct that starts with its own size. A newer header's is longer, and is accepted as
/// long as it leaves the fields that this release lacks at zero.
pub unsafe fn read_growable<T>(pointer: *const T, what: &str) -> Result<Option<T>, Error> {
    if pointer.is_null() {
        return Ok(None);
    }
    // SAFETY: the struct starts with a `size_t`, and is that many bytes long.
    unsafe {
        let size = pointer.cast::<usize>().read();
        if !(size_of::<T>()..=MAX_STRUCT_SIZE).contains(&size) {
            let expected = size_of::<T>();
            return Err(Error::invalid(format!("{what} has struct_size {size}, not {expected}")));
        }
        let newer = std::slice::from_raw_parts(pointer.add(1).cast::<u8>(), size - size_of::<T>());
        if newer.iter().any(|&byte| byte != 0) {
            return Err(newer_than_this_library(what));
        }
        Ok(Some(pointer.read()))
    }
}

pub fn newer_than_this_library(what: &str) -> Error {
    let version = env!("CARGO_PKG_VERSION");
    Error::unsupported(format!("{what} asks for something that libwavesmith {version} lacks"))
}
