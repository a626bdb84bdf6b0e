//! How many virtual calls are left, and what removing the others gains and costs.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use sinter_testkit::Run;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Bench;
use super::calls::IndirectCalls;
use super::link::{Linker, code_size};
use super::report::{self, Goal, Unit};
use crate::files;
use crate::inputs::workloads::Purpose;
use crate::inputs::{Program, Variant};

const PROGRAMS: &[Program] = &[Program::Xalan, Program::Troff];

/// lld's ways to devirtualize the objects of `Variant::Typed`: on trust, and behind a guard.
const PEER_SETTINGS: [(&str, &[&str]); 2] = [
    ("trusting", &[]),
    ("checking", &["-mllvm=-wholeprogramdevirt-check=fallback"]),
];

/// Sinter's builds of a program, and the flags that each takes.
const SETTINGS: [(&str, Variant, &[&str]); 4] = [
    ("off", Variant::Stripped, &["--sinter-devirt=off"]),
    ("plain", Variant::Stripped, &[]),
    ("typed", Variant::Typed, &[]),
    ("patch", Variant::Typed, &["--sinter-devirt=patch"]),
];

struct Build {
    executable: PathBuf,
    stats: Value,
}

/// Counts the calls that each setting leaves, against LLVM's best.
pub fn calls(bench: &Bench) {
    bench.each_program(PROGRAMS, |program| {
        let (reference, peers) = (bench.reference(program)?, correct_peers(bench, program)?);
        if bench.options.prepare {
            return Ok(());
        }
        let before = count(bench, program, &reference)?;
        let mut best = 0f64;
        for peer in peers {
            best = best.max(before.all() - count(bench, program, &peer)?.all());
        }
        let row = |what: String, figures: [f64; 2], goal| {
            let what = format!("{program}: {what}");
            report::row(&what, Unit::Count, &figures[..1], &figures[1..], goal);
        };
        for &(name, variant, flags) in &SETTINGS[1..] {
            let ours = build(bench, program, name, variant, flags)?;
            let left = count(bench, program, &ours.executable)?;
            let removed = [before.all() - left.all(), best];
            let what = format!("{name}: calls removed, LLVM's best");
            row(what, removed, Goal::Multiple(Some(2.0)));
            let what = format!("{name}: calls left, full LTO");
            row(what, [left.all(), before.all()], Goal::Share(None));
            let instructions = [left.instructions, before.instructions];
            let what = format!("{name}: instructions, full LTO");
            row(what, instructions, Goal::Share(None));
        }
        let profile = bench.train(program, Purpose::Training)?;
        let flags = [files::flag("--sinter-profile-use=", &profile)];
        let guided = build(bench, program, "guided", Variant::Stripped, &flags)?;
        let left = count(bench, program, &guided.executable)?;
        let what = "profile: calls left into the program, full LTO".to_owned();
        let inside = [left.into_program, before.into_program];
        row(what, inside, Goal::Share(Some(0.1)));
        Ok(())
    });
}

/// Times each setting's build against full LTO's, and compares their code and their links.
pub fn speed(bench: &Bench) {
    bench.each_program(PROGRAMS, |program| {
        let mut executables = vec![bench.reference(program)?];
        if bench.options.prepare {
            return Ok(());
        }
        let mut builds = Vec::new();
        for (name, variant, flags) in SETTINGS {
            builds.push(build(bench, program, name, variant, flags)?);
        }
        executables.extend(builds.iter().map(|build| build.executable.clone()));
        let times = bench.run_times(program, Purpose::Timed, &executables)?;
        let peer_code = [code_size(&executables[0])?];
        let plan = |build: &Build| number(&build.stats["phase_seconds"]["plan"]);
        let cpu = |build: &Build| number(&build.stats["cpu_seconds"]);
        for (index, ((name, ..), ours)) in SETTINGS.iter().zip(&builds).enumerate() {
            let what = |figure| format!("{program}: {name}: {figure}, full LTO");
            let goal = Goal::Faster((index > 0).then_some(1.1));
            let time = &times[index + 1];
            report::row(&what("run time"), Unit::Seconds, time, &times[0], goal);
            let (code, goal) = ([code_size(&ours.executable)?], Goal::Share(None));
            report::row(&what("code"), Unit::Bytes, &code, &peer_code, goal);
        }
        let (off, on) = (&builds[0], &builds[1]);
        let added = (plan(on)? - plan(off)?) / number(&off.stats["wall_seconds"])?;
        let what = format!("{program}: what planning adds to the link");
        report::ratio(&what, &[added], Goal::Share(Some(0.05)));
        let what = format!("{program}: the link's CPU time, against `off`");
        let goal = Goal::Share(None);
        report::row(&what, Unit::Seconds, &[cpu(on)?], &[cpu(off)?], goal);
        Ok(())
    });
}

/// Gives each technique's share of sites, and of the calls that `off` leaves.
pub fn techniques(bench: &Bench) {
    bench.each_program(PROGRAMS, |program| {
        if bench.options.prepare {
            return bench.link(program, Variant::Typed).map(drop);
        }
        let [(name, variant, flags), .., (strongest, typed, all)] = SETTINGS;
        let off = build(bench, program, name, variant, flags)?;
        let before = count(bench, program, &off.executable)?.all();
        let stats = build(bench, program, strongest, typed, all)?.stats;
        let stats = &stats["plan"]["devirtualization"];
        let sites = number(&stats["indirect_sites"])?;
        let techniques = stats["techniques"].as_object();
        for (technique, own) in techniques.context("--sinter-stats gave no techniques")? {
            let what = |figure| format!("{program}: {technique}: {figure}");
            let own = number(own)?;
            report::ratio(&what("sites"), &[own / sites], Goal::Share(None));
            // Valgrind preloads a library, so under it each patchable site takes its fallback.
            if own > 0.0 && technique != "patch" {
                let only = format!("--sinter-devirt-only={technique}");
                let name = format!("only-{technique}");
                let alone = build(bench, program, &name, typed, &[all[0], &only])?;
                let removed = before - count(bench, program, &alone.executable)?.all();
                report::ratio(&what("calls"), &[removed / before], Goal::Share(None));
            }
        }
        Ok(())
    });
}

/// Links and checks a build, once for each name.
fn build(
    bench: &Bench,
    program: Program,
    name: &str,
    variant: Variant,
    flags: &[impl Into<OsString> + Clone],
) -> Result<Build> {
    let dir = files::once(bench.scratch(&format!("{program}-{name}")), |dir| {
        let (link, executable) = (bench.link(program, variant)?, dir.join("program"));
        link.command(bench, Linker::Sinter, &executable)?
            .args(flags.iter().cloned().map(Into::into))
            .arg(files::flag("--sinter-stats=", &dir.join("stats.json")))
            .try_run()?;
        bench.check_program(program, &executable)
    })?;
    Ok(Build {
        executable: dir.join("program"),
        stats: serde_json::from_str(&files::read(&dir.join("stats.json"))?)?,
    })
}

/// lld's builds that compute what they should.
fn correct_peers(bench: &Bench, program: Program) -> Result<Vec<PathBuf>> {
    let workload = bench.inputs.workload(program, Purpose::Timed)?;
    let expected = workload.result(&bench.reference(program)?)?;
    let link = bench.link(program, Variant::Typed)?;
    let mut correct = Vec::new();
    for (name, flags) in PEER_SETTINGS {
        let output = bench.kept(program, &format!("typed-{name}-lld"))?;
        if !output.exists() {
            let mut lld = link.command(bench, Linker::Lld, &output)?;
            lld.args(flags).try_run()?;
        }
        let is_right = (workload.result(&output)).is_ok_and(|result| result == expected);
        let outcome = if is_right { "right" } else { "wrong" };
        report::fact(&format!("{program}: lld, {name}"), outcome);
        correct.extend(is_right.then_some(output));
    }
    ensure!(!correct.is_empty(), "lld miscompiles {program} either way");
    Ok(correct)
}

fn count(bench: &Bench, program: Program, executable: &Path) -> Result<IndirectCalls> {
    let workload = bench.inputs.workload(program, Purpose::Timed)?;
    IndirectCalls::count(bench, &workload, executable)
}

fn number(value: &Value) -> Result<f64> {
    value.as_f64().context("--sinter-stats lacks a figure")
}
