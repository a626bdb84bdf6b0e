//! Measures a link, for `--sinter-stats`, `--sinter-report` and `--time-trace`.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde_json::{Map, Value, json};
use sinter_job::{Usage, peak_bytes};
use sinter_report::Measures;

use super::compile::Compiled;
use super::inputs::Inputs;
use super::options::{Options, VERSION};
use super::resolution::Linked;
use super::scratch::with_suffix;
use crate::files::output;

/// The phase in which Jobs run.
const COMPILE: &str = "compile";

/// Divides the link's wall time into phases that follow each other.
pub struct Clock {
    start: Instant,
    start_date: SystemTime,
    phases: Vec<Phase>,
}

struct Phase {
    name: &'static str,
    start: Duration,
    length: Duration,
    /// The most memory that the driver has held by its end.
    peak_bytes: u64,
}

impl Clock {
    pub fn start() -> Self {
        Self {
            start: Instant::now(),
            start_date: SystemTime::now(),
            phases: Vec::new(),
        }
    }

    /// Ends a phase, which began when the one before it ended.
    pub fn lap(&mut self, name: &'static str) {
        let start = self.phases.iter().map(|phase| phase.length).sum();
        let length = self.start.elapsed() - start;
        self.phases.push(Phase {
            name,
            start,
            length,
            peak_bytes: peak_bytes(),
        });
    }

    pub fn origin(&self) -> Instant {
        self.start
    }

    pub fn measures(&self) -> Result<Measures> {
        let phase = |phase: &Phase| sinter_report::Phase {
            name: phase.name,
            start: phase.start.as_secs_f64(),
            seconds: phase.length.as_secs_f64(),
            peak_bytes: phase.peak_bytes,
        };
        Ok(Measures {
            wall_seconds: self.start.elapsed().as_secs_f64(),
            cpu_seconds: used(UsageWho::RUSAGE_SELF)?.0 + used(UsageWho::RUSAGE_CHILDREN)?.0,
            phases: self.phases.iter().map(phase).collect(),
        })
    }
}

/// CPU seconds, and the peak bytes of the largest process.
fn used(who: UsageWho) -> Result<(f64, u64)> {
    let usage = getrusage(who)?;
    let cpu = (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6;
    Ok((cpu, usage.max_rss() as u64 * 1024))
}

pub fn cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub fn write(
    options: &Options,
    clock: &Clock,
    inputs: &Inputs,
    linked: &[Linked],
    compiled: &Compiled,
) -> Result<()> {
    let Some(path) = &options.stats else {
        return Ok(());
    };
    let (own_cpu, _) = used(UsageWho::RUSAGE_SELF)?;
    let (children_cpu, child_bytes) = used(UsageWho::RUSAGE_CHILDREN)?;
    let cpu = own_cpu + children_cpu;
    let outside_jobs = clock.phases.iter().filter(|phase| phase.name != COMPILE);
    let serial: f64 = outside_jobs.map(|phase| phase.length.as_secs_f64()).sum();
    let phases: Map<_, _> = (clock.phases.iter())
        .map(|phase| (phase.name.into(), phase.length.as_secs_f64().into()))
        .collect();
    let steps = compiled.plan_steps.iter();
    let steps: Map<_, _> = (steps.map(|it| (it.0.into(), it.1.as_secs_f64().into()))).collect();
    let usages = || compiled.jobs.iter().filter_map(|job| job.usage);
    let total = |part: fn(Usage) -> Duration| usages().map(part).sum::<Duration>().as_secs_f64();
    let locations = || compiled.jobs.iter().map(|job| job.var_locations);
    let stats = json!({
        "version": VERSION,
        "wall_seconds": clock.start.elapsed().as_secs_f64(),
        "cpu_seconds": cpu,
        "driver_cpu_seconds": own_cpu,
        "serial_share": (serial / cpu).min(1.0),
        "phase_seconds": phases,
        "plan_seconds": steps,
        "peak_bytes": {
            "driver": peak_bytes(),
            "largest_worker": usages().map(|usage| usage.peak_bytes).max().unwrap_or(0),
            "largest_child": child_bytes,
        },
        "inputs": {
            "found": inputs.bitcode.len(),
            "linked": linked.len(),
            "linked_bytes": linked.iter().map(|one| one.input.bytes.len()).sum::<usize>(),
        },
        "jobs": {
            "count": compiled.jobs.len(),
            "cache_hits": compiled.report.cache_hits,
            "workers_started": compiled.report.workers_started,
            "retried_alone": compiled.report.retried_alone,
            "remote": compiled.report.remote,
            "parse_seconds": total(|usage| usage.parse),
            "optimize_seconds": total(|usage| usage.optimize),
            "codegen_seconds": total(|usage| usage.codegen),
            "longest_cpu_seconds":
                usages().map(|usage| usage.cpu).max().unwrap_or_default().as_secs_f64(),
        },
        "var_locations": {
            "seconds": total(|usage| usage.var_locations),
            "functions": locations().map(|counts| counts.functions).sum::<u64>(),
            "ranges": locations().map(|counts| counts.ranges).sum::<u64>(),
            "fallbacks": locations().map(|counts| counts.fallbacks).sum::<u64>(),
        },
        "global_merge": compiled.pages.as_ref().map(|pages| json!({
            "merged_globals": pages.merged_globals,
            "tied_sets": pages.tied_sets,
            "page_bytes": pages.bytes,
            "padding_bytes": pages.padding_bytes,
        })),
        "plan": compiled.plan_stats,
    });
    output::write(path, |file| writeln!(file, "{stats:#}"))
}

/// Writes one Chrome trace with the driver's phases, lld's events and those of each Job.
pub fn write_trace(
    options: &Options,
    linked: &Path,
    clock: &Clock,
    compiled: &Compiled,
    lld_trace: &Path,
) -> Result<()> {
    let Some(path) = &options.time_trace else {
        return Ok(());
    };
    let origin = clock.start_date.duration_since(SystemTime::UNIX_EPOCH)?;
    let origin = origin.as_micros() as i64;
    let process = std::process::id();
    let mut events = vec![
        json!({"ph": "M", "pid": process, "name": "process_name", "args": {"name": "sinter-ld"}}),
    ];
    events.extend(clock.phases.iter().map(|phase| {
        let (start, length) = (phase.start.as_micros(), phase.length.as_micros());
        json!({"ph": "X", "pid": process, "tid": 0, "name": phase.name, "ts": start, "dur": length})
    }));
    // lld writes no trace after some errors.
    let of_lld = fs::read(lld_trace).ok();
    for text in (of_lld.iter()).chain(compiled.jobs.iter().map(|job| &job.time_trace)) {
        let mut trace: Value = serde_json::from_slice(text).context("a damaged time trace")?;
        let shift = trace["beginningOfTime"].as_i64().unwrap_or(origin) - origin;
        for event in trace["traceEvents"].as_array_mut().into_iter().flatten() {
            // Totals are drawn as if they were events, and would cover the real ones.
            if !event["name"]
                .as_str()
                .is_some_and(|name| name.starts_with("Total "))
            {
                event["ts"] = (event["ts"].as_i64().unwrap_or(0) + shift).into();
                events.push(event.take());
            }
        }
    }
    let trace = json!({"traceEvents": events, "beginningOfTime": origin}).to_string();
    let default = with_suffix(linked, ".time-trace");
    let path = if path == "" { &default } else { path };
    output::write(path, |file| file.write_all(trace.as_bytes()))
}
