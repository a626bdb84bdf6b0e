//! The peer of profile-guided links: clang's and rustc's instrumented PGO.
//!
//! clang counts and reads a profile after its front end, so the sources are parsed only once,
//! into `Variant::Unoptimized`, and each of PGO's builds starts from there.

use anyhow::Result;
use sinter_testkit::Run;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::workloads::Purpose;
use super::{Inputs, Program, Variant, rust};
use crate::files::{self, once};
use crate::tools::llvm;

const GENERATE: &str = "-fprofile-generate";

impl Inputs {
    /// The executable that PGO trains.
    pub fn pgo_trainee(&self, program: Program) -> Result<PathBuf> {
        let dir = once(self.folder(program, "pgo-generate"), |dir| {
            if program == Program::Cmark {
                return rust::build(dir, "-Cprofile-generate");
            }
            self.optimize(program, dir, &[GENERATE.into()])?;
            let mut clang = llvm("clang")?;
            clang.current_dir(dir).args([GENERATE, "-fuse-ld=lld"]);
            clang.args(["@objects.rsp", "@link.rsp", "-o", "trainee"]);
            clang.try_run().map(drop)
        })?;
        Ok(dir.join(match program {
            Program::Cmark => rust::EXECUTABLE,
            _ => "trainee",
        }))
    }

    /// Fills `dir` with objects that are compiled with the training's profile.
    pub(super) fn build_pgo(&self, program: Program, variant: Variant, dir: &Path) -> Result<()> {
        let profile = self.pgo_profile(program)?;
        if program == Program::Cmark {
            return rust::build(dir, &format!("-Cprofile-use={}", profile.display()));
        }
        let profile = files::flag("-fprofile-use=", &profile);
        self.optimize(program, dir, &[profile, variant.lto_flag().into()])
    }

    fn pgo_profile(&self, program: Program) -> Result<PathBuf> {
        const MERGED: &str = "merged.profdata";
        let dir = once(self.folder(program, "pgo-profile"), |dir| {
            let workload = self.workload(program, Purpose::Training)?;
            for mut run in workload.commands(&[self.pgo_trainee(program)?.into()]) {
                run.env("LLVM_PROFILE_FILE", dir.join("%m.profraw"));
                run.try_output()?;
            }
            let mut merge = llvm("llvm-profdata")?;
            merge.args(["merge", "-o"]).arg(dir.join(MERGED));
            merge.args(files::with_extension(dir, "profraw")?);
            merge.try_run().map(drop)
        })?;
        Ok(dir.join(MERGED))
    }

    fn optimize(&self, program: Program, dir: &Path, flags: &[OsString]) -> Result<()> {
        let parsed = self.objects(program, Variant::Unoptimized)?;
        parsed.derive(dir, |object, output| {
            let mut clang = llvm("clang")?;
            clang.args(["-O2", "-c", "-xir"]).args(flags).arg(object);
            clang.arg("-o").arg(output).try_run().map(drop)
        })
    }
}
