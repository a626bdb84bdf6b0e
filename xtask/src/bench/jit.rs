//! `sinter run`, against `lli` and against native executables.

use anyhow::{Context, Result, ensure};
use sinter_testkit::{LLVM_MAJOR, Run, find_llvm_tool};
use std::ffi::OsString;
use std::path::Path;
use std::time::Instant;

use super::Bench;
use super::measure::measure;
use super::report::{self, Goal, Means, Unit, median};
use crate::files;
use crate::inputs::workloads::Workload;
use crate::inputs::{Program, Variant};

/// How many times as long as the usual workload a run of about a second is, and one of 30.
const SECOND: usize = 5;
const HALF_MINUTE: usize = 150;
/// `lli`'s ways to run, with the one that is usually fastest first.
const MODES: [&str; 6] = [
    "--jit-kind=mcjit -O0",
    "--jit-kind=orc -O0",
    "--jit-kind=orc-lazy -O0",
    "--jit-kind=orc-lazy",
    "--jit-kind=orc",
    "--jit-kind=mcjit",
];
/// A run counts as needing at least this share of the native time more. A smaller difference is
/// noise, and a mean can't take one below zero.
const LEAST_OVERHEAD: f64 = 0.1;
/// Until one works, a mode gets this many seconds. Later ones get the best time so far.
const PATIENCE: f64 = 60.0;

impl Bench<'_> {
    /// The command line up to the program's arguments.
    fn sinter_run(
        &self,
        program: Program,
        variant: Variant,
        options: &[OsString],
    ) -> Result<Vec<OsString>> {
        let objects = self.inputs.objects(program, variant)?;
        let mut words = vec![self.sinter.path().into(), "run".into(), objects.argument()];
        let is_library = |word: &OsString| {
            let word = word.to_string_lossy();
            word.starts_with("-l") || word.ends_with(".rlib")
        };
        words.extend(objects.libraries()?.into_iter().filter(is_library));
        words.extend(options.iter().cloned().chain(["--".into()]));
        Ok(words)
    }

    /// Times one run, and checks its result.
    fn checked_time(
        &self,
        workload: &Workload,
        words: &[OsString],
        expected: &[u8],
    ) -> Result<f64> {
        let start = Instant::now();
        let result = workload.result_of(words)?;
        let seconds = start.elapsed().as_secs_f64();
        ensure!(
            result == expected,
            "{words:?} computes another result than lld's build"
        );
        Ok(seconds)
    }

    /// `lli` gets one merged module, and the time to merge it is not counted.
    fn lli(&self, program: Program, mode: &str) -> Result<Vec<OsString>> {
        let objects = self.inputs.objects(program, Variant::Stripped)?;
        let merged = self.scratch(&format!("{program}.bc"));
        if !merged.exists() {
            self.sinter
                .link()
                .arg(objects.argument())
                .arg("-o")
                .arg(&merged)
                .try_run()?;
        }
        let mut words = vec![find_llvm_tool(LLVM_MAJOR, "lli")?.into()];
        words.extend(mode.split(' ').map(Into::into));
        for library in objects.libraries()? {
            if library == "-lxerces-c" {
                words.push("--load=libxerces-c.so".into());
            } else if Path::new(&library)
                .extension()
                .is_some_and(|it| it == "rlib")
            {
                words.push(files::flag("--extra-archive=", library.as_ref()));
            }
        }
        words.push(merged.into());
        Ok(words)
    }

    /// The best working mode and its time.
    fn best_mode(
        &self,
        program: Program,
        workload: &Workload,
        expected: &[u8],
    ) -> Result<Option<(&'static str, f64)>> {
        let mut best = None;
        for mode in MODES {
            let limit = best.map_or(PATIENCE, |(_, seconds)| seconds);
            let mut words: Vec<OsString> =
                vec!["timeout".into(), "-sKILL".into(), limit.to_string().into()];
            words.extend(self.lli(program, mode)?);
            let seconds = self.checked_time(workload, &words, expected).ok();
            best = seconds
                .filter(|&it| it < limit)
                .map(|it| (mode, it))
                .or(best);
        }
        Ok(best)
    }
}

/// The time that runs of 0.2 s need beyond the native executable's.
pub fn short(bench: &Bench) {
    overhead(bench, 1, 0.2);
}

/// The same for runs of a second.
pub fn second(bench: &Bench) {
    overhead(bench, SECOND, 0.5);
}

fn overhead(bench: &Bench, length: usize, goal: f64) {
    let mut means = Means::default();
    bench.each_program(Program::USUAL, |program| {
        let workload = bench.inputs.longer_workload(program, length)?;
        let native = vec![bench.reference(program)?.into_os_string()];
        let sides = [native, bench.sinter_run(program, Variant::Stripped, &[])?];
        if bench.options.prepare {
            return Ok(());
        }
        let expected = workload.result_of(&sides[0])?;
        let mut times = [Vec::new(), Vec::new()];
        for side in (0..bench.options.pairs).flat_map(|_| 0..2) {
            times[side].push(bench.checked_time(&workload, &sides[side], &expected)?);
        }
        let [native, mut ours] = times;
        report::row(
            &format!("{program}: whole run, against native"),
            Unit::Seconds,
            &ours,
            &native,
            Goal::Share(None),
        );
        let native = median(&native);
        (ours.iter_mut()).for_each(|it| *it = (*it - native).max(LEAST_OVERHEAD * native));
        let best = bench.best_mode(program, &workload, &expected)?;
        report::fact(
            &format!("{program}: lli's best mode"),
            best.map_or("none works", |it| it.0),
        );
        if let Some((_, seconds)) = best {
            let (figures, goals) = (
                [&ours[..], &[seconds - native]],
                [None, Some(goal)].map(Goal::Share),
            );
            means.row(
                program,
                "beyond native, against lli",
                Unit::Seconds,
                figures,
                goals,
            );
        }
        Ok(())
    });
    means.print();
}

/// The whole time of runs of 30 s.
pub fn long(bench: &Bench) {
    let mut means = Means::default();
    bench.each_program(Program::USUAL, |program| {
        let workload = bench.inputs.longer_workload(program, HALF_MINUTE)?;
        let (native, ours) = (
            bench.reference(program)?,
            bench.sinter_run(program, Variant::Stripped, &[])?,
        );
        if bench.options.prepare {
            return Ok(());
        }
        let (mut our_times, mut native_times) = (Vec::new(), Vec::new());
        for _ in 0..bench.options.pairs {
            let start = Instant::now();
            let expected = workload.result(&native)?;
            native_times.push(start.elapsed().as_secs_f64());
            our_times.push(bench.checked_time(&workload, &ours, &expected)?);
        }
        means.row(
            program,
            "full LTO",
            Unit::Seconds,
            [&our_times, &native_times],
            [Goal::Share(Some(1.0)); 2],
        );
        Ok(())
    });
    means.print();
}

/// Each policy's run time, and the time and code of its second tier, beside those of the first listed.
pub fn policies(bench: &Bench) {
    let (mut means, stats) = (Means::default(), bench.scratch("stats.json"));
    bench.each_program(Program::USUAL, |program| {
        let workload = bench.inputs.longer_workload(program, 2 * SECOND)?;
        if bench.options.prepare {
            return Ok(());
        }
        let policies = &bench.options.policies;
        let mut figures = vec![[Vec::new(), Vec::new(), Vec::new()]; policies.len()];
        for side in (0..bench.options.pairs).flat_map(|_| 0..policies.len()) {
            let options = [
                format!("--sinter-inline={}", policies[side].name()).into(),
                files::flag("--sinter-stats=", &stats),
            ];
            let words = bench.sinter_run(program, Variant::Stripped, &options)?;
            let seconds = measure(&mut workload.command(&words))?.seconds;
            let said: serde_json::Value = serde_json::from_str(&files::read(&stats)?)?;
            let total = |field: &str| -> f64 {
                let tiers = ["second", "continuation"].into_iter();
                tiers
                    .filter_map(|tier| said["totals"][tier][field].as_f64())
                    .sum()
            };
            let new = [seconds, total("compile_ms") / 1e3, total("code_bytes")];
            (figures[side].iter_mut().zip(new)).for_each(|(all, new)| all.push(new));
        }
        let kinds = [
            ("run time", Unit::Seconds),
            ("compile time", Unit::Seconds),
            ("code", Unit::Bytes),
        ];
        for (policy, own) in policies.iter().zip(&figures).skip(1) {
            for (at, (kind, unit)) in kinds.into_iter().enumerate() {
                let what = format!(
                    "{kind} of {}, against {}",
                    policy.name(),
                    policies[0].name()
                );
                means.row(
                    program,
                    &what,
                    unit,
                    [&own[at], &figures[0][at]],
                    [Goal::Share(None); 2],
                );
            }
        }
        Ok(())
    });
    means.print();
}

/// Checks results while code is replaced at random, with another seed for each run.
pub fn stress(bench: &Bench) {
    let stats = bench.scratch("stats.json");
    bench.each_program(Program::USUAL, |program| {
        let workload = bench.inputs.longer_workload(program, 1)?;
        let (expected, mut counts) = (workload.result(&bench.reference(program)?)?, [0; 3]);
        for seed in 0..bench.options.pairs {
            let options = [
                format!("--sinter-stress={seed}").into(),
                files::flag("--sinter-stats=", &stats),
            ];
            bench.checked_time(
                &workload,
                &bench.sinter_run(program, Variant::Full, &options)?,
                &expected,
            )?;
            let said: serde_json::Value = serde_json::from_str(&files::read(&stats)?)?;
            let mut events = said["events"]
                .as_array()
                .context("the stats have no events")?
                .iter();
            let failure = events.find(|event| event.get("error").is_some());
            ensure!(failure.is_none(), "{program}: {failure:?}");
            for (count, tier) in counts
                .iter_mut()
                .zip(["second", "continuation", "discarded"])
            {
                *count += said["totals"][tier]["count"].as_u64().unwrap_or(0);
            }
        }
        let [second, continuations, discarded] = counts;
        report::fact(
            &format!(
                "{program}: {second} optimized, {continuations} continued, {discarded} discarded"
            ),
            "right",
        );
        Ok(())
    });
}
