//! Builds the example in `examples/shapes` as a user would, and runs it.

use anyhow::{Result, ensure};
use sinter_testkit::Run;
use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use crate::sinter::{self, Choice, Sinter};
use crate::{files, setup, tools};

const STEPS: [&str; 3] = [
    "clang++ -std=c++20 -O2 -g -flto -c main.cpp parse.cpp powers.cpp shapes.cpp",
    "clang++ -O2 -flto -fuse-ld=sinter main.o parse.o powers.o shapes.o -o shapes",
    "./shapes",
];

/// Runs the demonstration.
pub fn run() -> Result<()> {
    setup::for_demo()?;
    let (path, _links) = Sinter::get(&Choice::default())?.search_path()?;
    build_example(&files::target()?.join("demo"), &path)?;
    println!("\nSinter optimized the four files as one program, and its output is right.");
    let llvm = tools::llvm_dir()?;
    println!(
        "To repeat these steps, install Sinter and put {} on PATH.",
        llvm.display()
    );
    Ok(())
}

/// Builds and checks the example in `dir` with the tools on `path`, and shows each step.
pub fn build_example(dir: &Path, path: &OsStr) -> Result<()> {
    copy_example(dir)?;
    println!("\n$ cd {}", dir.display());
    let mut printed = String::new();
    for step in STEPS {
        println!("$ {step}");
        printed = tools::shell(dir, step)?.env("PATH", path).try_run()?;
        print!("{printed}");
    }
    check_output(dir, &printed)?;
    sinter::check_stamp(&dir.join("shapes"))
}

/// Puts the example's files into `dir`.
pub fn copy_example(dir: &Path) -> Result<()> {
    tools::copy_tree(&files::workspace().join("examples/shapes"), dir)
}

/// Fails unless that is what the example in `dir` should print.
pub fn check_output(dir: &Path, printed: &str) -> Result<()> {
    ensure!(
        printed == fs::read_to_string(dir.join("expected.txt"))?,
        "that is not what expected.txt says"
    );
    Ok(())
}
