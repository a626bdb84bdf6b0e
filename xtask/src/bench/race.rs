//! Runs Sinter and its peers in turn, so that a change in the machine's speed hits them alike.

use anyhow::Result;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::Bench;
use super::measure::{Sample, measure};
use crate::files;

/// Quick commands run more often than asked, until they have taken this long or this many turns.
const ENOUGH_SECONDS: f64 = 0.5;
const ENOUGH_TURNS: usize = 41;
/// A program's run time varies so much that fewer turns say nothing.
const LEAST_RUN_TURNS: u16 = 11;

/// The runs of one command.
pub struct Runs(pub Vec<Sample>);

impl Runs {
    /// Wall time.
    pub fn seconds(&self) -> Vec<f64> {
        self.0.iter().map(|run| run.seconds).collect()
    }

    /// User and system time.
    pub fn cpu_seconds(&self) -> Vec<f64> {
        self.0.iter().map(|run| run.cpu_seconds).collect()
    }

    /// Peak memory.
    pub fn peak_bytes(&self) -> Vec<f64> {
        self.0.iter().map(|run| run.peak_bytes).collect()
    }

    /// The wall time of all runs together.
    pub fn total(&self) -> f64 {
        self.seconds().iter().sum()
    }
}

impl Bench<'_> {
    /// Times `ours` against `peers`, whose names identify their recorded results.
    pub fn race<const N: usize>(
        &self,
        ours: &mut Command,
        mut peers: [(String, Command); N],
    ) -> Result<(Runs, [Runs; N])> {
        let recorded = peers.each_ref().map(|(name, _)| self.recorded(name));
        let mut our_runs = Runs(Vec::new());
        let mut their_runs = [(); N].map(|()| Runs(Vec::new()));
        for turn in 0.. {
            let spent = our_runs.total() + their_runs.iter().map(Runs::total).sum::<f64>();
            let is_enough = spent > ENOUGH_SECONDS || turn >= ENOUGH_TURNS;
            if turn >= usize::from(self.options.pairs) && is_enough {
                break;
            }
            our_runs.0.push(measure(ours)?);
            for (index, (_, peer)) in peers.iter_mut().enumerate() {
                let runs = &mut their_runs[index];
                if recorded[index].is_none() && runs.total() <= self.options.peer_budget {
                    runs.0.push(measure(peer)?);
                }
            }
        }
        for (index, recorded) in recorded.into_iter().enumerate() {
            match recorded {
                Some(runs) => their_runs[index] = runs,
                None => self.record(&peers[index].0, &their_runs[index])?,
            }
        }
        Ok((our_runs, their_runs))
    }

    /// What `time` gives for each of several sides. They take turns, and each turn starts with
    /// the next side.
    pub fn take_turns(
        &self,
        sides: usize,
        mut time: impl FnMut(usize) -> Result<f64>,
    ) -> Result<Vec<Vec<f64>>> {
        let mut times = vec![Vec::new(); sides];
        for turn in 0..usize::from(self.options.pairs.max(LEAST_RUN_TURNS)) {
            for side in (turn..turn + sides).map(|side| side % sides) {
                times[side].push(time(side)?);
            }
        }
        Ok(times)
    }

    /// A peer's last results, if the user allows reusing them.
    pub fn recorded(&self, name: &str) -> Option<Runs> {
        let text = files::read(&self.record_path(name)).ok();
        let text = text.filter(|_| self.options.reuse_peers)?;
        serde_json::from_str(&text).ok().map(Runs)
    }

    /// Keeps a peer's results.
    pub fn record(&self, name: &str, runs: &Runs) -> Result<()> {
        fs::create_dir_all(self.inputs.dir.join("recorded"))?;
        Ok(fs::write(
            self.record_path(name),
            serde_json::to_string(&runs.0)?,
        )?)
    }

    fn record_path(&self, name: &str) -> PathBuf {
        self.inputs.dir.join(format!("recorded/{name}.json"))
    }
}
