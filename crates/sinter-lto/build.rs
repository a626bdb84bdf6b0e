//! Tells the executables where the LLVM that the helper links is installed.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if let (Ok(bin), Ok(lib)) = (
        var("DEP_SINTER_LLVM_BIN_DIR"),
        var("DEP_SINTER_LLVM_LIB_DIR"),
    ) {
        println!("cargo::rustc-env=SINTER_LLVM_BIN_DIR={bin}");
        println!("cargo::rustc-link-arg-bin=sinter-llvm=-Wl,-rpath,{lib}");
    }
}
