//! Random multi-file C programs whose right output is known.
//!
//! Csmith writes one file in which everything is `static`. We make its globals and functions
//! external and deal them out to several files, so that only the link sees the whole program.
//! The right output is that of the original file at `-O0`.

use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{LLVM_MAJOR, Run, find_llvm_tool};

const FILES: usize = 3;
const FLAGS: [&str; 2] = ["-w", "-I/usr/include/csmith"];

/// A compiled program, ready to link.
pub struct Case {
    seed: u64,
    dir: PathBuf,
}

impl Case {
    /// Generates and compiles a program in `dir`. The seed also picks each file's flags.
    pub fn generate(seed: u64, dir: &Path) -> Result<()> {
        let source = Command::new("csmith")
            .current_dir(dir)
            .args(["--seed", &seed.to_string()])
            .args(["--max-funcs", "8", "--max-block-depth", "4"])
            .try_run()?;
        if source.matches("\n{ /* block id").count() < FILES {
            return Ok(());
        }
        fs::write(dir.join("whole.c"), &source)?;
        let plain = ["-O0", "-fuse-ld=lld", "whole.c", "-o", "whole"];
        clang(dir)?.args(FLAGS).args(plain).try_run()?;
        let whole = dir.join("whole");
        let expected = limited(&whole, 1).output()?;
        fs::remove_file(whole)?;
        if !expected.status.success() {
            return Ok(());
        }
        let (header, files) = split(&source).context("Csmith's output has an unknown form")?;
        fs::write(dir.join("shared.h"), header)?;
        for (index, text) in files.iter().enumerate() {
            let name = format!("part{index}.c");
            fs::write(dir.join(&name), text)?;
            let flags = file_flags(seed, index as u64);
            clang(dir)?
                .args(FLAGS)
                .args(flags)
                .args(["-c", &name])
                .try_run()?;
        }
        Ok(fs::write(dir.join("expected.txt"), expected.stdout)?)
    }

    /// The program generated in `dir`, unless it has fewer functions than files or doesn't end.
    pub fn open(seed: u64, dir: &Path) -> Option<Case> {
        let is_usable = dir.join("expected.txt").exists();
        is_usable.then(|| Case {
            seed,
            dir: dir.into(),
        })
    }

    /// Links the program with the `sinter-ld` at `linker`, runs it, and compares its output.
    pub fn check(&self, linker: &Path, arguments: &[OsString]) -> Result<()> {
        let mut link = clang(&self.dir)?;
        let mut ld_path = OsString::from("--ld-path=");
        ld_path.push(linker);
        link.args(["-O2", "-flto", "-o", "linked"]).arg(ld_path);
        link.args((0..FILES).map(|index| format!("part{index}.o")));
        // Programs this small would otherwise never be split.
        if self.seed % 4 < 2 {
            link.arg("-Wl,--sinter-partition-size=1");
        }
        link.arg("-Wl,--sinter-require-lto");
        link.args(arguments).try_run()?;
        let linked = self.dir.join("linked");
        let printed = limited(&linked, 10).try_run()?;
        let expected = fs::read_to_string(self.dir.join("expected.txt"))?;
        ensure!(
            printed == expected,
            "{link:?}\nmade a program that prints {printed:?}, not {expected:?}"
        );
        Ok(fs::remove_file(linked)?)
    }
}

fn clang(dir: &Path) -> Result<Command> {
    let mut clang = Command::new(find_llvm_tool(LLVM_MAJOR, "clang")?);
    clang.current_dir(dir);
    Ok(clang)
}

/// Limits CPU time, which a busy machine doesn't stretch.
fn limited(program: &Path, seconds: u32) -> Command {
    let mut command = Command::new("prlimit");
    command
        .arg(format!("--cpu={seconds}"))
        .arg("--core=0")
        .arg(program);
    command
}

/// Half of the programs are plain `-O2`; the others mix levels. A third mix in ThinLTO objects.
fn file_flags(seed: u64, file: u64) -> [&'static str; 3] {
    let level = match seed % 2 {
        0 => "-O2",
        _ => ["-O1", "-O2", "-O3", "-Os", "-Oz", "-O2", "-O0"][((seed + file) % 7) as usize],
    };
    let is_thin = seed.is_multiple_of(3) && !(seed + file).is_multiple_of(4);
    let lto = if is_thin { "-flto=thin" } else { "-flto" };
    let debug = if seed.is_multiple_of(5) { "-g" } else { "-g0" };
    [level, lto, debug]
}

/// A header that declares everything, and the files that define it.
fn split(source: &str) -> Option<(String, Vec<String>)> {
    let (types, rest) = source.split_once("/* --- GLOBAL VARIABLES --- */")?;
    let (globals, rest) = rest.split_once("/* --- FORWARD DECLARATIONS --- */")?;
    let (prototypes, rest) = rest.split_once("/* --- FUNCTIONS --- */")?;
    let (functions, main) = rest.split_at(rest.find("\nint main ")?);

    let mut header = types.to_owned();
    let mut files = vec![String::from("#include \"shared.h\"\n"); FILES];
    for (index, global) in globals.split("\nstatic ").skip(1).enumerate() {
        let (declaration, _) = global.split_once(" = ")?;
        header += &format!("extern {declaration};\n");
        files[index % FILES] += &format!("{global}\n");
    }
    header += &prototypes.replace("\nstatic ", "\n");
    for (index, function) in functions.split("\nstatic ").skip(1).enumerate() {
        files[(index + 1) % FILES] += &format!("{function}\n");
    }
    files[0] += main;
    Some((header, files))
}
