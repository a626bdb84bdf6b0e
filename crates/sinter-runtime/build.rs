//! Tells `sinter-lto`, which compiles this crate for users' programs, where its source is.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(standalone, foreign)");
    println!("cargo::metadata=source={}/src", env!("CARGO_MANIFEST_DIR"));
}
