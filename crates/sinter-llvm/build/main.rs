//! Compiles the C++ shim against LLVM 22, and links that.

mod locate;

use std::env;
use std::path::PathBuf;

use locate::{Llvm, PREFIX};

const SHIM: &[&str] = &[
    "codegen",
    "inliner",
    "jit",
    "modules",
    "observe",
    "optimize",
    "pages",
    "process",
    "rewrite",
    "selective",
    "varloc",
];

/// These work on every machine instruction.
const HOT_SHIM: [&str; 2] = ["varloc_in", "varloc_out"];

fn main() {
    println!("cargo::rerun-if-changed=shim");
    println!("cargo::rerun-if-env-changed={PREFIX}");
    let prefix = env::var_os(PREFIX).filter(|prefix| !prefix.is_empty());
    match Llvm::locate(prefix.map(PathBuf::from).as_deref()) {
        Ok(llvm) => build(&llvm),
        Err(message) => message
            .lines()
            .for_each(|line| println!("cargo::error={line}")),
    }
}

fn build(llvm: &Llvm) {
    let llvm_config = |question| llvm.ask(&[question]).expect("llvm-config failed");
    println!("cargo::metadata=bin_dir={}", llvm_config("--bindir"));
    println!("cargo::metadata=lib_dir={}", llvm_config("--libdir"));

    let mut build = cc::Build::new();
    // The shim does little itself, and LLVM's headers are slow to optimize.
    build
        .cpp(true)
        .opt_level(1)
        .debug(false)
        .define("NDEBUG", None);
    build.flag("-isystem").flag(llvm_config("--includedir"));
    for flag in llvm_config("--cxxflags").split_whitespace() {
        if flag.starts_with("-D") || flag.starts_with("-f") || flag.starts_with("-std") {
            build.flag(flag);
        }
    }
    let hot = (build.clone().opt_level(2))
        .files(HOT_SHIM.map(|name| format!("shim/{name}.cpp")))
        .compile_intermediates();
    build
        .objects(hot)
        .files(SHIM.iter().map(|name| format!("shim/{name}.cpp")))
        .compile("sinter-shim");

    println!(
        "cargo::rustc-link-search=native={}",
        llvm_config("--libdir")
    );
    println!(
        "cargo::rustc-flags={}",
        llvm.libraries().unwrap_or_default()
    );
}
