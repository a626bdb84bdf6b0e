//! `sinter link` against llvm-link, on whole programs and on many generated modules.

use anyhow::{Result, ensure};
use sinter_testkit::{LLVM_MAJOR, Run, find_llvm_tool};
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use super::Bench;
use super::measure::measure;
use super::race::Runs;
use super::report::{self, Goal, Unit};
use crate::files;
use crate::inputs::{Program, Variant};
use crate::tools::llvm_version;

const STEPS: [usize; 3] = [800, 8000, 80_000];

/// Merges each program with `-g`.
pub fn programs(bench: &Bench) {
    bench.each_program(Program::USUAL, |program| {
        let objects = [bench.inputs.objects(program, Variant::Full)?.argument()];
        if bench.options.prepare {
            return Ok(());
        }
        let [our_file, unverified_file] = ["ours.bc", "peer.bc"].map(|name| bench.scratch(name));
        let peer_file = bench.kept(program, "merged.bc")?;
        let mut unverified = llvm_link(LLVM_MAJOR, &objects, &unverified_file)?;
        unverified.arg("--disable-verify");
        let peers = [
            (
                format!("{program} merge"),
                llvm_link(LLVM_MAJOR, &objects, &peer_file)?,
            ),
            (format!("{program} unverified merge"), unverified),
        ];
        let (ours, [peer, unverified]) =
            bench.race(&mut bench.sinter_link(&objects, &our_file), peers)?;
        bench.check_module(&peer_file, &our_file)?;

        let bound = |bound| (program == Program::Xalan).then_some(bound);
        let row = |what, unit, ours: &[f64], peer: &[f64], goal| {
            report::row(&format!("{program}: {what}"), unit, ours, peer, goal);
        };
        let (time, faster) = (ours.seconds(), Goal::Faster(bound(10.0).or(Some(8.0))));
        row("time", Unit::Seconds, &time, &peer.seconds(), faster);
        let (no_goal, half) = (Goal::Faster(None), Goal::Share(bound(0.5)));
        row(
            "time, --disable-verify",
            Unit::Seconds,
            &time,
            &unverified.seconds(),
            no_goal,
        );
        row(
            "CPU time",
            Unit::Seconds,
            &ours.cpu_seconds(),
            &peer.cpu_seconds(),
            no_goal,
        );
        row(
            "memory",
            Unit::Bytes,
            &ours.peak_bytes(),
            &peer.peak_bytes(),
            half,
        );
        let sizes = (
            files::size(&our_file)? as f64,
            files::size(&peer_file)? as f64,
        );
        row(
            "output",
            Unit::Bytes,
            &[sizes.0],
            &[sizes.1],
            Goal::Share(bound(1.05)),
        );
        Ok(())
    });
}

/// Merges generated modules: a few, thousands, and ten times more.
pub fn scaling(bench: &Bench) -> Result<()> {
    let modules = |count| Ok::<_, anyhow::Error>(vec![bench.inputs.generated(count)?.argument()]);
    let our_file = bench.scratch("ours.bc");
    let mut steps = Vec::new();
    for count in STEPS {
        steps.push((
            bench.sinter_link(&modules(count)?, &our_file),
            Runs(Vec::new()),
        ));
    }
    let two = bench
        .inputs
        .generated(STEPS[0])?
        .paths()?
        .into_iter()
        .take(2);
    let sets = [
        (2, two.map(OsString::from).collect(), Some(1.0)),
        (1000, modules(1000)?, None),
        (8000, modules(8000)?, Some(100.0)),
    ];
    if bench.options.prepare {
        return Ok(());
    }
    for (count, inputs, bound) in sets {
        let what = format!("{count} modules");
        let peer_file = bench.inputs.dir.join(format!("modules/merged-{count}.bc"));
        let peer = (what.clone(), llvm_link(LLVM_MAJOR, &inputs, &peer_file)?);
        let (ours, [peer]) = bench.race(&mut bench.sinter_link(&inputs, &our_file), [peer])?;
        bench.check_module(&peer_file, &our_file)?;
        report::row(
            &what,
            Unit::Seconds,
            &ours.seconds(),
            &peer.seconds(),
            Goal::Faster(bound),
        );
    }
    // The first turn only brings the files into memory.
    for turn in 0..=bench.options.pairs {
        for (command, runs) in &mut steps {
            runs.0.extend(Some(measure(command)?).filter(|_| turn > 0));
        }
    }
    for index in 1..STEPS.len() {
        let what = format!(
            "{} modules against Sinter's {}",
            STEPS[index],
            STEPS[index - 1]
        );
        let (large, small) = (&steps[index].1, &steps[index - 1].1);
        let linear = Goal::Share(Some(12.0));
        report::row(
            &format!("{what}: time"),
            Unit::Seconds,
            &large.seconds(),
            &small.seconds(),
            linear,
        );
        let memory = (large.peak_bytes(), small.peak_bytes());
        report::row(
            &format!("{what}: memory"),
            Unit::Bytes,
            &memory.0,
            &memory.1,
            linear,
        );
    }
    Ok(())
}

/// The llvm-link of the given version.
pub fn llvm_link(major: u32, arguments: &[OsString], output: &Path) -> Result<Command> {
    let mut command = llvm_version(major, "llvm-link")?;
    command.args(arguments).arg("-o").arg(output);
    Ok(command)
}

impl Bench<'_> {
    /// `sinter link`.
    pub fn sinter_link(&self, arguments: &[OsString], output: &Path) -> Command {
        let mut command = self.sinter.link();
        command.args(arguments).arg("-o").arg(output);
        command
    }

    /// Fails unless the verifier of LLVM `major` accepts a module.
    pub fn verify_module(&self, major: u32, module: &Path) -> Result<()> {
        if !self.options.unchecked {
            let mut opt = llvm_version(major, "opt")?;
            opt.args(["-passes=verify", "-disable-output"]).arg(module);
            // Broken debug info draws only a warning.
            let warnings = opt.try_output()?.stderr;
            ensure!(
                warnings.is_empty(),
                "{opt:?}\n{:.2000}",
                String::from_utf8_lossy(&warnings)
            );
        }
        Ok(())
    }

    /// Fails unless our module is valid, and equals the peer's apart from order and numbering.
    fn check_module(&self, peer: &Path, ours: &Path) -> Result<()> {
        self.verify_module(LLVM_MAJOR, ours)?;
        if !self.options.unchecked {
            let mut compare = self.sinter.compare();
            compare
                .arg("--llvm-dis")
                .arg(find_llvm_tool(LLVM_MAJOR, "llvm-dis")?);
            compare.arg(peer).arg(ours).try_run()?;
        }
        Ok(())
    }
}
