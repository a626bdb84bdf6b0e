//! Sinter's solver of variable locations, against LLVM's pass in the same link.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use sinter_testkit::{Run, huge};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Bench;
use super::link::Linker;
use super::report::{self, Goal, Unit};
use crate::files;
use crate::inputs::{Program, Variant, rust};
use crate::tools::llvm;

/// A partition size that no program reaches.
const ONE_JOB: &str = "--sinter-partition-size=4000000000";
const COVERED: &str = "sum_all_variables(#bytes in parent scope covered by DW_AT_location)";

/// What one link's statistics say.
struct Outcome {
    file: PathBuf,
    seconds: f64,
    peak_bytes: f64,
    fallbacks: f64,
    ranges: f64,
}

/// Links each program with each solver.
pub fn programs(bench: &Bench) {
    bench.each_program(Program::USUAL, |program| {
        compare(bench, program, Variant::Full)?;
        if program == Program::Cmark && !rust::has_aarch64()? {
            report::fact("cmark, AArch64", "skipped: rustc lacks the target");
            return Ok(());
        }
        compare(bench, program, Variant::AArch64)
    });
}

/// The memory that each solver adds to the largest worker, over a link that finds no locations.
pub fn memory(bench: &Bench) {
    bench.each_program(&[Program::Mafft, Program::Spass], |program| {
        for (shape, flags) in [("", &[][..]), (" as one Job", &[ONE_JOB][..])] {
            let peak = |mode| {
                let mut command = link(bench, program, Variant::Full, mode)?;
                // Otherwise freed memory stays for a while, and the peak depends on the clock.
                command.args(flags).env("MIMALLOC_PURGE_DELAY", "0");
                anyhow::Ok(solve(bench, &mut command, "", mode)?.peak_bytes)
            };
            let (base, peer) = (peak("none")?, peak("llvm")?);
            for (mode, bound) in [("sinter", Some(0.25)), ("unejected", None)] {
                let what = format!("{program}{shape}, {mode}: added memory");
                let (ours, goal) = (peak(mode)? - base, Goal::Share(bound));
                report::row(&what, Unit::Bytes, &[ours], &[peer - base], goal);
            }
        }
        Ok(())
    });
}

/// One function with five debug values in each block, up to a size that LLVM's pass abandons.
pub fn scale(bench: &Bench) -> Result<()> {
    if bench.options.prepare {
        return Ok(());
    }
    for blocks in [2_000, 20_000] {
        let (text, object) = (bench.scratch("huge.ll"), bench.scratch("huge.o"));
        fs::write(&text, huge::function(blocks))?;
        (llvm("opt")?.arg(&text).arg("-o").arg(&object)).try_run()?;
        let run = |mode| {
            let mut clang = llvm("clang")?;
            clang
                .args(["-flto", "-no-pie", huge::LINK_FLAGS])
                .arg(&object);
            clang.arg(files::flag("--ld-path=", &bench.sinter.ld()));
            clang.arg("-o").arg(bench.scratch(mode));
            solve(bench, clang.env_remove("SINTER_CACHE_DIR"), "-Wl,", mode)
        };
        let (base, ours, peer) = (run("none")?, run("sinter")?, run("llvm")?);
        ensure!(ours.fallbacks == 0.0, "the function was left to LLVM");
        let row = |figure, unit, [ours, peer]: [f64; 2], goal| {
            let what = format!("{blocks} blocks: {figure}");
            report::row(&what, unit, &[ours], &[peer], goal);
        };
        let seconds = [ours.seconds, peer.seconds];
        row("time", Unit::Seconds, seconds, Goal::Faster(None));
        let added = [&ours, &peer].map(|outcome| outcome.peak_bytes - base.peak_bytes);
        row("added memory", Unit::Bytes, added, Goal::Share(None));
        for (figure, count) in [
            ("ranges", ours.ranges),
            ("covered scope bytes", covered_bytes(&ours.file)?),
            ("covered scope bytes, LLVM", covered_bytes(&peer.file)?),
        ] {
            report::fact(&format!("{blocks} blocks: {figure}"), &count.to_string());
        }
    }
    Ok(())
}

fn compare(bench: &Bench, program: Program, variant: Variant) -> Result<()> {
    let is_native = variant == Variant::Full;
    let name = format!("{program}{}", if is_native { "" } else { ", AArch64" });
    bench.inputs.objects(program, variant)?;
    if bench.options.prepare {
        return Ok(());
    }
    let run = |mode| solve(bench, &mut link(bench, program, variant, mode)?, "", mode);
    let pairs = (0..bench.options.pairs).map(|_| Ok((run("sinter")?, run("llvm")?)));
    let (ours, peer): (Vec<_>, Vec<_>) = pairs.collect::<Result<_>>()?;
    let seconds = [&ours, &peer].map(|all| Vec::from_iter(all.iter().map(|one| one.seconds)));
    let faster = Goal::Faster(Some(4.0));
    report::row(
        &format!("{name}: time"),
        Unit::Seconds,
        &seconds[0],
        &seconds[1],
        faster,
    );

    let (ours, peer) = (&ours[0], &peer[0]);
    let covered = [covered_bytes(&ours.file)?, covered_bytes(&peer.file)?];
    let what = format!("{name}: covered scope bytes");
    report::row(
        &what,
        Unit::Count,
        &covered[..1],
        &covered[1..],
        Goal::Share(None),
    );
    report::fact(
        &format!("{name}: functions left to LLVM"),
        &ours.fallbacks.to_string(),
    );
    ensure!(
        covered[0] >= covered[1],
        "{name} has less coverage than LLVM gives it"
    );
    if !bench.options.unchecked {
        ensure!(
            code(&ours.file)? == code(&peer.file)?,
            "the code of {name} depends on the solver"
        );
        report::fact(&format!("{name}: .text"), "identical");
        bench.check_dwarf(program, &ours.file)?;
        run("checked")?;
    }
    Ok(())
}

fn link(bench: &Bench, program: Program, variant: Variant, mode: &str) -> Result<Command> {
    let link = bench.link(program, variant)?;
    let mut command = link.command(bench, Linker::Sinter, &bench.scratch(mode))?;
    command.arg("--threads=1");
    Ok(command)
}

/// Runs a link whose output is the scratch file `mode`. `prefix` passes an option to the linker.
fn solve(bench: &Bench, command: &mut Command, prefix: &str, mode: &str) -> Result<Outcome> {
    let (file, stats) = (bench.scratch(mode), bench.scratch("stats.json"));
    command
        .arg(format!("{prefix}--sinter-var-locations={mode}"))
        .arg(files::flag(&format!("{prefix}--sinter-stats="), &stats))
        .try_run()?;
    let stats: Value = serde_json::from_str(&files::read(&stats)?)?;
    let number = |path| stats.pointer(path).and_then(Value::as_f64).context(path);
    Ok(Outcome {
        file,
        seconds: number("/var_locations/seconds")?,
        peak_bytes: number("/peak_bytes/largest_worker")?,
        fallbacks: number("/var_locations/fallbacks")?,
        ranges: number("/var_locations/ranges")?,
    })
}

fn covered_bytes(file: &Path) -> Result<f64> {
    let text = llvm("llvm-dwarfdump")?
        .arg("--statistics")
        .arg(file)
        .try_run()?;
    serde_json::from_str::<Value>(&text)?[COVERED]
        .as_f64()
        .context(COVERED)
}

fn code(file: &Path) -> Result<String> {
    llvm("llvm-readelf")?
        .arg("--hex-dump=.text")
        .arg(file)
        .try_run()
}
