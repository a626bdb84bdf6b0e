//! Builds the example in `examples/shapes` as a user would, and runs it.

use anyhow::{Result, ensure};
use sinter_testkit::Run;
use std::fs;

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
    let dir = files::target()?.join("demo");
    tools::copy_tree(&files::workspace().join("examples/shapes"), &dir)?;
    println!("\n$ cd {}", dir.display());
    let mut printed = String::new();
    for step in STEPS {
        println!("$ {step}");
        printed = tools::shell(&dir, step)?.env("PATH", &path).try_run()?;
        print!("{printed}");
    }
    ensure!(
        printed == fs::read_to_string(dir.join("expected.txt"))?,
        "that is not what expected.txt says"
    );
    sinter::check_stamp(&dir.join("shapes"))?;
    println!("\nSinter optimized the four files as one program, and its output is right.");
    Ok(())
}
