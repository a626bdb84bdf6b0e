//! `sinter link` against llvm-link with each flag, container and LLVM version.
//!
//! Each is timed on a whole program, and on two of its small modules.

use anyhow::Result;
use sinter_testkit::{LLVM_MAJOR, Run};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::Bench;
use super::merge::llvm_link;
use super::report::{self, Goal, Unit};
use crate::files;
use crate::inputs::{Program, Variant};
use crate::tools::llvm;

/// One each in C++, C and Rust.
const PROGRAMS: [Program; 3] = [Program::Xalan, Program::Spass, Program::Cmark];

const FLAGS: [&str; 5] = [
    "--internalize",
    "--only-needed",
    "--ignore-non-bitcode",
    "--suppress-warnings",
    "--disable-debug-info-type-map",
];

/// Whether Sinter does a link itself, or has LLVM do part of it.
#[derive(Clone, Copy)]
enum Route {
    Native,
    Helper,
}

/// Some modules of a program.
struct Set {
    name: String,
    paths: Vec<PathBuf>,
    is_large: bool,
    /// The LLVM whose llvm-link is the peer.
    major: u32,
}

/// Times each flag, with and without debug info.
pub fn flags(bench: &Bench) {
    bench.each_program(&PROGRAMS, |program| {
        for variant in [Variant::Full, Variant::Stripped] {
            for set in Set::both(
                program,
                variant,
                bench.inputs.objects(program, variant)?.paths()?,
            )? {
                let same = |what: &str, route, arguments: &[OsString]| {
                    bench.attempt(set.time(bench, what, route, arguments, arguments));
                };
                let inputs = set.arguments(&[]);
                same("no flag", Route::Native, &inputs);
                for flag in FLAGS {
                    same(flag, Route::Native, &set.arguments(&[flag]));
                }
                let mut overridden = inputs.clone();
                overridden.push(files::flag("--override=", &set.paths[0]));
                same("--override", Route::Native, &overridden);
                same("-S", Route::Helper, &set.arguments(&["-S"]));
                let verified = set.arguments(&["--verify"]);
                bench.attempt(set.time(bench, "--verify", Route::Helper, &verified, &inputs));
            }
        }
        Ok(())
    });
}

/// Times each container. llvm-link reads no embedded bitcode, so there it gets the bare modules.
pub fn containers(bench: &Bench) {
    bench.each_program(&PROGRAMS, |program| {
        let variant = Variant::Full;
        let converted = |name, convert: fn(&Path, &Path) -> Result<()>| {
            bench
                .inputs
                .converted(program, name, convert)
                .map(|objects| (name, objects))
        };
        let readable = [
            (converted("wrapped", wrap)?, Route::Native),
            (converted("text", disassemble)?, Route::Helper),
        ];
        let embedded = [
            converted("embedded", |from, to| embed(".llvmbc=", from, to))?,
            converted("fat", |from, to| embed(".llvm.lto=", from, to))?,
        ];
        let objects = bench.inputs.objects(program, variant)?;
        for set in Set::both(program, variant, objects.paths()?)? {
            let inside = |dir: &Path| -> Vec<OsString> {
                set.paths
                    .iter()
                    .map(|path| dir.join(files::name(path)).into())
                    .collect()
            };
            for ((what, objects), route) in &readable {
                let inputs = inside(&objects.dir);
                bench.attempt(set.time(bench, what, *route, &inputs, &inputs));
            }
            for (what, objects) in &embedded {
                let bare = set.arguments(&[]);
                bench.attempt(set.time(bench, what, Route::Native, &inside(&objects.dir), &bare));
            }
            for (what, mode) in [("archive", "qcS"), ("thin archive", "qcST")] {
                let archive = bench.scratch(&format!("{} {what}.a", set.name));
                llvm("llvm-ar")?
                    .arg(mode)
                    .arg(&archive)
                    .args(&set.paths)
                    .try_run()?;
                let inputs = [archive.into()];
                bench.attempt(set.time(bench, what, Route::Native, &inputs, &inputs));
            }
            if program == Program::Cmark && set.is_large {
                let dir = bench.inputs.objects(program, Variant::Thin)?.dir;
                let rlibs = files::flag("@", &dir.join("rlibs.rsp"));
                let inputs = ["--ignore-non-bitcode".into(), rlibs];
                bench.attempt(set.time(bench, "rlibs", Route::Native, &inputs, &inputs));
            }
        }
        Ok(())
    });
}

/// Times each older LLVM against its own llvm-link, and what needs upgrading against today's.
pub fn versions(bench: &Bench) {
    bench.each_program(&[Program::Xalan, Program::Spass], |program| {
        let paths = |variant| bench.inputs.objects(program, variant)?.paths();
        let time = |label: &str, major, route, paths| {
            for set in Set::both(program, label, paths)? {
                let (inputs, set) = (set.arguments(&[]), Set { major, ..set });
                let what = format!("against llvm-link {major}");
                bench.attempt(set.time(bench, &what, route, &inputs, &inputs));
            }
            anyhow::Ok(())
        };
        for major in [15, 16, 19] {
            time(
                &format!("LLVM {major}"),
                major,
                Route::Native,
                paths(Variant::Older(major))?,
            )?;
        }
        time(
            "LLVM 14",
            LLVM_MAJOR,
            Route::Helper,
            paths(Variant::Older(14))?,
        )?;
        let pairs = paths(Variant::Older(19))?
            .into_iter()
            .zip(paths(Variant::Full)?);
        let mixed = pairs
            .enumerate()
            .map(|(index, (old, new))| if index % 2 == 0 { old } else { new });
        time("LLVM 19 and 22", LLVM_MAJOR, Route::Helper, mixed.collect())
    });
}

impl Set {
    /// All the modules, and the two neighbours that are smallest together.
    fn both(
        program: Program,
        label: impl std::fmt::Display,
        paths: Vec<PathBuf>,
    ) -> Result<Vec<Set>> {
        let sizes = paths.iter().map(|path| files::size(path));
        let sizes: Vec<u64> = sizes.collect::<Result<_>>()?;
        let second = (1..paths.len()).min_by_key(|&index| sizes[index - 1] + sizes[index]);
        let small = second.map(|index| paths[index - 1..=index].to_vec());
        let set = |size, paths| Set {
            name: format!("{program} {label}, {size}"),
            paths,
            is_large: size == "large",
            major: LLVM_MAJOR,
        };
        let small = small.map(|paths| set("small", paths));
        Ok([set("large", paths)].into_iter().chain(small).collect())
    }

    fn arguments(&self, flags: &[&str]) -> Vec<OsString> {
        let paths = self.paths.iter().map(OsString::from);
        flags.iter().map(OsString::from).chain(paths).collect()
    }

    fn time(
        &self,
        bench: &Bench,
        what: &str,
        route: Route,
        ours: &[OsString],
        theirs: &[OsString],
    ) -> Result<()> {
        if bench.options.prepare {
            return Ok(());
        }
        let what = format!("{}: {what}", self.name);
        let output = bench.scratch("ours.bc");
        let peer = (
            what.clone(),
            llvm_link(self.major, theirs, &bench.scratch("peer.bc"))?,
        );
        let (ours, [peer]) = bench.race(&mut bench.sinter_link(ours, &output), [peer])?;
        bench.verify_module(self.major, &output)?;
        let bound = match route {
            Route::Native if self.is_large => 8.0,
            Route::Native => 1.0,
            Route::Helper => 1.0 / 1.15,
        };
        let goal = Goal::Faster(Some(bound));
        report::row(&what, Unit::Seconds, &ours.seconds(), &peer.seconds(), goal);
        Ok(())
    }
}

/// Puts the header in front that Apple's tools use: magic, version, offset, size and CPU.
fn wrap(bitcode: &Path, output: &Path) -> Result<()> {
    let bytes = fs::read(bitcode)?;
    let header = [0x0B17_C0DE, 0, 20, u32::try_from(bytes.len())?, u32::MAX];
    Ok(fs::write(
        output,
        [header.map(u32::to_le_bytes).concat(), bytes].concat(),
    )?)
}

fn disassemble(bitcode: &Path, output: &Path) -> Result<()> {
    // Unlike llvm-dis, opt leaves out the summary, which llvm-link would only skip.
    let mut opt = llvm("opt")?;
    opt.arg("-S").arg(bitcode).arg("-o").arg(output);
    opt.try_run().map(drop)
}

/// Makes a native object with no code and the bitcode in a section.
fn embed(section: &str, bitcode: &Path, output: &Path) -> Result<()> {
    let mut assembler = llvm("llvm-mc")?;
    assembler
        .args(["--filetype=obj", "/dev/null", "-o"])
        .arg(output)
        .try_run()?;
    let mut objcopy = llvm("llvm-objcopy")?;
    objcopy
        .arg("--add-section")
        .arg(files::flag(section, bitcode));
    objcopy.arg(output).try_run().map(drop)
}
