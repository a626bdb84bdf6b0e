//! Links that use a profile, against clang's PGO, and what it costs to gather the profile.
//!
//! Both sides train on the same runs, and are timed on another. No input has debug info.

use anyhow::Result;
use clap::ValueEnum;
use sinter_testkit::Run;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Bench;
use super::link::{Link, Linker, code_size};
use super::measure::measure;
use super::report::{self, Goal, Means, Unit};
use crate::files;
use crate::inputs::workloads::Purpose;
use crate::inputs::{Program, Variant};

/// A value of `--sinter-inline`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Policy {
    Trace,
    Greedy,
    Tiers,
}

impl Policy {
    pub fn name(self) -> &'static str {
        match self {
            Policy::Trace => "trace",
            Policy::Greedy => "greedy",
            Policy::Tiers => "tiers",
        }
    }
}

/// Compares each policy with PGO and full LTO in run time, code size and link time.
pub fn policies(bench: &Bench) {
    let mut means = Means::default();
    bench.each_program(Program::USUAL, |program| {
        let peer = bench.link(program, Variant::PgoFull)?;
        let mut builds = vec![bench.reference(program)?, peer.lld_build(bench, program)?];
        if bench.options.prepare {
            return Ok(());
        }
        let profile = bench.train(program, Purpose::Training)?;
        let (mut link_times, mut peer_time) = (Vec::new(), None);
        for &policy in &bench.options.policies {
            let output = bench.scratch(policy.name());
            let mut link = bench.guided_link(program, &profile, &output)?;
            link.arg(format!("--sinter-inline={}", policy.name()));
            let runs = if peer_time.is_some() {
                bench.race(&mut link, [])?.0
            } else {
                let (ours, [peer]) = bench.race(&mut link, [peer.peer(bench, program)?])?;
                peer_time = Some(peer.seconds());
                ours
            };
            bench.check_program(program, &output)?;
            link_times.push(runs.seconds());
            builds.push(output);
        }
        let times = bench.run_times(program, Purpose::Timed, &builds)?;
        let (plain, pgo) = (&times[0], &times[1]);
        let peer_time = peer_time.unwrap_or_default();
        let peer_code = [code_size(&builds[1])?];
        let no_goal = Goal::Faster(None);
        let mut row = |what: &str, unit, figures: [&[f64]; 2], goals| {
            means.row(program, what, unit, figures, goals);
        };
        row(
            "PGO itself: run time, plain LTO",
            Unit::Seconds,
            [pgo, plain],
            [no_goal; 2],
        );
        for (index, &policy) in bench.options.policies.iter().enumerate() {
            let (ours, code) = (&times[index + 2], [code_size(&builds[index + 2])?]);
            let bound = |bound| (policy == Policy::Trace).then_some(bound);
            let what = |figure| format!("{}: {figure}", policy.name());
            let faster = [0.98, 1.05].map(|least| Goal::Faster(bound(least)));
            let smaller = [Goal::Share(bound(1.1)); 2];
            let link = [&link_times[index][..], &peer_time];
            row(&what("run time, PGO"), Unit::Seconds, [ours, pgo], faster);
            row(
                &what("run time, plain LTO"),
                Unit::Seconds,
                [ours, plain],
                [no_goal; 2],
            );
            row(
                &what("code, PGO"),
                Unit::Bytes,
                [&code, &peer_code],
                smaller,
            );
            row(&what("link time, PGO"), Unit::Seconds, link, [no_goal; 2]);
        }
        Ok(())
    });
    means.print();
}

/// Times a link with a profile against that of PGO and ThinLTO.
pub fn link_time(bench: &Bench) {
    bench.each_program(&[Program::Xalan], |program| {
        let peer = bench
            .link(program, Variant::PgoThin)?
            .peer(bench, program)?;
        if bench.options.prepare {
            return Ok(());
        }
        let (profile, output) = (
            bench.train(program, Purpose::Training)?,
            bench.scratch("ours"),
        );
        let mut link = bench.guided_link(program, &profile, &output)?;
        let (ours, [peer]) = bench.race(&mut link, [peer])?;
        bench.check_program(program, &output)?;
        let goal = Goal::Faster((program == Program::Xalan).then_some(1.5));
        let what = format!("{program}: time");
        report::row(&what, Unit::Seconds, &ours.seconds(), &peer.seconds(), goal);
        Ok(())
    });
}

/// Times the training runs against the same runs of plain LTO's build.
pub fn training(bench: &Bench) {
    let goals = [1.3, 1.15].map(|most| Goal::Share(Some(most)));
    let mut means = Means::default();
    bench.each_program(Program::USUAL, |program| {
        let (plain, pgo) = (
            bench.reference(program)?,
            bench.inputs.pgo_trainee(program)?,
        );
        if bench.options.prepare {
            return Ok(());
        }
        let (ours, _) = bench.trainee(&bench.link(program, Variant::Stripped)?, "trainee")?;
        bench.check_program(program, &ours)?;
        let times = bench.run_times(program, Purpose::Training, &[plain, ours, pgo])?;
        means.row(
            program,
            "training",
            Unit::Seconds,
            [&times[1], &times[0]],
            goals,
        );
        let figures = [&times[2][..], &times[0]];
        means.row(
            program,
            "PGO's training",
            Unit::Seconds,
            figures,
            [Goal::Share(None); 2],
        );
        Ok(())
    });
    means.print();
    let chosen = &bench.options.programs;
    if chosen.is_empty() || chosen.contains(&Program::Lua) {
        bench.attempt(training_with_threads(bench, goals[0]));
    }
}

/// Threads that run the same code at once are what makes shared counters slow.
fn training_with_threads(bench: &Bench, goal: Goal) -> Result<()> {
    let mut link = bench.link(Program::Lua, Variant::Stripped)?;
    link.objects.retain(|object| files::name(object) != "lua.o");
    link.objects.push(bench.inputs.threaded_lua_main()?);
    if bench.options.prepare {
        return Ok(());
    }
    let plain = bench.scratch("threads-plain");
    link.command(bench, Linker::Lld, &plain)?.try_run()?;
    let (ours, _) = bench.trainee(&link, "threads")?;
    let times = bench.run_times(Program::Lua, Purpose::Training, &[plain, ours])?;
    report::row(
        "lua on two threads: training",
        Unit::Seconds,
        &times[1],
        &times[0],
        goal,
    );
    Ok(())
}

/// Times builds whose training only printed a usage message, against plain LTO's.
pub fn unreached(bench: &Bench) {
    let mut means = Means::default();
    bench.each_program(Program::USUAL, |program| {
        let builds = [bench.reference(program)?, bench.scratch("ours")];
        if bench.options.prepare {
            return Ok(());
        }
        let profile = bench.train(program, Purpose::Usage)?;
        bench
            .guided_link(program, &profile, &builds[1])?
            .try_run()?;
        bench.check_program(program, &builds[1])?;
        let times = bench.run_times(program, Purpose::Timed, &builds)?;
        let goals = [Goal::Share(Some(1.1)); 2];
        means.row(
            program,
            "run time",
            Unit::Seconds,
            [&times[1], &times[0]],
            goals,
        );
        Ok(())
    });
    means.print();
}

impl Bench<'_> {
    /// Links a training build. Returns it, and the folder that its runs write into.
    fn trainee(&self, link: &Link, name: &str) -> Result<(PathBuf, PathBuf)> {
        let (output, profile) = (self.scratch(name), self.scratch(&format!("{name}.profile")));
        let mut command = link.command(self, Linker::Sinter, &output)?;
        command.arg(files::flag("--sinter-profile-generate=", &profile));
        command.try_run()?;
        Ok((output, profile))
    }

    /// The profile of one of a program's workloads.
    pub fn train(&self, program: Program, purpose: Purpose) -> Result<PathBuf> {
        let name = format!("{program}-{purpose:?}");
        let dir = files::once(self.scratch(&name), |_| {
            let link = self.link(program, Variant::Stripped)?;
            let (trainee, _) = self.trainee(&link, &format!("{name}/trainee"))?;
            for mut run in self
                .inputs
                .workload(program, purpose)?
                .commands(&[trainee.into()])
            {
                match purpose {
                    Purpose::Usage => run.output()?,
                    _ => run.try_output()?,
                };
            }
            Ok(())
        })?;
        Ok(dir.join("trainee.profile"))
    }

    fn guided_link(&self, program: Program, profile: &Path, output: &Path) -> Result<Command> {
        let link = self.link(program, Variant::Stripped)?;
        let mut command = link.command(self, Linker::Sinter, output)?;
        command.arg(files::flag("--sinter-profile-use=", profile));
        Ok(command)
    }

    /// The seconds that each build takes for a workload, turn by turn.
    pub fn run_times(
        &self,
        program: Program,
        purpose: Purpose,
        builds: &[PathBuf],
    ) -> Result<Vec<Vec<f64>>> {
        let workload = self.inputs.workload(program, purpose)?;
        self.take_turns(builds.len(), |side| {
            let runs = workload.commands(&[OsString::from(&builds[side])]);
            let time = |mut run: Command| {
                run.env("LLVM_PROFILE_FILE", self.scratch("%m.profraw"));
                Ok(measure(&mut run)?.seconds)
            };
            runs.into_iter().map(time).sum()
        })
    }
}
