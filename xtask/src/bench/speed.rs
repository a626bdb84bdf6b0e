//! How fast the programs run that Sinter links, against those of lld's full LTO.

use anyhow::{Context, Result};
use clap::ValueEnum;
use sinter_testkit::Run;
use std::path::{Path, PathBuf};

use super::Bench;
use super::link::Linker;
use super::measure::measure;
use super::report::{self, Goal, Unit};
use crate::files;
use crate::inputs::workloads::Workload;
use crate::inputs::{Program, Variant};
use crate::tools::llvm;

const LEAST_PAIRS: u16 = 11;

/// Times each program's workload.
pub fn time(bench: &Bench) {
    compare(bench, Unit::Seconds, |workload, builds| {
        let mut times = [Vec::new(), Vec::new()];
        for turn in 0..usize::from(bench.options.pairs.max(LEAST_PAIRS)) {
            for side in [turn % 2, 1 - turn % 2] {
                let mut command = workload.command(&[builds[side].clone().into()]);
                times[side].push(measure(&mut command)?.seconds);
            }
        }
        Ok(times)
    });
}

/// Counts the instructions of each program's workload.
pub fn instructions(bench: &Bench) {
    compare(bench, Unit::Count, |workload, [ours, peer]| {
        Ok([
            vec![count(bench, workload, ours)?],
            vec![count(bench, workload, peer)?],
        ])
    });
}

fn compare(
    bench: &Bench,
    unit: Unit,
    figures: impl Fn(&Workload, &[PathBuf; 2]) -> Result<[Vec<f64>; 2]>,
) {
    let mut logarithms = Vec::new();
    bench.each_program(Program::value_variants(), |program| {
        let workload = bench.inputs.workload(program)?;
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
        let [ours, peer] = figures(&workload, &builds)?;
        report::row(&program.to_string(), unit, &ours, &peer, Goal::Share(None));
        let ratios: Vec<f64> = ours
            .iter()
            .zip(peer)
            .map(|(ours, peer)| ours / peer)
            .collect();
        logarithms.push(report::median(&ratios).ln());
        Ok(())
    });
    if !logarithms.is_empty() {
        let mean = (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp();
        report::ratio("geometric mean", &[mean], Goal::Share(Some(1.01)));
    }
}

fn count(bench: &Bench, workload: &Workload, executable: &Path) -> Result<f64> {
    // Debian's valgrind cannot read clang's DWARF 5.
    let [stripped, counts] = ["stripped", "counts"].map(|name| bench.scratch(name));
    llvm("llvm-objcopy")?
        .arg("--strip-debug")
        .arg(executable)
        .arg(&stripped)
        .try_run()?;
    let output = files::flag("--callgrind-out-file=", &counts);
    let words = [
        "valgrind".into(),
        "--tool=callgrind".into(),
        output,
        stripped.into(),
    ];
    measure(&mut workload.command(&words))?;
    let counts = files::read(&counts)?;
    let total = counts
        .lines()
        .find_map(|line| line.strip_prefix("summary: "));
    Ok(total.context("callgrind gave no total")?.trim().parse()?)
}
