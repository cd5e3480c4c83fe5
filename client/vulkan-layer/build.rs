fn main() {
    // The loader unloads a layer with its last instance, which a prefetch may outlive.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
