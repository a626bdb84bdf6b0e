//! Tells `sinter-lto`, which compiles this crate for users' programs, where its source is.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(standalone, foreign)");
    let folder = std::env::var("CARGO_MANIFEST_DIR").expect("Cargo sets it");
    println!("cargo::metadata=source={folder}/src");
}
