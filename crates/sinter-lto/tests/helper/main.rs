//! Tests of the LLVM helper, and of the pool and cache that drive it.

#![cfg(feature = "llvm")]

mod cache;
mod compile;
mod pipeline;
mod pool;
mod tools;

use std::fs;
use std::path::Path;
use std::sync::Mutex;

use sinter_job::{Error, Helper, Job, Options, Output, PlanSlice, Pool, Report, Task, Tools};
use sinter_testkit::{Run, llvm};

const HELPER: &str = env!("CARGO_BIN_EXE_sinter-llvm");

fn tools() -> Tools {
    Tools::start(&Helper::at(HELPER).unwrap()).unwrap()
}

/// It takes no part in the machine's slots, so that tests don't wait for each other.
fn pool() -> Pool {
    let mut pool = Pool::new(Helper::at(HELPER).unwrap());
    pool.slots = None;
    pool.progress = false;
    pool
}

fn job(bitcode: Vec<u8>) -> Job {
    let plan = PlanSlice {
        inputs_optimized: true,
        ..PlanSlice::default()
    };
    Job { bitcode, plan }
}

fn job_from_text(text: &str) -> Job {
    let text = format!("target triple = \"x86_64-pc-linux-gnu\"\n{text}");
    job(tools().assemble("test.ll", text.as_bytes()).unwrap())
}

/// Jobs that each define one function, `f0` and so on.
fn small_jobs(count: usize) -> Vec<Job> {
    let text = |number| format!("define i32 @f{number}() {{ ret i32 {number} }}");
    (0..count)
        .map(|number| job_from_text(&text(number)))
        .collect()
}

/// Compiles C++ to `folder/input.bc`.
fn job_from_source(folder: &Path, source: &str, flags: &[&str]) -> Job {
    fs::write(folder.join("input.cpp"), source).unwrap();
    let mut clang = llvm("clang");
    clang
        .current_dir(folder)
        .args(["-c", "-O2", "-flto", "input.cpp", "-o", "input.bc"]);
    clang.args(flags).run();
    job(fs::read(folder.join("input.bc")).unwrap())
}

/// Each is larger than the one before.
fn tasks(count: usize) -> Vec<Task> {
    (0..count as u64)
        .map(|size| Task {
            name: format!("job {size}"),
            size,
        })
        .collect()
}

/// The outputs come without their `usage`, so that they can be compared.
fn run_all(pool: &Pool, options: &Options, jobs: &[Job]) -> Result<(Vec<Output>, Report), Error> {
    let outputs = Mutex::new(vec![Output::default(); jobs.len()]);
    let report = pool.run(
        options,
        &tasks(jobs.len()),
        |index| Ok(jobs[index].clone()),
        |index, output| {
            outputs.lock().unwrap()[index] = Output {
                usage: None,
                ..output
            };
            Ok(())
        },
    )?;
    Ok((outputs.into_inner().unwrap(), report))
}

fn run(options: &Options, job: &Job) -> Result<Output, Error> {
    Ok(run_all(&pool(), options, std::slice::from_ref(job))?
        .0
        .remove(0))
}

/// The module as code generation receives it, in text.
fn optimized(options: &Options, job: &Job) -> String {
    let options = Options {
        save_temps: true,
        verify_output: true,
        ..options.clone()
    };
    let bitcode = run(&options, job).unwrap().optimized_bitcode;
    String::from_utf8(tools().disassemble("optimized", &bitcode).unwrap()).unwrap()
}

fn contains(bytes: &[u8], text: &str) -> bool {
    bytes
        .windows(text.len())
        .any(|window| window == text.as_bytes())
}

#[track_caller]
fn assert_says(error: Error, expected: &str) {
    assert!(error.to_string().contains(expected), "{error}");
}
