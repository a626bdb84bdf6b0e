//! `sinter-slurm`: runs the commands in a DTLTO job list as Slurm job arrays.
//!
//! Each task leaves its exit status and messages in a folder beside the list. Watching that
//! folder tells of the end much sooner than `sbatch --wait` would, and spares the controller,
//! which is asked only now and then whether the rest are still alive.

mod cluster;
mod script;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use sinter_job::remote::JobList;

use crate::cli;
use cluster::Submission;
use script::{LOG, STATUS};

const HELP: &str = "\
Runs a link's Jobs on a Slurm cluster that shares a file system with this machine.

Usage: sinter-slurm [OPTIONS] [SBATCH-OPTION...] JOBS.json

The linker runs it and adds JOBS.json, when clang has -fthinlto-distributor=sinter-slurm.
Pass each option as -Xthinlto-distributor=OPTION. Those that aren't listed here go to sbatch.

Options:
  --array-size=N  Put at most N Jobs into one job array [default: 1000]
  -h, --help      Print this help
  --version       Print the version
";

/// Slurm's `MaxArraySize` is 1001 by default.
const ARRAY_SIZE: usize = 1000;

const POLL: Duration = Duration::from_millis(50);

/// The pauses between questions to the controller grow from the first to the second.
const QUEUE_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(15)];

/// A controller that fails to answer this often in a row is taken to be gone.
const MOST_SILENCES: u32 = 4;

pub fn run(mut words: Vec<OsString>) -> Result<()> {
    if words.iter().any(|word| word == "-h" || word == "--help") {
        return cli::print(HELP);
    } else if words == ["--version"] {
        return cli::print_version("sinter-slurm");
    }
    let path = words
        .pop()
        .context("no job list; see sinter-slurm --help")?;
    let path = std::path::absolute(path)?;
    let array_size = take_array_size(&mut words)?;
    let list = read_list(&path).with_context(|| format!("cannot read {}", path.display()))?;

    let interrupt = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        signal_hook::flag::register(signal, interrupt.clone())?;
    }
    let folder = (tempfile::Builder::new().prefix("sinter-slurm-"))
        .rand_bytes(12)
        .tempdir_in(path.with_file_name(""))
        .with_context(|| format!("cannot make a folder beside {}", path.display()))?;
    let folder = folder.path();
    let mut submission = Submission::new(folder.file_name().unwrap_or_default());
    for (array, jobs) in list.jobs.chunks(array_size).enumerate() {
        ensure!(!interrupt.load(Ordering::Relaxed), "interrupted");
        let script = script::write(folder, array, array * array_size, &list.common, jobs)?;
        submission.add_array(&words, &script, jobs.len())?;
    }
    wait(&submission, folder, list.jobs.len(), &interrupt)?;
    submission.finish();
    report(folder, list.jobs.len())
}

fn take_array_size(words: &mut Vec<OsString>) -> Result<usize> {
    let is_it = |word: &mut OsString| word.as_encoded_bytes().starts_with(b"--array-size");
    let Some(word) = words.extract_if(.., is_it).last() else {
        return Ok(ARRAY_SIZE);
    };
    let size = (word.to_str()).and_then(|word| word.strip_prefix("--array-size=")?.parse().ok());
    (size.filter(|&size| size > 0))
        .with_context(|| format!("{}: expected = and a positive number", word.display()))
}

fn read_list(path: &Path) -> Result<JobList> {
    let list: JobList = serde_json::from_slice(&fs::read(path)?)?;
    ensure!(!list.common.args.is_empty(), "it names no compiler");
    Ok(list)
}

/// Returns when each job has a status, or Slurm has none of them left.
fn wait(submission: &Submission, folder: &Path, jobs: usize, interrupt: &AtomicBool) -> Result<()> {
    let (mut pause, mut asked, mut silences) = (QUEUE_PAUSES[0], Instant::now(), 0);
    while count_ended(folder)? < jobs {
        ensure!(!interrupt.load(Ordering::Relaxed), "interrupted");
        thread::sleep(POLL);
        if asked.elapsed() > pause {
            silences = match submission.is_queued() {
                Ok(true) => 0,
                Ok(false) => break,
                Err(error) if silences + 1 == MOST_SILENCES => return Err(error),
                Err(_) => silences + 1,
            };
            (pause, asked) = ((pause * 3 / 2).min(QUEUE_PAUSES[1]), Instant::now());
        }
    }
    Ok(())
}

fn count_ended(folder: &Path) -> Result<usize> {
    let entries = fs::read_dir(folder).with_context(|| format!("lost {}", folder.display()))?;
    let is_status = |entry: &fs::DirEntry| entry.path().extension() == Some(STATUS.as_ref());
    Ok(entries.flatten().filter(is_status).count())
}

/// Prints what the jobs printed, each text once, and fails unless all succeeded.
fn report(folder: &Path, jobs: usize) -> Result<()> {
    let (mut printed, mut failed, mut lost) = (BTreeSet::new(), 0, 0);
    for job in 0..jobs {
        let read = |kind: &str| fs::read(folder.join(format!("{job}.{kind}")));
        if let Ok(log) = read(LOG)
            && printed.insert(log.clone())
        {
            io::stderr().write_all(&log)?;
        }
        match read(STATUS) {
            Ok(status) => failed += usize::from(status != b"0\n"),
            Err(_) => lost += 1,
        }
    }
    if lost > 0 {
        bail!(
            "{lost} of {jobs} jobs were lost: Slurm ended them, or their nodes cannot write to {}",
            folder.with_file_name("").display()
        );
    }
    ensure!(failed == 0, "{failed} of {jobs} jobs failed");
    Ok(())
}
