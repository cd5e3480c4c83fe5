fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // A thread's destructors may point into the library long after its host has called `dlclose`.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libwavesmith.so.1");
}
