//! What sampling an ordinary build with perf costs, and what a link gains from the samples.

use anyhow::{Context, Result};
use sinter_testkit::Run;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Bench;
use super::link::{Linker, code_size};
use super::report::{Goal, Means, Unit};
use crate::files;
use crate::inputs::workloads::{Purpose, Workload};
use crate::inputs::{Program, Variant};

/// The programs have no frame pointers, so only the second way gives their callers.
const CALL_GRAPHS: [&str; 2] = ["fp", "dwarf,2048"];
const PRODUCTION_RATE: u32 = 999;
/// A few dense runs stand for a longer time in production.
const DENSE_RATE: u32 = 4999;
const DENSE_REPEATS: usize = 5;

/// Times the training runs under perf.
pub fn overhead(bench: &Bench) {
    let mut means = Means::default();
    bench.each_program(Program::USUAL, |program| {
        let workload = bench.inputs.workload(program, Purpose::Training)?;
        let build = bench.reference(program)?;
        if bench.options.prepare {
            return Ok(());
        }
        let times = bench.take_turns(1 + CALL_GRAPHS.len(), |side| {
            let perf = CALL_GRAPHS.get(side);
            let perf =
                perf.map(|graph| record(graph, PRODUCTION_RATE, &bench.scratch("perf.data")));
            run(
                perf.unwrap_or_else(|| Command::new("env")),
                &workload,
                &build,
                1,
            )
        })?;
        let plain = &times[CALL_GRAPHS.len()];
        for (graph, sampled) in CALL_GRAPHS.iter().zip(&times) {
            let (what, goal) = (format!("--call-graph {graph}"), Goal::Share(Some(1.03)));
            means.row(program, &what, Unit::Seconds, [sampled, plain], [goal; 2]);
        }
        Ok(())
    });
    means.print();
}

/// Times builds that used samples of the training runs, with debug info and without.
pub fn gain(bench: &Bench) {
    let mut means = Means::default();
    bench.each_program(Program::USUAL, |program| {
        let kinds = [
            ("with -g", Variant::Full),
            ("without -g", Variant::Stripped),
        ];
        let mut builds = vec![bench.reference(program)?];
        if bench.options.prepare {
            return Ok(());
        }
        for (_, variant) in kinds {
            builds.push(sampled_build(bench, program, variant)?);
        }
        let times = bench.run_times(program, Purpose::Timed, &builds)?;
        for (side, (kind, _)) in (1..).zip(kinds) {
            let (what, figures) = (format!("{kind}: run time"), [&times[side][..], &times[0]]);
            means.row(
                program,
                &what,
                Unit::Seconds,
                figures,
                [Goal::Faster(None); 2],
            );
            let (what, code) = (
                format!("{kind}: code"),
                [code_size(&builds[side])?, code_size(&builds[0])?],
            );
            means.row(
                program,
                &what,
                Unit::Bytes,
                [&code[..1], &code[1..]],
                [Goal::Share(None); 2],
            );
        }
        Ok(())
    });
    means.print();
}

fn sampled_build(bench: &Bench, program: Program, variant: Variant) -> Result<PathBuf> {
    let [ordinary, recording, profile] =
        ["ordinary", "perf.data", "sampled"].map(|it| bench.scratch(it));
    let link = bench.link(program, variant)?;
    link.command(bench, Linker::Sinter, &ordinary)?.try_run()?;
    let workload = bench.inputs.workload(program, Purpose::Training)?;
    let perf = record(CALL_GRAPHS[1], DENSE_RATE, &recording);
    run(perf, &workload, &ordinary, DENSE_REPEATS)?;
    let mut import = bench.sinter.profile();
    import
        .arg("import")
        .arg(recording)
        .arg("-o")
        .arg(&profile)
        .try_run()?;

    let output = bench.scratch(&format!("sampled-{variant}"));
    let mut guided = link.command(bench, Linker::Sinter, &output)?;
    guided
        .arg(files::flag("--sinter-profile-use=", &profile))
        .try_run()?;
    bench.check_program(program, &output)?;
    Ok(output)
}

fn record(call_graph: &str, rate: u32, recording: &Path) -> Command {
    let mut perf = Command::new("perf");
    perf.args([
        "record",
        "--quiet",
        "--no-buildid-cache",
        "--event=cpu-clock:u",
    ]);
    perf.args([
        format!("--freq={rate}"),
        format!("--call-graph={call_graph}"),
    ]);
    perf.arg(files::flag("--output=", recording));
    perf
}

/// Runs a workload under `wrapper`, and gives its seconds without the wrapper's start and end.
fn run(mut wrapper: Command, workload: &Workload, build: &Path, repeats: usize) -> Result<f64> {
    let mut script = String::new();
    for run in workload.commands(&[OsString::from(build)]) {
        let words = std::iter::once(run.get_program()).chain(run.get_args());
        let words: Option<Vec<&str>> = words.map(|word| word.to_str()).collect();
        script += &shlex::try_join(words.context("a path is not UTF-8")?)?;
        script += " >/dev/null 2>&1; ";
        wrapper.current_dir(run.get_current_dir().context("a run has no folder")?);
    }
    let script = format!("TIMEFORMAT=%R; time {{ {} }}", script.repeat(repeats));
    let printed = wrapper
        .args(["bash", "-ec", &script])
        .env("LC_ALL", "C")
        .try_output()?
        .stderr;
    Ok(String::from_utf8(printed)?.trim().parse()?)
}
