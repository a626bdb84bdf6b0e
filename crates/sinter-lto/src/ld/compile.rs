//! Plans the program and runs its Jobs, and writes what the user asked to see of them.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sinter_job::{Emit, Helper, Jobserver, Output, Pool, Report, Severity, Task};
use sinter_plan::{MergeOptions, Plan, PlanOptions};
use sinter_report::{Findings, History, Settings, Watch};

use super::inputs::Inputs;
use super::names::Origins;
use super::options::Options;
use super::pages;
use super::resolution::{self, Linked};
use super::scratch::{Scratch, with_suffix};
use super::stats::Clock;
use super::{profiles, say};
use crate::demangle::demangled;
use crate::files::output;

/// Loading LLVM is half of a link this small, so it starts before the cache is asked.
const SMALL_LINK_BYTES: usize = 64 << 10;

pub struct Compiler<'a> {
    options: &'a Options,
    output: &'a Path,
    pool: Pool,
    devirt: sinter_plan::devirt::Options,
    profile: profiles::Loading,
    /// Held while Jobs run and their files are written.
    running: Arc<Mutex<()>>,
}

#[derive(Default)]
pub struct Compiled<'a> {
    /// One for each partition, in the order in which lld gets the objects. Those are in the
    /// scratch folder, not here.
    pub jobs: Vec<Output>,
    pub origins: Vec<Origins<'a>>,
    pub report: Report,
    pub plan_stats: serde_json::Value,
    /// If globals were merged, one more object holds them.
    pub pages: Option<pages::Stats>,
    pub plan_steps: Vec<(&'static str, Duration)>,
    /// If the user asked for a report.
    pub findings: Option<Findings>,
}

impl Compiled<'_> {
    pub fn objects(&self) -> usize {
        self.jobs.len() + usize::from(self.pages.is_some())
    }
}

impl<'a> Compiler<'a> {
    /// Starts a worker, which loads LLVM while lld resolves symbols.
    pub fn start(
        options: &'a Options,
        inputs: &Inputs,
        server: Option<Jobserver>,
        output: &'a Path,
    ) -> Result<Self> {
        let mut pool = Pool::new(Helper::find()?);
        pool.threads = options.threads;
        pool.jobserver = server;
        pool.distributor = options.remote.distributor(output);
        let bytes: usize = inputs.bitcode.iter().map(|input| input.bytes.len()).sum();
        if options.cache.is_none() || bytes < SMALL_LINK_BYTES {
            pool.warm_up();
        }
        pool.cache = options.cache.clone();
        Ok(Self {
            options,
            output,
            profile: profiles::Loading::start(options),
            pool,
            devirt: super::world::assess(options, inputs),
            running: Arc::default(),
        })
    }

    /// A function that ends the workers, returns their jobserver tokens and lets no more start.
    pub fn stopper(&self) -> impl FnOnce() + Send + 'static {
        let (interrupt, running) = (self.pool.interrupt.clone(), self.running.clone());
        move || {
            interrupt.store(true, Ordering::Relaxed);
            std::mem::forget(running.lock());
        }
    }

    pub fn compile<'i>(
        &self,
        linked: &[Linked<'i>],
        merge_globals: Option<MergeOptions>,
        scratch: &Scratch,
        clock: &mut Clock,
    ) -> Result<Compiled<'i>> {
        if linked.is_empty() {
            return Ok(Compiled::default());
        }
        let objects: Vec<_> = linked.iter().map(Linked::object).collect();
        let plan_options = PlanOptions {
            opt_level: self.options.job.opt_level,
            one_job: self.options.needs_one_job(),
            relocatable: self.options.has("relocatable"),
            shared: self.options.has("shared"),
            keep: resolution::names_to_keep(linked, &self.options.args),
            fuel: self.options.fuel,
            devirt: self.devirt,
            inlining: self.options.inlining,
            partition_size: self.options.partition_size,
            profile: self.profile.wait()?,
            training: profiles::training(self.options)?,
            merge_globals,
        };
        sinter_plan::with_plan(&objects, &plan_options, |plan| {
            clock.lap("plan");
            if self.options.fuel.is_some() {
                let decision = plan.last_decision();
                say("last decision", decision.as_deref().unwrap_or("none"));
            }
            profiles::report(self.options, plan.share)?;
            let (cache, has_page) = (self.pool.cache.as_ref(), self.options.report.is_some());
            let jobs = plan.partitions().len();
            let watch = Watch::new(clock.origin(), jobs, cache.is_some(), has_page);
            let mut compiled = self.run(plan, linked, scratch, &watch)?;
            let stamps = &compiled.report.stamps;
            let history = cache.filter(|_| !stamps.is_empty()).map(|cache| {
                let settings = Settings::new(&self.options.job, &plan_options);
                let history = History::new(cache, self.output, settings, stamps, (plan, &watch));
                let _running = self.running.lock();
                history.save(cache, self.output);
                history
            });
            clock.lap("compile");
            if has_page {
                compiled.findings = Some(Findings::new(plan, &watch, history.as_ref(), demangled));
                clock.lap("report");
            }
            Ok(compiled)
        })?
    }

    fn run<'i>(
        &self,
        plan: &Plan,
        linked: &[Linked<'i>],
        scratch: &Scratch,
        watch: &Watch,
    ) -> Result<Compiled<'i>> {
        let partitions = plan.partitions();
        let tasks: Vec<_> = (partitions.iter())
            .map(|partition| Task {
                name: partition.describe(),
                size: partition.size,
            })
            .collect();
        let outputs: Vec<_> = tasks.iter().map(|_| OnceLock::new()).collect();
        let checksums: Vec<_> = tasks.iter().map(|_| OnceLock::new()).collect();
        let gives_only_objects =
            self.options.job.emit == Emit::Object && !self.options.job.save_temps;
        let produce = |index: usize| {
            watch.starting(index);
            let mut emitted = plan.emit(&partitions[index])?;
            let bitcode = &mut emitted.job.bitcode;
            self.save_stage("preopt", index, bitcode)?;
            if self.pool.cache.is_some() && gives_only_objects {
                let hidden = plan.hide_checksums(&partitions[index], bitcode);
                checksums[index].get_or_init(|| hidden);
            }
            watch.emitted(index, &emitted);
            Ok(emitted.job)
        };
        // The clean-up after a signal waits for `running`, so this can't come too late.
        let save = |index: usize, object: &[u8]| {
            self.write_copies(index, object)?;
            let path = scratch.object_path(index);
            fs::write(&path, object).with_context(|| format!("cannot write {}", path.display()))
        };
        let consume = |index: usize, mut job: Output| {
            if let Some(hidden) = checksums[index].get() {
                hidden.restore(&mut job.object);
                hidden.restore(&mut job.dwo);
            }
            watch.finished(index, &mut job);
            self.write_parts(index, &mut job)?;
            save(index, &std::mem::take(&mut job.object))?;
            outputs[index].get_or_init(|| job);
            Ok(())
        };
        let _running = self.running.lock();
        let report = self.pool.run(&self.options.job, &tasks, produce, consume)?;
        let jobs: Vec<_> = outputs
            .into_iter()
            .filter_map(OnceLock::into_inner)
            .collect();
        ensure!(jobs.len() == tasks.len(), "a Job gave no result");
        let pages = pages::gather(&jobs, scratch, save)?;
        self.write_joined(&jobs)?;
        self.print_diagnostics(plan, &jobs, &report)?;
        let origins = |partition| {
            let origins = plan.origins(partition);
            origins
                .map(|(name, object)| (name.to_vec(), linked[object].input))
                .collect()
        };
        Ok(Compiled {
            jobs,
            origins: partitions.iter().map(origins).collect(),
            report,
            pages,
            plan_stats: serde_json::to_value(plan.stats())?,
            plan_steps: plan.steps.clone(),
            findings: None,
        })
    }

    /// Writes the files that belong to one Job, and frees their bytes.
    fn write_parts(&self, index: usize, job: &mut Output) -> Result<()> {
        let optimized = std::mem::take(&mut job.optimized_bitcode);
        self.save_stage("opt", index, &optimized)?;
        self.save_stage("precodegen", index, &optimized)?;
        if let Some(path) = self.options.job.dwo_path(index) {
            let folder = path.with_file_name("");
            fs::create_dir_all(&folder)
                .with_context(|| format!("cannot make {}", folder.display()))?;
            write(&path, &std::mem::take(&mut job.dwo))?;
        }
        Ok(())
    }

    /// Writes the copies of an object that the user asked for.
    fn write_copies(&self, index: usize, object: &[u8]) -> Result<()> {
        let numbered = |extension| with_suffix(self.output, &format!(".lto.{index}.{extension}"));
        match self.options.job.emit {
            Emit::Bitcode => write(self.output, object)?,
            Emit::Assembly => write(&numbered("s"), object)?,
            Emit::Object if self.options.saves("prelink") => write(&numbered("o"), object)?,
            Emit::Object => {}
        }
        match &self.options.object_path {
            Some(path) if index == 0 => write(path, object),
            Some(path) => write(&with_suffix(path, &index.to_string()), object),
            None => Ok(()),
        }
    }

    fn save_stage(&self, stage: &str, index: usize, bitcode: &[u8]) -> Result<()> {
        if !self.options.saves(stage) {
            return Ok(());
        }
        let suffix = format!(".{index}.{stage}.bc");
        write(&with_suffix(self.output, &suffix), bitcode)
    }

    /// Writes the files to which all Jobs contribute.
    fn write_joined(&self, jobs: &[Output]) -> Result<()> {
        if let Some(path) = &self.options.remarks {
            output::write(path, |file| {
                jobs.iter().try_for_each(|job| file.write_all(&job.remarks))
            })?;
        }
        if let Some(path) = &self.options.llvm_statistics {
            let mut sums = BTreeMap::<String, f64>::new();
            for job in jobs {
                for (name, count) in serde_json::from_slice::<BTreeMap<_, f64>>(&job.statistics)? {
                    *sums.entry(name).or_default() += count;
                }
            }
            write(path, &serde_json::to_vec_pretty(&sums)?)?;
        }
        Ok(())
    }

    fn print_diagnostics(&self, plan: &Plan, jobs: &[Output], report: &Report) -> Result<()> {
        let of_plan = (plan.warnings().iter()).map(|message| (Severity::Warning, message));
        let of_jobs = jobs.iter().flat_map(|job| &job.diagnostics);
        let of_jobs = of_jobs.map(|diagnostic| (diagnostic.severity, &diagnostic.message));
        let mut warnings = std::collections::HashSet::new();
        for (severity, message) in of_plan.chain(of_jobs) {
            match severity {
                Severity::Remark => say("remark", message),
                // What concerns the whole link is reported by every Job.
                Severity::Warning if !self.options.is_quiet() && warnings.insert(message) => {
                    say("warning", message);
                }
                Severity::Warning => {}
            }
        }
        for message in report.warnings.iter().filter(|_| !self.options.is_quiet()) {
            say("warning", message);
        }
        ensure!(
            warnings.is_empty() || !self.options.warnings_are_fatal(),
            "--fatal-warnings makes these warnings errors"
        );
        Ok(())
    }
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    output::write(path, |file| file.write_all(bytes))
}
