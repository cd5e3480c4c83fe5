//! Stands in for a function, and finds the one that the caller was linked against.
//!
//! Every program that uses any LLVM comes through here, and one process may hold several. A driver
//! is also loaded privately, where `RTLD_NEXT` cannot see its LLVM. So the real function is looked
//! up from the caller, and is entered by a jump that leaves its arguments and stack as they were.
#![allow(unsafe_code, reason = "the boundary with the dynamic linker")]

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

use wavesmith_embedded::report::say;

pub type Address = *mut c_void;

/// An intercepted call, as its stub lays it out on the stack.
#[repr(C)]
pub struct Call {
    /// The integer argument registers. No hooked function takes a float.
    pub arguments: [Address; 6],
    return_address: Address,
}

/// Exports `$symbol`. A call to it runs `$hook(call, real)`, and goes on to the address returned.
macro_rules! interpose {
    ($($symbol:literal => $hook:ident;)+) => {$(
        const _: () = {
            extern "C" fn choose(call: &mut Call) -> Address {
                const NAME: &CStr = match CStr::from_bytes_with_nul(concat!($symbol, "\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => unreachable!(),
                };
                let real = call.real_function(NAME);
                // SAFETY: each hook is paired with the function whose arguments it expects.
                wavesmith_embedded::contain(|| Ok(unsafe { $hook(call, real) })).unwrap_or(real)
            }

            #[unsafe(naked)]
            #[unsafe(export_name = $symbol)]
            extern "C" fn stub() {
                std::arch::naked_asm!(
                    "push r9", "push r8", "push rcx", "push rdx", "push rsi", "push rdi",
                    "mov rdi, rsp",
                    // Aligns the stack.
                    "push rax",
                    "call {choose}",
                    "pop rdi",
                    "pop rdi", "pop rsi", "pop rdx", "pop rcx", "pop r8", "pop r9",
                    "jmp rax",
                    choose = sym choose,
                )
            }
        };
    )+};
}
pub(crate) use interpose;

#[derive(Clone, Copy)]
struct Binding {
    call_site: Address,
    name: &'static CStr,
    function: Address,
}

thread_local! {
    /// The latest lookups. It has no destructor, because drivers call LLVM as their threads exit.
    static BINDINGS: Cell<[Option<Binding>; 16]> = const { Cell::new([None; 16]) };
}

impl Call {
    pub fn real_function(&self, name: &'static CStr) -> Address {
        let (call_site, mut bindings) = (self.return_address, BINDINGS.get());
        let known = bindings.iter().flatten().find(|b| b.call_site == call_site && b.name == name);
        known.map(|binding| binding.function).unwrap_or_else(|| {
            let function = look_up(call_site, name);
            bindings.rotate_right(1);
            bindings[0] = Some(Binding { call_site, name, function });
            BINDINGS.set(bindings);
            function
        })
    }
}

fn look_up(call_site: Address, name: &CStr) -> Address {
    let ours = describe(look_up as Address).map(|info| info.dli_fbase);
    let theirs = |library: Library| {
        library.symbol(name).filter(|&found| describe(found).map(|info| info.dli_fbase) != ours)
    };
    // The call site misleads after a tail call, and means nothing in generated code.
    let found = Library::holding(call_site)
        .and_then(theirs)
        .or_else(|| theirs(Library(libc::RTLD_NEXT)))
        .or_else(|| loaded_objects().into_iter().filter_map(Library::holding).find_map(theirs));
    found.unwrap_or_else(|| {
        say(format_args!("the program calls {name:?}, which none of its libraries defines"));
        // SAFETY: no preconditions. The dynamic linker ends a program so for a missing symbol.
        unsafe { libc::_exit(127) }
    })
}

/// An address inside each loaded object.
fn loaded_objects() -> Vec<Address> {
    extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, list: *mut c_void) -> i32 {
        // SAFETY: the linker passes a valid record, and `list` is the vector below.
        unsafe { (*list.cast::<Vec<Address>>()).push((*info).dlpi_phdr as Address) };
        0
    }
    let mut list = Vec::<Address>::new();
    // SAFETY: `list` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut list).cast()) };
    list
}

fn describe(address: Address) -> Option<libc::Dl_info> {
    // SAFETY: zeros are a valid record, and `dladdr` takes any address.
    unsafe {
        let mut info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then_some(info)
    }
}

/// A loaded library and those that it needs. It is never closed, so its addresses stay good.
#[derive(Clone, Copy)]
pub struct Library(Address);

impl Library {
    pub fn holding(address: Address) -> Option<Self> {
        let path = describe(address)?.dli_fname;
        // SAFETY: the path is the linker's own string, and `RTLD_NOLOAD` runs no code.
        let handle = unsafe { libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        found(handle).map(Self)
    }

    pub fn symbol(self, name: &CStr) -> Option<Address> {
        // SAFETY: the handle is open, and the name is a C string.
        found(unsafe { libc::dlsym(self.0, name.as_ptr()) })
    }

    pub fn has_version(self, name: &CStr, version: &CStr) -> bool {
        // SAFETY: the handle is open, and both names are C strings.
        found(unsafe { libc::dlvsym(self.0, name.as_ptr(), version.as_ptr()) }).is_some()
    }
}

/// Clears the linker's error after a miss, so that the host does not take it for its own.
fn found(address: Address) -> Option<Address> {
    if address.is_null() {
        // SAFETY: no preconditions.
        unsafe { libc::dlerror() };
    }
    NonNull::new(address).map(NonNull::as_ptr)
}
