//! What clang and rustc write, for each version and target, and wllvm as a caller.

use std::os::unix::fs::symlink;

use sinter_testkit::{Run, llvm_tool, path_with};

use crate::support::{Folder, SINTER, assert_has};

const BITCODE: &str = "main.bc measure.bc square.bc";
const COMPILE: &str = "-emit-llvm -c main.cc measure.cc square.cc";

/// Returns the names of the source files, without `.cc`.
pub fn write_cxx_program(folder: &Folder) -> [&'static str; 3] {
    folder.write("shapes.h", include_str!("cxx/shapes.h"));
    folder.write("main.cc", include_str!("cxx/main.cc"));
    folder.write("measure.cc", include_str!("cxx/measure.cc"));
    folder.write("square.cc", include_str!("cxx/square.cc"));
    ["main", "measure", "square"]
}

pub fn assert_cxx_program_runs(folder: &Folder) {
    folder.tool("clang++", "actual.bc -o program").run();
    assert_eq!(
        folder.command(folder.path("program"), "").run(),
        "101 320 -4 2 small\n"
    );
}

fn cxx_program(major: u32, flags: &str) -> Folder {
    let folder = Folder::for_llvm(major);
    let names = write_cxx_program(&folder);
    folder
        .tool("clang++", &format!("-std=c++17 {flags} {COMPILE}"))
        .run();
    // With -flto, clang calls its bitcode an object.
    for name in names.iter().filter(|_| flags.contains("-flto")) {
        folder.write(format!("{name}.bc"), folder.read(&format!("{name}.o")));
    }
    folder
}

#[test]
fn cxx_of_each_version_runs() {
    for (major, flags) in [
        (15, "-g -Xclang -no-opaque-pointers"),
        (15, "-O2 -g"),
        (16, "-O1 -g"),
        (19, "-O2 -g"),
        (22, "-O2 -g -flto=thin"),
        (22, "-g3 -fdebug-macro -fno-discard-value-names"),
    ] {
        let folder = cxx_program(major, flags);
        folder.assert_like_llvm_link(BITCODE);
        assert_cxx_program_runs(&folder);
    }
}

#[test]
fn cxx_with_each_flag() {
    let folder = cxx_program(22, "-g -fstandalone-debug");
    for flags in [
        "--disable-debug-info-type-map",
        "--only-needed",
        "--internalize",
    ] {
        folder.assert_like_llvm_link(&format!("{flags} main.bc square.bc"));
    }
    folder.assert_like_llvm_link(&format!("{BITCODE} --override square.bc"));
}

#[test]
fn cxx_with_instrumentation() {
    for flags in [
        "-O1 -fsanitize=address,undefined -fno-sanitize-ignorelist",
        "-O2 -fprofile-instr-generate -fcoverage-mapping",
        "-O2 -flto -fvisibility=hidden -fwhole-program-vtables -fcf-protection",
    ] {
        cxx_program(22, flags).assert_like_llvm_link(BITCODE);
    }
}

#[test]
fn every_target() {
    for target in [
        "aarch64-linux-gnu -mbranch-protection=standard",
        "wasm32-unknown-unknown",
        "nvptx64-nvidia-cuda -fno-exceptions",
        "amdgcn-amd-amdhsa -nogpulib -fno-exceptions",
        "bpf -fno-exceptions",
        "arm64-apple-macos12",
        "x86_64-pc-windows-msvc -gcodeview",
    ] {
        cxx_program(22, &format!("-O1 -g --target={target}")).assert_like_llvm_link(BITCODE);
    }
}

#[test]
fn output_is_the_same_on_any_number_of_threads() {
    let folder = cxx_program(22, "-O1 -g");
    let files = format!("--allow-multiple-definition {}", [BITCODE; 20].join(" "));
    let link = |threads| {
        folder
            .link(&format!("--threads={threads} {files}"))
            .run_output()
            .stdout
    };
    let expected = link(1);
    for threads in [2, 3, 8, 8, 32] {
        assert!(link(threads) == expected, "{threads} threads");
    }
}

#[test]
fn rust_bitcode_and_rlibs() {
    let folder = Folder::new();
    folder.write(
        "base.rs",
        "pub trait Speak { fn speak(&self) -> String; }
         pub enum Animal { Dog { age: u8 }, Cat(Box<str>) }
         impl Speak for Animal {
             fn speak(&self) -> String {
                 match self { Self::Dog { age } => format!(\"{age}\"), Self::Cat(name) => name.to_string() }
             }
         }",
    );
    folder.write(
        "top.rs",
        "pub fn chorus(all: &[&dyn base::Speak]) -> usize { all.iter().map(|one| one.speak().len()).sum() }
         pub fn dog() -> usize { chorus(&[&base::Animal::Dog { age: 3 }]) }",
    );
    let rustc = |arguments: &str| {
        let common = "--edition=2021 --crate-type=rlib -g -Copt-level=1";
        folder
            .command("rustc", &format!("{common} {arguments}"))
            .run();
    };
    rustc("-Clinker-plugin-lto -Ccodegen-units=3 base.rs");
    rustc("--emit=llvm-bc,link -Ccodegen-units=1 --extern base=libbase.rlib top.rs");
    // This is how Rust's llvm-bitcode-linker calls llvm-link.
    folder.assert_like_llvm_link("--ignore-non-bitcode top.bc libbase.rlib");
    assert_has(&folder.text("actual.bc"), &["chorus", "Animal"]);
    // An ordinary rlib holds native objects with embedded bitcode.
    assert_has(
        &folder.linked("libtop.rlib libbase.rlib"),
        &["chorus", "Animal"],
    );
}

#[test]
fn wllvm_extracts_a_program() {
    let folder = Folder::new();
    write_cxx_program(&folder);
    folder.write("bin/.keep", "");
    symlink(SINTER, folder.path("bin/llvm-link")).unwrap();
    let tools = llvm_tool(22, "clang").parent().unwrap().to_owned();
    let wllvm = |program, arguments| {
        let mut command = folder.command(program, arguments);
        command.env("PATH", path_with([&folder.path("bin"), &tools]));
        command.env("LLVM_COMPILER", "clang").run();
    };
    wllvm("wllvm++", "-g main.cc measure.cc square.cc -o native");
    wllvm("extract-bc", "native -o actual.bc");
    let ours = folder
        .link(".main.o.bc .measure.o.bc .square.o.bc")
        .run_output()
        .stdout;
    assert!(folder.read("actual.bc") == ours);
    assert_cxx_program_runs(&folder);
}
