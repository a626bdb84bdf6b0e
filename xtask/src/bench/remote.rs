//! What a link pays for sending its Jobs through a distributor.

use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde::Deserialize;
use sinter_testkit::Run;
use std::path::Path;
use std::process::Command;

use super::Bench;
use super::link::Linker;
use super::report::{self, Goal, Unit};
use crate::files;
use crate::inputs::{Program, Variant};

/// The part of a distributor's list that it takes to run the jobs.
#[derive(Deserialize)]
struct JobList {
    common: Words,
    jobs: Vec<Words>,
}

#[derive(Deserialize)]
struct Words {
    args: Vec<String>,
}

/// Links each program through a distributor, and with local workers.
pub fn overhead(bench: &Bench) {
    bench.each_program(Program::USUAL, |program| {
        let link = bench.link(program, Variant::Full)?;
        if bench.options.prepare {
            return Ok(());
        }
        let (remote, local) = (bench.scratch("remote"), bench.scratch("local"));
        let mut command = link.command(bench, Linker::Sinter, &remote)?;
        let stats = bench.scratch("stats.json");
        command.arg(files::flag("--sinter-stats=", &stats));
        let distributor = match &bench.options.distributor {
            Some(program) => program.clone(),
            None => {
                command.arg("--thinlto-distributor-arg=distribute");
                std::env::current_exe()?
            }
        };
        command.arg(files::flag("--thinlto-distributor=", &distributor));
        let peer = link.command(bench, Linker::Sinter, &local)?;
        let (ours, [peer]) = bench.race(&mut command, [(format!("{program} workers"), peer)])?;

        let stats: serde_json::Value = serde_json::from_str(&files::read(&stats)?)?;
        let counts = &stats["jobs"]["remote"];
        ensure!(counts["retried"] == 0, "{program}: Jobs failed: {counts}");
        ensure!(
            files::are_equal(&remote, &local)?,
            "{program}: the files differ"
        );
        let what = format!("{program}: time, {} Jobs", counts["sent"]);
        let (ours, peer) = (ours.seconds(), peer.seconds());
        report::row(&what, Unit::Seconds, &ours, &peer, Goal::Share(None));
        Ok(())
    });
}

/// A distributor that runs one job on each of this machine's cores.
pub fn distribute(list: &Path) -> Result<()> {
    let JobList { common, jobs } = serde_json::from_str(&files::read(list)?)?;
    jobs.iter().par_bridge().try_for_each(|job| {
        let mut command = Command::new(&common.args[0]);
        command.args(&common.args[1..]).args(&job.args);
        command.try_run().map(drop)
    })
}
