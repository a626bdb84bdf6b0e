//! Compiles the C++ shim against the LLVM that `llvm-sys` found.

use std::env;
use std::process::Command;

const SHIM: &[&str] = &[
    "codegen",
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

fn llvm_config(question: &str) -> String {
    let program = env::var_os("DEP_LLVM_22_CONFIG_PATH").expect(
        "LLVM 22 was not found: install it (llvm-22-dev on Debian) or set LLVM_SYS_221_PREFIX; \
         `--no-default-features` builds `sinter link` without it",
    );
    let answer = Command::new(program)
        .arg(question)
        .output()
        .expect("cannot run llvm-config");
    assert!(answer.status.success(), "llvm-config {question} failed");
    String::from_utf8(answer.stdout)
        .expect("llvm-config's answer is not UTF-8")
        .trim()
        .to_owned()
}

fn main() {
    println!("cargo::rerun-if-changed=shim");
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
}
