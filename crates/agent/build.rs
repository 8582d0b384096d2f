fn main() {
    // Kokkos unloads its tool at finalize, but our handlers and threads stay until the very end.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // The one name makes the loader take any further copy for the one that it already has.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libwakeline.so");
}
