//! How fast the programs run that Sinter links, against those of lld's full LTO.

use anyhow::{Context, Result};
use sinter_testkit::Run;
use std::path::{Path, PathBuf};

use super::Bench;
use super::link::Linker;
use super::measure::measure;
use super::report::{Goal, Means, Unit};
use crate::files;
use crate::inputs::workloads::{Purpose, Workload};
use crate::inputs::{Program, Variant};
use crate::tools::llvm;

/// Times each program's workload.
pub fn time(bench: &Bench) {
    compare(bench, Unit::Seconds, |program, builds| {
        bench.run_times(program, Purpose::Timed, builds)
    });
}

/// Counts the instructions of each program's workload.
pub fn instructions(bench: &Bench) {
    compare(bench, Unit::Count, |program, builds| {
        let workload = bench.inputs.workload(program, Purpose::Timed)?;
        let counts = builds
            .iter()
            .map(|build| Ok(vec![count(bench, &workload, build)?]));
        counts.collect()
    });
}

fn compare(
    bench: &Bench,
    unit: Unit,
    figures: impl Fn(Program, &[PathBuf]) -> Result<Vec<Vec<f64>>>,
) {
    let mut means = Means::default();
    bench.each_program(Program::USUAL, |program| {
        let builds = [
            bench.scratch(&format!("{program}-sinter")),
            bench.reference(program)?,
        ];
        if bench.options.prepare {
            return Ok(());
        }
        if !builds[0].exists() {
            let link = bench.link(program, Variant::Full)?;
            link.command(bench, Linker::Sinter, &builds[0])?.try_run()?;
        }
        bench.check_program(program, &builds[0])?;
        let figures = figures(program, &builds)?;
        let goals = [Goal::Share(None), Goal::Share(Some(1.01))];
        means.row(program, "full LTO", unit, [&figures[0], &figures[1]], goals);
        Ok(())
    });
    means.print();
}

fn count(bench: &Bench, workload: &Workload, executable: &Path) -> Result<f64> {
    Ok(callgrind(bench, workload, executable, &[])?.1)
}

/// Runs a workload under callgrind. Returns its record, and the number of instructions.
pub fn callgrind(
    bench: &Bench,
    workload: &Workload,
    executable: &Path,
    flags: &[&str],
) -> Result<(String, f64)> {
    // Debian's valgrind cannot read clang's DWARF 5.
    let [stripped, counts] = ["stripped", "counts"].map(|name| bench.scratch(name));
    llvm("llvm-objcopy")?
        .arg("--strip-debug")
        .arg(executable)
        .arg(&stripped)
        .try_run()?;
    let output = files::flag("--callgrind-out-file=", &counts);
    let tool = ["valgrind", "--tool=callgrind"].iter().chain(flags);
    let words: Vec<_> = tool
        .map(Into::into)
        .chain([output, stripped.into()])
        .collect();
    measure(&mut workload.command(&words))?;
    let counts = files::read(&counts)?;
    let total = counts
        .lines()
        .find_map(|line| line.strip_prefix("summary: "));
    let total = total.context("callgrind gave no total")?.trim().parse()?;
    Ok((counts, total))
}
