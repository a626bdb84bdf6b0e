//! Tells the executables where the LLVM that the helper links is installed, and compiles the parts
//! of `sinter-runtime` into the objects that `sinter-ld` adds to links.

use std::env::var;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The parts in each object. The last one gives it its name.
const OBJECTS: [&[&str]; 2] = [&["collect", "train"], &["patch"]];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if let (Ok(bin), Ok(lib), Ok(source)) = (
        var("DEP_SINTER_LLVM_BIN_DIR"),
        var("DEP_SINTER_LLVM_LIB_DIR"),
        var("DEP_SINTER_RUNTIME_SOURCE"),
    ) {
        println!("cargo::rustc-env=SINTER_LLVM_BIN_DIR={bin}");
        println!("cargo::rustc-link-arg-bin=sinter-llvm=-Wl,-rpath,{lib}");
        keep_llvm_out(&["sinter", "sinter-ld"]);
        println!("cargo::rerun-if-changed={source}");
        for parts in OBJECTS {
            for architecture in ["x86_64", "aarch64"] {
                compile_runtime(source.as_ref(), parts, architecture, bin.as_ref());
            }
        }
    }
}

/// The linker would export the shim's copies of LLVM's inline functions, and so keep them. These
/// executables would then load libLLVM, which takes many times as long as all else at their start.
fn keep_llvm_out(executables: &[&str]) {
    let script = PathBuf::from(setting("OUT_DIR")).join("exports");
    fs::write(&script, "{ global: *; local: _Z*; };").expect("cannot write a linker script");
    for name in executables {
        let script = script.display();
        // `-Wl,` would split the path at its commas.
        println!("cargo::rustc-link-arg-bin={name}=-Xlinker");
        println!("cargo::rustc-link-arg-bin={name}=--version-script={script}");
    }
}

fn setting(name: &str) -> String {
    var(name).expect("Cargo sets it")
}

/// rustc itself makes the object for Sinter's own architecture. The other comes from its IR, which
/// LLVM 22 may not understand if rustc's LLVM is later. That object is then left empty.
fn compile_runtime(source: &Path, parts: &[&str], architecture: &str, llvm: &Path) {
    let name = format!("{}-{architecture}.o", parts[parts.len() - 1]);
    let object = PathBuf::from(setting("OUT_DIR")).join(name);
    let mut rustc = Command::new(setting("RUSTC"));
    rustc.current_dir(source).arg("lib.rs");
    // Only when it links does rustc take in what the runtime needs from `core`.
    rustc.args(["--emit=link", "--out-dir", &setting("OUT_DIR")]);
    rustc.args(["--target", &setting("TARGET")]);
    rustc.args(
        "--crate-name=sinter_runtime --crate-type=staticlib --edition=2024 --cfg=standalone \
         --cap-lints=allow -Copt-level=2 -Clto -Ccodegen-units=1 -Cpanic=abort -Cjump-tables=no \
         -Crelocation-model=pic"
            .split(' '),
    );
    rustc.args(parts.iter().map(|part| format!("--cfg=feature=\"{part}\"")));
    if setting("CARGO_CFG_TARGET_ARCH") == architecture {
        let status = rustc
            .arg(format!("--emit=obj={}", object.display()))
            .status();
        assert!(status.is_ok_and(|it| it.success()), "{rustc:?} failed");
        return;
    }
    let path = object.with_extension("ll");
    rustc.arg(format!("--emit=llvm-ir={}", path.display()));
    let status = rustc.arg("--cfg=foreign").status();
    assert!(status.is_ok_and(|it| it.success()), "{rustc:?} failed");
    let read = |path: &Path| fs::read_to_string(path).expect("cannot read the runtime");
    let mut text = without_target(&read(&path));
    let own = format!("{architecture}.s");
    let mut files = vec![("assembly", own.as_str()), ("assembly", "shared.s")];
    files.extend(
        parts
            .iter()
            .flat_map(|&part| [(part, "shared.s"), (part, &own)]),
    );
    let paths = files
        .iter()
        .map(|(folder, file)| source.join(folder).join(file));
    for path in paths.filter(|path| path.exists()) {
        for line in read(&path).lines() {
            let line = line.replace('\\', "\\5C").replace('"', "\\22");
            text += &format!("module asm \"{line}\"\n");
        }
    }
    fs::write(&path, text).expect("cannot write the runtime's IR");
    let mut llc = Command::new(llvm.join("llc"));
    llc.arg(format!("-mtriple={architecture}-unknown-linux-gnu"));
    llc.args([
        "-filetype=obj",
        "-relocation-model=pic",
        "-function-sections",
    ]);
    let status = llc.arg(&path).arg("-o").arg(&object).status();
    if !status.is_ok_and(|status| status.success()) {
        println!("cargo::warning=LLVM 22's llc can't compile Sinter's runtime for {architecture}");
        fs::write(&object, []).expect("cannot write the runtime");
    }
}

/// Leaves out what ties LLVM IR to the architecture that it was made for.
fn without_target(ir: &str) -> String {
    let is_tied = |word: &&str| word.starts_with("\"target-") || word.starts_with("\"probe-stack");
    let lines = ir.lines().filter(|line| !line.starts_with("target "));
    let lines = lines.map(|line| match line.starts_with("attributes ") {
        true => Vec::from_iter(line.split(' ').filter(|word| !is_tied(word))).join(" ") + "\n",
        false => format!("{line}\n"),
    });
    lines.collect()
}
