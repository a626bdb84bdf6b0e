//! Fetches and builds the benchmark's inputs, each only once.
//!
//! Under the benchmark folder, `src/PACKAGE` holds sources, and `PROGRAM/VARIANT` holds bitcode
//! objects with two response files: `objects.rsp` lists the objects, `link.rsp` what else to link.

mod copies;
mod debian;
pub mod edits;
mod generated;
mod pgo;
mod recipes;
pub mod rust;
mod training;
pub mod workloads;

use anyhow::Result;
use clap::ValueEnum;
use rayon::prelude::*;
use sinter_testkit::{LLVM_MAJOR, Run};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use crate::files::{self, once};
use crate::tools::{llvm, llvm_version};
pub use recipes::Recipe;

/// A benchmark program.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Program {
    Xalan,
    Spass,
    Mafft,
    Sqlite,
    Lua,
    Bzip2,
    /// pulldown-cmark, in Rust.
    Cmark,
    /// groff's formatter, a second C++ program for devirtualization.
    Troff,
}

impl Program {
    /// The programs that most areas measure.
    pub const USUAL: &[Program] = &[
        Program::Xalan,
        Program::Spass,
        Program::Mafft,
        Program::Sqlite,
        Program::Lua,
        Program::Bzip2,
        Program::Cmark,
    ];
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let value = self.to_possible_value().expect("no program is hidden");
        f.write_str(value.get_name())
    }
}

/// How a program is compiled. All are `-O2`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Variant {
    /// `-g -flto`.
    Full,
    /// `-g -flto=thin`.
    Thin,
    /// The objects of `Full` with their debug info stripped.
    Stripped,
    /// `-g -flto`, by the clang of an older LLVM.
    Older(u32),
    /// As `Full`, from a copy of the sources in another folder.
    Moved,
    /// As `Full`, for AArch64.
    AArch64,
    /// The objects of `AArch64` with their debug info stripped.
    AArch64Stripped,
    /// What clang's front end makes, without debug info, before any pass has run.
    Unoptimized,
    /// `-flto -fprofile-use`, after training.
    PgoFull,
    /// `-flto=thin -fprofile-use`, after training.
    PgoThin,
    /// `-flto -fwhole-program-vtables -fvisibility=hidden`, so that virtual calls name their class.
    Typed,
}

impl Variant {
    /// What tells clang the target.
    pub fn target_flag(self) -> Option<&'static str> {
        matches!(self, Variant::AArch64 | Variant::AArch64Stripped)
            .then_some("--target=aarch64-linux-gnu")
    }

    /// What tells clang the kind of LTO.
    pub fn lto_flag(self) -> &'static str {
        match self {
            Variant::Thin | Variant::PgoThin => "-flto=thin",
            _ => "-flto",
        }
    }

    /// The LLVM whose clang compiles this variant.
    pub fn major(self) -> u32 {
        match self {
            Variant::Older(major) => major,
            _ => LLVM_MAJOR,
        }
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Variant::Full => f.write_str("full-g"),
            Variant::Thin => f.write_str("thin-g"),
            Variant::Stripped => f.write_str("full"),
            Variant::Older(major) => write!(f, "llvm{major}-g"),
            Variant::Moved => f.write_str("moved-g"),
            Variant::AArch64 => f.write_str("aarch64-g"),
            Variant::AArch64Stripped => f.write_str("aarch64"),
            Variant::Unoptimized => f.write_str("unoptimized"),
            Variant::PgoFull => f.write_str("pgo-full"),
            Variant::PgoThin => f.write_str("pgo-thin"),
            Variant::Typed => f.write_str("typed"),
        }
    }
}

/// The bitcode objects of one variant of a program.
pub struct Objects {
    pub dir: PathBuf,
}

impl Objects {
    /// The objects, in link order.
    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        files::read_arguments(&self.dir.join("objects.rsp"))
    }

    /// What follows the objects on clang's command line.
    pub fn libraries(&self) -> Result<Vec<OsString>> {
        files::read_arguments(&self.dir.join("link.rsp"))
    }

    /// The objects as one `@file` argument.
    pub fn argument(&self) -> OsString {
        files::flag("@", &self.dir.join("objects.rsp"))
    }

    /// Fills `dir` with what `make(object, output)` makes of each object.
    fn derive(&self, dir: &Path, make: impl Fn(&Path, &Path) -> Result<()> + Sync) -> Result<()> {
        let outputs = self.paths()?.into_par_iter().map(|object| {
            let output = dir.join(files::name(&object));
            make(&object, &output).map(|()| output)
        });
        let outputs: Vec<_> = outputs.collect::<Result<_>>()?;
        fs::copy(self.dir.join("link.rsp"), dir.join("link.rsp"))?;
        files::write_arguments(&dir.join("objects.rsp"), outputs)
    }

    /// Fills `dir` with what `opt` makes of each object.
    fn rewrite(&self, dir: &Path, flags: &[&str]) -> Result<()> {
        self.derive(dir, |object, output| {
            let mut opt = llvm("opt")?;
            opt.args(flags).arg(object).arg("-o").arg(output);
            opt.try_run().map(drop)
        })
    }
}

/// Where inputs are cached.
#[derive(clap::Args)]
pub struct Location {
    /// The folder that caches sources and objects [default: target/bench]
    #[arg(long, env = "SINTER_BENCH_DIR", value_name = "DIR")]
    bench_dir: Option<PathBuf>,
}

/// The folder that caches all inputs.
pub struct Inputs {
    pub dir: PathBuf,
}

impl Inputs {
    /// Opens the folder, which need not exist yet.
    pub fn open(location: &Location) -> Result<Inputs> {
        let default = files::target()?.join("bench");
        let dir = location.bench_dir.as_ref().unwrap_or(&default);
        fs::create_dir_all(dir)?;
        let dir = dir.canonicalize()?;
        Ok(Inputs { dir })
    }

    /// The cached folder `name` of a program.
    pub fn folder(&self, program: Program, name: impl fmt::Display) -> PathBuf {
        self.dir.join(format!("{program}/{name}"))
    }

    /// One variant of a program, built if need be.
    pub fn objects(&self, program: Program, variant: Variant) -> Result<Objects> {
        let dir = once(self.folder(program, variant), |dir| {
            match (program, variant) {
                (_, Variant::Stripped) => self
                    .objects(program, Variant::Full)?
                    .rewrite(dir, &["--strip-debug"]),
                (_, Variant::AArch64Stripped) => self
                    .objects(program, Variant::AArch64)?
                    .rewrite(dir, &["--strip-debug"]),
                (Program::Cmark, Variant::Thin) => rust::build(dir, "-g"),
                (Program::Cmark, Variant::AArch64) => {
                    let thin = self.folder(program, "aarch64-thin-g");
                    let thin = once(thin, rust::build_for_aarch64)?;
                    Objects { dir: thin }.rewrite(dir, &[])
                }
                // Without its summary, lld takes rustc's ThinLTO bitcode for full LTO.
                (Program::Cmark, Variant::Full) => {
                    self.objects(program, Variant::Thin)?.rewrite(dir, &[])
                }
                (Program::Cmark, Variant::PgoFull) => {
                    self.objects(program, Variant::PgoThin)?.rewrite(dir, &[])
                }
                (_, Variant::PgoFull | Variant::PgoThin) => self.build_pgo(program, variant, dir),
                (_, Variant::Moved) => {
                    let copy = dir.join("another/checkout");
                    self.recipe(program)?.moved_to(copy)?.build(variant, dir)
                }
                _ => self.recipe(program)?.build(variant, dir),
            }
        })?;
        Ok(Objects { dir })
    }

    /// An object whose `main` runs a Lua script on several threads.
    pub fn threaded_lua_main(&self) -> Result<PathBuf> {
        let dir = once(self.folder(Program::Lua, "threads"), |dir| {
            let source = files::workspace().join("xtask/workloads/threads.c");
            let recipe = self.recipe(Program::Lua)?;
            let mut clang = recipe.compiler(Variant::Full, &source, &dir.join("threads.o"))?;
            clang.args(["-Isrc", "-g0"]).try_run().map(drop)
        })?;
        Ok(dir.join("threads.o"))
    }

    /// The objects of `Variant::Full`, each made into something else by a tool of LLVM.
    pub fn converted(
        &self,
        program: Program,
        name: &str,
        make: impl Fn(&Path, &Path) -> Result<()> + Sync,
    ) -> Result<Objects> {
        let dir = once(self.folder(program, name), |dir| {
            self.objects(program, Variant::Full)?.derive(dir, make)
        })?;
        Ok(Objects { dir })
    }
}

impl Recipe {
    fn build(&self, variant: Variant, dir: &Path) -> Result<()> {
        let objects = self.sources.par_iter().map(|source| {
            let object = dir.join(files::name(source)).with_extension("o");
            self.compiler(variant, source, &object)?.try_run()?;
            Ok(object)
        });
        let objects: Vec<_> = objects.collect::<Result<_>>()?;
        let libraries = self.libraries.split_whitespace().map(|word| match word {
            // The cross toolchain has no Xerces, so this Xalan links but cannot run.
            "-lxerces-c" if variant == Variant::AArch64 => "-Wl,--unresolved-symbols=ignore-all",
            _ => word,
        });
        files::write_arguments(&dir.join("link.rsp"), libraries)?;
        files::write_arguments(&dir.join("objects.rsp"), objects)
    }

    /// The command that compiles one source file.
    fn compiler(
        &self,
        variant: Variant,
        source: &Path,
        object: &Path,
    ) -> Result<std::process::Command> {
        let mut prefix_map = files::flag("-ffile-prefix-map=", &self.root);
        prefix_map.push("=.");
        let mut clang = llvm_version(variant.major(), "clang")?;
        clang.current_dir(&self.root);
        clang.args(["-O2", "-w"]).arg(prefix_map);
        match variant {
            Variant::Unoptimized => clang.args(["-emit-llvm", "-Xclang", "-disable-llvm-passes"]),
            Variant::Typed => {
                clang.args(["-flto", "-fwhole-program-vtables", "-fvisibility=hidden"])
            }
            _ => clang.args(["-g", variant.lto_flag()]),
        };
        clang.args(variant.target_flag());
        clang.args(self.flags.split_whitespace());
        clang.arg("-c").arg(self.root.join(source));
        clang.arg("-o").arg(object);
        Ok(clang)
    }

    fn moved_to(self, root: PathBuf) -> Result<Recipe> {
        crate::tools::copy_tree(&self.root, &root)?;
        Ok(Recipe { root, ..self })
    }
}
