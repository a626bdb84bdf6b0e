//! Cold links with `sinter-ld`, against lld's full LTO and ThinLTO.

use anyhow::{Context, Result, ensure};
use sinter_testkit::{LLVM_MAJOR, Run, find_llvm_tool};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Bench;
use super::report::{self, Goal, Unit};
use crate::inputs::workloads::Purpose;
use crate::inputs::{Program, Variant};
use crate::tools::{self, llvm};
use crate::{files, sinter};

/// Who links.
#[derive(Clone, Copy)]
pub enum Linker {
    Sinter,
    Lld,
}

/// One link of a program.
pub struct Link {
    pub objects: Vec<PathBuf>,
    libraries: Vec<OsString>,
    variant: Variant,
}

/// Links each program's full-LTO objects.
pub fn cold(bench: &Bench) {
    bench.each_program(Program::USUAL, |program| {
        let full = bench.link(program, Variant::Full)?;
        let thin = bench.link(program, Variant::Thin)?;
        if bench.options.prepare {
            return Ok(());
        }
        let (our_file, stats) = (bench.scratch("ours"), bench.scratch("stats.json"));
        let mut command = full.command(bench, Linker::Sinter, &our_file)?;
        command.arg(files::flag("--sinter-stats=", &stats));
        let peers = [full.peer(bench, program)?, thin.peer(bench, program)?];
        let (ours, [full_runs, thin_runs]) = bench.race(&mut command, peers)?;
        bench.check_program(program, &our_file)?;

        let xalan = |bound| (program == Program::Xalan).then_some(bound);
        let row = |what, unit, ours: &[f64], peer: &[f64], goal| {
            report::row(&format!("{program}: {what}"), unit, ours, peer, goal);
        };
        let (time, faster) = (ours.seconds(), Goal::Faster(xalan(2.5).or(Some(2.0))));
        row(
            "time, full LTO",
            Unit::Seconds,
            &time,
            &full_runs.seconds(),
            faster,
        );
        row(
            "time, ThinLTO",
            Unit::Seconds,
            &time,
            &thin_runs.seconds(),
            Goal::Faster(xalan(1.5)),
        );
        let cpu = (ours.cpu_seconds(), full_runs.cpu_seconds());
        row(
            "CPU time, full LTO",
            Unit::Seconds,
            &cpu.0,
            &cpu.1,
            Goal::Faster(None),
        );
        let memory = (ours.peak_bytes(), full_runs.peak_bytes());
        row(
            "memory, full LTO",
            Unit::Bytes,
            &memory.0,
            &memory.1,
            Goal::Share(xalan(0.5)),
        );
        let code = (
            code_size(&our_file)?,
            code_size(&full.lld_output(bench, program)?)?,
        );
        row(
            "code, full LTO",
            Unit::Bytes,
            &[code.0],
            &[code.1],
            Goal::Share(Some(1.03)),
        );
        let file = (
            files::size(&our_file)?,
            files::size(&thin.lld_output(bench, program)?)?,
        );
        row(
            "file, ThinLTO",
            Unit::Bytes,
            &[file.0 as f64],
            &[file.1 as f64],
            Goal::Share(Some(1.0)),
        );
        let share = [serial_share(&stats)?];
        report::ratio(
            &format!("{program}: serial share"),
            &share,
            Goal::Share(Some(0.1)),
        );
        bench.check_dwarf(program, &our_file)
    });
}

/// Links each program's ThinLTO objects with both linkers.
pub fn thin_inputs(bench: &Bench) {
    bench.each_program(Program::USUAL, |program| {
        let link = bench.link(program, Variant::Thin)?;
        if bench.options.prepare {
            return Ok(());
        }
        let output = bench.scratch("ours");
        let mut command = link.command(bench, Linker::Sinter, &output)?;
        let (ours, [peer]) = bench.race(&mut command, [link.peer(bench, program)?])?;
        bench.check_program(program, &output)?;
        let (what, goal) = (format!("{program}: time"), Goal::Faster(Some(1.3)));
        report::row(&what, Unit::Seconds, &ours.seconds(), &peer.seconds(), goal);
        Ok(())
    });
}

/// Links one trivial file.
pub fn probe(bench: &Bench) -> Result<()> {
    if bench.options.prepare {
        return Ok(());
    }
    fs::write(bench.scratch("probe.c"), "int main(void) { return 0; }\n")?;
    tools::shell(bench.scratch.path(), "clang -O2 -g -flto -c probe.c")?.try_run()?;
    let link = Link {
        objects: vec![bench.scratch("probe.o")],
        libraries: Vec::new(),
        variant: Variant::Full,
    };
    let output = bench.scratch("ours");
    let peer = (
        "probe".into(),
        link.command(bench, Linker::Lld, &bench.scratch("peer"))?,
    );
    let (ours, [peer]) = bench.race(&mut link.command(bench, Linker::Sinter, &output)?, [peer])?;
    Command::new(&output).try_run()?;
    sinter::check_stamp(&output)?;
    let goal = Goal::Share(Some(2.0));
    report::row(
        "one file",
        Unit::Seconds,
        &ours.seconds(),
        &peer.seconds(),
        goal,
    );
    Ok(())
}

impl Link {
    /// The command that clang would run, so that clang's own time and memory are not measured.
    pub fn command(&self, bench: &Bench, linker: Linker, output: &Path) -> Result<Command> {
        self.command_with(bench, linker, output, &[])
    }

    /// The same, with more flags for clang.
    pub fn command_with(
        &self,
        bench: &Bench,
        linker: Linker,
        output: &Path,
        flags: &[&str],
    ) -> Result<Command> {
        let mut clang = llvm("clang")?;
        clang.args(flags);
        clang.args(["-###", "-O2"]).arg(self.variant.lto_flag());
        clang.args(self.variant.target_flag());
        match linker {
            Linker::Sinter => clang.arg(files::flag("--ld-path=", &bench.sinter.ld())),
            Linker::Lld => {
                let lld = find_llvm_tool(LLVM_MAJOR, "ld.lld")?;
                clang
                    .arg("-fuse-ld=lld")
                    .arg(files::flag("--ld-path=", &lld))
            }
        };
        clang
            .args(&self.objects)
            .args(&self.libraries)
            .arg("-o")
            .arg(output);
        let printed = String::from_utf8(clang.try_output()?.stderr)?;
        let words = printed
            .lines()
            .last()
            .and_then(shlex::split)
            .unwrap_or_default();
        let (program, arguments) = words.split_first().context("clang printed no link")?;
        let mut command = Command::new(program);
        command.args(arguments).env_remove("SINTER_CACHE_DIR");
        Ok(command)
    }

    /// lld's link, as an entry in a race.
    pub fn peer(&self, bench: &Bench, program: Program) -> Result<(String, Command)> {
        let command = self.command(bench, Linker::Lld, &self.lld_output(bench, program)?)?;
        Ok((format!("{program} {} link", self.variant), command))
    }

    /// What lld links, made now unless an earlier run left it.
    pub fn lld_build(&self, bench: &Bench, program: Program) -> Result<PathBuf> {
        let output = self.lld_output(bench, program)?;
        if !output.exists() {
            self.command(bench, Linker::Lld, &output)?.try_run()?;
        }
        Ok(output)
    }

    fn lld_output(&self, bench: &Bench, program: Program) -> Result<PathBuf> {
        bench.kept(program, &format!("{}-lld", self.variant))
    }
}

impl Bench<'_> {
    /// The link of one variant of a program.
    pub fn link(&self, program: Program, variant: Variant) -> Result<Link> {
        let objects = self.inputs.objects(program, variant)?;
        Ok(Link {
            objects: objects.paths()?,
            libraries: objects.libraries()?,
            variant,
        })
    }

    /// The program as lld's full LTO builds it.
    pub fn reference(&self, program: Program) -> Result<PathBuf> {
        self.link(program, Variant::Full)?.lld_build(self, program)
    }

    /// Fails unless Sinter built the executable, and it computes what lld's build does.
    pub fn check_program(&self, program: Program, executable: &Path) -> Result<()> {
        if self.options.unchecked {
            return Ok(());
        }
        sinter::check_stamp(executable)?;
        let workload = self.inputs.workload(program, Purpose::Timed)?;
        let expected = workload.result(&self.reference(program)?)?;
        ensure!(
            workload.result(executable)? == expected,
            "{program} computes another result than lld's build"
        );
        Ok(())
    }

    pub fn check_dwarf(&self, program: Program, executable: &Path) -> Result<()> {
        if self.options.unchecked {
            return Ok(());
        }
        let passes = |file: &Path| {
            let mut dwarfdump = llvm("llvm-dwarfdump")?;
            anyhow::Ok(
                dwarfdump
                    .args(["--verify", "--quiet"])
                    .arg(file)
                    .output()?
                    .status
                    .success(),
            )
        };
        let outcome = if passes(executable)? {
            "passes"
        } else {
            ensure!(
                !passes(&self.reference(program)?)?,
                "{program}: llvm-dwarfdump --verify fails"
            );
            "fails, as it does on lld's build"
        };
        report::fact(&format!("{program}: llvm-dwarfdump --verify"), outcome);
        Ok(())
    }
}

/// The bytes of machine code in an executable.
pub fn code_size(executable: &Path) -> Result<f64> {
    section_bytes(executable, &[".text"])
}

/// The bytes in the sections whose names start in one of these ways.
pub fn section_bytes(executable: &Path, prefixes: &[&str]) -> Result<f64> {
    let sections = llvm("llvm-size")?
        .arg("--format=sysv")
        .arg(executable)
        .try_run()?;
    let is_wanted = |line: &&str| prefixes.iter().any(|prefix| line.starts_with(prefix));
    sections
        .lines()
        .filter(is_wanted)
        .map(|line| {
            Ok(line
                .split_whitespace()
                .nth(1)
                .unwrap_or_default()
                .parse::<f64>()?)
        })
        .sum()
}

/// The share of the link's work that more cores would not speed up.
fn serial_share(stats: &Path) -> Result<f64> {
    let stats: serde_json::Value = serde_json::from_str(&files::read(stats)?)?;
    stats["serial_share"]
        .as_f64()
        .context("--sinter-stats gave no serial_share")
}
