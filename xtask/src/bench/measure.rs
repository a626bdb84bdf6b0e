//! The time and memory that one command takes, with all its descendants.
//!
//! Memory is sampled from `/proc`. Private pages add up over the processes. Pages of files count
//! once for each executable, since the processes of one executable map the same libraries.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};
use wait4::Wait4;

use crate::files;

const INTERVAL: Duration = Duration::from_millis(20);

/// One run of a command.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sample {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_bytes: f64,
}

/// Runs a command that must succeed, and discards what it prints.
pub fn measure(command: &mut Command) -> Result<Sample> {
    let messages = tempfile::NamedTempFile::new()?;
    command.stdout(Stdio::null()).stderr(messages.reopen()?);
    let (running, watched) = mpsc::channel();
    let watcher = thread::spawn(move || watch(&watched));
    let start = Instant::now();
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot start {command:?}"))?;
    running.send(child.id())?;
    let end = child.wait4()?;
    let seconds = start.elapsed().as_secs_f64();
    drop(running);
    let sampled = watcher.join().expect("the watcher doesn't panic");
    ensure!(
        end.status.success(),
        "{:.600}\nended with {}\n{:.4000}",
        format!("{command:?}"),
        end.status,
        files::read(messages.path())?
    );
    Ok(Sample {
        seconds,
        cpu_seconds: (end.rusage.utime + end.rusage.stime).as_secs_f64(),
        // The kernel knows the exact peak of the largest single process.
        peak_bytes: sampled.max(end.rusage.maxrss) as f64,
    })
}

/// The peak memory of the process whose id arrives, and its descendants, until the channel closes.
fn watch(running: &Receiver<u32>) -> u64 {
    let Ok(root) = running.recv() else { return 0 };
    let mut family = BTreeSet::from([root]);
    let mut seen = family.clone();
    let mut peak = 0;
    while running.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
        for process in processes().filter(|&process| seen.insert(process)) {
            let parent = Status::of(process).map(|status| status.parent);
            if parent.is_some_and(|parent| family.contains(&parent)) {
                family.insert(process);
            }
        }
        peak = peak.max(resident_bytes(
            family.iter().filter_map(|&id| Status::of(id)),
        ));
    }
    peak
}

fn processes() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn resident_bytes(processes: impl Iterator<Item = Status>) -> u64 {
    let mut private = 0;
    let mut mapped = BTreeMap::new();
    for status in processes {
        private += status.private_kib;
        let largest = mapped.entry(status.name).or_insert(0);
        *largest = status.mapped_kib.max(*largest);
    }
    (private + mapped.values().sum::<u64>()) * 1024
}

struct Status {
    name: String,
    parent: u32,
    private_kib: u64,
    mapped_kib: u64,
}

impl Status {
    /// `None` once the process has ended.
    fn of(process: u32) -> Option<Status> {
        let text = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        let field = |key| {
            let value = text.lines().find_map(|line| line.strip_prefix(key));
            value?.split_whitespace().next()
        };
        let kib = |key| field(key)?.parse::<u64>().ok();
        Some(Status {
            name: field("Name:")?.to_owned(),
            parent: field("PPid:")?.parse().ok()?,
            private_kib: kib("RssAnon:")? + kib("RssShmem:")?,
            mapped_kib: kib("RssFile:")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_share_their_libraries_but_not_their_heaps() {
        let status = |name: &str, private_kib, mapped_kib| Status {
            name: name.into(),
            parent: 1,
            private_kib,
            mapped_kib,
        };
        let tree = [
            status("driver", 1, 2),
            status("worker", 10, 300),
            status("worker", 20, 400),
        ];
        assert_eq!(resident_bytes(tree.into_iter()), 433 * 1024);
    }
}
