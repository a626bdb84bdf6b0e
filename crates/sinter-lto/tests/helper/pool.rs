use std::process::{Command, Stdio};
use std::sync::atomic::Ordering;
use std::thread;

use sinter_job::protocol::GREETING;

use super::*;

/// A pool whose workers run `prelude`, in `folder`, before they become the real helper.
fn scripted_pool(folder: &Path, prelude: &str) -> Pool {
    let (source, script) = (folder.join("source"), folder.join("helper"));
    let text = format!("#!/bin/sh\ncd \"${{0%/*}}\"\n{prelude}\nexec '{HELPER}' \"$@\"\n");
    fs::write(&source, text).unwrap();
    // A file that this process had open for writing can't be run while a sibling test forks.
    Command::new("install").arg(source).arg(&script).run();
    let mut pool = pool();
    pool.helper = Helper::at(script).unwrap();
    pool
}

fn workers_started(pool: &Pool) -> usize {
    run_all(pool, &Options::default(), &small_jobs(4))
        .unwrap()
        .1
        .workers_started
}

#[test]
fn the_largest_task_is_produced_first() {
    let (mut pool, jobs, order) = (pool(), small_jobs(3), Mutex::new(Vec::new()));
    pool.threads = Some(1);
    pool.warm_up();
    let produce = |index: usize| {
        order.lock().unwrap().push(index);
        Ok(jobs[index].clone())
    };
    let report = pool
        .run(&Options::default(), &tasks(3), produce, |_, _| Ok(()))
        .unwrap();
    assert_eq!(
        (order.into_inner().unwrap(), report.workers_started),
        (vec![2, 1, 0], 1)
    );
}

#[test]
fn no_task_starts_no_worker() {
    assert_eq!(
        run_all(&pool(), &Options::default(), &[])
            .unwrap()
            .1
            .workers_started,
        0
    );
}

#[test]
fn little_memory_means_one_worker() {
    let mut pool = pool();
    pool.memory = Some(1);
    assert_eq!(workers_started(&pool), 1);
}

#[test]
fn extra_workers_need_tokens_and_return_them() {
    let (mut pool, server) = (pool(), jobserver::Client::new(0).unwrap());
    pool.jobserver = Some(server.clone().into());
    assert_eq!(workers_started(&pool), 1);
    server.release_raw().unwrap();
    assert!(workers_started(&pool) <= 2);
    assert_eq!(server.available().unwrap(), 1);
}

#[test]
fn many_links_share_the_cpus() {
    let folder = tempfile::tempdir().unwrap();
    // Each worker logs how many are alive, itself included.
    let count_the_living = "touch pid.$$; n=0
        for file in pid.*; do kill -0 ${file#pid.} 2>/dev/null && n=$((n + 1)); done
        echo $n >> counts";
    let helper = scripted_pool(folder.path(), count_the_living).helper;
    let (cpus, jobs) = (
        thread::available_parallelism().unwrap().get(),
        small_jobs(3),
    );
    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                let mut pool = Pool::new(helper.clone());
                pool.slots = Some(folder.path().join("slots"));
                let (outputs, _) = run_all(&pool, &Options::default(), &jobs).unwrap();
                assert!(outputs.iter().all(|output| !output.object.is_empty()));
            });
        }
    });
    let counts = fs::read_to_string(folder.path().join("counts")).unwrap();
    assert!(
        counts
            .lines()
            .all(|count| count.parse::<usize>().unwrap() <= cpus),
        "{counts}"
    );
}

#[test]
fn a_killed_job_is_retried_alone_and_only_once() {
    let (folder, jobs) = (tempfile::tempdir().unwrap(), small_jobs(3));
    let die = format!("printf '{GREETING}'; head -c 1 >/dev/null; kill -KILL $$");
    let once = scripted_pool(
        folder.path(),
        &format!("if mkdir killed 2>/dev/null; then {die}; fi"),
    );
    let (outputs, report) = run_all(&once, &Options::default(), &jobs).unwrap();
    assert_eq!(report.retried_alone, 1);
    assert_eq!(
        outputs,
        run_all(&pool(), &Options::default(), &jobs).unwrap().0
    );

    let always = scripted_pool(folder.path(), &die);
    let error = run_all(&always, &Options::default(), &jobs[..1]).unwrap_err();
    assert_says(error, "out of memory while compiling job 0");
}

#[test]
fn a_crash_names_its_functions_and_leaves_a_reproducer() {
    let folder = tempfile::tempdir().unwrap();
    let mut pool = scripted_pool(folder.path(), "ulimit -c 0; exec 2>>log");
    pool.reproducers = folder.path().to_owned();
    let options = Options {
        passes: Some("function(trigger-crash-function)".into()),
        ..Options::default()
    };
    let Err(Error::Crash(crash)) = run_all(&pool, &options, &small_jobs(1)) else {
        panic!("no crash")
    };
    assert!(crash.to_string().contains("which defines f0"), "{crash}");

    let mut replay = Command::new(pool.helper.path());
    let status = replay
        .arg("replay")
        .arg(crash.reproducer.unwrap())
        .status()
        .unwrap();
    assert_eq!(status, crash.status);
    let log = fs::read_to_string(folder.path().join("log")).unwrap();
    assert_eq!(log.matches("on function \"f0\"").count(), 2, "{log}");
}

#[test]
fn an_interrupt_ends_a_busy_worker() {
    let folder = tempfile::tempdir().unwrap();
    let pool = scripted_pool(folder.path(), "echo $$ > new; mv new pid; exec sleep 1000");
    let produce = |_| {
        while !folder.path().join("pid").exists() {
            thread::yield_now();
        }
        pool.interrupt.store(true, Ordering::Relaxed);
        Ok(Job::default())
    };
    let result = pool.run(&Options::default(), &tasks(1), produce, |_, _| Ok(()));
    assert!(matches!(result, Err(Error::Interrupted)));
    let id = fs::read_to_string(folder.path().join("pid")).unwrap();
    assert!(!Path::new("/proc").join(id.trim()).exists());
}

#[test]
fn a_worker_exits_when_its_client_is_gone() {
    let output = Command::new(HELPER)
        .arg("serve")
        .stdin(Stdio::null())
        .output()
        .unwrap();
    assert!(output.status.success() && output.stdout == GREETING.as_bytes());
}

#[test]
fn the_callers_error_ends_the_run() {
    let error = pool().run(
        &Options::default(),
        &tasks(4),
        |_| Err("no bitcode".into()),
        |_, _| Ok(()),
    );
    assert_says(error.unwrap_err(), "no bitcode");
}
