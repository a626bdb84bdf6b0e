//! The time and memory that one command takes, with all its descendants.
//!
//! Memory is sampled from `/proc`. Private pages add up over the processes. A file that several
//! of them map, such as libLLVM, counts once, with the most that any of them has resident.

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
/// Mapped files change slowly and are costly to ask about. Asking takes one part in this many of a
/// core's time, which a command that uses every core would lose.
const PAUSE_FACTOR: u32 = 50;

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
        peak_bytes: sampled.max(end.rusage.maxrss) as f64,
    })
}

/// The peak memory of the process whose id arrives, and its descendants, until the channel closes.
fn watch(running: &Receiver<u32>) -> u64 {
    let Ok(root) = running.recv() else { return 0 };
    let mut family = BTreeSet::from([root]);
    let mut seen = family.clone();
    let (mut peak, mut mapped, mut due) = (0, 0, Instant::now());
    while running.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
        for process in processes().filter(|&process| seen.insert(process)) {
            let parent = field(&describe(process, "status"), "PPid:");
            if family.contains(&(parent as u32)) {
                family.insert(process);
            }
        }
        let each = |file| family.iter().map(move |&process| describe(process, file));
        let now = Instant::now();
        // The kernel keeps the exact peak of a lone process.
        if family.len() > 1 && now >= due {
            mapped = mapped_kib(each("smaps"));
            due = now + now.elapsed() * PAUSE_FACTOR;
        }
        let private: u64 = each("status")
            .map(|status| field(&status, "RssAnon:"))
            .sum();
        peak = peak.max((private + mapped) * 1024);
    }
    peak
}

fn processes() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// One of a process's files in `/proc`, or nothing once it has ended.
fn describe(process: u32, file: &str) -> String {
    fs::read_to_string(format!("/proc/{process}/{file}")).unwrap_or_default()
}

/// The number after `key`, or 0.
fn field(text: &str, key: &str) -> u64 {
    let after = text.split_once(key).map(|(_, after)| after);
    let number = after.and_then(|after| after.split_whitespace().next()?.parse().ok());
    number.unwrap_or(0)
}

/// The resident pages of files, given each process's `smaps`.
fn mapped_kib(processes: impl Iterator<Item = String>) -> u64 {
    let mut largest = BTreeMap::new();
    for smaps in processes {
        // Each mapping's entry starts with its addresses, mode, offset, device and inode.
        let mut rest = smaps.as_str();
        while let Some((entry, flags)) = rest.split_once("VmFlags:") {
            rest = flags.split_once('\n').map_or("", |(_, rest)| rest);
            let place = String::from_iter(entry.split_inclusive(' ').skip(1).take(4));
            let kib = field(entry, "\nRss:").saturating_sub(field(entry, "\nAnonymous:"));
            let most = largest.entry(place).or_insert(0);
            *most = kib.max(*most);
        }
    }
    largest.values().sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_library_counts_once_and_heaps_not_at_all() {
        let mapping = |start: u32, inode: u32, resident: u32, anonymous: u32| {
            format!(
                "{start}-9000 r-xp 0 fe:00 {inode}  name\n\
                 Rss:  {resident} kB\nAnonymous:  {anonymous} kB\nVmFlags: rd ex\n"
            )
        };
        let driver = mapping(1000, 7, 20, 0) + &mapping(2000, 8, 5, 2);
        let worker = mapping(3000, 7, 400, 0) + &mapping(4000, 0, 9000, 9000);
        assert_eq!(mapped_kib([driver, worker].into_iter()), 403);
    }
}
