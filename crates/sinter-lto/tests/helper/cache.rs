use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use sinter_job::Cache;

use super::*;

fn cached_pool(folder: &Path, policy: &str) -> Pool {
    let mut pool = pool();
    pool.cache = Some(Cache {
        folder: folder.to_owned(),
        policy: policy.parse().unwrap(),
    });
    pool
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.to_string_lossy().contains("sinter-job-"))
        .collect()
}

fn hits(pool: &Pool, options: &Options, jobs: &[Job]) -> usize {
    run_all(pool, options, jobs).unwrap().1.cache_hits
}

fn age(path: &Path, hours: u64) {
    let then = SystemTime::now() - Duration::from_secs(hours * 3600);
    File::open(path).unwrap().set_modified(then).unwrap();
}

#[test]
fn a_second_link_starts_no_worker() {
    let folder = tempfile::tempdir().unwrap();
    let (pool, jobs) = (
        cached_pool(&folder.path().join("new/cache"), ""),
        small_jobs(3),
    );
    let (fresh, first) = run_all(&pool, &Options::default(), &jobs).unwrap();
    let (cached, second) = run_all(&pool, &Options::default(), &jobs).unwrap();
    assert_eq!(
        (first.cache_hits, second.cache_hits, second.workers_started),
        (0, 3, 0)
    );
    assert_eq!(fresh, cached);
}

#[test]
fn the_key_covers_the_plan_options_files_and_helper() {
    let folder = tempfile::tempdir().unwrap();
    let (mut pool, mut jobs) = (cached_pool(folder.path(), ""), small_jobs(1));
    let helper = folder.path().join("helper");
    std::process::Command::new("cp")
        .arg(HELPER)
        .arg(&helper)
        .run();
    pool.helper = Helper::at(&helper).unwrap();
    let (profile, list) = (folder.path().join("profile"), folder.path().join("list"));
    fs::write(&profile, "f0:1:1\n 1: 1\n").unwrap();
    fs::write(&list, "f0\n").unwrap();
    let mut options = Options {
        sample_profile: Some(profile.clone().into()),
        ..Options::default()
    };
    let misses_once = |options: &Options, jobs: &[Job]| {
        assert_eq!(
            [hits(&pool, options, jobs), hits(&pool, options, jobs)],
            [0, 1]
        );
    };

    misses_once(&options, &jobs);
    jobs[0].plan.inputs_optimized = false;
    misses_once(&options, &jobs);
    fs::write(&profile, "f0:2:2\n 1: 2\n").unwrap();
    misses_once(&options, &jobs);
    options
        .llvm_args
        .push(format!("-internalize-public-api-file={}", list.display()).into());
    misses_once(&options, &jobs);
    fs::write(&list, "f1\n").unwrap();
    misses_once(&options, &jobs);
    age(&helper, 1);
    misses_once(&options, &jobs);
}

#[test]
fn damaged_entries_are_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let (pool, jobs) = (cached_pool(folder.path(), ""), small_jobs(5));
    let (fresh, _) = run_all(&pool, &Options::default(), &jobs).unwrap();
    let paths = entries(folder.path());
    let mut flipped = fs::read(&paths[0]).unwrap();
    flipped[100] ^= 1;
    fs::write(&paths[0], flipped).unwrap();
    fs::write(&paths[1], "").unwrap();
    File::options()
        .write(true)
        .open(&paths[2])
        .unwrap()
        .set_len(200)
        .unwrap();
    fs::copy(&paths[4], &paths[3]).unwrap();

    let (again, report) = run_all(&pool, &Options::default(), &jobs).unwrap();
    assert_eq!((again, report.cache_hits), (fresh, 1));
    assert_eq!(hits(&pool, &Options::default(), &jobs), 5);
}

#[test]
fn an_unwritable_cache_warns_once() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let pool = cached_pool(&file.path().join("cache"), "");
    let (outputs, report) = run_all(&pool, &Options::default(), &small_jobs(2)).unwrap();
    assert!(
        outputs
            .iter()
            .all(|output| output.object.starts_with(b"\x7fELF"))
    );
    assert!(
        matches!(&report.warnings[..], [warning] if warning.contains("cannot write to the cache"))
    );
}

#[test]
fn pruning_keeps_what_was_used_last_and_what_is_not_ours() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, jobs, options) = (folder.path(), small_jobs(5), Options::default());
    let foreign = folder.join("llvmcache-0");
    fs::write(&foreign, "").unwrap();
    age(&foreign, 1000);

    let pool = cached_pool(folder, "cache_size_files=3");
    hits(&pool, &options, &jobs[..3]);
    entries(folder).iter().for_each(|entry| age(entry, 2));
    assert_eq!(hits(&pool, &options, &jobs[2..]), 1);
    assert_eq!(
        (entries(folder).len(), hits(&pool, &options, &jobs[2..])),
        (3, 3)
    );

    entries(folder).iter().for_each(|entry| age(entry, 2));
    hits(&cached_pool(folder, "prune_after=1h"), &options, &jobs[..1]);
    assert_eq!(entries(folder).len(), 1);
    hits(
        &cached_pool(folder, "cache_size_bytes=1"),
        &options,
        &jobs[1..2],
    );
    assert!(entries(folder).is_empty() && foreign.exists());
}

#[test]
fn links_can_share_a_cache_that_they_prune() {
    let folder = tempfile::tempdir().unwrap();
    let jobs = small_jobs(6);
    let (fresh, _) = run_all(&pool(), &Options::default(), &jobs).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let pool = cached_pool(folder.path(), "cache_size_files=3");
                for _ in 0..3 {
                    let (outputs, report) = run_all(&pool, &Options::default(), &jobs).unwrap();
                    assert!(outputs == fresh && report.warnings.is_empty());
                }
            });
        }
    });
}
